"""Giving up unnamed results when this node's disk is full. Each node decides that by itself."""

import asyncio
import logging
from collections.abc import Callable

from ringmr_node.cluster.ring import Ring
from ringmr_node.engine.job_store import JobStore
from ringmr_node.store.store import Store

log = logging.getLogger(__name__)

# Of the results' bytes here, so many go beyond what a write lacks, since each round makes it wait.
_SPARE_SHARE = 0.1
_UNCLAIMED_SECONDS = 2.0  # Whoever waited for a job has so long to begin reading its result under a lease.


class Eviction:
    def __init__(self, ring: Ring, store: Store, job_store: JobStore, read: Callable[[], set[str]]) -> None:
        self._ring = ring
        self._store = store
        self._job_store = job_store
        self._read_by_jobs = read

    async def evict(self, lack: int) -> bool:
        """The oldest results that have blocks here and that nothing reads. False if there are none."""
        # A result's segment has its job's id.
        here = set(self._store.blocks.segments_here()) - await self._in_use()
        ended = {
            job.id: job.ended or 0.0
            for job in (await self._job_store.summaries() if here else [])
            if job.id in here and job.state == "done" and not job.out and not job.result_dropped
        }
        sizes = {job: await self._bytes_here(job) for job in sorted(ended, key=ended.__getitem__)}
        chosen, wanted = list[str](), lack + _SPARE_SHARE * sum(sizes.values())
        for job, size in sizes.items():
            chosen.append(job)
            wanted -= size
            if wanted <= 0:
                break
        if not chosen:
            return False
        age = max(0.0, self._ring.wall() - ended[chosen[-1]])
        await asyncio.sleep(max(0.0, _UNCLAIMED_SECONDS - age))
        in_use = await self._in_use()
        for job in await self._job_store.drop_results(
            [job for job in chosen if job not in in_use], "evicted"
        ):
            log.warning("job %s: its result is evicted, since this node's disk is full", job)
        return True

    async def _in_use(self) -> set[str]:
        return await self._store.leases.segments() | self._read_by_jobs()

    async def _bytes_here(self, segment: str) -> int:
        await asyncio.sleep(0)
        disk, folder = self._store.disk, f"blocks/{segment}"
        return sum(disk.size(f"{folder}/{name}") or 0 for name in disk.names(folder))
