"""The one scheduling decision, which every node makes for itself whenever anything changes. Pure."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import median

from ringmr.model.demand import Demand
from ringmr.model.plan import Plan
from ringmr.model.sources import FileSplit
from ringmr_node.cluster.members import NodeId
from ringmr_node.cluster.view import View
from ringmr_node.engine.decisions.facts import AttemptId, Started, TaskId
from ringmr_node.engine.decisions.owners import Owners
from ringmr_node.engine.decisions.progress import Progress
from ringmr_node.engine.decisions.resources import can_meet, nodes_for

_ASKS_MAX = 8  # Tasks named when asking.
_BLIND_MAX = 3  # If so many of the nodes that a job was planned for do not see a file, none will.
_STRAGGLER_FACTOR = 1.3  # Times the stage's median. Only idle nodes duplicate, so this can be eager.
_STRAGGLER_SECONDS_MIN = 0.3


@dataclass(slots=True)
class Next:
    stop: list[AttemptId] = field(default_factory=list)
    handed: list[Started] = field(default_factory=list)  # Given to this node, and not yet begun.
    start: list[TaskId] = field(default_factory=list)  # This node's own.
    ask: list[TaskId] = field(default_factory=list)  # Other owners', those with their input here first.
    unstarted: int = 0  # In the whole ring.

    @property
    def first(self) -> TaskId | None:
        """The task that this node would take next."""
        return self.handed[0].task if self.handed else next(iter(self.start or self.ask), None)


def attempts_by_task(progress: Progress, view: View) -> Counter[TaskId]:
    return Counter(each.task for each in progress.running.values() if view.is_running(each.node, each.boot))


def are_all_blind(blind: set[NodeId], plan: Plan, view: View) -> bool:
    return blind.issuperset(view.staying) or len(blind.intersection(plan.members)) >= _BLIND_MAX


def _reads_files(plan: Plan, task: TaskId) -> bool:
    scan = plan.stages[task.stage].scan
    return bool(scan) and isinstance(scan[task.unit], FileSplit)


def next_tasks(
    progress: Progress,
    owners: Owners,
    view: View,
    here: Mapping[AttemptId, int],
    free: int,
    ages: Mapping[AttemptId, float],
) -> Next:
    """`here` gives the basis of each attempt under way on this node, and `free` how many more fit.

    `ages` gives the seconds since attempts were first heard of, for jobs that duplicate stragglers.
    """
    if progress.decided:
        return Next(stop=list(here))
    decision = Next()
    boot = view.members[view.me].boot
    for started in progress.running.values():
        if (started.node, started.boot) == (view.me, boot):
            stage = progress.stages[started.task.stage]
            if started.attempt not in here:
                if progress.is_open(started.task):
                    decision.handed.append(started)
            elif stage and (not stage.wants(started.task) or stage.basis != here[started.attempt]):
                decision.stop.append(started.attempt)
    # A spot node's output has nowhere to go while no node stays.
    if free <= 0 or not (view.members[view.me].working and view.staying):
        return decision
    suits = [_suits(progress, view, stage.demand) for stage in progress.plan.stages]
    if not any(suited and stage and stage.open for suited, stage in zip(suits, progress.stages, strict=True)):
        return decision
    attempts = attempts_by_task(progress, view)
    decision.unstarted = sum(len(s.open) for s in progress.stages if s) - sum(map(progress.is_open, attempts))
    is_blind = view.me in progress.blind and not are_all_blind(progress.blind, progress.plan, view)
    near: list[TaskId] = []
    far: list[TaskId] = []
    unstarted = (task for task in progress.open_tasks() if task not in attempts)
    for task in unstarted if decision.unstarted else _stragglers(progress, view.me, attempts, ages):
        if is_blind and _reads_files(progress.plan, task):
            continue
        if not suits[task.stage]:
            continue
        owning = owners.of_task(view, task.stage, task.unit)
        if owning[0] == view.me:
            decision.start.append(task)
            if len(decision.start) >= free:
                return decision
        elif len(chosen := near if view.me in owning else far) < _ASKS_MAX:
            chosen.append(task)
    asked, stages = near or far, progress.plan.stages
    decision.ask = [task for task in asked if stages[task.stage].demand == stages[asked[0].stage].demand]
    return decision


def _suits(progress: Progress, view: View, demand: Demand) -> bool:
    """A node whose disk is full leaves tasks to others, if any other can run them."""
    is_full = view.me in progress.full and not progress.full.issuperset(nodes_for(view, demand))
    return not is_full and can_meet(view.members[view.me], demand)


def _stragglers(
    progress: Progress, me: NodeId, attempts: Counter[TaskId], ages: Mapping[AttemptId, float]
) -> list[TaskId]:
    found = []
    for attempt, age in ages.items():
        started = progress.running[attempt]
        stage = progress.stages[started.task.stage]
        if stage and started.task in stage.open and started.node != me and attempts[started.task] == 1:
            usual = median([receipt.seconds for receipt in stage.chosen.values()] or [1.0])
            if age > max(_STRAGGLER_SECONDS_MIN, _STRAGGLER_FACTOR * usual):
                found.append(started.task)
    return found


def grant(
    progress: Progress, owners: Owners, view: View, asked: list[TaskId], duplicate: bool
) -> TaskId | None:
    """The task that an owner hands to a node that asks. It hands each out once, or twice if it straggles."""
    attempts = attempts_by_task(progress, view)
    if progress.decided:
        return None
    allowed = 2 if duplicate and progress.plan.options.speculate else 1
    for task in asked:
        mine = progress.is_open(task) and owners.owner(view, task.stage, task.unit) == view.me
        if mine and attempts[task] < allowed:
            return task
    return None
