"""Pages as blocks: writing them, and reading them through a cache."""

from collections import OrderedDict
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

import msgspec
from msgspec import Struct

from ringmr.data.encoding.blocks import checksum, placement_hash
from ringmr.errors import DataLost, Unavailable
from ringmr.model.manifest import PAGE_MARK, Block, Manifest, stored_names
from ringmr_node.cluster.ring import Ring
from ringmr_node.cluster.tasks import all_of, now
from ringmr_node.store.blocks.blocks import Blocks
from ringmr_node.store.leases import LEASE_SECONDS, Leases

_CACHE_BYTES = 16 << 20  # As stored, which is about a third of what pages take in memory.
_READS_AT_ONCE = 32


class Page(Struct, frozen=True, omit_defaults=True):
    children: list[str] = []  # Names of pages. In an index, one that has no files is empty.
    holds: list[str] = []  # What a leaf keeps from garbage collection.
    part: Manifest = Manifest("")  # A leaf's files and blocks.
    entries: list[tuple[int, bytes]] = []  # An index's files, encoded, each with the hash of one of its keys.


def held_pages(names: Iterable[str]) -> list[str]:
    return [PAGE_MARK + name for name in names if name]


class Pages:
    def __init__(self, ring: Ring, blocks: Blocks, leases: Leases) -> None:
        self.blocks = blocks
        self._ring = ring
        self._leases = leases
        self._cache: OrderedDict[str, tuple[Page, int]] = OrderedDict()
        self._cached_bytes = 0

    async def read(self, name: str) -> Page:
        if name in self._cache:
            self._cache.move_to_end(name)
            return self._cache[name][0]
        data = await self.blocks.read(name)
        try:
            page = msgspec.msgpack.decode(data, type=Page)
        except msgspec.DecodeError as error:
            raise DataLost(f"block {name} is not a page of a manifest: {error}") from None
        self.remember(name, page, len(data))
        return page

    async def read_each(self, names: list[str]) -> AsyncIterator[tuple[str, Page]]:
        for at in range(0, len(names), _READS_AT_ONCE):
            some = names[at : at + _READS_AT_ONCE]
            for each in zip(some, await all_of(map(self.read, some)), strict=True):
                yield each

    async def read_all(self, names: list[str]) -> list[Page]:
        return [page async for _, page in self.read_each(names)]

    def remember(self, name: str, page: Page, size: int) -> None:
        if name not in self._cache:
            self._cache[name] = page, size
            self._cached_bytes += size
        while self._cached_bytes > _CACHE_BYTES:
            self._cached_bytes -= self._cache.popitem(last=False)[1][1]

    def confirmation(self) -> "Confirmation":
        return Confirmation(self._ring, self.blocks, self._leases)

    @asynccontextmanager
    async def drafting(self, holds: list[str]) -> AsyncIterator["Draft"]:
        """`holds` is what the draft is made from. That and all that it writes are kept meanwhile."""
        draft = Draft(self._ring, self, self._leases, holds)
        with self._leases.holding(draft.holds):
            yield draft


class Draft:
    """New blocks and pages that no register refers to yet. Each is a segment, so it is deleted alone."""

    def __init__(self, ring: Ring, pages: Pages, leases: Leases, holds: list[str]) -> None:
        self.pages = pages
        self.holds = [ring.new_id(), *holds]  # The lease has this very list, so it is never empty.
        self.written: list[Block] = []
        self._ring = ring
        self._leases = leases

    async def block(self, data: bytes, records: int, is_inline: bool = False) -> Block:
        segment = self._ring.new_id()
        inline = data if is_inline else None
        block = Block(segment, placement_hash(segment, 0), checksum(data), len(data), records, inline)
        if not is_inline:
            self.holds.append(segment)
            await self.pages.blocks.store(block.name, data)
            self.written.append(block)
        return block

    async def page(self, page: Page) -> str:
        block = await self.block(msgspec.msgpack.encode(page), 0)
        self.pages.remember(block.name, page, block.size)
        return block.name


class Confirmation:
    """Proof that blocks are still stored, for the write that is about to refer to them.

    A lease on this node alone says nothing once the node has been frozen or cut off. So the nodes that
    have the blocks keep them too, and for long enough that the write may take effect after it timed out.
    """

    def __init__(self, ring: Ring, blocks: Blocks, leases: Leases) -> None:
        self._blocks = blocks
        self._leases = leases
        self._lease = ring.new_id()
        self._deadline = now() + LEASE_SECONDS / 2
        self._missing: list[str] = []

    @asynccontextmanager
    async def of(self, blocks: list[Block]) -> AsyncIterator["Confirmation"]:
        if stored := [block for block in blocks if block.inline is None]:
            self._leases.hold(self._lease, [block.segment for block in stored])
            self._missing = await self._blocks.confirm(stored_names(stored), self._lease)
        is_settled = False
        try:
            yield self
            is_settled = True
        except Exception as error:
            is_settled = bool(self._missing) or not isinstance(error, Unavailable)
            raise
        finally:
            if stored and is_settled:
                self._leases.release(self._lease)

    def check(self) -> None:
        """Call it within the register's change."""
        if self._missing:
            raise Unavailable(
                f"block {self._missing[0]} of the upload was lost before it ended; upload it again"
            )
        if now() > self._deadline:
            raise Unavailable("the upload's lease ran out before it got its name")
