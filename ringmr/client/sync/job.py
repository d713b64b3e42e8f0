"""The sync client's handle on a job."""

from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self

from ringmr.client.job import Job as AsyncJob
from ringmr.client.loop_runner import LoopRunner, SyncWrapper, blocking
from ringmr.data.formats.export import all_pairs
from ringmr.model.reports import JobState

P = ParamSpec("P")


class Job(SyncWrapper[AsyncJob]):
    """A handle on a job. It holds nothing but the `id`, so `ring.job(id)` gives it to any client."""

    def __init__(self, runner: LoopRunner, inner: AsyncJob) -> None:
        self.id = inner.id
        super().__init__(runner, inner)

    status = blocking(AsyncJob.status)
    wait = blocking(AsyncJob.wait)
    manifest = blocking(AsyncJob.manifest)
    take = blocking(AsyncJob.take)
    to_arrow = blocking(AsyncJob.to_arrow)
    to_pandas = blocking(AsyncJob.to_pandas)
    save = blocking(AsyncJob.save)
    write = blocking(AsyncJob.write)
    bad_records = blocking(AsyncJob.bad_records)
    logs = blocking(AsyncJob.logs)
    profile = blocking(AsyncJob.profile)
    explain = blocking(AsyncJob.explain)
    cancel = blocking(AsyncJob.cancel)
    delete = blocking(AsyncJob.delete)

    @property
    def state(self) -> JobState:
        """ "running", "done", "failed" or "cancelled"."""
        return self.status().state

    @property
    def counters(self) -> dict[str, int | float]:
        """What the job's code has added up with `ringmr.count`, by name."""
        return self.status().counters

    def resume(self, mended: Any = None, reducer: Any = None, **options: Any) -> Self:
        resumed = self._runner.run(self._inner.resume(mended, reducer, **options))
        return type(self)(self._runner, resumed)

    resume.__doc__ = AsyncJob.resume.__doc__

    def blocks(self) -> Iterator[bytes]:
        manifest = self.manifest()
        if all(block.inline for block in manifest.blocks):
            return (block.inline or b"" for block in manifest.blocks)
        return self._runner.iterate(self._inner.blocks(manifest))

    def result(self) -> Iterator[tuple[Any, Any]]:
        """Wait, then stream the (key, value) pairs."""
        return all_pairs(self.blocks())


def as_job(method: Callable[Concatenate[Any, P], AsyncJob]) -> Callable[Concatenate[Any, P], Job]:
    @wraps(method)
    def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> Job:
        return Job(self._runner, method(self, *args, **kwargs))

    return call
