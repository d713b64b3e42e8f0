"""Reclaiming disk space before a write is refused: files that can be fetched again, garbage, and results."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import TypeVar

from ringmr.data.encoding.blocks import BLOCK_BYTES, Bytes
from ringmr.disk import RESERVE_BYTES
from ringmr.errors import DiskFull, RingError
from ringmr_node.cluster.network import Request
from ringmr_node.cluster.ring import Ring
from ringmr_node.cluster.tasks import now, outcomes
from ringmr_node.store.collector import Collector
from ringmr_node.store.disk import Disk, Writes

T = TypeVar("T")

_PATIENCE_SECONDS = 12.0  # A write waits so long for space. It must be less than its sender waits.
_LOOK_SECONDS = 2.0


class Reclaim(Request[bool], frozen=True):
    """The reply says whether the node lacked space for so many bytes, and has freed some."""

    seconds = 20.0
    size: int | None  # None if it is not known how much the write needs.


class Reclaimer:
    def __init__(self, ring: Ring, disk: Disk) -> None:
        self.collector: Collector
        self.evict: Callable[[int], Awaitable[bool]]  # Gives up so many bytes of results. False if none.
        self.uncache: Callable[[], Awaitable[bool]]  # Gives up a file that can be fetched again, if any.
        self._ring = ring
        self._disk = disk
        self._freeing: asyncio.Task[bool] | None = None
        ring.network.serve(Reclaim, self._on_reclaim)

    async def run(self) -> None:
        """Results never keep a disk so full that the node reports it, or that a view's index cannot grow."""
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            await self.reclaim(2 * BLOCK_BYTES)

    def _lack(self, size: int) -> int:
        return max(0, RESERVE_BYTES + size - self._disk.free())

    async def reclaim(self, size: int) -> None:
        """On this node, as far as that can be done."""
        deadline = now() + _PATIENCE_SECONDS
        while (lack := self._lack(size)) and now() < deadline:
            if not await self.reclaim_some(lack):
                return

    async def reclaim_some(self, lack: int = 0) -> bool:
        """False if this node has nothing to give up. Callers that come together share one round."""
        if self._freeing is None or self._freeing.done():
            self._freeing = self._ring.supervisor.spawn(self._free(lack))
        return await asyncio.shield(self._freeing)

    async def _free(self, lack: int) -> bool:
        try:
            if await self.uncache() or await self.collector.collect():
                return True
            if not await self.evict(lack):
                return False
            await self.collector.collect()
        except RingError:  # With no majority, nothing can be given up.
            return False
        return True

    async def _on_reclaim(self, request: Reclaim) -> bool:
        if request.size is None:
            return await self.reclaim_some()
        lack = self._lack(request.size)
        return bool(lack) and await self.reclaim_some(lack)

    async def retry_when_full(
        self, write: Callable[[], Awaitable[T]], size: int | None, everywhere: bool = False
    ) -> T:
        """Repeat a write that meets a full disk while space can be reclaimed, here or on every node."""
        deadline, may_help = now() + _PATIENCE_SECONDS, True
        while may_help and now() < deadline:
            try:
                return await write()
            except DiskFull:
                nodes = self._ring.view.up if everywhere else [self._ring.me]
                replies = await outcomes(self._ring.network.call(node, Reclaim(size)) for node in nodes)
                may_help = True in replies
        return await write()  # Another write may have reclaimed it meanwhile.


class EvictingDisk:
    """A Disk that reclaims space before it refuses a write."""

    def __init__(self, disk: Disk, reclaimer: Reclaimer) -> None:
        self.read, self.remove, self.names = disk.read, disk.remove, disk.names
        self.size, self.free, self.locate = disk.size, disk.free, disk.locate
        self.read_each = disk.read_each
        self._disk = disk
        self._reclaimer = reclaimer

    async def store(self, name: str, data: Bytes) -> None:
        await self._reclaimer.retry_when_full(lambda: self._disk.store(name, data), len(data))

    async def write(self, name: str, parts: Writes) -> None:
        await self.write_each({name: parts})

    async def write_each(self, files: Mapping[str, Writes]) -> None:
        size = sum(len(data) for parts in files.values() for _, data in parts)
        await self._reclaimer.retry_when_full(lambda: self._disk.write_each(files), size)
