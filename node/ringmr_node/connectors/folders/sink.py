"""A folder as a job's output, from the claim to the commit.

Tasks stage files, and the job's result lists those of the chosen attempts. Any node then compares that with
the folder, and proposes a Decision as part of the job's outcome. Until one is stored, readers see the old
contents. Afterwards every node that learns of it takes the same steps, and the job ends when one is through.
"""

import asyncio
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import msgspec
from msgspec.structs import replace

from ringmr.data.encoding.blocks import checksum
from ringmr.errors import BadInput, Conflict, DiskFull, RingError, Unavailable
from ringmr.model.files import Access
from ringmr.model.folders import STAGING_PREFIX, Staged
from ringmr.model.manifest import Block, Manifest
from ringmr.model.plan import Plan
from ringmr.model.reports import JobStatus
from ringmr.model.sinks import FolderTarget, Target
from ringmr.trust.sealing import Secrets
from ringmr.urls import is_url
from ringmr_node.cluster.network import Request
from ringmr_node.cluster.ring import Ring
from ringmr_node.cluster.tasks import outcomes, quietly
from ringmr_node.connectors.folders import calls, decisions
from ringmr_node.connectors.folders.calls import Place
from ringmr_node.connectors.folders.claims import Claims
from ringmr_node.connectors.folders.decisions import Decision
from ringmr_node.engine import job_store
from ringmr_node.engine.connectors import SinkConnector
from ringmr_node.store.store import Store
from ringmr_node.worker.protocol import Report, TaskSpec, Workers

log = logging.getLogger(__name__)

MERGING_RUNTIME = "ringmr_node.connectors.folders.merging"
_CLEAR_PAUSES = (0, 1, 2, 4, 8, 16, 32)  # Seconds. After the last, the next job on that folder clears up.


class ProveFolder(Request[None], frozen=True):
    """Raises unless the node sees the job's staging folder."""

    seconds = 20.0
    target: FolderTarget


class FolderSink(SinkConnector):
    def __init__(self, ring: Ring, store: Store, workers: Workers, secrets: Secrets) -> None:
        super().__init__(workers)
        self._ring = ring
        self._store = store
        self._secrets = secrets
        self._claims = Claims(store, ring.wall)
        self._touched: set[str] = set()  # The jobs for which this node may have staged something.
        self._late_proofs: dict[str, asyncio.Task[list[RingError | None]]] = {}  # By job.
        ring.network.serve(ProveFolder, lambda request: self._prove(request.target))

    def _place(self, target: FolderTarget) -> Place:
        return Place(target, self._secrets.open(target.access, Access) if target.access else None)

    async def _locate(self, target: FolderTarget) -> str:
        if is_url(target.path):
            return target.path
        return await self._workers.call(calls.Locate(Place(target, None), self._store.disk.locate("")))

    async def _prove(self, target: FolderTarget) -> None:
        await self._locate(target)
        await self._workers.call(calls.CheckBegun(self._place(target)))

    async def reserve(self, job: str, target: Target) -> Target:
        assert isinstance(target, FolderTarget)
        staging = f"{STAGING_PREFIX}{job}-{self._ring.new_id()[:8]}"
        target = replace(target, path=await self._locate(target), staging=staging)
        if await self._store.registers.read(job_store.SPACE, job):
            return target  # A resend, which will not be stored.
        await self._claims.make(job, target)
        try:
            is_new, schema = await self._workers.call(calls.Begin(self._place(target)))
            target = replace(target, is_new=is_new, schema=schema, seen_by=[self._ring.me])
            return replace(target, proof="", seen_by=await self._proven(target))
        except RingError:
            await quietly(self._withdraw(target))
            raise

    async def _withdraw(self, target: FolderTarget) -> None:
        """Only what this request made, since another send of it may have been accepted."""
        await quietly(self._claims.release(target))
        place = self._place(target)
        if target.seen_by:
            leftovers = await self._workers.call(calls.ListLeftovers(place))
            own = [each for each in leftovers if each.path.startswith(target.staging)]
            await self._workers.call(calls.Discard(place, own, target.is_new))

    async def _proven(self, target: FolderTarget) -> list[str]:
        """The nodes that see the folder. One that does not answer is taken to be dying."""
        peers = [node for node in self._ring.view.up if node != self._ring.me]
        answers = await outcomes(self._ring.network.call(peer, ProveFolder(target)) for peer in peers)
        for peer, answer in zip(peers, answers, strict=True):
            if isinstance(answer, BadInput | Conflict):
                raise BadInput(f"node {peer} cannot write {target.path}: {answer}")
        return [self._ring.me, *(peer for peer, answer in zip(peers, answers, strict=True) if answer is None)]

    def _is_witness(self, target: FolderTarget) -> bool:
        return self._ring.me in target.seen_by or is_url(target.path)

    def _check_late_proof(self, job: str, target: FolderTarget) -> None:
        """A node that came later may not see the disk. As with a full one, it leaves the job to others."""
        if job not in self._late_proofs:
            self._late_proofs[job] = self._ring.supervisor.spawn(outcomes([self._prove(target)]))
        if not (proof := self._late_proofs[job]).done():
            raise Unavailable(f"node {self._ring.me} has yet to look for {target.path}")
        if error := proof.result()[0]:
            raise DiskFull(f"node {self._ring.me} cannot write {target.path}: {error}")

    def equip(self, target: Target, spec: TaskSpec) -> TaskSpec:
        assert isinstance(target, FolderTarget) and target.staging
        self._touched.add(spec.job)
        if not self._is_witness(target):
            self._check_late_proof(spec.job, target)
        return replace(
            spec, output=spec.output._replace(target=target), target_access=self._place(target).access
        )

    async def run(self, plan: Plan, spec: TaskSpec, on_split: Callable[[list[int]], None]) -> Report:
        return await self._workers.run(replace(spec, runtime=MERGING_RUNTIME, timeout=None), on_split)

    @contextmanager
    def _deferring(self, target: FolderTarget) -> Iterator[None]:
        """A node that joined later may not see the disk, so it fails no job that others can commit."""
        try:
            yield
        except (BadInput, Conflict) as error:
            if not self._is_witness(target) and any(map(self._ring.view.is_up, target.seen_by)):
                raise Unavailable(str(error)) from None
            raise

    async def prepare(self, job: str, target: Target, result: Manifest) -> Manifest:
        assert isinstance(target, FolderTarget)
        self._touched.add(job)
        await self._claims.confirm(target)
        lists = [await self._store.blocks.load(block) for block in result.blocks]
        staged = [file for data in lists for file in msgspec.msgpack.decode(data, type=list[Staged])]
        with self._deferring(target):
            data = msgspec.msgpack.encode(await self._workers.call(calls.Decide(self._place(target), staged)))
        return Manifest(result.format, [Block(job, 0, checksum(data), len(data), 0, data)])

    async def commit(self, job: str, target: Target, result: Manifest) -> int:
        assert isinstance(target, FolderTarget) and result.blocks[0].inline
        self._touched.add(job)
        decision = msgspec.msgpack.decode(result.blocks[0].inline, type=Decision)
        try:
            with self._deferring(target):
                for step in calls.steps_of(self._place(target), decision):
                    await self._workers.call(step)
        except Conflict as error:
            raise Conflict(
                f"{error}; the commit had begun, so the folder may hold old and new files"
            ) from None
        await quietly(self._sweep(job, target))
        return 0

    async def abort(self, job: str, target: Target) -> None:
        assert isinstance(target, FolderTarget)
        self._touched.add(job)
        await quietly(self._sweep(job, target))

    async def _sweep(self, job: str, target: FolderTarget) -> None:
        """Also removes what earlier jobs left. A later one has a claim before it has anything here."""
        place = self._place(target)
        if leftovers := await self._workers.call(calls.ListLeftovers(place)):
            has_rival = await self._claims.has_rival(job, target)
            leftovers = decisions.discardable(job, leftovers, has_rival)
            await self._workers.call(calls.Discard(place, leftovers, target.is_new and not has_rival))

    async def clear(self, job: str, target: Target) -> None:
        assert isinstance(target, FolderTarget)
        if job not in self._touched:
            return
        for pause in _CLEAR_PAUSES:
            await asyncio.sleep(pause)
            try:
                await self._claims.release(target)
                await self._sweep(job, target)
                break
            except RingError as error:
                log.warning("job %s: cannot clear up in %s: %s", job, target.path, error)
        self._touched.discard(job)
        self._late_proofs.pop(job, None)

    async def check_readable(self, status: JobStatus, version: int, result: Manifest) -> None:
        raise Conflict(f"job {status.id} keeps no result of its own: it wrote to {status.out}")
