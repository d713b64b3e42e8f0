"""Reading a manifest's pages in order, sealing its tail, and taking files out of it."""

from collections.abc import Iterator
from itertools import groupby, starmap
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from ringmr.data.encoding.blocks import BLOCK_BYTES, unpack
from ringmr.model.manifest import Block, Manifest
from ringmr_node.cluster.tasks import all_of
from ringmr_node.store.manifests import index
from ringmr_node.store.manifests.pages import Draft, Page, Pages
from ringmr_node.store.manifests.root import Root, extended, holds_of, joined, part_of, root_of, summed_up
from ringmr_node.store.manifests.slicing import Slicer, Spans, packed

TAIL_BYTES_MAX = 32 << 10  # Past this, the tail is sealed. Every append rewrites it.
FANOUT = 32  # So many pages of one height get a parent.
LEAF_ITEMS_MAX = 1024  # Of files, and of blocks.


class Tree(NamedTuple):
    root: Root
    pages: dict[str, Page]  # All but those of the index.

    def leaves(self, names: list[str] | None = None) -> Iterator[Page]:
        for name in [name for _, name in self.root.pages] if names is None else names:
            page = self.pages[name]
            yield from self.leaves(page.children) if page.children else [page]

    def manifest(self) -> Manifest:
        return joined(self.root, (leaf.part for leaf in self.leaves()))


async def load(pages: Pages, root: Root) -> Tree:
    tree, names = Tree(root, {}), [name for _, name in root.pages]
    while names:
        found = await pages.read_all(names)
        tree.pages.update(zip(names, found, strict=True))
        names = [child for page in found for child in page.children]
    return tree


async def leaves_of(pages: Pages, root: Root) -> list[str]:
    """Their names in order. None of them is read."""

    async def below(height: int, name: str) -> list[str]:
        names = [name]
        for _ in range(height):
            names = [child for page in await pages.read_all(names) for child in page.children]
        return names

    return [leaf for leaves in await all_of(starmap(below, root.pages)) for leaf in leaves]


def with_later_appends(changed: Root, before: Root, now: Root) -> Root:
    """`changed` was made from `before`. Since then, only appends have lengthened the tail."""
    assert now.edition == before.edition
    later = part_of(now, now.blocks[len(before.blocks) :], now.files[len(before.files) :])
    return extended(changed, summed_up(later, changed)) if later.files else changed


def needs_seal(root: Root) -> bool:
    """A schema stays in the root however wide it is, so it does not count."""
    tail = root.blocks, root.files, root.bounds, root.unindexed
    return len(msgspec.msgpack.encode(tail)) > TAIL_BYTES_MAX * root.patience


async def sealed(draft: Draft, root: Root, edition: str) -> Root:
    """The same contents, with an empty tail."""
    blocks, pages = await _merged(draft, root.blocks), list(root.pages)
    for at in range(0, max(len(blocks), len(root.files)), LEAF_ITEMS_MAX):
        part = part_of(root, blocks[at : at + LEAF_ITEMS_MAX], root.files[at : at + LEAF_ITEMS_MAX])
        pages.append((0, await draft.page(Page(holds=holds_of(part.blocks, root.is_thinned), part=part))))
        while len(pages) >= FANOUT and len({height for height, _ in pages[-FANOUT:]}) == 1:
            parent = await draft.page(Page([name for _, name in pages[-FANOUT:]]))
            pages[-FANOUT:] = [(pages[-1][0] + 1, parent)]
    top = await index.changed(draft, root.index, index.entries_of(root.unindexed + root.files), [])
    return Root(
        root.format,
        schema=root.schema,
        is_partial=root.is_partial,
        pages=pages,
        index=top,
        edition=edition,
        absorber=root.absorber,
        partitions=root.partitions,
    )


async def _merged(draft: Draft, blocks: list[Block]) -> list[Block]:
    """Inline blocks become a few stored ones, or a job's plan would carry the data of every small append."""
    merged: list[Block] = []
    for is_inline, run in groupby(blocks, lambda block: block.inline is not None):
        if not is_inline:
            merged += run
            continue
        for encoding, same in groupby((unpack(block.inline or b"") for block in run), lambda each: each[0]):
            spans, size = [span for _, spans in same for span in spans], 0
            batches: list[Spans] = []
            for span in spans:
                if not batches or size > BLOCK_BYTES:
                    batches.append([])
                    size = 0
                batches[-1].append(span)
                size += span[0].size
            merged += [await draft.block(*packed(encoding, batch)) for batch in batches]
    return merged


async def without(draft: Draft, tree: Tree, kept: list[bool], slicer: Slicer, edition: str) -> Root:
    """With only the files that are `kept`. Pages that do not change are shared."""
    root, whole = tree.root, tree.manifest()
    blocks = await slicer.blocks_of(whole, kept)
    # A leaf must name its blocks of such a segment one by one, or it would keep the others too.
    thinned = {old.segment for old, new in zip(whole.blocks, blocks, strict=True) if new != old}
    left = slicer.manifest_of(whole, blocks, kept)
    next_blocks, next_kept = iter(blocks), iter(kept)

    def rest_of(part: Manifest) -> Manifest:
        own = [next(next_blocks) for _ in part.blocks]
        return part_of(left, list(filter(None, own)), [file for file in part.files if next(next_kept)])

    async def rewritten(name: str) -> str:
        page = tree.pages[name]
        if page.children:
            children = list(filter(None, [await rewritten(child) for child in page.children]))
            return name if children == page.children else await draft.page(Page(children)) if children else ""
        part = rest_of(page.part)
        if (part.blocks, part.files) == (page.part.blocks, page.part.files) and thinned.isdisjoint(
            page.holds
        ):
            return name
        if not (part.blocks or part.files):
            return ""
        return await draft.page(Page(holds=holds_of(part.blocks, True), part=part))

    pages = [(height, new) for height, name in root.pages if (new := await rewritten(name))]
    tail, gone = rest_of(root), [file for file, stays in zip(whole.files, kept, strict=True) if not stays]
    sealed_files = len(whole.files) - len(root.files)
    if any(file.path == root.absorber for file in gone):
        indexed = left.files[: len(left.files) - len(tail.files)]
        top = await index.changed(draft, "", index.entries_of(indexed), [])
        root = replace(root, absorber="", unindexed=[])
    else:
        top = await index.changed(
            draft, root.index, [], index.entries_of(gone[: kept[:sealed_files].count(False)])
        )
    return replace(
        root_of(replace(tail, format=left.format, schema=left.schema, is_partial=left.is_partial), edition),
        pages=pages,
        index=top,
        is_thinned=True,
        absorber=root.absorber,
        unindexed=root.unindexed,
        partitions=root.partitions,
    )
