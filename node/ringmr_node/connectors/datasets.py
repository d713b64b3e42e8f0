"""A dataset as a job's output. It has a generation from the start, so a late commit undoes nothing."""

from msgspec.structs import replace

from ringmr.errors import Conflict, NotFound
from ringmr.model.manifest import Manifest
from ringmr.model.reports import JobStatus
from ringmr.model.sinks import DatasetTarget, Target
from ringmr_node.connectors.appendable import Appendable, kinds_of, refusal
from ringmr_node.engine.connectors import SinkConnector
from ringmr_node.engine.job_store import is_running
from ringmr_node.store.store import Store
from ringmr_node.worker.protocol import Workers

_APPENDED = 0  # In place of a generation.


class DatasetSink(SinkConnector):
    takes_indirect = True

    def __init__(self, store: Store, workers: Workers) -> None:
        super().__init__(workers)
        self._store = store
        self._appendable = Appendable(store, workers)

    async def reserve(self, job: str, target: Target) -> Target:
        assert isinstance(target, DatasetTarget)
        if target.append:
            root = await self._store.datasets.root(target.name)
            if not root or root.is_empty:
                return target
            schema = await self._appendable.schema(target.name)
            return replace(target, kinds=tuple(kinds_of(root.formats)), schema=schema)
        head = await self._store.datasets.head(target.name)
        if not target.overwrite:
            if head.writer and head.writer != job and await is_running(self._store, head.writer):
                raise Conflict(f"job {head.writer} is still writing the dataset {target.name!r}")
            target = replace(target, base=head.generation)
        generation = await self._store.datasets.reserve(target.name, job, target.overwrite, head.writer)
        return replace(target, generation=generation)

    async def commit(self, job: str, target: Target, result: Manifest) -> int:
        assert isinstance(target, DatasetTarget)
        if target.append:
            # By what the job has stored, and not by the dataset as it is now, so that all nodes agree.
            given = await self._appendable.kinds(result) if target.kinds and result.format == "pairs" else []
            reason = refusal(target.name, target.kinds, given)
            if reason := reason or await self._appendable.misfit(target.name, target.schema, result):
                raise Conflict(reason)
            await self._store.datasets.append_output(job, target.name, result)
            return _APPENDED
        await self._store.datasets.publish(job, target, result)
        return target.generation

    async def _begins_with(self, name: str, result: Manifest) -> bool:
        """An output that `ringmr 1` stored does not bear its job's name."""
        blocks = (await self._store.datasets.manifest(name, compact=True)).blocks
        return blocks[: len(result.blocks)] == result.blocks

    async def check_readable(self, status: JobStatus, version: int, result: Manifest) -> None:
        assert status.out
        datasets, name = self._store.datasets, status.out
        if version == _APPENDED:
            is_kept = not result.records or await datasets.has_output(status.id, name)
        else:
            head = await datasets.head(name)
            is_kept = bool(head.info) and (
                head.generation == version
                or await datasets.has_output(status.id, name)
                or await self._begins_with(name, result)
            )
        if not is_kept:
            raise NotFound(f"the result of job {status.id}, the dataset {name!r}, was removed or replaced")
