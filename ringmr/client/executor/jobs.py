"""A batch's life as a job: sending it, and following it to its end."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import copy
from time import monotonic
from typing import Any

from ringmr.client.connection import new_id, path_of
from ringmr.client.executor.batch import PARAMETER, Batch, RunBatch, Stored
from ringmr.client.executor.pickling import Large, Pickled
from ringmr.client.job import Job
from ringmr.client.options import UnknownOption
from ringmr.client.ring import Ring
from ringmr.client.transfer import pairs_in
from ringmr.errors import Busy, JobCancelled, RingError
from ringmr.model.health import RingStatus
from ringmr.shipping.broadcast import Broadcast, Upload

_OPTIONS = "setup", "params", "include", "files", "requires", "env", "cpus", "gpus", "name"
_WAIT_SECONDS = 2.5  # A node answers as soon as the job ends. This only bounds one request.
_BUSY_SECONDS = 0.5  # Between tries, while the ring has as many jobs as it takes.


class BatchJobs:
    def __init__(self, ring: Ring, options: Mapping[str, Any]) -> None:
        for name in options.keys() - _OPTIONS:
            raise UnknownOption(f"an executor has no option `{name:.80}`; it takes {', '.join(_OPTIONS)}")
        self._ring = copy(ring)  # So that the ring's `last_job` stays the user's own.
        self._connection = ring.connection
        self._options = options

    async def workers(self) -> int:
        ring = await self._connection.call("GET", "/ring", RingStatus, query={"brief": "true"})
        return max(1, sum(node.workers for node in ring.nodes if node.state == "alive"))

    async def _stored(self, large: Large) -> Stored:
        attachment = await self._ring.attachments.for_job(large.payload)
        content = Broadcast.of(attachment.digest, None, Upload(attachment, [], set(), [], lambda: None))
        return Stored(large.kind, attachment.digest, content)

    async def submit(self, calls: list[Pickled], seconds: float, name: str) -> tuple[Job, Batch]:
        shared = {key: value for call in calls for key, value in call.shared.items()}
        values = [await self._stored(each) if isinstance(each, Large) else each for each in shared.values()]
        batch = Batch(new_id(), seconds, [call.data for call in calls], list(shared))
        params = {**(self._options.get("params") or {}), PARAMETER: batch}
        options: Any = {"name": name, **self._options, "params": params, "compile": False}
        while True:
            with suppress(Busy):
                return await self._ring.submit("range:1", RunBatch(values), **options), batch
            await asyncio.sleep(_BUSY_SECONDS)

    async def outcomes(self, job: Job, batch: Batch, on_overdue: Callable[[bytes], None]) -> bytes:
        """Wait for the job's end. If the batch passes its deadline first, `on_overdue` gets its journal."""
        has_journal, wait, began = len(batch.calls) > 1, batch.seconds, monotonic()
        while (status := await job.status(wait if has_journal else _WAIT_SECONDS)).state == "running":
            if has_journal and (journal := await self._journal(job, batch)) is not None:
                on_overdue(journal)
                has_journal = False
            wait = min(1.0, batch.seconds / 4 + (monotonic() - began) / 10)  # It may be waiting for a worker.
        try:
            if status.state == "cancelled":
                raise JobCancelled(f"job {job.id} was cancelled")
            if status.state == "failed":
                raise status.failure()
            return b"".join([piece async for _, piece in pairs_in(job.blocks())])
        finally:
            self._connection.delivered.add(job.id)

    async def _journal(self, job: Job, batch: Batch) -> bytes | None:
        with suppress(RingError):  # The batch is not overdue, or its node does not answer.
            return await self._connection.request(
                "GET", path_of("jobs", job.id, "journals", batch.name), patience=0
            )
        return None

    async def cancel(self, jobs: list[Job]) -> None:
        await asyncio.gather(*(job.cancel() for job in jobs), return_exceptions=True)
