"""Keeping ended jobs within bounds of age, count and bytes. Each register's first replica deletes it."""

import asyncio
import logging
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import NamedTuple

from ringmr.errors import RingError
from ringmr_node.cluster.ring import Ring
from ringmr_node.engine.engine import Engine
from ringmr_node.engine.job_store import SPACE, head_of
from ringmr_node.store.registers.storage import PartitionStorage

log = logging.getLogger(__name__)

# For the whole ring. Each node keeps its share of them, and past either its oldest jobs go early.
KEPT_JOBS_MAX = 20_000
KEPT_BYTES_MAX = 1 << 30  # Of statuses, logs and what replays need. Results are data, and do not count.
SAFE_SECONDS = 600.0  # No job goes early before it has had so long to be read.
_SCAN_SECONDS = 60.0
_ROWS_AT_ONCE = 500


class Kept(NamedTuple):
    ended: float
    job: str
    size: int


def surplus(kept: Collection[Kept], share: float, now: float, keep_seconds: float) -> Iterator[str]:
    """The jobs to delete, of those in `share` of the ring's partitions."""
    size = 0
    for count, each in enumerate(sorted(kept, reverse=True), 1):
        size += each.size
        is_over_limit = count > share * KEPT_JOBS_MAX or size > share * KEPT_BYTES_MAX
        if now - each.ended > (min(keep_seconds, SAFE_SECONDS) if is_over_limit else keep_seconds):
            yield each.job


class History:
    def __init__(self, ring: Ring, storage: PartitionStorage, engine: Engine, keep_seconds: float) -> None:
        self._ring = ring
        self._storage = storage
        self._engine = engine
        self._keep_seconds = keep_seconds

    async def run(self) -> None:
        while True:
            await asyncio.sleep(min(_SCAN_SECONDS, self._keep_seconds / 2))
            groups = self._ring.layout.replica_sets
            mine = {at for at, group in enumerate(groups) if group.replicas[0] == self._ring.me}
            kept = await self._kept(mine) if mine else []
            in_use = self._engine.in_use()
            for job in surplus(kept, len(mine) / len(groups), self._ring.wall(), self._keep_seconds):
                if job not in in_use:
                    with suppress(RingError):
                        await self._engine.job_store.delete(job)
                        log.info("job %s: dropped from the history", job)

    async def _kept(self, partitions: set[int]) -> list[Kept]:
        found, start = list[Kept](), ""
        while rows := self._storage.heads(SPACE, start, None, _ROWS_AT_ONCE):
            ends = {
                job: ended
                for job, _, head in rows
                if head
                and self._ring.view.partition_of(job) in partitions
                and (ended := head_of(head).summary.ended)
            }
            stamps = self._storage.stamps(SPACE, list(ends))
            found += [Kept(ended, job, stamps[job][1] or 0) for job, ended in ends.items()]
            start = rows[-1][0] + "\0"
            await asyncio.sleep(0)
        return found
