"""Sorting, over all partitions or within each."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, Self

from ringmr.operators.flow.pipeline import Pipeline
from ringmr.operators.reducing.reduction import Function
from ringmr.spark.core.lineage import after, unchanged
from ringmr.spark.core.moving import Moving
from ringmr.spark.plan.exact import exchanged
from ringmr.spark.plan.freezing import FrozenValues
from ringmr.spark.plan.nodes import Cache, Node, Partitioner
from ringmr.spark.tasks import elements, routing, spilling
from ringmr.spark.tasks.hashing import portable_hash

_SAMPLED_PER_PARTITION = 20
_SAMPLE_SEED = 1


class _Ranges:
    """The partition function of a sort. Its bounds are found only if something needs them."""

    def __init__(self, bounds: Callable[[], list[Any]], keyfunc: Function | None, ascending: bool) -> None:
        self._arguments = bounds, keyfunc, ascending

    def __call__(self, key: Any) -> int:
        return self.function()(key)

    def __reduce__(self) -> tuple[Any, ...]:
        return elements.itself, (self.function(),)

    def function(self) -> Callable[[Any], int]:
        bounds, keyfunc, ascending = self._arguments
        return partial(routing.range_of, bounds(), keyfunc, ascending)


class Sorting(Moving):
    def repartitionAndSortWithinPartitions(
        self,
        numPartitions: int | None = None,
        partitionFunc: Function = portable_hash,
        ascending: bool = True,
        keyfunc: Function | None = None,
    ) -> Self:
        """`partitionBy`, and then each partition in the order of `keyfunc(key)`."""
        return self.partitionBy(numPartitions, partitionFunc)._sorted_within(keyfunc, ascending)

    def _sorted_within(self, keyfunc: Function | None, ascending: bool) -> Self:
        return self._by_partition("sort", partial(spilling.sorted_by_key, keyfunc, ascending), True)

    def sortBy(self, keyfunc: Function, ascending: bool = True, numPartitions: int | None = None) -> Self:
        """The elements in the order of `keyfunc(element)`. Equal ones keep their order."""
        source = self._before_shuffle(self._default_partitions(numPartitions) > 1)
        exact = source.keyBy(keyfunc).sortByKey(ascending, numPartitions).values()
        (key,) = FrozenValues([keyfunc]).members
        return exact._or_freely("sortBy", [source], lambda data: data.sort_by(key, not ascending))

    def sortByKey(
        self, ascending: bool = True, numPartitions: int | None = None, keyfunc: Function | None = None
    ) -> Self:
        """The pairs in the order of `keyfunc(key)`, or of their keys. Each partition has a range of them."""
        count = self._default_partitions(numPartitions)
        pairs = self._before_shuffle(count > 1)
        (key,) = FrozenValues([keyfunc]).members if keyfunc else [None]

        def free(data: Pipeline) -> Pipeline:
            if key is None:
                return data.sort_by_key(not ascending)
            return data.sort_by(partial(elements.of_key, key), not ascending)

        if count > 1:
            divided = pairs._in_ranges(count, keyfunc, ascending)
        else:
            divided = pairs.coalesce(1) if pairs.getNumPartitions() > 1 else pairs
        return divided._sorted_within(keyfunc, ascending)._or_freely("sortByKey", [pairs], free)

    def _in_ranges(self, count: int, keyfunc: Function | None, ascending: bool) -> Self:
        """Spark's bounds come from a sample. The pairs are stored, so that they are computed only once."""
        kept = after(self._node(), "", unchanged, unchanged)
        kept.cache = None if self._node().cache else Cache(is_only_exact=True)
        pairs = self._at(kept)
        keys = pairs.keys().map(keyfunc) if keyfunc else pairs.keys()
        keys = self._at(keys._node())

        @cache
        def size() -> int:
            counting = pairs._by_partition("sortByKey", elements.counted)
            return sum(self._driver.collect(counting._node(), is_counted=False))

        @cache
        def bounds() -> list[Any]:
            sample = keys.sample(False, min(1, _SAMPLED_PER_PARTITION * count / max(1, size())), _SAMPLE_SEED)
            found = sorted(self._driver.collect(sample._node(), is_counted=False))
            return [found[len(found) * at // count] for at in range(1, count)] if found else []

        # Spark gives an empty RDD back as it is.
        might_differ = count != self.getNumPartitions() or self.partitioner is not None
        if might_differ and self._driver.is_small(kept) and not size():
            return self._at(kept, self.partitioner)
        (key,) = FrozenValues([keyfunc]).members if keyfunc else [None]

        def exact(data: Pipeline) -> Pipeline:
            function = partial(routing.range_of, bounds(), key, ascending)
            return exchanged("sortByKey", count, (data, partial(routing.by_key, function, count)))

        node = Node("", (kept,), exact, None, count, starts_stage=True, is_fixed=True)
        return self._at(node, Partitioner(count, _Ranges(bounds, keyfunc, ascending)))
