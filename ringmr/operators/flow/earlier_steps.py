"""How a new `limit` or `sample` depends on the steps before it."""

from functools import partial

from ringmr.model.calls import ERRORS_MAX
from ringmr.model.submission import Step
from ringmr.operators.flow import narrow
from ringmr.operators.flow.batch_step import EachBatch
from ringmr.operators.flow.narrow import EachCall, WholeTask
from ringmr.operators.flow.steps import Vertex

_ONE_FOR_ONE = ("map", "map_values", "key_by", "keys", "values")


def limited(last: Vertex, count: int) -> Vertex:
    """A limit just after another lowers that one, which would otherwise be read in full."""
    between, before = [], last
    while before.step.kind == "narrow" and before.step.name in _ONE_FOR_ONE:
        between.append(before)
        (before,) = before.parents
    if before.step.kind != "limit":
        return _limit(last, count)
    # A function of the job's may raise, and `max_errors` then drops the element.
    spare = ERRORS_MAX if any(isinstance(each.action, EachCall) for each in between) else 0
    last = _limit(before.parents[0], min(count + spare, before.step.count))
    for each in reversed(between):
        last = Vertex(each.step, each.action, (last,))
    return _limit(last, count) if spare and count < before.step.count else last


def _limit(last: Vertex, count: int) -> Vertex:
    return Vertex(Step("limit", "limit", count=count), WholeTask(partial(narrow.first, count)), (last,))


def may_read_ahead(last: Vertex) -> bool:
    """Whether a step since the last shuffle may part elements from the records that they come from."""
    ahead: dict[Vertex, bool] = {}
    for each in last.graph():
        is_fused = each.step.kind in ("narrow", "union")
        is_apart = isinstance(each.action, WholeTask | EachBatch) or each.step.kind == "repartition"
        ahead[each] = is_apart or (is_fused and any(map(ahead.get, each.parents)))
    return ahead[last]
