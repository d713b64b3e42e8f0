"""A reduction whose functions are awaited or retried, and whose keys can be set aside."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial, reduce
from typing import Any

from ringmr import context
from ringmr.data.encoding.collectors import Pairs
from ringmr.operators.calls.caller import current
from ringmr.operators.calls.results import completed, held, is_async
from ringmr.operators.reducing.reduction import Function, Reduction, TwoAtATime, as_they_are

Sort = Callable[[Function, Sequence[Any]], Sequence[Any]]
_FOLD_COPIES_MAX = 64  # A longer fold of containers is first tried without a copy for each call.


def guarded(reduction: Reduction, sort: Sort) -> Reduction:
    """For the current task. A reduction that needs none of this stays as it is."""
    reducer, combiner, order = reduction.reducer, reduction.combiner, reduction.sort_values
    caller, is_fold = current(), isinstance(reducer, TwoAtATime)
    functions = [reducer.function] if isinstance(reducer, TwoAtATime) else [reducer, combiner, order]
    own = [each for each in functions if callable(each) and each is not as_they_are]
    is_guarded = caller.max_errors or (caller.retries and not reduction.kernel)
    if not callable(reducer) or not (own and (is_guarded or any(map(is_async, own)))):
        return reduction
    if isinstance(reducer, TwoAtATime):
        reducer = combiner = partial(_folded, reducer.function)
    else:
        reducer, combiner = _retried(reducer), _retried(combiner)
    if not caller.max_errors:
        return Reduction(reducer, combiner, _retried(order))
    return _SettingAside(reducer, None if is_fold else combiner, _retried(order), sort)


def _retried(function: Any) -> Any:
    return partial(_call, function) if callable(function) and function is not as_they_are else function


def _call(function: Function, *arguments: Any) -> Any:
    return current().call(function, *arguments)


def _folded(function: Function, key: Any, values: Sequence[Any]) -> Any:
    if current().guards and len(values) > _FOLD_COPIES_MAX and held(first := next(iter(values))) is not first:
        counts: context.Counts = {}
        with suppress(Exception):  # The careful way meets the error again, and can retry that one call.
            with context.counting_into(counts):
                total = reduce(lambda left, right: completed(function(left, right), False), map(held, values))
            context.add_counts(counts)
            return total
    return reduce(partial(_call, function), values)


class _SettingAside(Reduction):
    """The job's own combiner waits for the shuffle. Before it, a failure could not set aside all of a key."""

    def __init__(self, reducer: Function, combiner: Any, order: Function | None, sort: Sort) -> None:
        super().__init__(reducer, combiner if isinstance(combiner, str) else None)
        self._late_combiner = combiner if callable(combiner) else None
        self._order = order
        self._sort = sort

    def reduce(self, keys: Iterable[Any], groups: Iterable[Sequence[Any]]) -> Pairs:
        for key, values in zip(keys, groups, strict=False):
            try:
                if self._late_combiner and len(values) > 1:
                    values = [self._late_combiner(key, values)]
                if self._order:
                    values = self._sort(self._order, values)
                pairs = list(super().reduce([key], [values]))
            except Exception as error:
                current().set_aside(error)
            else:
                yield from pairs
