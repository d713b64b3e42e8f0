"""Built-in reducers. Each folds values into a partial state where they are mapped; states merge later."""

import heapq
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise
from operator import itemgetter
from typing import Any

from ringmr.errors import BadInput
from ringmr.operators.reducing import sketches, stats
from ringmr.operators.reducing.group_sums import Groups, in_batches, sums
from ringmr.operators.reducing.ranking import check_comparable, greatest, least, rank
from ringmr.operators.reducing.sums import mean, subtotal, total

Fold = Callable[[Sequence[Any]], Any]
Aggregators = str | Mapping[str, str]  # One, or several by the name of their table.

SIZE_MAX = 100_000  # Of the n in `top(n)` and its kin.


@dataclass(frozen=True, slots=True)
class Aggregator:
    fold: Fold  # Values to a state.
    merge: Fold  # All of a key's states to one.
    finish: Callable[[Any], Any] | None = None  # A state to the result.
    kernel: str | None = None  # The numpy function that does what `merge` does.
    keeps_kind: bool = False  # Whether states can be folded again, among other values.

    def result(self, states: Sequence[Any]) -> Any:
        state = self.merge(states)
        return self.finish(state) if self.finish else state

    def states(self, groups: Groups) -> Iterator[Any]:
        """The `fold` of each group."""
        if self.fold not in (subtotal, total, subtotal_and_count):
            yield from map(self.fold, groups)
            return
        for batch in in_batches(groups):
            found = sums(batch, is_final=self.fold is total)
            yield from zip(found, map(len, batch), strict=True) if self.fold is subtotal_and_count else found

    def results(self, groups: Groups) -> Iterator[Any]:
        """The `result` of each group."""
        if self.merge not in (total, _merged_means):
            yield from map(self.result, groups)
            return
        for batch in in_batches(groups):
            found = sums(batch, is_final=True)
            yield from found if self.merge is total else map(_mean_of, found, batch)


def subtotal_and_count(values: Sequence[Any]) -> tuple[Any, int]:
    return subtotal(values), len(values)


def _merged_means(states: Sequence[Any]) -> tuple[Any, None]:
    """Already divided, since no float may hold the sum."""
    return _mean_of(total(states), states), None


def _mean_of(merged: tuple[Any, int], states: Sequence[Any]) -> Any:
    return mean(*merged, map(itemgetter(0), states))


def _divided(amount: Any, count: int | None) -> Any:
    if count is None:
        return amount
    return tuple(_divided(each, count) for each in amount) if isinstance(amount, tuple) else amount / count


def _weight(value: Any) -> Any:
    return rank(value[0] if isinstance(value, tuple) else value)


def _extremes(choose: Callable[..., list[Any]], size: int) -> Aggregator:
    def fold(values: Sequence[Any]) -> list[Any]:
        chosen = choose(size, values, key=_weight)
        if chosen and type(last := _weight(chosen[-1])) not in (int, float, str):
            check_comparable(last, map(_weight, values))
            for one, other in pairwise(map(_weight, chosen)):
                check_comparable(one, [other])
        return chosen

    def merge(states: Sequence[Any]) -> list[Any]:
        held: list[Any] = []
        for state in states:  # They may not all fit in memory.
            held += state
            if len(held) > size + SIZE_MAX // 10:
                held = fold(held)
        return fold(held)

    return Aggregator(fold, merge)


def _sketch(sketch: sketches.Sketch) -> Aggregator:
    return Aggregator(sketch.fold, sketch.merge, sketch.finish)


AGGREGATORS = {
    "count": Aggregator(len, sum, kernel="add"),
    "sum": Aggregator(subtotal, total, kernel="add", keeps_kind=True),
    "min": Aggregator(least, least, kernel="minimum", keeps_kind=True),
    "max": Aggregator(greatest, greatest, kernel="maximum", keeps_kind=True),
    "mean": Aggregator(subtotal_and_count, _merged_means, lambda state: _divided(*state), kernel="add"),
    "stats": Aggregator(stats.fold, stats.merge, stats.finish),
    "collection": Aggregator(list, lambda states: list(chain.from_iterable(states))),
    "unique": _sketch(sketches.Unique()),
}
_SIZED: dict[str, Callable[[int], Aggregator]] = {
    "maximum": partial(_extremes, heapq.nlargest),
    "minimum": partial(_extremes, heapq.nsmallest),
    "sample": lambda size: _sketch(sketches.Sample(size)),
    "top": lambda size: _sketch(sketches.Top(size)),
    "weighted_top": lambda size: _sketch(sketches.WeightedTop(size)),
    "quantile": lambda size: _sketch(sketches.Quantiles(size)),
}


def aggregator(name: str) -> Aggregator:
    if isinstance(name, str) and name in AGGREGATORS:
        return AGGREGATORS[name]
    sized = re.fullmatch(r"(\w+)\(\s*([0-9]{1,18})\s*\)", name) if isinstance(name, str) else None
    if not sized or sized[1] not in _SIZED:
        names = [*AGGREGATORS, *(f"{each}(n)" for each in _SIZED)]
        raise BadInput(f"there is no built-in reducer {name!r:.100}; choose from {', '.join(names)}")
    fewest = 2 if sized[1] == "quantile" else 1
    if not fewest <= int(sized[2]) <= SIZE_MAX:
        raise BadInput(f"the n of {sized[1]}(n) is from {fewest} to {SIZE_MAX:,}, not {sized[2]}")
    return _SIZED[sized[1]](int(sized[2]))
