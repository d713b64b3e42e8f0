"""Deleting the segments that no record refers to and no lease holds."""

import asyncio
from typing import Protocol

from ringmr.errors import RingError
from ringmr_node.ring.ring import Ring
from ringmr_node.ring.tasks import Alarm, all_of
from ringmr_node.store.blocks.blocks import Blocks
from ringmr_node.store.leases import Leased, Leases
from ringmr_node.store.records.records import Records

_PAUSE_SECONDS = 1.0  # Between two looks. All pauses grow with the ring, since a look asks every node.
_LEASED_SECONDS = 5.0
_IDLE_SECONDS = 60.0


class Holding(Protocol):
    """Something on this node that is kept by segment."""

    def segments_here(self) -> list[str]: ...

    async def remove_here(self, segment: str, /) -> None: ...


class Collector:
    def __init__(self, ring: Ring, blocks: Blocks, records: Records, leases: Leases) -> None:
        self.holdings: list[Holding] = [blocks]
        self._ring = ring
        self._records = records
        self._leases = leases
        self._alarm = Alarm()
        leases.on_release = self._alarm.ring
        ring.agreement.listeners.append(self._alarm.ring)

    async def run(self) -> None:
        # References pass between leases and records while a look is under way, so one look can miss
        # them. A segment goes only when two in a row, with a pause between, find nothing.
        suspects: set[str] = set()
        while True:
            scale = max(1.0, len(self._ring.view.up) / 10)
            await asyncio.sleep(_PAUSE_SECONDS * scale)
            try:
                unnamed, unused = await self._look()
            except RingError:
                suspects, pause = set(), _LEASED_SECONDS
            else:
                for segment in sorted(unused & suspects):
                    for holding in self.holdings:
                        if segment not in self._leases.segments_here():  # One may have come just now.
                            await holding.remove_here(segment)
                pause = 0 if unused - suspects else _LEASED_SECONDS if unnamed - unused else _IDLE_SECONDS
                suspects = unused - suspects
            await self._alarm.wait(pause * scale)

    async def _look(self) -> tuple[set[str], set[str]]:
        """The segments here that no record refers to, and those of them that have no lease either."""
        unnamed = {segment for holding in self.holdings for segment in holding.segments_here()}
        if unnamed:
            unnamed -= await self._records.segments()
        if not unnamed:
            return unnamed, unnamed
        leased = await all_of(self._ring.network.call(node, Leased()) for node in self._ring.view.up)
        return unnamed, unnamed.difference(*leased)
