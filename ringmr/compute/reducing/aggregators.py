"""Built-in reducers. Each folds values into a partial state where they are mapped; states merge later."""

import heapq
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from typing import Any

from ringmr.compute.reducing import sketches
from ringmr.errors import BadInput

Fold = Callable[[Sequence[Any]], Any]
Aggregators = str | Mapping[str, str]  # One, or several by the name of their table.

SIZE_MAX = 100_000  # Of the n in `top(n)` and its kin.


@dataclass(frozen=True, slots=True)
class Aggregator:
    fold: Fold  # Values to a state.
    merge: Fold  # States to a state.
    finish: Callable[[Any], Any] | None = None  # A state to the result.
    kernel: str | None = None  # The numpy function that does what `merge` does.

    @property
    def keeps_kind(self) -> bool:
        """Whether a state is just another value, as a combiner's result is."""
        return self.fold is self.merge and self.finish is None

    def result(self, states: Sequence[Any]) -> Any:
        state = self.merge(states)
        return self.finish(state) if self.finish else state


def total(values: Sequence[Any]) -> Any:
    """The sum; of tuples, field by field."""
    try:
        return sum(values)
    except TypeError:
        result = values[0]
        if isinstance(result, str | bytes | list | dict | None):
            raise TypeError(f"a sum or a mean adds numbers or tuples of them, not {result!r:.100}") from None
    if not isinstance(result, tuple):
        return sum(islice(values, 1, None), result)
    if any(not isinstance(value, tuple) or len(value) != len(result) for value in values):
        raise TypeError(
            f'"sum" needs every value to be a tuple of {len(result)} fields, like {result!r:.100}'
        )
    return tuple(map(total, zip(*values, strict=True)))


def total_and_count(values: Sequence[Any]) -> tuple[Any, int]:
    return total(values), len(values)


def _divided(amount: Any, count: int) -> Any:
    return tuple(_divided(each, count) for each in amount) if isinstance(amount, tuple) else amount / count


def _fold_stats(values: Sequence[Any]) -> tuple[Any, ...]:
    """Squares are taken about the mean, since a plain sum of them loses a small spread of large numbers."""
    amount = sum(values)
    mean = amount / len(values)
    return len(values), amount, min(values), max(values), sum([(value - mean) ** 2 for value in values])


def _merge_stats(states: Sequence[Any]) -> tuple[Any, ...]:
    counts, amounts, lows, highs, _ = zip(*states, strict=True)
    mean = sum(amounts) / sum(counts)
    squares = sum(own + count * (amount / count - mean) ** 2 for count, amount, _, _, own in states)
    return sum(counts), sum(amounts), min(lows), max(highs), squares


def _finish_stats(state: tuple[Any, ...]) -> dict[str, Any]:
    count, amount, low, high, squares = state
    spread = {"variance": squares / count, "stdev": math.sqrt(squares / count)}
    return {"count": count, "sum": amount, "min": low, "max": high, "mean": amount / count, **spread}


def _weight(value: Any) -> Any:
    return value[0] if isinstance(value, tuple) else value


def _extremes(choose: Callable[..., list[Any]], size: int) -> Aggregator:
    fold = partial(choose, size, key=_weight)
    return Aggregator(fold, lambda states: fold(chain.from_iterable(states)))


def _sketch(sketch: sketches.Sketch) -> Aggregator:
    return Aggregator(sketch.fold, sketch.merge, sketch.finish)


AGGREGATORS = {
    "count": Aggregator(len, sum, kernel="add"),
    "sum": Aggregator(total, total, kernel="add"),
    "min": Aggregator(min, min, kernel="minimum"),
    "max": Aggregator(max, max, kernel="maximum"),
    "mean": Aggregator(total_and_count, total, lambda state: _divided(*state), kernel="add"),
    "stats": Aggregator(_fold_stats, _merge_stats, _finish_stats),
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
    least = 2 if sized[1] == "quantile" else 1
    if not least <= int(sized[2]) <= SIZE_MAX:
        raise BadInput(f"the n of {sized[1]}(n) is from {least} to {SIZE_MAX:,}, not {sized[2]}")
    return _SIZED[sized[1]](int(sized[2]))
