"""Deleting the segments that no register refers to and no lease holds.

A dataset from which files were removed refers to single blocks of a segment. Then its others go one by one.
"""

import asyncio
from typing import Protocol

from ringmr.errors import RingError
from ringmr.model.manifest import PAGE_MARK
from ringmr_node.cluster.ring import Ring
from ringmr_node.cluster.tasks import Alarm, now
from ringmr_node.store.blocks.blocks import Blocks, segment_in
from ringmr_node.store.leases import Leases
from ringmr_node.store.manifests.reach import Reach
from ringmr_node.store.registers.registers import Registers

_PAUSE_SECONDS = 1.0  # Between two looks. All pauses grow with the ring, since a look asks every node.
_LEASED_SECONDS = 5.0
_IDLE_SECONDS = 60.0
_NAMES_PER_PAUSE = 5000  # They grow with what registers hold too, so that looks take a fixed share of time.
_WAITED_PAUSES = 5  # Garbage that is still here after so many has found a use again.


class SegmentStore(Protocol):
    """Something on this node that is kept by segment."""

    def segments_here(self) -> list[str]: ...

    async def remove_here(self, segment: str, /) -> None: ...


class Collector:
    def __init__(
        self, ring: Ring, blocks: Blocks, registers: Registers, leases: Leases, reach: Reach
    ) -> None:
        self.stores: list[SegmentStore] = [blocks]
        self._ring = ring
        self._blocks = blocks
        self._reach = reach
        self._names = 0
        self._registers = registers
        self._leases = leases
        self._alarm = Alarm()
        leases.on_release = self._alarm.ring
        ring.agreement.listeners.append(self._alarm.ring)

    @property
    def _scale(self) -> float:
        return max(1.0, len(self._ring.view.up) / 10, self._names / _NAMES_PER_PAUSE)

    def segments_here(self) -> set[str]:
        return {segment for store in self.stores for segment in store.segments_here()}

    def _left_of(self, garbage: set[str]) -> set[str]:
        segments = self.segments_here()
        return {
            each for each in garbage if each in segments or ("/" in each and self._blocks.size_here(each))
        }

    async def collect(self) -> bool:
        """Wait until what is garbage now has been deleted. False if nothing was."""
        _, garbage = await self._look()
        deadline = now() + _WAITED_PAUSES * _PAUSE_SECONDS * self._scale
        while self._left_of(garbage) and now() < deadline:
            self._alarm.ring()
            await asyncio.sleep(_PAUSE_SECONDS / 10)
        return bool(garbage - self._left_of(garbage))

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
                for each in sorted(unused & suspects):
                    for store in [self._blocks] if "/" in each else self.stores:
                        if (
                            segment_in(each) not in self._leases.segments_here()
                        ):  # One may have come just now.
                            await store.remove_here(each)
                pause = _LEASED_SECONDS if unnamed - unused else _IDLE_SECONDS
                suspects = unused - suspects
            await self._alarm.wait(0 if suspects else pause * scale)

    async def _look(self) -> tuple[set[str], set[str]]:
        """The segments and blocks here that no register refers to, and those that have no lease either."""
        if not (here := self.segments_here()):
            return set(), set()
        named = await self._reach.of(await self._registers.segments())
        self._names = len(named)
        self._reach.forget_all_but(named)
        if not (unnamed := self._outside(here, named)):
            return set(), set()
        leased = await self._reach.of(await self._leases.segments())
        return unnamed, self._outside({segment_in(each) for each in unnamed}, named | leased)

    def _outside(self, segments: set[str], held: set[str]) -> set[str]:
        """Those that are not held at all, and the other blocks of those that are held in part."""
        in_part = {segment_in(each) for each in held if "/" in each and not each.startswith(PAGE_MARK)}
        segments = segments - held
        blocks = {name for segment in segments & in_part for name in self._blocks.names_in(segment)}
        return segments - in_part | blocks - held
