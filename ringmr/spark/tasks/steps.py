"""The steps that know which partition their task is, and what a task tells the client."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

from ringmr.data.encoding.keys import are_regular
from ringmr.operators.calls.caller import current
from ringmr.operators.calls.running_task import RunningTask
from ringmr.operators.flow.elements import Items
from ringmr.operators.flow.narrow import Stream, WholeTask

# In a task's updates, beside the ids of accumulators.
FEEDS = "feeds"  # The shuffle that its output is for.
SIZE = "size"  # Its partition, and the number of elements that it stored.


class PartitionsNeeded(BaseException):
    """Code asked for its partition in a task that is none. It must get past `except Exception`."""


def running() -> RunningTask:
    task = current().task
    assert task is not None
    return task


@dataclass(frozen=True, slots=True)
class EachPartition:
    """`function(partition, elements)`. The partition is None in a task that the planner chose."""

    function: Callable[[Any, Items], Iterable[Any]]

    def __call__(self, stream: Stream) -> Stream:
        # Steps are fused in order before any runs, so this is the number before any later union shifts it.
        return WholeTask(partial(self._results, running().partition))(stream)

    def _results(self, partition: int | None, elements: Items) -> Items:
        return iter(self.function(partition, elements))


@dataclass(frozen=True, slots=True)
class Shifted:
    """In a union, the partitions of one side are numbered after those of the sides before it."""

    by: int

    def __call__(self, stream: Stream) -> Stream:
        task = running()
        assert task.partition is not None
        task.partition += self.by
        return stream


@dataclass(frozen=True, slots=True)
class Feeding:
    """Spark keeps a shuffle for later actions, so what is counted before one must not count again."""

    shuffle: int

    def __call__(self, stream: Stream) -> Stream:
        running().updates[FEEDS] = self.shuffle
        return stream


def noting_size(partition: int, elements: Items) -> Items:
    size = 0
    for element in elements:
        size += 1
        yield element
    running().updates[SIZE] = partition, size


class _Pair(tuple[Any, Any]):
    """Is stored as one value, and comes back as a plain tuple."""

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (list(self),)


def unchanged_by_storing(_: None, elements: Items) -> Items:
    """The first of two fields is stored as a key, which would make a plain str of an enum, for example."""
    return (
        _Pair(each)
        if type(each) is tuple and len(each) == 2 and type(each[0]) is not str and not are_regular([each[0]])
        else each
        for each in elements
    )
