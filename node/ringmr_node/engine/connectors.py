"""What the engine asks of sources and sinks. It knows them only by the names that splits and targets give."""

from collections.abc import Callable
from dataclasses import dataclass, field

from ringmr.data.encoding.blocks import Bytes, checksum
from ringmr.model.manifest import Manifest
from ringmr.model.plan import Plan
from ringmr.model.reports import Failure, JobStatus
from ringmr.model.sinks import Target
from ringmr.model.sources import InputSplit
from ringmr_node.store.disk import Disk
from ringmr_node.worker.protocol import Extent, Report, TaskSpec, Workers


class Abandon(Exception):
    """Ends an attempt with no output. Enough strikes against one task fail the job."""

    def __init__(self, strikes: float = 0, failure: Failure | None = None, is_blind: bool = False) -> None:
        self.is_blind = is_blind  # This node does not see the task's files.
        self.strikes = strikes
        self.failure = failure


class Staging:
    """A file for the input that one attempt fetches from other nodes."""

    def __init__(self, disk: Disk, name: str) -> None:
        self.size = 0
        self._disk = disk
        self._name = name

    async def add(self, data: Bytes, records: int) -> Extent:
        extent = Extent(self._disk.locate(self._name), self.size, len(data), checksum(data), records)
        self.size += len(data)
        await self._disk.write(self._name, [(extent.offset, data)])
        return extent

    async def remove(self) -> None:
        if self.size:
            await self._disk.remove(self._name)


class SourceConnector:
    """As it is, it serves a task whose pieces are all that it reads."""

    async def open(self, plan: Plan, split: InputSplit | None, spec: TaskSpec, staging: Staging) -> TaskSpec:
        """Bring the task's input to this node, and tell the worker where it is."""
        return spec

    async def examine(self, split: InputSplit | None, report: Report) -> None:
        """The task failed, or found damage. See whether this node's copy of its input is at fault."""

    async def locate(self, plan: Plan, split: InputSplit | None, failures: list[Failure]) -> list[Failure]:
        """With their true lines, if the task could not know those."""
        return failures

    def is_remote(self, plan: Plan, split: InputSplit | None) -> bool:
        """Whether the worker itself reads the split over the network."""
        return False


class SinkConnector:
    """As it is, it serves a result that workers write as blocks."""

    takes_indirect = False  # Whether the result that it is given may have indirect blocks.

    def __init__(self, workers: Workers) -> None:
        self._workers = workers

    async def reserve(self, job: str, target: Target) -> Target:
        """Before the job is stored. Raises if the job may not write there."""
        return target

    def equip(self, target: Target, spec: TaskSpec) -> TaskSpec:
        """Give a task that writes to the target what was reserved for it, and its opened secrets."""
        return spec

    async def run(self, plan: Plan, spec: TaskSpec, on_split: Callable[[list[int]], None]) -> Report:
        return await self._workers.run(spec, on_split)

    async def prepare(self, job: str, target: Target, result: Manifest) -> Manifest:
        """What to propose as the result, and later to commit. BadInput or Conflict fails the job."""
        return result

    async def commit(self, job: str, target: Target, result: Manifest) -> int:
        """Make the output visible, once, however many nodes call this. Gives the version that it got.

        Raises Conflict, then and ever after, if that would undo another write.
        """
        return 0

    async def abort(self, job: str, target: Target) -> None:
        """For a target outside the ring, when it is agreed that the job will never commit."""

    async def clear(self, job: str, target: Target) -> None:
        """On every node, once the job has ended and none of its attempts runs here."""

    async def check_readable(self, status: JobStatus, version: int, result: Manifest) -> None:
        """Raises unless the job's output can still be read as the blocks of `result`."""


class ResultSink(SinkConnector):
    """A result that stays with its job."""

    takes_indirect = True


@dataclass(frozen=True, slots=True)
class Connectors:
    sources: dict[str, SourceConnector] = field(default_factory=dict)
    sinks: dict[str, SinkConnector] = field(default_factory=dict)
