"""One attempt at a task on this node: bring its input here, run it, deliver its output, state the result."""

import asyncio
import logging
from collections.abc import Callable
from itertools import chain

from msgspec.structs import replace

from ringmr.data.encoding.blocks import checksum
from ringmr.errors import DataLost, DiskFull, RingError, Unavailable
from ringmr.model.manifest import Block
from ringmr.model.reports import Failure
from ringmr_node.cluster.ring import Ring
from ringmr_node.cluster.tasks import all_of, now
from ringmr_node.connectors.buckets.lookup_source import lookup_order
from ringmr_node.connectors.buckets.sink import SlotWriter
from ringmr_node.connectors.buckets.source import bucket_order, bytes_read
from ringmr_node.connectors.buckets.spec import BucketTaskSpec
from ringmr_node.engine.decisions.facts import Abandoned, Fact, Receipt, Split, Started, TaskId
from ringmr_node.engine.decisions.progress import digest_of
from ringmr_node.engine.job import Job
from ringmr_node.engine.piece_files import file_of
from ringmr_node.engine.pieces import Pieces
from ringmr_node.engine.reports.results import result_block
from ringmr_node.store.store import Store
from ringmr_node.worker.protocol import STRIKES_MAX, Crashed, Extent, Report, TaskSpec, Workers

log = logging.getLogger(__name__)

SLICE_SECONDS = 2.0  # A task with more than this left hands the rest on. It bounds what a death costs.
TAIL_SLICE_SECONDS = 0.7  # The same, when workers are about to be idle.
_INLINE_BYTES = 128 << 10  # Of a stage's output, so much may travel in the facts and need no file.
_INLINE_TASK_BYTES = 16 << 10
_LOG_BYTES = 1 << 20  # Of a stage's printing.
_FULL_DISKS_MAX = 100  # So often a node makes room for one job's tasks. Then it counts as full.
_STARVED_STRIKES = 0.25  # For each second that an input is out of reach.


class _Abandon(Exception):
    def __init__(self, strikes: float = 0, failure: Failure | None = None) -> None:
        self.strikes = strikes
        self.failure = failure


def _share_of(blocks: list[Extent], task: TaskId) -> float:
    """Of the blocks that a task has read, the part that is its own. Other tasks count the rest."""
    own, position = 0.0, 0
    for block in blocks:
        inside = max(0, min(task.stop, position + block.records) - max(task.start, position))
        own += block.size * (inside / block.records if block.records else 1)
        position += block.records
    whole = sum(block.size for block in blocks)
    return own / whole if whole else 1.0


class Attempt:
    def __init__(
        self, job: Job, started: Started, ring: Ring, store: Store, pieces: Pieces, workers: Workers
    ) -> None:
        self.job = job
        self.started = started  # Narrows when the task splits.
        self.needs_worker = True
        stage = job.progress.stages[started.task.stage]
        assert stage
        self.basis = stage.basis
        self._inputs = job.progress.inputs(started.task)
        self._spec = job.plan.stages[started.task.stage]
        self._file = file_of(job.id, started.attempt)
        self._ring = ring
        self._store = store
        self._pieces = pieces
        self._workers = workers
        self._fetched_bytes = 0
        self._borrowed: list[str] = []

    async def run(self, tail: bool, on_worker_free: Callable[[], None]) -> None:
        began, fact = now(), None
        try:
            spec = await self._order(tail)
            if self._spec.scan and (part := self._spec.scan[spec.unit].bucket):
                spec = await bucket_order(spec, part, self._ring, self._store, self._file, self._borrowed)
            if self._spec.looks_up:
                spec = await lookup_order(spec, self._store, self._file, self._borrowed)
            report = await self._work(spec)
            self.needs_worker = False
            on_worker_free()
            fact = await self._receipt(spec, report, began)
        except (_Abandon, Crashed) as error:
            fact = Abandoned(self.started.attempt, self.started.task, error.strikes, error.failure)
        except RingError as error:  # A peer or a disk is at fault, so try again, maybe elsewhere.
            await asyncio.sleep(0.2)
            full = self._ring.me if isinstance(error, DiskFull) else None
            strikes = int(bool(full) and self.job.progress.full.issuperset(self._ring.view.staying))
            fact = Abandoned(self.started.attempt, self.started.task, strikes, Failure(str(error)), full)
        if isinstance(fact, Abandoned) and fact.failure:
            log.warning("job %s: task %s: %s", self.job.id, tuple(fact.task), fact.failure.message)
        self.job.state(fact)
        if not (isinstance(fact, Receipt) and self._spec.slots):
            self._borrowed.append(self._file)
        for name in self._borrowed:
            await self._store.disk.remove(name)

    async def _order(self, tail: bool) -> TaskSpec:
        job, task, spec = self.job, self.started.task, self._spec
        shuffles, broadcasts, notes = self._inputs
        fetched = await self._pieces.gather(job, list(chain(*shuffles, *broadcasts)))
        if fetched is None:
            raise _Abandon
        self._fetched_bytes += fetched
        extent, width = self._pieces.files.extent, job.plan.width(task.stage)
        stage = job.progress.stages[task.stage]
        tasks = max(width, len(stage.open) + len(stage.chosen) if stage else 0)
        # A rerun must cover the same range as the output that was lost.
        may_split = task not in job.progress.receipts
        return TaskSpec(
            job=job.id,
            code=job.plan.code,
            runtime=spec.runtime,
            operator=spec.operator,
            unit=task.unit,
            width=width,
            start=task.start,
            stop=task.stop,
            blocks=await self._blocks() if spec.scan else [],
            shuffles=[[extent(job.id, *located) for located in shuffle] for shuffle in shuffles],
            broadcasts=[[extent(job.id, *located) for located in broadcast] for broadcast in broadcasts],
            notes=notes,
            slots=spec.slots,
            output=self._store.disk.locate(self._file),
            inline_bytes_max=min(_INLINE_TASK_BYTES, _INLINE_BYTES // width),
            log_bytes_max=max(2048, _LOG_BYTES // tasks // 4),
            slice_seconds=(TAIL_SLICE_SECONDS if tail else SLICE_SECONDS) if may_split else None,
            split_max=min(64, 2 * self._ring.view.workers + 2),
            timeout=job.plan.task_timeout,
            max_bad_records=job.plan.max_bad_records,
            environment=job.plan.environment,
            careful=task[:2] in job.progress.struck,
        )

    async def _blocks(self) -> list[Extent]:
        task, position, extents = self.started.task, 0, []
        needed = False
        for block in self._spec.scan[task.unit].blocks:
            if block.records:
                needed = position < task.stop and task.start < position + block.records
            extents.append(await self._bring(block) if needed else Extent("", 0, 0, 0, block.records))
            position += block.records
        return extents

    async def _bring(self, block: Block) -> Extent:
        if extent := self._store.blocks.extent_here(block):
            return extent
        try:
            data = await self._store.blocks.fetch(block.name)
        except (DataLost, Unavailable) as error:
            failure = Failure(f"cannot read {self.job.plan.sources.get(block.segment, 'the input')}: {error}")
            if isinstance(error, DataLost):
                raise _Abandon(STRIKES_MAX / 2, failure) from None
            await asyncio.sleep(1)
            # A node that is cut off must not fail a job that the others can finish.
            raise _Abandon(_STARVED_STRIKES * self._ring.agreement.has_majority, failure) from None
        self._borrowed.append(name := f"{self._file}.{len(self._borrowed)}")
        await self._store.disk.write(name, [(0, data)])
        self._fetched_bytes += block.size
        return Extent(self._store.disk.locate(name), 0, block.size, block.checksum, block.records)

    def _on_split(self, cuts: list[int]) -> None:
        split = Split(self.started, cuts, self.job.tick())
        self.started = replace(self.started, task=split.tasks[0])
        self.job.state(split)

    async def _work(self, spec: TaskSpec) -> Report:
        if self._spec.writes:
            report = await SlotWriter(self.job.plan, self._spec.writes, self._store, self._workers).run(spec)
        else:
            report = await self._workers.run(spec, self._on_split)
        if report.failure:
            if isinstance(spec, BucketTaskSpec) and report.failure.message.startswith("sqlite3."):
                await self._ring.database.verify()  # If the node's is at fault, the task runs elsewhere.
            raise _Abandon(STRIKES_MAX, replace(report.failure, log=report.log))
        if report.disk_error:
            self.job.full_disks += 1
            if self.job.full_disks <= _FULL_DISKS_MAX and await self._store.space.free_some():
                raise _Abandon
            raise DiskFull(f"node {self._ring.me}: {report.disk_error}")
        if report.damaged:
            await self._discard(report.damaged)
            raise _Abandon
        return report

    async def _discard(self, damaged: Extent) -> None:
        for block in self._spec.scan[self.started.task.unit].blocks if self._spec.scan else []:
            if block.checksum == damaged.checksum:
                await self._store.blocks.read_here(block.name)  # Which has it replaced if it is damaged.
        for receipt, piece in chain(*self._inputs[0], *self._inputs[1]):
            if piece.checksum == damaged.checksum:
                self._pieces.files.unmark(self.job.id, receipt.attempt, piece.offset)

    async def _receipt(self, spec: TaskSpec, report: Report, began: float) -> Fact:
        seconds = now() - began
        if report.inline is None:
            await (self._push(report) if self._spec.slots else self._store_result(report))
        read = sum(extent.size for extent in chain(spec.blocks, *spec.shuffles, *spec.broadcasts))
        if isinstance(spec, BucketTaskSpec):
            read, self._fetched_bytes = bytes_read(spec)
        share = _share_of(spec.blocks, self.started.task)
        return Receipt(
            attempt=self.started.attempt,
            task=self.started.task,
            node=self._ring.me,
            time=self.job.tick(),
            basis=self.basis,
            digest=digest_of((report.pieces, report.note)),
            pieces=report.pieces,
            inline=report.inline,
            note=report.note,
            counters=report.counters,
            bad_records=report.bad_records,
            heavy=report.heavy,
            drawn=report.drawn,
            log=report.log,
            seconds=seconds,
            input_bytes=round(share * read),
            local_bytes=round(share * max(0, read - self._fetched_bytes)),
        )

    async def _push(self, report: Report) -> None:
        attempt = self.started.attempt
        self._pieces.files.mark(self.job.id, attempt, (piece.offset for piece in report.pieces))
        refs = [(attempt, piece) for piece in report.pieces]
        for again in (False, True, True):  # If that fails too, the copy here serves until they are restored.
            view = self._ring.view
            if (
                await self._pieces.push(self.job, refs, ask_first=again)
                and view.staying == self._ring.view.staying
            ):
                return

    async def _store_result(self, report: Report) -> None:
        async def store(index: int) -> None:
            piece = report.pieces[index]
            (data,) = await self._store.disk.read(self._file, [(piece.offset, piece.size)])
            if checksum(data) != piece.checksum:
                raise Unavailable("a task's output was damaged on disk")
            await self._store.blocks.store(
                result_block(self.job.id, self.started.task, index, piece).name, data
            )

        for at in range(0, len(report.pieces), 2):
            await all_of(map(store, range(len(report.pieces))[at : at + 2]))
