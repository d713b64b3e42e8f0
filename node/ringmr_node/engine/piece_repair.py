"""Restoring the copies of running jobs' pieces when the members change, and removing those of ended jobs."""

import asyncio
from collections.abc import Callable

from ringmr.model.plan import pieces_segment
from ringmr_node.cluster.ring import Ring
from ringmr_node.cluster.tasks import Alarm
from ringmr_node.engine.job import Job
from ringmr_node.engine.pieces import Pieces
from ringmr_node.engine.reports.results import state_of

_RETRY_SECONDS = 0.5
_SWEEP_SECONDS = 10.0


def may_be_kept(job: Job | None, state: str) -> bool:
    """Whether a register may keep the pieces of a job that has just ended, for all that this node knows."""
    if job is None or job.plan.options.reuse:
        return True
    is_done = state == "done" or (state == "ended" and state_of(job.progress) == "done")
    return job.plan.options.resubmission is not None and not is_done


class PieceRepair:
    def __init__(
        self, jobs: dict[str, Job], ring: Ring, pieces: Pieces, is_dropped: Callable[[str], bool]
    ) -> None:
        self._jobs = jobs
        self._ring = ring
        self._pieces = pieces
        self._is_dropped = is_dropped
        self._alarm = Alarm()
        ring.gossip.listeners.append(self._alarm.ring)

    def segments_here(self) -> list[str]:
        """For garbage collection, which removes the pieces that outlast their job once nothing keeps them."""
        return [pieces_segment(job) for job in self._pieces.jobs() if job not in self._jobs]

    async def remove_here(self, segment: str) -> None:
        job = segment.partition(".")[0]
        if segment == pieces_segment(job) and job not in self._jobs:
            await self._pieces.remove(job)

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
        """Pieces may date from a write that was under way when their job ended."""
        while True:
            for job in self._pieces.jobs():
                if self._is_dropped(job):
                    await self._pieces.remove(job)
            await asyncio.sleep(_SWEEP_SECONDS)
