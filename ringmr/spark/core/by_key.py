"""The steps that bring each key's values together."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

from ringmr.operators.flow.pipeline import How, Pipeline
from ringmr.operators.reducing.reduction import Function
from ringmr.spark.core.moving import Moving
from ringmr.spark.plan.freezing import FrozenValues
from ringmr.spark.plan.nodes import Partitioner
from ringmr.spark.resultiterable import ResultIterable
from ringmr.spark.tasks import elements, spilling
from ringmr.spark.tasks.hashing import portable_hash


class ByKey(Moving):
    def _combined(
        self,
        name: str,
        functions: tuple[Function, Function, Function],
        numPartitions: int | None,
        partitionFunc: Function,
        free: Callable[..., Pipeline],
        *arguments: Any,
    ) -> Self:
        """`functions` are those of `combineByKey`. The free form is also given the `arguments`, frozen."""
        create, add, merge = functions
        count = self._default_partitions(numPartitions)
        pairs = self._before_shuffle(self.partitioner != Partitioner(count, partitionFunc))
        states = pairs._by_partition("", partial(spilling.combined, create, add), True)
        # Only in the exact form is a function that counts called as often as in Spark.
        frozen = FrozenValues(arguments)
        exact = states._partitioned(count, partitionFunc)._by_partition(
            "", partial(spilling.merged, merge), True
        )
        return exact._or_freely(
            name, [pairs], None if frozen.accumulate else lambda data: free(data, *frozen.members)
        )

    def _partitioned(self, count: int, function: Function) -> Self:
        return self.partitionBy(count, function) if count else self

    def combineByKey(
        self,
        createCombiner: Function,
        mergeValue: Function,
        mergeCombiners: Function,
        numPartitions: int | None = None,
        partitionFunc: Function = portable_hash,
    ) -> Self:
        """A pair for each key. Its first value makes a state, which takes more values and other states."""
        functions = createCombiner, mergeValue, mergeCombiners
        arguments = ..., partial(elements.added, createCombiner, mergeValue), mergeCombiners
        return self._combined(
            "combineByKey", functions, numPartitions, partitionFunc, Pipeline.aggregate_by_key, *arguments
        )

    def reduceByKey(
        self, func: Function, numPartitions: int | None = None, partitionFunc: Function = portable_hash
    ) -> Self:
        """A pair for each key, by an associative function of two values."""
        functions = elements.itself, func, func
        return self._combined(
            "reduceByKey", functions, numPartitions, partitionFunc, Pipeline.reduce_by_key, func
        )

    def aggregateByKey(
        self,
        zeroValue: Any,
        seqFunc: Function,
        combFunc: Function,
        numPartitions: int | None = None,
        partitionFunc: Function = portable_hash,
    ) -> Self:
        """A pair for each key. `seqFunc` folds values into copies of the zero; `combFunc` joins those."""
        functions = partial(elements.onto_zero, zeroValue, seqFunc), seqFunc, combFunc
        arguments = zeroValue, seqFunc, combFunc
        return self._combined(
            "aggregateByKey", functions, numPartitions, partitionFunc, Pipeline.aggregate_by_key, *arguments
        )

    def foldByKey(
        self,
        zeroValue: Any,
        func: Function,
        numPartitions: int | None = None,
        partitionFunc: Function = portable_hash,
    ) -> Self:
        """`aggregateByKey` with one function for both."""
        return self.aggregateByKey(zeroValue, func, func, numPartitions, partitionFunc)

    def distinct(self, numPartitions: int | None = None) -> Self:
        """Each element once."""
        source = self._before_shuffle()
        exact = source._as_keys().reduceByKey(elements.earlier, numPartitions).keys()
        return exact._or_freely("distinct", [source], Pipeline.distinct)

    def groupByKey(self, numPartitions: int | None = None, partitionFunc: Function = portable_hash) -> Self:
        """`(key, values)` for each key. A group that does not fit in memory stays on disk."""
        count = self._default_partitions(numPartitions)
        pairs = self._before_shuffle(self.partitioner != Partitioner(count, partitionFunc))
        exact = pairs._partitioned(count, partitionFunc)._by_partition("", spilling.grouped, True)
        return exact._or_freely("groupByKey", [pairs], Pipeline.group_by_key).mapValues(ResultIterable)

    def groupBy(
        self, f: Function, numPartitions: int | None = None, partitionFunc: Function = portable_hash
    ) -> Self:
        """`(f(element), elements)` for each value of the function."""
        return self.keyBy(f).groupByKey(numPartitions, partitionFunc)

    def _cogrouped(self, rdds: Sequence["ByKey"], numPartitions: int | None) -> tuple[Self, list["ByKey"]]:
        """The exact form, and the RDDs as a free form must read them."""
        count = self._union([each._at(each._base, each.partitioner) for each in rdds])._default_partitions(
            numPartitions
        )
        is_shuffled = any(each.partitioner != Partitioner(count, portable_hash) for each in rdds)
        sides = [each._before_shuffle(is_shuffled) for each in rdds]
        tagged = self._union([each.mapValues(partial(elements.tagged, at)) for at, each in enumerate(sides)])
        return tagged.groupByKey(count or None).mapValues(partial(elements.untagged, len(rdds))), sides

    def cogroup(self, other: "ByKey", numPartitions: int | None = None) -> Self:
        """`(key, (values, other's values))` for each key of either."""
        return self._grouped_with([other], numPartitions)

    def groupWith(self, other: "ByKey", *others: "ByKey") -> Self:
        """`cogroup` for any number of RDDs."""
        return self._grouped_with([other, *others], None)

    def _grouped_with(self, others: Sequence["ByKey"], numPartitions: int | None) -> Self:
        exact, sides = self._cogrouped([self, *others], numPartitions)
        return exact._or_freely(
            "cogroup", sides, lambda *sides: Pipeline.cogroup(*sides).map_values(elements.as_groups)
        )

    def _joined(self, name: str, how: How, other: "ByKey", numPartitions: int | None) -> Self:
        groups, sides = self._cogrouped([self, other], numPartitions)
        exact = groups.flatMapValues(elements.unmatched if how == "anti" else partial(elements.matches, how))
        # After a broadcast join the stage goes on, so what is counted before it could not be told apart.
        broadcast = False if any(each._fresh_node().accumulates for each in (self, other)) else None
        return exact._or_freely(name, sides, lambda left, right: left.join(right, how, broadcast=broadcast))

    def join(self, other: "ByKey", numPartitions: int | None = None) -> Self:
        """`(key, (value, other's value))` for each match."""
        return self._joined("join", "inner", other, numPartitions)

    def leftOuterJoin(self, other: "ByKey", numPartitions: int | None = None) -> Self:
        """As `join`, with None for the other's value where it lacks the key."""
        return self._joined("leftOuterJoin", "left", other, numPartitions)

    def rightOuterJoin(self, other: "ByKey", numPartitions: int | None = None) -> Self:
        """As `join`, with None for this one's value where it lacks the key."""
        return self._joined("rightOuterJoin", "right", other, numPartitions)

    def fullOuterJoin(self, other: "ByKey", numPartitions: int | None = None) -> Self:
        """As `join`, with None for either side that lacks the key."""
        return self._joined("fullOuterJoin", "outer", other, numPartitions)

    def subtractByKey(self, other: "ByKey", numPartitions: int | None = None) -> Self:
        """The pairs whose keys the other lacks."""
        return self._joined("subtractByKey", "anti", other, numPartitions)

    def _as_keys(self) -> Self:
        return self.map(partial(elements.with_value, None))

    def subtract(self, other: "ByKey", numPartitions: int | None = None) -> Self:
        """The elements that the other lacks."""
        return self._as_keys().subtractByKey(other._as_keys(), numPartitions).keys()

    def intersection(self, other: "ByKey") -> Self:
        """Each element that both have, once."""
        return self._as_keys().cogroup(other._as_keys()).filter(elements.is_on_all_sides).keys()
