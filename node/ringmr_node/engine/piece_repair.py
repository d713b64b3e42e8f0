"""Restoring the copies of running jobs' pieces when the members change, and removing those of ended jobs."""

import asyncio
from collections.abc import Callable

from ringmr_node.cluster.ring import Ring
from ringmr_node.cluster.tasks import Alarm
from ringmr_node.engine.job import Job
from ringmr_node.engine.pieces import Pieces

_RETRY_SECONDS = 0.5
_SWEEP_SECONDS = 10.0


class PieceRepair:
    def __init__(
        self, jobs: dict[str, Job], ring: Ring, pieces: Pieces, is_over: Callable[[str], bool]
    ) -> None:
        self._jobs = jobs
        self._ring = ring
        self._pieces = pieces
        self._is_over = is_over
        self._alarm = Alarm()
        ring.gossip.listeners.append(self._alarm.ring)

    async def restore(self) -> bool:
        """Whether every piece here has its copies now."""
        return all([await self._pieces.restore(job) for job in list(self._jobs.values())])

    async def run(self) -> None:
        self._ring.supervisor.spawn(self._sweep())
        restored = self._ring.view.staying
        while True:
            await self._alarm.wait(None if restored == self._ring.view.staying else _RETRY_SECONDS)
            staying = self._ring.view.staying
            if restored != staying:
                restored = staying if await self.restore() else ()

    async def _sweep(self) -> None:
        """Pieces may date from before a restart, or from a write that was under way when their job ended."""
        while True:
            for job in self._pieces.jobs():
                if self._is_over(job):
                    await self._pieces.remove(job)
            await asyncio.sleep(_SWEEP_SECONDS)
