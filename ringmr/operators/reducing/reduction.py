"""What happens to a key's values: combined where they are mapped, and reduced where they meet."""

import inspect
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import chain
from types import GeneratorType
from typing import Any

from ringmr.data.encoding.collectors import Collector, Pairs
from ringmr.data.encoding.values import snapshot
from ringmr.errors import BadInput
from ringmr.operators.reducing.aggregators import Aggregator, Aggregators, aggregator
from ringmr.operators.reducing.sums import addable

Function = Callable[..., Any]
Reducer = Function | Aggregators
Kernel = str | tuple[str, ...]  # A numpy function, or one for each field of a tuple.
_GROWING: dict[Any, Function] = {list: operator.iadd, set: operator.ior}


class Reduction:
    def __init__(
        self, reducer: Reducer, combiner: Function | str | None = None, sort_values: Function | None = None
    ) -> None:
        self._arguments = reducer, combiner, sort_values
        self.reducer = reducer
        self.is_plus = reducer == TwoAtATime(operator.add)
        self.compiled_kernel: Kernel | None = None  # What the compiler has found the job's function to be.
        self.merges: tuple[type, ...] = ()  # And the containers that it has found it only to put together.
        self.needs_numbers = reducer in ("sum", "mean", "stats")
        self.built_in = aggregator(reducer) if isinstance(reducer, str) else None
        self.tables = _tables(reducer) if isinstance(reducer, Mapping) else None
        # Built-in reducers combine by themselves, and take their values in any order.
        self.combiner = combiner if callable(reducer) else None
        self.sort_values = sort_values if callable(reducer) else None
        self.folder = self.built_in  # The one aggregator that folds every key's values before the shuffle.
        if isinstance(self.combiner, str):  # The job's own reducer must get plain values, not states.
            named = aggregator(self.combiner)
            self.folder = replace(named, fold=named.merge)

    def __reduce__(self) -> tuple[Any, ...]:
        return Reduction, self._arguments

    @property
    def combines_again(self) -> bool:
        """Whether combined values are values like any other."""
        return self.folder.keeps_kind if self.folder else self.combiner is not None

    @property
    def kernel(self) -> Kernel | None:
        """The numpy function that merges values which have been combined, if they are numbers."""
        if self.built_in:
            return self.built_in.kernel
        return "plus" if self.is_plus else self.compiled_kernel

    def rows(self, *, pickles: bool = False) -> Collector:
        """What receives the pairs that are to be reduced."""
        if self.reducer == "count":
            return Collector(admit=lambda value: 1)
        if self.needs_numbers:
            # Refuses what cannot be added while the record is still known.
            return Collector(frozenset({int, float}), lambda value: addable(snapshot(value)))
        return Collector(pickles=pickles)

    def combine(self, key: Any, values: Sequence[Any]) -> Any:
        if self.merges:
            return self._merged(values)
        if callable(self.combiner):
            return self.combiner(key, values)
        return (self.folder or self._table_of(key)).fold(values)

    def reduce(self, keys: Iterable[Any], groups: Iterable[Sequence[Any]]) -> Pairs:
        """Takes a step of `keys` only as the pairs are consumed. An aggregator's groups are of states."""
        if self.built_in:
            return zip(keys, self.built_in.results(groups), strict=False)
        if not callable(self.reducer):
            return ((key, self._table_of(key).result(each)) for key, each in zip(keys, groups, strict=False))
        if isinstance(self.reducer, TwoAtATime):
            fold = self._merged if self.merges else partial(reduce, self.reducer.function)
            return ((key, fold(values)) for key, values in zip(keys, groups, strict=False))
        if inspect.isgeneratorfunction(self.reducer):
            return chain.from_iterable(map(self.reducer, keys, groups))
        return _returned(self.reducer, keys, groups)

    def _merged(self, values: Sequence[Any]) -> Any:
        """In linear time, where the function would copy all that it has at each step."""
        assert isinstance(self.reducer, TwoAtATime)
        kind = type(values[0]) if len(values) > 2 else None
        if (
            kind in _GROWING
            and kind in self.merges
            and operator.countOf(map(type, values), kind) == len(values)
        ):
            return kind(chain.from_iterable(values))
        return reduce(self.reducer.function, values)

    def extend(self, total: Any, value: Any) -> Any:
        """What the function of two values gives, but it may be `total` itself, changed."""
        assert isinstance(self.reducer, TwoAtATime)
        if (kind := type(total)) in _GROWING and kind is type(value) and kind in self.merges:
            return _GROWING[kind](total, value)
        return self.reducer.function(total, value)

    def _table_of(self, key: Any) -> Aggregator:
        assert self.tables
        name = key[0] if isinstance(key, tuple) and key else key
        if name not in self.tables:
            raise BadInput(
                f"the key {key!r:.100} names no table: it must be one of "
                f"{', '.join(map(repr, self.tables))}, or a tuple that begins with one"
            )
        return self.tables[name]


def _tables(named: Mapping[str, str]) -> dict[str, Aggregator]:
    if not named:
        raise BadInput('a dict of aggregators needs an entry, such as {"visits": "count"}')
    return {name: aggregator(given) for name, given in named.items()}


def _returned(reducer: Function, keys: Iterable[Any], groups: Iterable[Sequence[Any]]) -> Pairs:
    for key, values in zip(keys, groups, strict=False):
        result = reducer(key, values)
        if type(result) is GeneratorType:  # A decorator or a lambda can hide a generator function.
            yield from result
        else:
            yield key, result


@dataclass(frozen=True, slots=True)
class TwoAtATime:
    """A function of two values, as a combiner and a reducer."""

    function: Function

    def __call__(self, key: Any, values: Sequence[Any]) -> Any:
        return reduce(self.function, values)


def as_they_are(key: Any, values: Sequence[Any]) -> Sequence[Any]:
    return values
