"""What the facts add up to: each stage's tasks, and the receipt chosen for each. Pure.

Any order of the same facts gives the same result. A stage counts only receipts that read exactly the
chosen upstream output. That check alone keeps non-deterministic code from losing or doubling a record.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from heapq import heappop, heappush
from itertools import chain, islice, pairwise
from operator import attrgetter

from msgspec.structs import replace

from ringmr.model.plan import RANKS, Limit, Plan
from ringmr.model.reports import Failure, too_many_bad, too_many_errors
from ringmr.model.sources import FileSplit
from ringmr_node.cluster.members import NodeId
from ringmr_node.engine.decisions.facts import (
    Abandoned,
    AttemptId,
    Cancelled,
    Fact,
    Lost,
    Receipt,
    Slow,
    Split,
    Started,
    TaskId,
)
from ringmr_node.engine.decisions.limited import Demand, Known, LimitedStage, window_for
from ringmr_node.engine.decisions.running import RunningAttempts
from ringmr_node.engine.decisions.stage import StageOutput, StageProgress, failure_of
from ringmr_node.engine.decisions.stage import digest_of as digest_of
from ringmr_node.planner.sizing import tasks_for
from ringmr_node.worker.protocol import STRIKES_MAX

_BASES_MAX = 12  # A task that has run on so many different inputs fails the job.

_BadRecords = dict[tuple[int, int, str, int], Failure]  # By place, so that a rerun adds none.


def place_of_bad(plan: Plan, task: TaskId, bad: Failure) -> tuple[int, int, str, int]:
    """A damaged file is one bad record, however many tasks come upon it."""
    split = plan.stages[task.stage].scan[task.unit : task.unit + 1]
    if split and isinstance(split[0], FileSplit) and bad.line is None:
        return task.stage, -1 - split[0].input, bad.file or "", 0
    return task.stage, task.unit, bad.file or "", bad.line or 0


class Progress:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._changed_tasks: dict[TaskId, None] = {}
        self.running = RunningAttempts(self._changed_tasks)
        self.starts: Counter[tuple[int, ...]] = Counter()  # By the task's place.
        self.reruns: Counter[int] = Counter()  # By stage.
        self.receipts: dict[TaskId, list[Receipt]] = {}
        self.lost: set[AttemptId] = set()
        self.struck: set[tuple[int, int]] = set()  # Stage and unit.
        self.full: set[NodeId] = set()
        self.blind: set[NodeId] = set()
        self.cancelled: Cancelled | None = None
        self.clock = 0
        self._failure: Failure | None = None  # One that no later fact can take back.
        self._bad: _BadRecords = {}
        self._errors = 0  # Records that raised, in all receipts. Reruns make it more than there are.
        self._drawn: dict[int, tuple[int, ...]] = {}  # The place of the task that drew from each state.
        self._splits: dict[TaskId, Split] = {}
        self._strikes: dict[TaskId, list[Abandoned]] = defaultdict(list)
        self._stages: list[StageProgress | None] = [None] * len(plan.stages)
        self._changed: dict[int, set[int]] = {index: set() for index in range(len(plan.stages))}
        self._limited = [index for index, stage in enumerate(plan.stages) if stage.limit]
        self._readers: list[list[int]] = [[] for _ in plan.stages]
        for index, stage in enumerate(plan.stages):
            for upstream in stage.upstream:
                self._readers[upstream].append(index)
        self._demands: dict[int, Demand] = {}  # On each stage that has a limit.
        self._finished: Counter[int] = Counter()  # Receipts, by the first stage under their limit.
        self._slow: set[int] = set()  # Likewise.
        self._needed = set(range(len(plan.stages)))
        self._held_back: list[int] = []  # Stages with a limit that need no input, or not yet.
        self._shown: list[StageProgress | None] = [None] * len(plan.stages)  # Those that are needed.
        self._unfinished = set(self._needed)
        self._open: dict[int, StageProgress] = {}  # Those that are needed, and have tasks that may start.

    def add(self, fact: Fact) -> None:
        match fact:
            case Started():
                self.starts[fact.task.place] += 1
                self.reruns[fact.task.stage] += self.starts[fact.task.place] > 1
                self.running.add(fact)
            case Split(started):
                self.running.add(replace(started, task=fact.tasks[0]))
                self._splits[started.task] = min(
                    fact, self._splits.get(started.task, fact), key=attrgetter("age")
                )
                self._touch(started.task, fact.time)
                self._slow.add(self._first_under_limit(started.task.stage))
            case Slow(task):
                self._touch(task, 0)
                self._slow.add(self._first_under_limit(task.stage))
            case Receipt():
                self.running.end(fact.attempt)
                self.receipts.setdefault(fact.task, []).append(fact)
                self._touch(fact.task, fact.time)
                self._finished[self._first_under_limit(fact.task.stage)] += 1
                if fact.bad_records and not self.plan.stages[fact.task.stage].limit:
                    self._failure = self._count_bad(self._bad, [fact]) or self._failure
                self._errors += sum(bad.raised for bad in fact.bad_records)
                self._check_drawn(fact)
                if len({receipt.basis for receipt in self.receipts[fact.task]}) >= _BASES_MAX:
                    self._failure = Failure(
                        "the job's code gives other output each time that lost work is redone"
                    )
            case Abandoned():
                self.running.end(fact.attempt)
                if fact.full:
                    self.full.add(fact.full)
                if fact.blind:
                    self.blind.add(fact.blind)
                if fact.strikes:
                    self._strike(fact)
            case Lost(attempt, task):
                self.lost.add(attempt)
                self._touch(task, 0)
            case Cancelled():
                self.cancelled = self.cancelled or fact

    def take_changed_tasks(self) -> list[TaskId]:
        """Since the last call, those that may have opened, closed, or gained or lost an attempt.

        It leaves out the tasks that came with a new `open` of their stage.
        """
        changed = list(self._changed_tasks)
        self._changed_tasks.clear()
        return changed

    def _touch(self, task: TaskId, time: int) -> None:
        self.clock = max(self.clock, time)
        self._changed.setdefault(task.stage, set()).add(task.unit)
        self._changed.setdefault(self._first_under_limit(task.stage), set())

    def _first_under_limit(self, stage: int) -> int:
        spec = self.plan.stages[stage]
        return stage - spec.output.share[0] if spec.limit else stage

    def _count_bad(self, known: _BadRecords, receipts: Iterable[Receipt]) -> Failure | None:
        for receipt in receipts:
            for bad in receipt.bad_records:
                if not bad.raised:
                    known[place_of_bad(self.plan, receipt.task, bad)] = bad
        if len(known) <= (limit := self.plan.options.max_bad_records):
            return None
        last = known[max(known)]
        return replace(last, message=too_many_bad(limit, last.message))

    def _check_drawn(self, receipt: Receipt) -> None:
        for state, message in receipt.drawn.items():
            if self._drawn.setdefault(state, receipt.task.place) != receipt.task.place:
                self._failure = Failure(message)

    def _strike(self, fact: Abandoned) -> None:
        strikes = self._strikes[fact.task]
        strikes.append(fact)
        if fact.strikes < STRIKES_MAX:  # Otherwise the cause is known, and a rerun need not look for it.
            self.struck.add(fact.task[:2])
        if self.plan.stages[fact.task.stage].limit:
            self._touch(fact.task, 0)
        else:
            self._failure = self._failure or failure_of(strikes)

    @property
    def failure(self) -> Failure | None:
        """Under a limit, only what a sequential run would reach counts."""
        if (
            not self._failure
            and self._errors > self.plan.options.max_errors
            and (over := self._error_over_limit())
        ):
            return over
        if self._failure or not self._limited:
            return self._failure
        limited = [stage for at in self._limited if isinstance(stage := self.stages[at], LimitedStage)]
        failure = next((stage.failure for stage in limited if stage.failure), None)
        if failure or not self.plan.options.max_bad_records:
            return failure
        return self._count_bad(dict(self._bad), (each for stage in limited for each in stage.chosen.values()))

    def _error_over_limit(self) -> Failure | None:
        """Only chosen receipts count, as they do for the result."""
        chosen = (stage.chosen[task] for stage in self.stages if stage for task in sorted(stage.chosen))
        errors = (bad for receipt in chosen for bad in receipt.bad_records if bad.raised)
        over = next(islice(errors, limit := self.plan.options.max_errors, None), None)
        return over and replace(over, message=f"{over.message}\n{too_many_errors(limit)}")

    @property
    def stages(self) -> list[StageProgress | None]:
        """None for a stage whose input is not complete, or whose output is not known to be needed."""
        self._catch_up()
        return self._shown

    @property
    def open_stages(self) -> dict[int, StageProgress]:
        """Those with tasks that may start, the latest first."""
        self._catch_up()
        return {index: self._open[index] for index in sorted(self._open, reverse=True)}

    def _catch_up(self) -> None:
        """Visits only the stages that the news reaches, so a fact costs no more in a long plan."""
        if not self._changed:
            return
        changed, self._changed = self._changed, {}
        queue = sorted(changed)
        while queue:
            before = self._upstream([index := heappop(queue)])
            self._refresh(index, changed[index])
            self._show(index)
            reached = self._readers[index] if self._upstream([index]) != before else []
            if index + 1 in self._limited and self._first_under_limit(index + 1) <= index:
                reached = [*reached, index + 1]  # It gets what this one leaves of the limit.
            for later in reached:
                if later not in changed:
                    changed[later] = set()
                    heappush(queue, later)
        held_back = [at for at, demand in self._demands.items() if not (demand.is_exact and demand.records)]
        if held_back != self._held_back:
            self._held_back = held_back
            self._needed = self._needed_stages()
            for index in range(len(self._stages)):
                self._show(index)

    def _show(self, index: int) -> None:
        stage = self._shown[index] = self._stages[index] if index in self._needed else None
        if stage and stage.open:
            self._open[index] = stage
        else:
            self._open.pop(index, None)
        if index in self._needed and not (stage and stage.output):
            self._unfinished.add(index)
        else:
            self._unfinished.discard(index)

    def _needed_stages(self) -> set[int]:
        """What feeds a later part of a union waits until the earlier parts have proved too short."""
        needed = set[int]()
        for index, spec in reversed(list(enumerate(self.plan.stages))):
            if index in needed or not spec.slots:
                needed.add(index)
                if index not in self._held_back:
                    needed.update(spec.upstream)
        return needed

    def _upstream(self, indexes: list[int]) -> list[StageOutput]:
        return [stage.output for index in indexes if (stage := self._stages[index]) and stage.output]

    def _refresh(self, index: int, changed: set[int]) -> None:
        spec, stage = self.plan.stages[index], self._stages[index]
        upstream = self._upstream(spec.upstream)
        is_ready = len(upstream) == len(spec.upstream)
        basis = digest_of([output.digest for output in upstream])
        if spec.limit:
            demand = self._demands[index] = self._demand_on(index, spec.limit)
        if not is_ready:
            is_unneeded = spec.limit is not None and demand.is_exact and not demand.records
            stage = LimitedStage(basis, spec.slots, 1, ()) if is_unneeded else None
        elif stage is None or stage.basis != basis:
            kind = LimitedStage if spec.limit else StageProgress
            stage = kind(basis, spec.slots, *self._units(index, upstream))
            if not spec.limit:
                stage.tasks = {unit: [] for unit in stage.units}
                self._choose(index, stage, stage.units)
                changed = set()
        self._stages[index] = stage
        if isinstance(stage, LimitedStage):
            stage.advance(demand, changed, partial(self._known, index, basis))
        elif stage and changed:
            units = sorted(unit for unit in changed if unit in stage.tasks)
            before = [task for unit in units for task in stage.tasks[unit]]
            self._choose(index, stage, units)
            self._changed_tasks |= dict.fromkeys(chain(before, *(stage.tasks[unit] for unit in units)))

    def _units(self, index: int, upstream: list[StageOutput]) -> tuple[int, Sequence[int]]:
        """The stage's stride, and the splits or slots that get a task."""
        spec = self.plan.stages[index]
        shuffled, stride = upstream[: len(spec.shuffles)], self.plan.width(index)
        if spec.tasks_min:
            size = sum(receipt.output_bytes for output in shuffled for receipt in output.receipts)
            stride = spec.stride or tasks_for(size, stride, spec.tasks_min, len(self.plan.members))
        if not shuffled or spec.runs_empty:
            return stride, range(stride)
        units = sorted({slot % stride for output in shuffled for slot in output.filled_slots()})
        # With no records, a note may still have their columns, which must reach the result.
        if not units and any(receipt.note for output in shuffled for receipt in output.receipts):
            return stride, [0]
        return stride, units

    def _choose(self, index: int, stage: StageProgress, units: Iterable[int]) -> None:
        for unit in units:
            for task in stage.tasks[unit]:
                stage.open.pop(task, None)
                stage.chosen.pop(task, None)
            whole, done = self.whole(index, unit), 0
            stage.tasks[unit] = list(self._leaves(whole))
            assert all(one.stop == other.start for one, other in pairwise(stage.tasks[unit]))
            for task in stage.tasks[unit]:
                if usable := self._usable(task, stage.basis):
                    stage.chosen[task] = min(usable, key=attrgetter("age"))
                    done += task.stop - task.start
                else:
                    stage.open[task] = None
            stage.shares[unit] = done / (whole.stop - whole.start)
        stage.output = None
        if not stage.open:
            in_order = [stage.chosen[task] for tasks in stage.tasks.values() for task in tasks]
            stage.output = StageOutput(in_order, stage.slots)

    def _usable(self, task: TaskId, basis: int) -> list[Receipt]:
        return [r for r in self.receipts.get(task, ()) if r.basis == basis and r.attempt not in self.lost]

    def _known(self, index: int, basis: int, unit: int) -> Iterator[Known]:
        for task in self._leaves(self.whole(index, unit)):
            yield Known(task, self._usable(task, basis), self._strikes.get(task, ()))

    def _demand_on(self, index: int, limit: Limit) -> Demand:
        if index == self._first_under_limit(index):
            return Demand(limit.records, window_for(self._finished[index], index in self._slow, limit.window))
        if isinstance(before := self._stages[index - 1], LimitedStage):
            return before.left
        return Demand(self._demands[index - 1].records, 0, False)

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
        for stage in self.open_stages.values():
            yield from stage.open

    def inputs(self, task: TaskId) -> tuple[range, list[StageOutput], list[StageOutput]]:
        """An open task's slots, the shuffles of which it reads those, and the broadcasts."""
        spec, stage = self.plan.stages[task.stage], self.stages[task.stage]
        assert stage and task in stage.open
        slots = range(task.unit, self.plan.width(task.stage), stage.stride)
        return slots, self._upstream(spec.shuffles), self._upstream(spec.broadcasts)

    @property
    def complete(self) -> bool:
        self._catch_up()
        return not self._unfinished

    @property
    def decided(self) -> bool:
        """Whether there is nothing left to run."""
        return self.cancelled is not None or self.failure is not None or self.complete
