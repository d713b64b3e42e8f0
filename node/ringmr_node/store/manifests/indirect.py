"""Indirect blocks, which keep Plans, receipts and results small when the data has millions of blocks.

An indirect block stands for neighbours that a page lists. It has their segment, their sums and the placement
of the first, so the planner divides it like any other, and only a node that reads the data needs the page.

They come about in two ways. A task of a large job lists its result in pages of the job's own segment, and
the result and its dataset store those indirect blocks. And a job that reads a large dataset is given indirect
blocks for the manifest's leaves, which no dataset stores.
"""

import asyncio
from collections.abc import AsyncIterator, Iterable, Iterator
from itertools import groupby, pairwise

import msgspec
from msgspec.structs import replace

from ringmr.data.encoding.blocks import BLOCKS_PER_PLACEMENT, checksum
from ringmr.errors import DataLost, Unavailable
from ringmr.model.manifest import Block, Listed, Manifest, stored_names
from ringmr_node.cluster.members import NodeId
from ringmr_node.cluster.network import Request
from ringmr_node.cluster.ring import Ring
from ringmr_node.cluster.tasks import outcomes
from ringmr_node.store.manifests.pages import Page, Pages
from ringmr_node.store.manifests.root import Root, joined, part_of
from ringmr_node.store.manifests.tree import LEAF_ITEMS_MAX, leaves_of

DIRECT_MAX = 1 << 17  # Blocks, which is 512 GB. A job's input or result with more gets indirect ones.
_ASKED_MAX = 64  # Indirect blocks in one message.


class WhichIndirect(Request[list[bool]], frozen=True):
    """For each, whether the node has all the blocks that it stands for."""

    seconds = 30.0
    blocks: list[Block]


def _starts(blocks: list[Block]) -> Iterator[int]:
    """Where each run on one placement begins. A block with no records goes with the one before it."""
    placement = None
    for at, block in enumerate(blocks):
        if block.records and block.placement != placement:
            placement = block.placement
            yield at


def _indirect(page: str, blocks: list[Block], start: int, stop: int) -> Block:
    listed = blocks[start:stop]
    if len(listed) == 1:
        return listed[0]
    # By content alone, so that a task's output is reused wherever the same blocks are listed.
    digest = checksum(msgspec.msgpack.encode([(each.checksum, each.size, each.records) for each in listed]))
    size, records = sum(each.size for each in listed), sum(each.records for each in listed)
    return Block(
        listed[0].segment, listed[0].placement, digest, size, records, listed=Listed(page, start, stop)
    )


def compacted(page: str, blocks: list[Block], most: int) -> list[Block]:
    """A page's blocks as about `most` at most, and at least one for each segment.

    Placements are mixed only where they are too many. Every indirect block begins with a record, since a task
    that ends before it would not find the rest of its own last record there.
    """
    runs_each = max(1, -(-len(list(_starts(blocks))) // most))
    found, done = list[Block](), 0
    for (_, is_stored), same in groupby(blocks, lambda block: (block.segment, block.inline is None)):
        own = list(same)
        starts = [done + at for at in _starts(own)][::runs_each] if is_stored else []
        ends = [*starts, done + len(own)]
        found += blocks[done : ends[0]]
        found += (_indirect(page, blocks, start, stop) for start, stop in pairwise(ends))
        done += len(own)
    return found


def runs_of_result(blocks: int, share: float) -> int | None:
    """How many indirect blocks a task should make, if it does that share of its stage. None if it needs none.

    Each will be a task of a job that reads the result, so there are as many as the largest direct input has.
    """
    if blocks < 2 or blocks / share <= DIRECT_MAX:
        return None
    return max(1, int(share * DIRECT_MAX / BLOCKS_PER_PLACEMENT))


class IndirectBlocks:
    def __init__(self, ring: Ring, pages: Pages) -> None:
        self._ring = ring
        self._pages = pages
        self._blocks = pages.blocks
        ring.network.serve(WhichIndirect, self._on_which)

    async def store(self, blocks: list[Block]) -> list[Block]:
        """List a task's result, and give an indirect block for each run on one placement."""
        found = []
        for at in range(0, len(blocks), LEAF_ITEMS_MAX):
            listed = blocks[at : at + LEAF_ITEMS_MAX]
            data = msgspec.msgpack.encode(Page(part=Manifest("", listed)))
            name = Block(listed[0].segment, listed[0].placement, checksum(data), len(data), 0).name
            if (compact := compacted(name, listed, len(listed))) != listed:
                await self._blocks.store(name, data)
            found += compact
        return found

    async def load(self, root: Root) -> Manifest:
        """A dataset's manifest, compact if it is large."""
        leaves = await leaves_of(self._pages, root)
        # For each leaf. It changes only when the dataset doubles, so appends leave earlier tasks alone.
        most = max(1, DIRECT_MAX // 2 >> (len(leaves) - 1).bit_length())
        compact, direct, count = list[Manifest](), list[tuple[str, Manifest]](), 0
        async for name, leaf in self._pages.read_each(leaves):
            direct.append((name, leaf.part))
            count += len(leaf.part.blocks)
            while direct and count > DIRECT_MAX:
                name, part = direct.pop(0)
                is_long = len(part.blocks) > most
                compact.append(
                    part_of(part, compacted(name, part.blocks, most), part.files) if is_long else part
                )
                await asyncio.sleep(0)
        return joined(root, compact or [part for _, part in direct])

    async def _listed(self, block: Block) -> list[Block]:
        assert block.listed
        page, start, stop = block.listed
        listed = (await self._pages.read(page)).part.blocks[start:stop]
        if not listed or sum(each.records for each in listed) != block.records:
            raise DataLost(f"page {page} does not list the blocks that it should")
        return [replace(each, is_mixed=True) for each in listed] if block.is_mixed else listed

    async def each(self, blocks: Iterable[Block]) -> AsyncIterator[Block]:
        """The direct blocks in order. A page is read only when it is reached."""
        for block in blocks:
            if block.listed:
                async for listed in self.each(await self._listed(block)):
                    yield listed
            else:
                yield block

    async def first(self, block: Block) -> Block:
        """The first direct block that it stands for."""
        while block.listed:
            block = (await self._listed(block))[0]
        return block

    async def expanded(self, manifest: Manifest, only: set[Block] | None = None) -> Manifest:
        """With direct blocks in the place of the indirect ones, or `only` of some."""
        blocks = list[Block]()
        for block in manifest.blocks:
            is_chosen = block.listed and (only is None or block in only)
            blocks += [each async for each in self.each([block])] if is_chosen else [block]
        return replace(manifest, blocks=blocks)

    async def names_of(self, blocks: list[Block]) -> list[str]:
        """Of all that a result's blocks need, with their pages."""
        pages = dict.fromkeys(block.listed.page for block in blocks if block.listed)
        return [*pages, *stored_names([block async for block in self.each(blocks)])]

    async def _on_which(self, request: WhichIndirect) -> list[bool]:
        async def has(block: Block) -> bool:
            await asyncio.sleep(0)
            try:
                names = stored_names([each async for each in self.each([block])])
            except (DataLost, Unavailable):
                return False
            return all(self._blocks.size_here(name) is not None for name in names)

        return [await has(block) for block in request.blocks]

    async def _with_full_copies(self, blocks: list[Block]) -> set[Block]:
        """Replicas check their own, so that no node has to go through all the blocks of a result."""
        view = self._ring.view
        asked: dict[NodeId, list[Block]] = {}
        found: dict[Block, list[NodeId]] = {block: [] for block in blocks}
        for block in found:
            for node in view.block_replicas(block.placement):
                asked.setdefault(node, []).append(block)

        async def ask(node: NodeId, own: list[Block]) -> None:
            for at in range(0, len(own), _ASKED_MAX):
                some = own[at : at + _ASKED_MAX]
                replies = await self._ring.network.call(node, WhichIndirect(some))
                for block, has in zip(some, replies, strict=True):
                    if has:
                        found[block].append(node)

        await outcomes(ask(node, own) for node, own in asked.items())
        return {block for block, nodes in found.items() if self._ring.view.are_enough(nodes)}

    async def confirm(self, blocks: list[Block], lease: str = "") -> list[Block]:
        """Bring a result's blocks to their full copies, and return those of which a part cannot be found."""
        needs = {
            block: block.listed.page if block.listed else block.name
            for block in blocks
            if block.inline is None
        }
        lacking = set(await self._blocks.confirm(needs.values(), lease))
        missing = [block for block, name in needs.items() if name in lacking]
        indirect = [block for block, name in needs.items() if block.listed and name not in lacking]
        complete = await self._with_full_copies(indirect)
        for block in indirect:
            if block not in complete and await self._blocks.confirm(stored_names(await self._listed(block))):
                missing.append(block)
        return missing
