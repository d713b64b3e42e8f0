"""What the sinks of backups and restores share: the folder's secrets, and which nodes see the folder."""

from collections.abc import Callable
from typing import TypeVar

from msgspec.structs import replace

from ringmr.data.encoding.blocks import checksum
from ringmr.data.filesystems.access import access_for
from ringmr.data.folders.options import checked_write
from ringmr.errors import BadInput, Conflict, DiskFull, NotFound, Unavailable
from ringmr.model.backups import BackupPlace
from ringmr.model.files import Access
from ringmr.model.folders import Write
from ringmr.model.graph import Environment, Graph, Sink, Source, Splitting, Transform
from ringmr.model.manifest import Block, Manifest
from ringmr.model.plan import Plan
from ringmr.model.sinks import BackupTarget, RestoreTarget, Target
from ringmr.urls import is_url
from ringmr_node.cluster.network import Request
from ringmr_node.cluster.tasks import outcomes
from ringmr_node.engine.connectors import SinkConnector
from ringmr_node.frontends.backup.calls import LookFor, Place
from ringmr_node.node import Node
from ringmr_node.worker.protocol import R, Report, TaskSpec, WorkerCall

T = TypeVar("T", BackupTarget, RestoreTarget)

TASK_BYTES_MIN = 1 << 20
_RUNTIME = "ringmr_node.frontends.backup.runtime"


class SeeBackup(Request[None], frozen=True):
    seconds = 20.0
    target: BackupTarget | RestoreTarget


def place_for(request: BackupPlace) -> Place:
    path = checked_write(Write(request.path, "text")).path
    if is_url(path):
        return Place(
            path, request.access or access_for([path], request.storage_options, resolve=False)[1], True
        )
    if request.storage_options:
        raise BadInput(f"`storage_options` are for s3:// URLs, and {path} is a local folder")
    return Place(path, None)


def graph_of(datasets: int, buckets: int, code: bytes = b"") -> Graph:
    """For so many inputs of each kind, in that order. No task splits, so each has whole files to itself."""
    graph, stages = Graph(runtime=_RUNTIME, code=code, environment=Environment(shared=True)), list[int]()
    for name, inputs in ("datasets", range(datasets)), ("buckets", range(datasets, datasets + buckets)):
        if inputs or not (stages or buckets):  # With no input at all, one task runs.
            source = graph.add(Source(tuple(inputs), Splitting("blocks", TASK_BYTES_MIN)))
            stages.append(graph.add(Transform((source,), name.encode(), name)))
    graph.add(Sink(tuple(stages)))
    return graph


def decision(job: str, data: bytes) -> Manifest:
    """As a result to propose. Whichever node commits it then needs nothing else."""
    return Manifest("", [Block(job, 0, checksum(data), len(data), 0, data)])


class FolderUser(SinkConnector):
    def __init__(self, node: Node) -> None:
        super().__init__(node.workers)
        self._node = node
        self._ring = node.ring
        self._store = node.store
        node.ring.network.serve(SeeBackup, lambda request: self._look(request.target))

    def _sealed(self, place: Place) -> bytes:
        return self._node.secrets.seal(place.access) if place.access else b""

    def _place(self, target: BackupTarget | RestoreTarget) -> Place:
        return Place(target.path, self._node.secrets.open(target.access, Access) if target.access else None)

    async def _look(self, target: BackupTarget | RestoreTarget) -> None:
        place = replace(self._place(target), is_first_contact=True)
        await self._workers.call(LookFor(place, target.catalog))

    async def _witnessed(self, target: T) -> T:
        """With the nodes that see the folder. One that does not answer is taken to be dying."""
        nodes = self._ring.view.up
        answers = await outcomes(self._ring.network.call(node, SeeBackup(target)) for node in nodes)
        for node, answer in zip(nodes, answers, strict=True):
            if isinstance(answer, BadInput):
                raise BadInput(f"node {node} cannot use the backup's folder: {answer}")
        return replace(target, seen_by=[n for n, answer in zip(nodes, answers, strict=True) if not answer])

    async def _call(self, target: BackupTarget | RestoreTarget, call: WorkerCall[R]) -> R:
        """To end the job. A node that came later may not see the disk, and then leaves that to others."""
        try:
            return await self._workers.call(call)
        except (BadInput, NotFound) as error:
            can_others = self._ring.me not in target.seen_by and any(
                map(self._ring.view.is_up, target.seen_by)
            )
            raise (Unavailable if can_others else Conflict)(str(error)) from None

    def equip(self, target: Target, spec: TaskSpec) -> TaskSpec:
        assert isinstance(target, BackupTarget | RestoreTarget)
        # With no operators, a failure keeps no case to replay. There is no code of a user's to debug.
        return replace(spec, operators=(), target_access=self._place(target).access)

    async def run(self, plan: Plan, spec: TaskSpec, on_split: Callable[[list[int]], None]) -> Report:
        target = plan.options.target
        assert isinstance(target, BackupTarget | RestoreTarget)
        if self._ring.me not in target.seen_by:
            try:
                await self._look(target)
            except BadInput as error:  # As with a full disk, the tasks go to other nodes.
                raise DiskFull(f"node {self._ring.me} cannot use the backup's folder: {error}") from None
        return await super().run(plan, spec, on_split)
