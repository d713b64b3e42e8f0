"""What the facts add up to: each stage's tasks, and the receipt chosen for each. Pure.

Any order of the same facts gives the same result. A stage counts only receipts that read exactly the
chosen upstream output. That check alone keeps non-deterministic code from losing or doubling a record.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from operator import attrgetter

import msgspec
from msgspec.structs import replace

from ringmr.data.encoding.blocks import checksum
from ringmr.model.plan import RANKS, Plan
from ringmr.model.reports import Failure, too_many_bad
from ringmr_node.cluster.members import NodeId
from ringmr_node.engine.decisions.facts import (
    Abandoned,
    AttemptId,
    Cancelled,
    Fact,
    Lost,
    Receipt,
    Split,
    Started,
    TaskId,
)
from ringmr_node.planner.sizing import tasks_for
from ringmr_node.worker.protocol import STRIKES_MAX, Piece

_BASES_MAX = 12  # A task that has run on so many different inputs fails the job.

Located = tuple[Receipt, Piece]


class StageOutput:
    """The chosen receipts of a complete stage, in input order."""

    def __init__(self, receipts: list[Receipt]) -> None:
        self.receipts = receipts
        self.digest = digest_of([(receipt.task, receipt.digest) for receipt in receipts])

    @cached_property
    def by_slot(self) -> dict[int, list[Located]]:
        slots: dict[int, list[Located]] = defaultdict(list)
        for receipt in self.receipts:
            for piece in receipt.pieces:
                slots[piece.slot].append((receipt, piece))
        return dict(slots)


class StageProgress:
    def __init__(self, basis: int, stride: int) -> None:
        self.basis = basis
        self.stride = stride  # A task reads its own slot, and each that is so many further on.
        self.tasks: dict[int, list[TaskId]] = {}  # By unit.
        self.open: dict[TaskId, None] = {}
        self.chosen: dict[TaskId, Receipt] = {}
        self.output: StageOutput | None = None


def digest_of(value: object) -> int:
    return checksum(msgspec.msgpack.encode(value))


def _main_cause(strikes: list[Abandoned]) -> Failure:
    """One that names a record, or else the one that weighed most."""

    def weight(failure: Failure) -> tuple[bool, float]:
        alike = (each for each in strikes if each.failure and each.failure.message == failure.message)
        return failure.record is not None, sum(each.strikes for each in alike)

    return max((each.failure for each in reversed(strikes) if each.failure), key=weight)


class Progress:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.running: dict[AttemptId, Started] = {}  # Not known to have ended; their node may be dead.
        self.starts: Counter[tuple[int, ...]] = Counter()  # By the task's place.
        self.reruns: Counter[int] = Counter()  # By stage.
        self.receipts: dict[TaskId, list[Receipt]] = {}
        self.lost: set[AttemptId] = set()
        self.struck: set[tuple[int, int]] = set()  # Stage and unit.
        self.full: set[NodeId] = set()
        self.failure: Failure | None = None
        self.cancelled: Cancelled | None = None
        self.clock = 0
        self._bad: dict[tuple[int, int, str, int], Failure] = {}  # By place, so that a rerun adds none.
        self._drawn: dict[int, tuple[int, ...]] = {}  # The place of the task that drew from each state.
        self._ended: set[AttemptId] = set()
        self._splits: dict[TaskId, Split] = {}
        self._strikes: dict[TaskId, list[Abandoned]] = defaultdict(list)
        self._stages: list[StageProgress | None] = [None] * len(plan.stages)
        self._changed: dict[int, set[int]] = {0: set()}

    def add(self, fact: Fact) -> None:
        match fact:
            case Started():
                self.starts[fact.task.place] += 1
                self.reruns[fact.task.stage] += self.starts[fact.task.place] > 1
                self._note_running(fact)
            case Split(started):
                self._note_running(replace(started, task=fact.tasks[0]))
                self._splits[started.task] = min(
                    fact, self._splits.get(started.task, fact), key=attrgetter("age")
                )
                self._touch(started.task, fact.time)
            case Receipt():
                self._end(fact.attempt)
                self.receipts.setdefault(fact.task, []).append(fact)
                self._touch(fact.task, fact.time)
                self._count_bad(fact)
                self._check_drawn(fact)
                if len({receipt.basis for receipt in self.receipts[fact.task]}) >= _BASES_MAX:
                    self.failure = Failure(
                        "the job's code gives other output each time that lost work is redone"
                    )
            case Abandoned():
                self._end(fact.attempt)
                if fact.full:
                    self.full.add(fact.full)
                if fact.strikes:
                    self._strike(fact)
            case Lost(attempt, task):
                self.lost.add(attempt)
                self._touch(task, 0)
            case Cancelled():
                self.cancelled = self.cancelled or fact

    def _note_running(self, started: Started) -> None:
        known = self.running.get(started.attempt, started)
        if started.attempt not in self._ended and started.task.stop <= known.task.stop:
            self.running[started.attempt] = started

    def _end(self, attempt: AttemptId) -> None:
        self._ended.add(attempt)
        self.running.pop(attempt, None)

    def _touch(self, task: TaskId, time: int) -> None:
        self.clock = max(self.clock, time)
        self._changed.setdefault(task.stage, set()).add(task.unit)

    def _count_bad(self, receipt: Receipt) -> None:
        for bad in receipt.bad_records:
            self._bad[receipt.task.stage, receipt.task.unit, bad.file or "", bad.line or 0] = bad
        if receipt.bad_records and len(self._bad) > (limit := self.plan.options.max_bad_records):
            last = self._bad[max(self._bad)]
            self.failure = replace(last, message=too_many_bad(limit, last.message))

    def _check_drawn(self, receipt: Receipt) -> None:
        for state, message in receipt.drawn.items():
            if self._drawn.setdefault(state, receipt.task.place) != receipt.task.place:
                self.failure = Failure(message)

    def _strike(self, fact: Abandoned) -> None:
        strikes = self._strikes[fact.task]
        strikes.append(fact)
        self.struck.add(fact.task[:2])
        if self.failure is None and sum(each.strikes for each in strikes) >= STRIKES_MAX:
            self.failure = _main_cause(strikes)

    @property
    def stages(self) -> list[StageProgress | None]:
        """None for a stage whose input is not complete."""
        if self._changed:
            for index in range(min(self._changed), len(self._stages)):
                self._refresh(index, self._changed.get(index, set()))
            self._changed = {}
        return self._stages

    def _upstream(self, indexes: list[int]) -> list[StageOutput]:
        return [stage.output for index in indexes if (stage := self._stages[index]) and stage.output]

    def _refresh(self, index: int, changed: set[int]) -> None:
        spec, stage = self.plan.stages[index], self._stages[index]
        upstream = self._upstream(spec.upstream)
        if len(upstream) < len(spec.upstream):
            self._stages[index] = None
            return
        basis = digest_of([output.digest for output in upstream])
        if stage is None or stage.basis != basis:
            shuffled, stride = upstream[: len(spec.shuffles)], self.plan.width(index)
            if spec.tasks_min:
                size = sum(piece.size for each in shuffled for r in each.receipts for piece in r.pieces)
                stride = tasks_for(size, stride, spec.tasks_min, len(self.plan.members))
            stage = self._stages[index] = StageProgress(basis, stride)
            filled = {slot % stride for output in shuffled for slot in output.by_slot}
            stage.tasks = {
                unit: [] for unit in range(stride) if unit in filled or not shuffled or spec.runs_empty
            }
            changed = set(stage.tasks)
        elif not changed:
            return
        for unit in sorted(unit for unit in changed if unit in stage.tasks):
            for task in stage.tasks[unit]:
                stage.open.pop(task, None)
                stage.chosen.pop(task, None)
            stage.tasks[unit] = list(self._leaves(self.whole(index, unit)))
            assert all(one.stop == other.start for one, other in pairwise(stage.tasks[unit]))
            for task in stage.tasks[unit]:
                usable = [
                    r for r in self.receipts.get(task, ()) if r.basis == basis and r.attempt not in self.lost
                ]
                if usable:
                    stage.chosen[task] = min(usable, key=attrgetter("age"))
                else:
                    stage.open[task] = None
        stage.output = (
            None if stage.open else StageOutput([stage.chosen[task] for task in sorted(stage.chosen)])
        )

    def whole(self, stage: int, unit: int) -> TaskId:
        """The task that covers a whole unit or slot."""
        scan = self.plan.stages[stage].scan
        return (
            TaskId(stage, unit, scan[unit].start, scan[unit].stop) if scan else TaskId(stage, unit, 0, RANKS)
        )

    def _leaves(self, task: TaskId) -> Iterator[TaskId]:
        # A receipt older than the split keeps the range whole, even if lost: its rerun must cover the same.
        split = self._splits.get(task)
        if split is None or any(receipt.age < split.age for receipt in self.receipts.get(task, ())):
            yield task
        else:
            for part in split.tasks:
                yield from self._leaves(part)

    def is_open(self, task: TaskId) -> bool:
        stage = self.stages[task.stage]
        return stage is not None and task in stage.open

    def open_tasks(self) -> Iterator[TaskId]:
        for stage in reversed(self.stages):
            yield from stage.open if stage else ()

    def inputs(self, task: TaskId) -> tuple[list[list[Located]], list[list[Located]], list[bytes]]:
        """An open task's pieces from each shuffle and from each broadcast, and the notes of both."""
        spec, stage = self.plan.stages[task.stage], self.stages[task.stage]
        assert stage and task in stage.open
        slots = range(task.unit, self.plan.width(task.stage), stage.stride)
        shuffles = [
            [located for slot in slots for located in output.by_slot.get(slot, ())]
            for output in self._upstream(spec.shuffles)
        ]
        broadcasts = [
            [(receipt, piece) for receipt in output.receipts for piece in receipt.pieces]
            for output in self._upstream(spec.broadcasts)
        ]
        return (
            shuffles,
            broadcasts,
            [r.note for output in self._upstream(spec.upstream) for r in output.receipts],
        )

    @property
    def complete(self) -> bool:
        return all(stage and stage.output for stage in self.stages)

    @property
    def decided(self) -> bool:
        """Whether there is nothing left to run."""
        return self.cancelled is not None or self.failure is not None or self.complete
