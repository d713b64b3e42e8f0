"""What a workload is, and the two shapes that most have: a fold and a grouping.

The engines hand each method one source for each input, and fetch what it returns. The engines' own types
are `Any` here, so that an engine which is not measured need not be installed.
"""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

from benchmarks.functions import Pairs
from benchmarks.inputs import Input

Mapper = Callable[[Any, Any], Pairs]
Reducer = Callable[[Any, Any], Any]
Submit = Callable[..., Any]

key_of = operator.itemgetter(0)


class NoFigure(Exception):
    """A peer has no time for this workload, through no fault of ours. The message goes in its cell."""


@dataclass(frozen=True, kw_only=True)
class Workload(ABC):
    inputs: tuple[Input, ...]
    sql: str = ""  # In Spark's dialect. A text input has one column, `value`.
    duckdb_sql: str | None = None  # Where DuckDB cannot run `sql`.
    ordered: bool = False  # Whether the order of the rows is part of the answer.

    @abstractmethod
    def job(self, submit: Submit, sources: list[Any]) -> Any: ...

    @abstractmethod
    def rdd(self, sources: list[Any]) -> Any: ...

    @abstractmethod
    def bag(self, sources: list[Any]) -> Any: ...

    def loop(self, sources: list[Any]) -> Any:
        raise NoFigure("")

    def query(self) -> str:
        if not self.sql:
            raise NoFigure("")
        return self.sql


@dataclass(frozen=True, kw_only=True)
class Fold(Workload):
    """Values that are combined before the shuffle. By default they are summed."""

    mapper: Mapper
    combiner: Reducer | None = None
    merge: Callable[[Any, Any], Any] = operator.add  # The combiner, for two values.
    zero: Any = 0

    def job(self, submit: Submit, sources: list[Any]) -> Any:
        return submit(sources[0], mapper=self.mapper, combiner=self.combiner, reducer=self.combiner or "sum")

    def rdd(self, sources: list[Any]) -> Any:
        return map_rdd(sources[0], self.mapper).reduceByKey(self.merge)

    def bag(self, sources: list[Any]) -> Any:
        return fold_bag(map_bag(sources[0], self.mapper), self.merge, self.zero)


@dataclass(frozen=True, kw_only=True)
class Grouping(Workload):
    """A reducer that needs all of a key's values, so every value is shuffled."""

    mapper: Mapper
    reducer: Reducer

    def job(self, submit: Submit, sources: list[Any]) -> Any:
        return submit(sources[0], mapper=self.mapper, reducer=self.reducer)

    def rdd(self, sources: list[Any]) -> Any:
        return map_rdd(sources[0], self.mapper).groupByKey().mapValues(partial(self.reducer, None))

    def bag(self, sources: list[Any]) -> Any:
        groups = group_bag(map_bag(sources[0], self.mapper))
        reducer = self.reducer
        return groups.starmap(lambda key, values: (key, reducer(key, values)))


def map_rdd(rdd: Any, mapper: Mapper) -> Any:
    return rdd.flatMap(partial(mapper, None))


def map_bag(bag: Any, mapper: Mapper) -> Any:
    def map_partition(values: Iterable[Any]) -> Pairs:
        return chain.from_iterable(map(partial(mapper, None), values))

    return bag.map_partitions(map_partition)


def group_bag(pairs: Any) -> Any:
    def append(values: list[Any], pair: tuple[Any, Any]) -> list[Any]:
        values.append(pair[1])
        return values

    # Dask's docs advise foldby over groupby, which is many times slower.
    return pairs.foldby(key_of, append, list, combine=operator.add)


def fold_bag(pairs: Any, merge: Callable[[Any, Any], Any], zero: Any) -> Any:
    # Calling operator.add from Python costs more than the operator, and a sum would be written with `+`.
    if merge is operator.add:
        return pairs.foldby(key_of, lambda total, pair: total + pair[1], zero, combine=merge)
    return pairs.foldby(key_of, lambda total, pair: merge(total, pair[1]), zero, combine=merge)
