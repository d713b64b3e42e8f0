"""Whether a Plan holds together, and whether a fact can be of it. The engine relies on both."""

from itertools import pairwise

from msgspec import DecodeError

from ringmr.errors import BadInput
from ringmr.model.plan import Plan, Stage
from ringmr.model.sinks import ResultTarget
from ringmr.model.submission import BAD_RECORDS_MAX
from ringmr_node.engine.decisions.facts import Abandoned, Cancelled, Fact, Split, TaskId, adopted_by

_SLOTS_MAX = 1 << 16  # Far above the workers of any ring.


def check_plan(plan: Plan, partitions: int) -> None:
    if not plan.members or len(plan.zones) != len(plan.members):
        raise BadInput(f"the Plan of job {plan.id} does not name its nodes and their zones")
    if not all(
        0 <= most <= BAD_RECORDS_MAX for most in (plan.options.max_errors, plan.options.max_bad_records)
    ):
        raise BadInput(f"job {plan.id} may not set aside that many records")
    for index, stage in enumerate(plan.stages):
        earlier = plan.stages[:index]
        units_fit = all(split.is_valid(partitions) for split in stage.scan)
        if not (units_fit and _follows(stage, earlier) and _shares_its_limit(stage, earlier)):
            raise BadInput(f"stage {index} of job {plan.id} does not fit its input")
        if stage.sink not in (ResultTarget.connector, plan.options.target.connector):
            raise BadInput(f"stage {index} of job {plan.id} does not fit the job's output")
    if not _has_sound_reuse(plan):
        raise BadInput(f"the output that job {plan.id} reuses does not fit its stages")


def _has_sound_reuse(plan: Plan) -> bool:
    if any(len(stage.bands) not in (0, len(stage.scan)) or stage.stride < 0 for stage in plan.stages):
        return False
    if plan.reuse is None:
        return True
    try:
        return len(plan.reuse.stages) == len(plan.stages) and all(
            is_of(plan, each) for each in adopted_by(plan)
        )
    except DecodeError:
        return False


def _follows(stage: Stage, earlier: list[Stage]) -> bool:
    if not all(0 <= index < len(earlier) and earlier[index].slots for index in stage.upstream):
        return False
    widths = {earlier[index].slots for index in stage.shuffles}
    return 0 <= stage.slots <= _SLOTS_MAX and len(widths) + bool(stage.scan) <= 1


def _shares_its_limit(stage: Stage, earlier: list[Stage]) -> bool:
    """The stages under one limit are neighbours."""
    if stage.limit is None:
        return True
    at, count = stage.output.share
    before = [(each.limit, each.output.share) for each in earlier[-1:]]
    is_in_turn = at == 0 or before == [(stage.limit, (at - 1, count))]
    return is_in_turn and stage.limit.records >= 0 and stage.limit.window > 0


def is_of(plan: Plan, fact: Fact) -> bool:
    match fact:
        case Cancelled():
            return True
        case Split(started, cuts):
            ends = started.task.start, *cuts, started.task.stop
            divides = all(start <= stop for start, stop in pairwise(ends)) and started.task not in fact.tasks
            return divides and _has_task(plan, started.task)
        case Abandoned() if fact.strikes and not fact.failure:
            return False
    return _has_task(plan, fact.task)


def _has_task(plan: Plan, task: TaskId) -> bool:
    return 0 <= task.stage < len(plan.stages) and 0 <= task.unit < plan.width(task.stage)
