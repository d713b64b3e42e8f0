"""One attempt at a task on this node: bring its input here, run it, deliver its output, state the result."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain

from msgspec.structs import replace

from ringmr.data.encoding.blocks import checksum
from ringmr.errors import DiskFull, RingError, Unavailable
from ringmr.model.manifest import Block
from ringmr.model.reports import Failure
from ringmr_node.cluster.ring import Ring
from ringmr_node.cluster.tasks import all_of, now
from ringmr_node.engine.connectors import Abandon, Connectors, SourceConnector, Staging
from ringmr_node.engine.decisions.facts import Abandoned, Fact, Receipt, Slow, Split, Started, empty_slots_of
from ringmr_node.engine.decisions.next_tasks import are_all_blind
from ringmr_node.engine.decisions.resources import nodes_for
from ringmr_node.engine.decisions.stage import digest_of
from ringmr_node.engine.job import Job
from ringmr_node.engine.piece_files import file_of, parts_of
from ringmr_node.engine.pieces import Pieces
from ringmr_node.engine.reports.results import blocks_of
from ringmr_node.engine.task_input import TaskInput
from ringmr_node.store.manifests.indirect import runs_of_result
from ringmr_node.store.store import Store
from ringmr_node.worker.protocol import STRIKES_MAX, Crashed, Devices, Piece, Report, TaskSpec

SLICE_SECONDS = 2.0  # A task with more than this left hands the rest on. It bounds what a death costs.
TAIL_SLICE_SECONDS = 0.7  # The same, when workers are about to be idle.
# Every node keeps every task's facts. So past this many tasks in a stage, slices grow with the cube of the
# count, and a split makes fewer parts.
_MANY_TASKS = 10_000
_SLOW_SECONDS = 1.0  # Under a limit, later tasks wait at most so long to see whether this one is enough.
_INLINE_BYTES = 128 << 10  # Of a stage's output, so much may travel in the facts and need no file.
_INLINE_TASK_BYTES = 16 << 10
_LOG_BYTES = 1 << 20  # Of a stage's printing.
_FULL_DISKS_MAX = 100  # So often a node frees space for one job's tasks. Then it counts as full.


class Attempt:
    def __init__(
        self,
        job: Job,
        started: Started,
        devices: Devices,
        ring: Ring,
        store: Store,
        pieces: Pieces,
        connectors: Connectors,
    ) -> None:
        self.job = job
        self.started = started  # Narrows when the task splits.
        self.needs_worker = True
        stage = job.progress.stages[started.task.stage]
        assert stage
        self.basis = stage.basis
        self._quota = stage.quota(started.task)
        self._units = len(stage.units)
        self._is_whole_stage = self._units == 1 and started.task == job.progress.whole(*started.task[:2])
        if job.plan.options.reuse and job.plan.stages[started.task.stage].scan:
            self._is_whole_stage = False  # An append would give it company.
        self._input = TaskInput(job, started.task, pieces.files)
        self._stage = job.plan.stages[started.task.stage]
        self.demand, self.devices = self._stage.demand, devices
        self._file = file_of(job.id, started.attempt)
        self._ring = ring
        self._store = store
        self._pieces = pieces
        self._split = self._stage.scan[started.task.unit] if self._stage.scan else None
        self._sources = connectors.sources
        self._sink = connectors.sinks[self._stage.sink]
        self._target = connectors.sinks[self._stage.output.target.connector]
        self._staging = Staging(store.disk, f"{self._file}.input")
        self._fetched_bytes = 0

    @property
    def _source(self) -> SourceConnector:
        return self._sources[self._split.connector if self._split else self._stage.source]

    async def run(self, tail: bool, on_worker_free: Callable[[], None]) -> None:
        began, fact = now(), None
        try:
            spec = await self._source.open(
                self.job.plan, self._split, await self._task_spec(tail), self._staging
            )
            with self._watched():
                report = await self._work(spec)
            self.needs_worker = False
            on_worker_free()
            if report.bad_records:
                report = replace(report, bad_records=await self._located(report.bad_records))
            fact = await self._receipt(spec, report, began)
        except (Abandon, Crashed) as error:
            (failure,) = await self._located([error.failure]) if error.failure else (None,)
            blind = self._ring.me if isinstance(error, Abandon) and error.is_blind else None
            fact = Abandoned(self.started.attempt, self.started.task, error.strikes, failure)
            fact = replace(fact, quota=self._quota or 0, blind=blind)
        except RingError as error:  # A peer or a disk is at fault, so try again, maybe elsewhere.
            await asyncio.sleep(0.2)
            full = self._ring.me if isinstance(error, DiskFull) else None
            strikes = (
                1
                if full and self.job.progress.full.issuperset(nodes_for(self._ring.view, self.demand))
                else 0
            )
            fact = Abandoned(self.started.attempt, self.started.task, strikes, Failure(str(error)), full)
        self.job.state(fact)
        if not (isinstance(fact, Receipt) and self._stage.slots):
            await self._store.disk.remove(self._file)
        await self._staging.remove()

    async def _task_spec(self, tail: bool) -> TaskSpec:
        job, task = self.job, self.started.task
        if (gathered := await self._pieces.gather(job, self._input.wanted())) is None:
            raise Abandon
        parts, fetched = gathered
        self._fetched_bytes += fetched
        shuffles, broadcasts = self._input.extents(parts)
        width = job.plan.width(task.stage)
        stage = job.progress.stages[task.stage]
        tasks = max(width, len(stage.open) + len(stage.chosen) if stage else 0)
        # A rerun must cover the same range as the output that was lost.
        may_split = self._stage.may_split and task not in job.progress.receipts
        slice_seconds = (TAIL_SLICE_SECONDS if tail else SLICE_SECONDS) * max(1, tasks / _MANY_TASKS) ** 3
        return TaskSpec(
            job=job.id,
            code=job.plan.code,
            runtime=job.plan.runtime,
            operators=self._stage.operators,
            output=self._stage.output,
            stage=task.stage,
            unit=task.unit,
            width=width,
            start=task.start,
            stop=task.stop,
            is_whole_stage=self._is_whole_stage,
            quota=self._quota,
            shuffles=shuffles,
            broadcasts=broadcasts,
            notes=self._input.notes,
            slots=self._stage.slots,
            band=self._stage.bands[task.unit] if self._stage.bands else None,
            path=self._store.disk.locate(self._file),
            inline_bytes_max=min(_INLINE_TASK_BYTES, _INLINE_BYTES // width),
            log_bytes_max=max(2048, _LOG_BYTES // tasks // 4),
            slice_seconds=slice_seconds if may_split else None,
            split_max=min(64, 2 * self._ring.view.workers + 2, 2 + 3 * _MANY_TASKS // tasks),
            timeout=job.plan.options.task_timeout,
            max_bad_records=job.plan.options.max_bad_records,
            environment=job.plan.environment,
            demand=self.demand,
            devices=self.devices,
            careful=task[:2] in job.progress.struck,
        )

    @contextmanager
    def _watched(self) -> Iterator[None]:
        """Under a limit, tells the ring if the task turns out slow."""
        with ExitStack() as stack:
            if self._quota is not None:
                slow = Slow(self.started.task)
                stack.callback(
                    asyncio.get_running_loop().call_later(_SLOW_SECONDS, self.job.state, slow).cancel
                )
            yield

    def _on_split(self, cuts: list[int]) -> None:
        split = Split(self.started, cuts, self.job.tick())
        self.started = replace(self.started, task=split.tasks[0])
        self.job.state(split)

    async def _work(self, spec: TaskSpec) -> Report:
        report = await self._sink.run(
            self.job.plan, self._target.equip(self.job.plan.options.target, spec), self._on_split
        )
        if report.unseen:
            raise await self._blinded(report.unseen)
        if report.failure or report.damaged:
            await self._source.examine(self._split, report)
        if report.failure:
            raise Abandon(STRIKES_MAX, replace(report.failure, log=report.log))
        if report.disk_error:
            self.job.full_disks += 1
            if self.job.full_disks <= _FULL_DISKS_MAX and await self._store.reclaimer.reclaim_some():
                raise Abandon
            raise DiskFull(f"node {self._ring.me}: {report.disk_error}")
        if report.damaged:
            self._input.doubt(report.damaged)
            raise Abandon
        return report

    async def _blinded(self, failure: Failure) -> Abandon:
        """Other nodes may see the file. If they do not either, it has changed or is out of reach."""
        ring, progress = self._ring, self.job.progress
        if not are_all_blind(progress.blind | {ring.me}, progress.plan, ring.view):
            return Abandon(0, failure, is_blind=True)
        if ring.agreement.has_majority:
            return Abandon(STRIKES_MAX, failure, is_blind=True)
        await asyncio.sleep(1)  # A node that is cut off must not fail the job: those that return may see it.
        return Abandon(0, failure, is_blind=True)

    async def _located(self, failures: list[Failure]) -> list[Failure]:
        return await self._source.locate(self.job.plan, self._split, failures)

    async def _receipt(self, spec: TaskSpec, report: Report, began: float) -> Fact:
        seconds = now() - began
        is_pushed = report.inline is None and self._stage.slots > 0
        blocks = list[Block]()
        if is_pushed:
            await self._pieces.deliver(self.job, parts_of(self.started.attempt, report.pieces))
        elif report.inline is None:
            blocks = await self._store_result(report.pieces)
        read, local = self._bytes_read(spec)
        return Receipt(
            attempt=self.started.attempt,
            task=self.started.task,
            node=self._ring.me,
            time=self.job.tick(),
            basis=self.basis,
            digest=digest_of((report.pieces, report.note)),
            pieces=[] if is_pushed or blocks else report.pieces,
            blocks=tuple(blocks),
            records=sum(piece.records for piece in report.pieces),
            output_bytes=sum(piece.size for piece in report.pieces),
            empty_slots=empty_slots_of(report.pieces, self._stage.slots),
            inline=report.inline,
            note=report.note,
            counters=report.counters,
            bad_records=report.bad_records,
            heavy=report.heavy,
            drawn=report.drawn,
            carries_classes=report.carries_classes,
            updates=report.updates,
            quota=self._quota or 0,
            log=report.log,
            profile=report.profile,
            seconds=seconds,
            input_bytes=read,
            local_bytes=local,
        )

    def _bytes_read(self, spec: TaskSpec) -> tuple[int, int]:
        """About how much was this task's to read, and how much of that was here already."""
        pieces = sum(extent.size for extent in chain(*spec.shuffles, *spec.broadcasts))
        own = brought = 0.0
        if split := self._split:
            each = split.size / (split.stop - split.start)
            own, brought = each * (self.started.task.stop - spec.start), each * (spec.stop - spec.start)
        fetched = brought if self._source.is_remote(self.job.plan, split) else self._staging.size
        local = 1 - min(1.0, (self._fetched_bytes + fetched) / max(1.0, brought + pieces))
        return round(own + pieces), round(local * (own + pieces))

    def _share_of_stage(self) -> float:
        task = self.started.task
        whole = self.job.progress.whole(task.stage, task.unit)
        return max(1, task.stop - task.start) / (whole.stop - whole.start) / self._units

    async def _store_result(self, pieces: list[Piece]) -> list[Block]:
        """If the job's result is large, gives the indirect blocks that stand for these."""

        async def store(block: Block, piece: Piece) -> None:
            (data,) = await self._store.disk.read(self._file, [(piece.offset, piece.size)])
            if checksum(data) != piece.checksum:
                raise Unavailable("a task's output was damaged on disk")
            await self._store.blocks.store(block.name, data)

        runs = runs_of_result(len(pieces), self._share_of_stage()) if self._target.takes_indirect else None
        blocks = blocks_of(self.job.id, self.started.task, pieces, runs=runs)
        for at in range(0, len(pieces), 2):
            await all_of(map(store, blocks[at : at + 2], pieces[at : at + 2]))
        return await self._store.indirect.store(blocks) if runs else []
