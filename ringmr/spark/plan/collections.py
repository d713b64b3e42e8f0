"""`parallelize`: a range or other values, sliced as PySpark slices them."""

from collections.abc import Iterable
from functools import cached_property, partial
from typing import Any

from ringmr.client.items import Items
from ringmr.model.ranges import RANGE_PREFIX
from ringmr.operators.flow.pipeline import Pipeline
from ringmr.shipping.packing import own_classes_by_value
from ringmr.spark.plan.exact import nothing, scan
from ringmr.spark.plan.nodes import Source
from ringmr.spark.tasks.elements import nth

_BATCH_MAX = 1024
_NUMBER_BYTES = 8


class NoPartitions(Source):
    partitions = size = 0

    def exact(self) -> Pipeline:
        return nothing()


class Numbers(Source):
    def __init__(self, numbers: range, slices: int) -> None:
        self._numbers = numbers
        self._cuts = [int(at * len(numbers) / slices) for at in range(slices)] + [len(numbers)]

    @property
    def partitions(self) -> int:
        return len(self._cuts) - 1

    @property
    def size(self) -> int:
        return _NUMBER_BYTES * len(self._numbers)

    def exact(self) -> Pipeline:
        return self._scan(self._cuts)

    def free(self) -> Pipeline:
        return self._scan([])

    def _scan(self, cuts: list[int]) -> Pipeline:
        numbers, name = self._numbers, f"{RANGE_PREFIX}{len(self._numbers)}"
        from_zero = scan(name, name, cuts)
        if numbers == range(len(numbers)):
            return from_zero
        return from_zero.map(partial(nth, numbers.start, numbers.step))


class Values(Source):
    """PySpark pickles them in batches, and deals out whole batches."""

    def __init__(self, values: Iterable[Any], slices: int, batch_max: int = 0) -> None:
        listed = list(values)  # First, since an iterator may run jobs, which pickle too.
        with own_classes_by_value():
            self._items = Items(listed)
        count = self._items.records
        self.batch = max(1, min(count // slices, batch_max or _BATCH_MAX))
        batches = -(-count // self.batch)
        self._cuts = [min(count, at * batches // slices * self.batch) for at in range(slices + 1)]

    @property
    def partitions(self) -> int:
        return len(self._cuts) - 1

    @cached_property
    def size(self) -> int:
        return sum(len(block.data) for block in self._items)

    def exact(self) -> Pipeline:
        return scan(self._items, "parallelize", self._cuts)

    def free(self) -> Pipeline:
        return scan(self._items, "parallelize")
