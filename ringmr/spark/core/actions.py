"""The actions that give an RDD's elements, or one value for all of them.

Each task reduces its own elements, and the script joins those results in order, as Spark's driver does.
"""

import heapq
import math
import operator
import random
import sys
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from typing import Any

from ringmr.operators.flow.pipeline import Pipeline
from ringmr.operators.reducing.reduction import Function
from ringmr.spark.core.by_key import ByKey
from ringmr.spark.core.lineage import NarrowStep, StepForm
from ringmr.spark.errors import as_java_errors
from ringmr.spark.plan.exact import each_partition
from ringmr.spark.tasks import elements, spilling
from ringmr.spark.util import inheritable_thread_target

_SAMPLE_MAX = sys.maxsize - int(10 * math.sqrt(sys.maxsize))
_SHORTFALL_CHANCE = 5e-5  # That a sample without replacement turns out too small, and is drawn again.


def _fraction_for(wanted: int, total: int, replaces: bool) -> float:
    """Enough above `wanted / total` that the sample is almost never too small."""
    share = wanted / total
    if replaces:
        return share + (9 if wanted < 12 else 5) * math.sqrt(share / total)
    margin = -math.log(_SHORTFALL_CHANCE) / total
    return min(1, share + margin + math.sqrt(margin * margin + 2 * margin * share))


class Actions(ByKey):
    def collect(self) -> list[Any]:
        """All the elements."""
        return self._driver.collect(self._node())

    def collectWithJobGroup(
        self, groupId: str, description: str, interruptOnCancel: bool = False
    ) -> list[Any]:
        """`collect`, as a job of that group."""
        warnings.warn("call `sc.setJobGroup` in an InheritableThread instead", FutureWarning, stacklevel=2)
        restore = inheritable_thread_target(lambda: None)
        self.ctx.setJobGroup(groupId, description, interruptOnCancel)
        try:
            return self.collect()
        finally:
            restore()

    def collectAsMap(self) -> dict[Any, Any]:
        """The pairs as a dict. Of a key's values, the last stays."""
        return dict(self.collect())

    def toLocalIterator(self, prefetchPartitions: bool = False) -> Iterator[Any]:
        """The elements as a stream, of which only a few blocks are in memory at a time."""
        node = self._node()

        def stream() -> Iterator[Any]:
            with as_java_errors():
                yield from self._driver.run(node)

        return stream()

    def take(self, num: int) -> list[Any]:
        """The first elements. Reading stops once there are enough."""
        return self._driver.collect(self._fresh_node(), limit=int(num)) if num > 0 else []

    def first(self) -> Any:
        """The first element. Raises ValueError if there is none."""
        for element in self.take(1):
            return element
        raise ValueError("RDD is empty")

    def isEmpty(self) -> bool:
        """Whether it has no element."""
        return not self.take(1)

    def takeSample(self, withReplacement: bool, num: int, seed: int | None = None) -> list[Any]:
        """So many elements at random, or all if there are fewer and none may repeat."""
        if not 0 <= num <= _SAMPLE_MAX:
            raise ValueError(
                f"Sample size cannot be {'negative' if num < 0 else f'greater than {_SAMPLE_MAX}'}."
            )
        if not (total := num and self.count()):
            return []
        generator = random.Random(seed)
        if withReplacement or num < total:
            fraction = _fraction_for(num, total, withReplacement)
            while len(chosen := self.sample(withReplacement, fraction, seed).collect()) < num:
                seed = generator.randint(0, sys.maxsize)
        else:
            chosen = self.collect()
        generator.shuffle(chosen)
        return chosen[:num]

    def lookup(self, key: Any) -> list[Any]:
        """The values of the pairs that have this key."""
        return self.filter(partial(elements.has_key, key)).values().collect()

    def foreach(self, f: Function) -> None:
        """Call `f(element)` in the tasks. What it prints comes to this process's stderr afterwards."""
        self._by_task("foreach", partial(elements.each_called, f)).collect()

    def foreachPartition(self, f: Function) -> None:
        """Call `f(iterator)` for each partition."""
        self._by_partition("foreachPartition", partial(elements.called_once, f)).collect()

    def _partials(
        self, name: str, value: Any, of_partition: Callable[[Any], Function], free: StepForm
    ) -> list[Any]:
        """What each partition comes to. The free form may join some of those in the ring."""

        def exact(data: Pipeline, value: Any) -> Pipeline:
            return each_partition(data, name, of_partition(value))

        return self._then(NarrowStep(name, value, exact, free)).collect()

    def count(self) -> int:
        """The number of elements."""
        return sum(self._partials("count", None, lambda _: elements.counted, lambda data, _: data._counted()))

    def sum(self) -> Any:
        """The sum of the elements, or 0."""
        return reduce(
            operator.add, self._partials("sum", operator.add, lambda _: elements.summed, Pipeline._as_one), 0
        )

    def _reduced(self, f: Function) -> list[Any]:
        return self._partials("reduce", f, partial(partial, elements.reduced), Pipeline._as_one)

    def reduce(self, f: Function) -> Any:
        """All elements as one, by an associative function of two."""
        if not (partials := self._reduced(f)):
            raise ValueError("Can not reduce() empty RDD")
        return reduce(f, partials)

    def max(self, key: Function | None = None) -> Any:
        """The largest element, or the one with the largest `key(element)`."""
        return self.reduce(partial(max, key=key) if key else max)

    def min(self, key: Function | None = None) -> Any:
        """The smallest element, or the one with the smallest `key(element)`."""
        return self.reduce(partial(min, key=key) if key else min)

    def aggregate(self, zeroValue: Any, seqOp: Function, combOp: Function) -> Any:
        """`seqOp` folds each partition into a copy of the zero. `combOp` folds those into the zero."""
        partials = self._by_partition("aggregate", partial(elements.folded, zeroValue, seqOp)).collect()
        return reduce(combOp, partials, zeroValue)

    def fold(self, zeroValue: Any, op: Function) -> Any:
        """`aggregate` with one function for both."""
        return self.aggregate(zeroValue, op, op)

    def treeAggregate(self, zeroValue: Any, seqOp: Function, combOp: Function, depth: int = 2) -> Any:
        """As `aggregate`, but the ring joins the partitions' results, in up to `depth` rounds."""
        partials = self._in_rounds(partial(elements.folded, zeroValue, seqOp), combOp, depth)
        return reduce(combOp, partials) if partials else zeroValue

    def treeReduce(self, f: Function, depth: int = 2) -> Any:
        """As `reduce`, but the ring joins the partitions' results, in up to `depth` rounds."""
        if not (partials := self._in_rounds(partial(elements.reduced, f), f, depth)):
            raise ValueError("`treeReduce` cannot reduce an empty RDD")
        return reduce(f, partials)

    def _in_rounds(self, of_partition: Function, merge: Function, depth: int) -> list[Any]:
        if depth < 1:
            raise ValueError(f"the depth of a tree is at least 1, not {depth}")
        partials, width = self._by_partition("aggregate", of_partition), float(self.getNumPartitions())
        fan_in = max(2, math.ceil(width ** (1 / depth)))
        while width - width / fan_in > fan_in:  # Another round must spare the script more than it costs.
            width /= fan_in
            keyed = partials._by_partition("", partial(elements.keyed_by_partition, int(width)))
            partials = keyed.reduceByKey(merge, int(width)).values()
        return partials._by_partition("", partial(elements.reduced, merge)).collect()

    def top(self, num: int, key: Function | None = None) -> list[Any]:
        """The largest elements, the largest first."""
        num = max(0, num)

        def free(data: Pipeline, frozen: Function) -> Pipeline:
            return data._largest(num, key and frozen)

        return heapq.nlargest(
            num, self._partials("top", key, partial(partial, elements.largest, num), free), key
        )

    def takeOrdered(self, num: int, key: Function | None = None) -> list[Any]:
        """The smallest elements, the smallest first."""
        if num < 0:
            raise ValueError(f"`takeOrdered` cannot take a negative number of elements, such as {num}")
        return heapq.nsmallest(
            num, self._by_task("takeOrdered", partial(elements.smallest, num, key)).collect(), key
        )

    def countByValue(self) -> defaultdict[Any, int]:
        """How often each element occurs."""

        def free(data: Pipeline, _: None) -> Pipeline:
            return data.map(partial(elements.with_value, 1)).reduce_by_key("sum")

        pairs = self._partials("countByValue", None, lambda _: elements.tallied, free)
        return defaultdict(int, _merged(pairs, operator.add))

    def countByKey(self) -> defaultdict[Any, int]:
        """How many pairs each key has."""
        return self.keys().countByValue()

    def reduceByKeyLocally(self, func: Function) -> dict[Any, Any]:
        """What `reduceByKey` gives, as a dict."""
        combining = partial(partial, spilling.combined, elements.itself)
        return _merged(self._partials("reduceByKeyLocally", func, combining, Pipeline.reduce_by_key), func)


def _merged(pairs: Sequence[tuple[Any, Any]], merge: Function) -> dict[Any, Any]:
    totals: dict[Any, Any] = {}
    for key, value in pairs:
        totals[key] = merge(totals[key], value) if key in totals else value
    return totals
