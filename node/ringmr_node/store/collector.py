"""Deleting the segments that no register refers to and no lease holds."""

import asyncio
from typing import Protocol

from ringmr.errors import RingError
from ringmr_node.cluster.ring import Ring
from ringmr_node.cluster.tasks import Alarm, now
from ringmr_node.store.blocks.blocks import Blocks
from ringmr_node.store.leases import Leases
from ringmr_node.store.registers.registers import Registers

_PAUSE_SECONDS = 1.0  # Between two looks. All pauses grow with the ring, since a look asks every node.
_LEASED_SECONDS = 5.0
_IDLE_SECONDS = 60.0
_WAITED_PAUSES = 5  # Garbage that is still here after so many has found a use again.


class SegmentStore(Protocol):
    """Something on this node that is kept by segment."""

    def segments_here(self) -> list[str]: ...

    async def remove_here(self, segment: str, /) -> None: ...


class Collector:
    def __init__(self, ring: Ring, blocks: Blocks, registers: Registers, leases: Leases) -> None:
        self.stores: list[SegmentStore] = [blocks]
        self._ring = ring
        self._registers = registers
        self._leases = leases
        self._alarm = Alarm()
        leases.on_release = self._alarm.ring
        ring.agreement.listeners.append(self._alarm.ring)

    @property
    def _scale(self) -> float:
        return max(1.0, len(self._ring.view.up) / 10)

    def _segments_here(self) -> set[str]:
        return {segment for store in self.stores for segment in store.segments_here()}

    async def collect(self) -> bool:
        """Wait until what is garbage now has been deleted. False if nothing was."""
        _, garbage = await self._look()
        deadline = now() + _WAITED_PAUSES * _PAUSE_SECONDS * self._scale
        while garbage & self._segments_here() and now() < deadline:
            self._alarm.ring()
            await asyncio.sleep(_PAUSE_SECONDS / 10)
        return bool(garbage - self._segments_here())

    async def run(self) -> None:
        # References pass between leases and registers while a look is under way, so one look can miss
        # them. A segment goes only when two in a row, with a pause between, find nothing.
        suspects: set[str] = set()
        while True:
            scale = self._scale
            await asyncio.sleep(_PAUSE_SECONDS * scale)
            try:
                unnamed, unused = await self._look()
            except RingError:
                suspects, pause = set(), _LEASED_SECONDS
            else:
                for segment in sorted(unused & suspects):
                    for store in self.stores:
                        if segment not in self._leases.segments_here():  # One may have come just now.
                            await store.remove_here(segment)
                pause = _LEASED_SECONDS if unnamed - unused else _IDLE_SECONDS
                suspects = unused - suspects
            await self._alarm.wait(0 if suspects else pause * scale)

    async def _look(self) -> tuple[set[str], set[str]]:
        """The segments here that no register refers to, and those of them that have no lease either."""
        unnamed = self._segments_here()
        if unnamed:
            unnamed -= await self._registers.segments()
        return unnamed, unnamed - await self._leases.segments() if unnamed else set()
