"""A dataset as a job's output. It has a generation from the start, so a late commit undoes nothing."""

from msgspec.structs import replace

from ringmr.errors import Conflict, NotFound
from ringmr.model.manifest import Manifest
from ringmr.model.reports import JobStatus
from ringmr.model.sinks import DatasetTarget, Target
from ringmr_node.engine.connectors import SinkConnector
from ringmr_node.engine.job_store import is_running
from ringmr_node.store.store import Store
from ringmr_node.worker.protocol import Workers


class DatasetSink(SinkConnector):
    def __init__(self, store: Store, workers: Workers) -> None:
        super().__init__(workers)
        self._store = store

    async def reserve(self, job: str, target: Target) -> Target:
        assert isinstance(target, DatasetTarget)
        head = await self._store.datasets.head(target.name)
        if not target.overwrite:
            if head.writer and head.writer != job and await is_running(self._store, head.writer):
                raise Conflict(f"job {head.writer} is still writing the dataset {target.name!r}")
            target = replace(target, base=head.generation)
        generation = await self._store.datasets.reserve(target.name, job, target.overwrite, head.writer)
        return replace(target, generation=generation)

    async def commit(self, job: str, target: Target, result: Manifest) -> int:
        assert isinstance(target, DatasetTarget)
        await self._store.datasets.publish(job, target, result)
        return target.generation

    async def check_readable(self, status: JobStatus, version: int, result: Manifest) -> None:
        assert status.out
        head = await self._store.datasets.head(status.out)
        if head.info is None or head.generation != version:
            kept = head.info and await self._store.datasets.manifest(status.out)
            if not kept or kept.blocks[: len(result.blocks)] != result.blocks:
                raise NotFound(
                    f"the result of job {status.id}, the dataset {status.out!r}, was removed or replaced"
                )
