"""The one scheduling decision, which every node makes for itself whenever anything changes. Pure."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import chain, islice
from statistics import median

from ringmr.model.demand import Demand
from ringmr.model.plan import Plan
from ringmr.model.sources import FileSplit
from ringmr_node.cluster.members import NodeId
from ringmr_node.cluster.view import View
from ringmr_node.engine.decisions.backlog import Backlog
from ringmr_node.engine.decisions.facts import AttemptId, Started, TaskId
from ringmr_node.engine.decisions.owners import Owners
from ringmr_node.engine.decisions.progress import Progress
from ringmr_node.engine.decisions.resources import can_meet, nodes_for

_ASKS_MAX = 8  # Tasks named when asking.
_BLIND_MAX = 3  # If so many of the nodes that a job was planned for do not see a file, none will.
_STRAGGLER_FACTOR = 1.3  # Times the stage's median. Only idle nodes duplicate, so this can be eager.
_STRAGGLER_SECONDS_MIN = 0.3
_STRAGGLER_SAMPLE = 101  # The median is of so many tasks that finished last.
# A node waits before it takes a task whose stored input is elsewhere: not at all on a ring of up to so many
# nodes, and then longer with each node, since ever more idle ones would crowd round a block's three replicas.
_LOCALITY_NODES = 8
_LOCALITY_SECONDS_PER_NODE = 0.15
_LOCALITY_SECONDS_MAX = 3.0


@dataclass(slots=True)
class Next:
    stop: list[AttemptId] = field(default_factory=list)
    handed: list[Started] = field(default_factory=list)  # Given to this node, and not yet begun.
    start: list[TaskId] = field(default_factory=list)  # This node's own.
    ask: list[TaskId] = field(default_factory=list)  # Other owners', those with their input here first.
    is_far: bool = False  # Whether none of those has its input here.
    unstarted: int = 0  # In the whole ring.
    is_partial: bool = False  # Not all tasks have been looked at, so decide again.

    @property
    def first(self) -> TaskId | None:
        """The task that this node would take next."""
        return self.handed[0].task if self.handed else next(iter(self.start or self.ask), None)


def locality_seconds(plan: Plan, task: TaskId, me: NodeId) -> float:
    """How long a node that has run out of local tasks leaves that one's stage to the nodes with its input."""
    stage = plan.stages[task.stage]
    if stage.demand or not stage.scan or stage.scan[task.unit].placement is None or me not in plan.members:
        return 0.0
    return min(
        _LOCALITY_SECONDS_MAX, _LOCALITY_SECONDS_PER_NODE * max(0, len(plan.members) - _LOCALITY_NODES)
    )


def are_all_blind(blind: set[NodeId], plan: Plan, view: View) -> bool:
    return blind.issuperset(view.staying) or len(blind.intersection(plan.members)) >= _BLIND_MAX


def _reads_files(plan: Plan, task: TaskId) -> bool:
    scan = plan.stages[task.stage].scan
    return bool(scan) and isinstance(scan[task.unit], FileSplit)


def next_tasks(
    progress: Progress,
    owners: Owners,
    backlog: Backlog,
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
    for started in progress.running.on(view.me, view.members[view.me].boot):
        stage = progress.stages[started.task.stage]
        if started.attempt not in here:
            if progress.is_open(started.task):
                decision.handed.append(started)
        elif stage and (not stage.wants(started.task) or stage.basis != here[started.attempt]):
            decision.stop.append(started.attempt)
    # A spot node's output has nowhere to go while no node stays.
    if free <= 0 or not (view.members[view.me].working and view.staying):
        return decision
    waiting, stages = backlog.of_stages(view), progress.plan.stages
    suited = {at: each for at, each in waiting.items() if _suits(progress, view, stages[at].demand)}
    decision.unstarted = sum(map(len, waiting.values()))
    decision.is_partial = any(each.unsorted for each in waiting.values())
    is_blind = view.me in progress.blind and not are_all_blind(progress.blind, progress.plan, view)

    def first(count: int, groups: Iterable[Iterable[TaskId]]) -> list[TaskId]:
        tasks = (task for group in groups for task in group)
        return list(islice((t for t in tasks if not (is_blind and _reads_files(progress.plan, t))), count))

    if decision.unstarted:
        decision.start = first(free, (each.own for each in suited.values()))
        if len(decision.start) >= free or decision.is_partial:
            return decision
        near = first(_ASKS_MAX, (each.near for each in suited.values()))
        far = [] if near else first(_ASKS_MAX, (_own_stretch(each.far, view) for each in suited.values()))
    else:
        slow = first(len(ages), [(t for t in _stragglers(progress, view, ages) if t.stage in suited)])
        owning = {task: owners.of_task(view, task.stage, task.unit) for task in slow}
        decision.start = [task for task, nodes in owning.items() if nodes[0] == view.me][:free]
        near = [task for task, nodes in owning.items() if view.me in nodes[1:]][:_ASKS_MAX]
        far = [task for task, nodes in owning.items() if view.me not in nodes][:_ASKS_MAX]
    asked, decision.is_far = near or far, not near
    decision.ask = [task for task in asked if stages[task.stage].demand == stages[asked[0].stage].demand]
    return decision


def _own_stretch(tasks: Mapping[TaskId, None], view: View) -> Iterable[TaskId]:
    """All of them, from a place that differs among nodes, so that many idle ones ask different owners."""
    skipped = bisect_left(view.up, view.me) % max(1, len(tasks)) // _ASKS_MAX * _ASKS_MAX
    return chain(islice(tasks, skipped, None), islice(tasks, skipped))


def _suits(progress: Progress, view: View, demand: Demand) -> bool:
    """A node whose disk is full leaves tasks to others, if any other can run them."""
    is_full = view.me in progress.full and not progress.full.issuperset(nodes_for(view, demand))
    return not is_full and can_meet(view.members[view.me], demand)


def _stragglers(progress: Progress, view: View, ages: Mapping[AttemptId, float]) -> list[TaskId]:
    found, usual = [], dict[int, float]()
    for attempt, age in ages.items():
        started = progress.running.by_id[attempt]
        task, node = started.task, started.node
        stage = progress.stages[task.stage]
        if stage and task in stage.open and node != view.me and progress.running.count_at(task, view) == 1:
            if task.stage not in usual:
                last = islice(reversed(stage.chosen.values()), _STRAGGLER_SAMPLE)
                usual[task.stage] = median([receipt.seconds for receipt in last] or [1.0])
            if age > max(_STRAGGLER_SECONDS_MIN, _STRAGGLER_FACTOR * usual[task.stage]):
                found.append(task)
    return found


def grant(
    progress: Progress, owners: Owners, view: View, asked: list[TaskId], duplicate: bool
) -> TaskId | None:
    """The task that an owner hands to a node that asks. It hands each out once, or twice if it straggles."""
    if progress.decided:
        return None
    allowed = 2 if duplicate and progress.plan.options.speculate else 1
    for task in asked:
        mine = progress.is_open(task) and owners.owner(view, task.stage, task.unit) == view.me
        if mine and progress.running.count_at(task, view) < allowed:
            return task
    return None
