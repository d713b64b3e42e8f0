"""A handle on a job. It holds nothing but the id, so any client can make one at any time."""

import os
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing, suppress
from functools import partial
from time import monotonic
from typing import Any

from ringmr.client.actions import action, started
from ringmr.client.connection import Connection, path_of
from ringmr.client.contents import Contents
from ringmr.client.folders import Folder, requested
from ringmr.client.loop_runner import in_caller, off_loop
from ringmr.client.progress import QUIET_SECONDS, REDRAW_SECONDS, new_bar
from ringmr.client.rendering import card
from ringmr.client.transfer import download, pairs_in
from ringmr.data.filesystems.access import StorageOptions
from ringmr.data.folders.places import check_savable
from ringmr.errors import Conflict, JobCancelled, NotFound
from ringmr.model.folders import FolderMode, Write
from ringmr.model.http import PREFER, WITH_RESULT
from ringmr.model.manifest import Manifest
from ringmr.model.profiles import Profile
from ringmr.model.reports import Failure, Finished, JobStatus
from ringmr.urls import shown

_POLL_SECONDS = 2.5  # A node answers as soon as the job ends. This only bounds one request.


def preferences(will_wait: bool) -> dict[str, str]:
    """Headers for a submission. A caller that waits is spared a request if the job is done at once."""
    return {PREFER: WITH_RESULT} if will_wait else {}


class Job:
    def __init__(
        self, connection: Connection, id: str, name: str = "", finished: Finished | None = None
    ) -> None:
        self.id = id
        self._name = name
        self.counters: dict[str, int | float] = {}  # As of the last `status` or `wait`.
        self._connection = connection
        self._path = path_of("jobs", id)
        self._asking: dict[str, str] = {}  # Further parameters of each request for its status.
        self._final: JobStatus | None = None
        self._latest: JobStatus | None = None
        self._unread: Manifest | None = None  # A result that came with the reply to the submission.
        if finished:
            self._note(finished.status)
            self._unread = finished.result

    def __repr__(self) -> str:
        facts = (f"{name}={fact!r}" for name, fact in self._facts().items() if fact)
        return f"<{' '.join(['ringmr job', self.id, *facts])}>"

    def _repr_html_(self) -> str:
        return card(f"ringmr job {self.id}", self._facts())

    def _facts(self) -> dict[str, Any]:
        """As last heard: a repr must not wait for the ring."""
        if (status := self._latest) is None:
            return {"name": self._name}
        seconds = status.ended and round(status.ended - status.submitted, 2)
        facts = {"name": status.name, "state": status.state, "seconds": seconds}
        return facts | {"out": status.out and shown(status.out), "counters": status.counters}

    async def status(self, wait: float = 0) -> JobStatus:
        """How far the job has come, after waiting up to `wait` seconds for it to end."""
        if self._final:
            return self._final
        query = {"wait": f"{wait:.3f}", **self._asking}
        status = await self._connection.call("GET", self._path, JobStatus, query=query)
        self._note(status)
        return status

    def _note(self, status: JobStatus) -> None:
        self._latest, self.counters = status, status.counters
        self._final = status if status.stored else None

    async def wait(self, timeout: float | None = None) -> JobStatus:
        """Wait until the job is done, and return its status.

        Raises JobFailed or JobCancelled, or TimeoutError if it still runs after `timeout` seconds.
        """
        deadline = monotonic() + (float("inf") if timeout is None else timeout)
        bar = new_bar() if self._connection.shows_progress else None
        period = QUIET_SECONDS if bar else _POLL_SECONDS
        try:
            while (
                status := await self.status(min(period, max(0, deadline - monotonic())))
            ).state == "running":
                if monotonic() >= deadline:
                    raise TimeoutError(f"job {self.id} is still running")
                if bar:
                    await in_caller(partial(bar.draw, status))
                    period = REDRAW_SECONDS
        finally:
            if bar and bar.is_drawn:
                bar.erase()
        if status.state == "failed":
            raise status.failure()
        if status.state == "cancelled":
            raise JobCancelled(f"job {self.id} was cancelled" + (status.advice and f". {status.advice}"))
        return status

    async def manifest(self) -> Manifest:
        """Wait, then list the result's blocks."""
        if unread := self._unread:
            self._unread = None
            return unread
        path = f"{self._path}/manifest"
        with suppress(Conflict):  # A short job needs just this one request.
            return await self._connection.call("GET", path, Manifest, query={"wait": str(REDRAW_SECONDS)})
        await self.wait()
        return await self._connection.call("GET", path, Manifest)

    async def blocks(self, manifest: Manifest | None = None) -> AsyncGenerator[bytes, None]:
        if manifest is None:
            await self.wait()  # Which brings `counters` up to date.
            manifest = await self.manifest()
        async with aclosing(download(self._connection, manifest, f"the result of job {self.id}")) as blocks:
            async for block in blocks:
                yield block

    def result(self) -> AsyncGenerator[tuple[Any, Any], None]:
        """Wait, then stream the (key, value) pairs."""
        return pairs_in(self.blocks())

    async def _contents(self) -> Contents:
        return Contents(self._connection, await self.manifest(), f"the result of job {self.id}")

    async def take(self, count: int) -> list[tuple[Any, Any]]:
        """Wait, then give the first pairs, without fetching the rest."""
        return await (await self._contents()).take(count)

    async def to_arrow(self) -> Any:
        """Wait, then give the result as a pyarrow Table."""
        return await (await self._contents()).to_arrow()

    async def to_pandas(self) -> Any:
        """Wait, then give the result as a DataFrame."""
        return await (await self._contents()).to_pandas()

    async def save(
        self,
        path: str | os.PathLike[str],
        format: str | None = None,
        *,
        overwrite: bool = False,
        storage_options: StorageOptions | None = None,
    ) -> None:
        """Wait, then write the result to a file or an s3:// URL, by default in its extension's format."""
        await off_loop(partial(check_savable, path, format, overwrite, storage_options))
        await (await self._contents()).save(self.id, path, format, overwrite, storage_options)

    async def write(
        self,
        target: str | os.PathLike[str],
        format: str | None = None,
        *,
        partition_by: str | Sequence[str] | None = None,
        mode: FolderMode = "error",
        compression: str | None = None,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        """Wait, then have the nodes write the result as a folder, as `Dataset.write` does."""
        folder = Folder(target, format, partition_by, mode, compression, storage_options)

        async def send(write: Write | None) -> Job:
            reply = await self._connection.call(
                "POST", f"{self._path}/write", dict[str, str], send=write, once=True
            )
            return Job(self._connection, reply["id"])

        async with action():
            async with requested(folder) as write:
                await self.wait()
                writing = await started(send(write))
            await writing.wait()

    async def bad_records(self) -> list[Failure]:
        """Wait, then list what `max_errors` and `max_bad_records` set aside: file, line, record, message."""
        return (await self.wait()).bad_records

    async def logs(self) -> str:
        """What the job has printed, in input order. What unfinished tasks have printed comes last."""
        return (await self._connection.request("GET", f"{self._path}/logs")).decode()

    async def profile(self) -> Profile:
        """Where the job's own code has spent its time so far, from samples of its call stacks."""
        return await self._connection.call("GET", f"{self._path}/profile", Profile)

    async def resume(self, mended: Any = None, reducer: Any = None, **options: Any) -> "Job":
        """Start a job that runs only what this one, which failed or was cancelled, did not finish.

        `mended` is new code: a Dataset, a job file's path, a mapper with its `reducer`, or a query's text.
        Every stage whose own code and input are as before keeps its finished tasks. The options are those of
        `Ring.submit`, and `input`. What is not given stays as it was, but `env` and `storage_options` are
        needed again.
        """
        options |= {} if reducer is None else {"reducer": reducer}
        resumed: Job = await self._connection.resume(self.id, mended, options)
        return resumed

    async def explain(self) -> str:
        """Its stages, with what each has reused and why it ran the rest."""
        return "\n".join(
            f"{number}. {stage.name}  ({stage.done:,} of {stage.tasks:,} tasks done)"
            + (stage.reuse_note and f"\n   {stage.reuse_note}")
            for number, stage in enumerate((await self.status()).stages, 1)
        )

    async def cancel(self) -> JobStatus:
        """Stop the job. One that has already ended stays as it is."""
        return await self._connection.call("POST", f"{self._path}/cancel", JobStatus)

    async def delete(self) -> None:
        """Cancel the job if it runs, and then remove it and its unnamed result."""
        await self.cancel()
        with suppress(NotFound):  # The first of two sends did it.
            await self._connection.request("DELETE", self._path)
        self._final = self._unread = None
