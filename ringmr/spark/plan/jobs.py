"""Running a script's jobs on the ring, cancelling them, and deleting the results that nothing refers to."""

import atexit
import sys
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from ringmr import registry
from ringmr.client.actions import action
from ringmr.client.dataset import elements_in
from ringmr.client.job import Job
from ringmr.client.sync.job import Job as SyncJob
from ringmr.client.sync.ring import Ring, connect
from ringmr.errors import RingError
from ringmr.launch.temporary import local
from ringmr.model.reports import JobStatus
from ringmr.operators.flow.pipeline import Pipeline
from ringmr.spark.util import local_properties


@cache
def _temporary_ring() -> Ring:
    """It serves all the contexts of this process, as PySpark's JVM does."""
    return local(nodes=1)


class Result:
    """The ring keeps it for as long as this object lives."""

    def __init__(self, ring: Ring, job: Job, status: JobStatus) -> None:
        self.status = status
        self._job = SyncJob(ring._runner, job)
        self.release = weakref.finalize(self, _release, ring, job.id)

    def __iter__(self) -> Iterator[Any]:
        for block in self._job.blocks():
            yield from elements_in(block)

    def as_list(self) -> list[Any]:
        elements: list[Any] = []
        for block in self._job.blocks():
            elements += elements_in(block)
        return elements


def _release(ring: Ring, job: str) -> None:
    """Garbage collection may call it in any thread."""
    with suppress(RuntimeError):  # The connection is closed.
        ring._runner._loop.call_soon_threadsafe(ring._inner.connection.delivered.add, job)


@dataclass(eq=False)
class _Running:
    properties: Mapping[str, str]
    job: Job | None = None  # Until the ring has answered the submission.
    is_cancelled: bool = False


class Jobs:
    def __init__(self, ring: Ring | None) -> None:
        self._given = ring
        self.is_temporary = ring is None and not registry.configured_urls()
        self._running: set[_Running] = set()
        self._results: weakref.WeakSet[Result] = weakref.WeakSet()

    @cached_property
    def ring(self) -> Ring:
        ring = self._given or (_temporary_ring() if self.is_temporary else connect())
        atexit.register(self.close)  # After the ring's own, so that it runs first.
        return ring

    def run(self, pipeline: Pipeline, options: Mapping[str, Any]) -> Result:
        running = _Running(local_properties.get())
        self._running.add(running)
        try:
            result, log = self.ring._runner.run(self._run(running, pipeline, options))
        finally:
            self._running.discard(running)
        sys.stderr.write(log)  # Where Spark's local mode shows what tasks print.
        self._results.add(result)
        return result

    async def _run(
        self, running: _Running, pipeline: Pipeline, options: Mapping[str, Any]
    ) -> tuple[Result, str]:
        async with action():
            job = running.job = await self.ring._inner.submit_pipeline(pipeline, will_wait=True, **options)
            if running.is_cancelled:
                await job.cancel()
            return Result(self.ring, job, await job.wait()), await job.logs()

    def cancel(self, is_chosen: Callable[[Mapping[str, str]], bool]) -> None:
        """Jobs are chosen by the local properties of the threads that started them."""
        for running in list(self._running):
            if is_chosen(running.properties):
                running.is_cancelled = True
                if running.job:
                    self.ring._runner.run(running.job.cancel())

    def close(self) -> None:
        if "ring" not in vars(self):
            return
        atexit.unregister(self.close)
        with suppress(RingError):
            self.cancel(lambda _: True)
        for result in list(self._results):
            result.release()
        if not (self._given or self.is_temporary):
            self.ring.close()
