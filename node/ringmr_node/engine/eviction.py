"""Giving up the cache, and then unnamed results, when this node's disk is full. Each node decides alone."""

import asyncio
import logging
from collections.abc import Callable

from ringmr_node.cluster.ring import Ring
from ringmr_node.engine.job_store import JobStore
from ringmr_node.engine.reuse.cache import Cache
from ringmr_node.store.store import Store

log = logging.getLogger(__name__)

# Of the results' bytes here, so many go beyond what a write lacks, since each round makes it wait.
_SPARE_SHARE = 0.1
_UNCLAIMED_SECONDS = 2.0  # Whoever waited for a job has so long to begin reading its result under a lease.


class Eviction:
    def __init__(
        self, ring: Ring, store: Store, job_store: JobStore, cache: Cache, read: Callable[[], set[str]]
    ) -> None:
        self._ring = ring
        self._store = store
        self._job_store = job_store
        self._cache = cache
        self._read_by_jobs = read

    async def evict(self, lack: int) -> bool:
        """The oldest results that have blocks here and that nothing reads. False if there are none."""
        here = self._store.collector.segments_here() - await self._in_use()
        if here and await self._cache.evict(here.__contains__):
            return True
        ended, segments = dict[str, float](), dict[str, set[str]]()
        for head in await self._job_store.heads() if here else []:
            summary = head.summary  # Its result's segment has its id, unless the blocks are reused.
            own = here.intersection([summary.id, *head.reused])
            if own and summary.state == "done" and not summary.out and not summary.result_dropped:
                ended[summary.id], segments[summary.id] = summary.ended or 0.0, own
        sizes = {job: await self._bytes_here(segments[job]) for job in sorted(ended, key=ended.__getitem__)}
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
            [job for job in chosen if in_use.isdisjoint([job, *segments[job]])], "evicted"
        ):
            log.warning("job %s: its result is evicted, since this node's disk is full", job)
        return True

    async def _in_use(self) -> set[str]:
        return await self._store.leases.segments() | self._read_by_jobs()

    async def _bytes_here(self, segments: set[str]) -> int:
        await asyncio.sleep(0)
        blocks = self._store.blocks
        return sum(blocks.size_here(name) or 0 for segment in segments for name in blocks.names_in(segment))
