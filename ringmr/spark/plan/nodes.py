"""The graph of an RDD's lineage. Its functions are frozen already."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import count
from threading import Lock
from typing import Any, NamedTuple

from ringmr.operators.flow.pipeline import Pipeline

Form = Callable[..., Pipeline]  # Given the parents, in the same form.

_ids = count()


class Partitioner(NamedTuple):
    """Says that each pair is in the partition `partitionFunc(key) % numPartitions`."""

    numPartitions: int
    partitionFunc: Callable[[Any], int]

    def __call__(self, k: Any) -> int:
        return self.partitionFunc(k) % self.numPartitions


class Source:
    """Where a lineage begins."""

    variables: Mapping[str, str] = {}  # For the environment of the tasks that read it.

    @property
    def partitions(self) -> int:
        raise NotImplementedError

    @property
    def size(self) -> int:
        """In bytes."""
        raise NotImplementedError

    def exact(self) -> Pipeline:
        raise NotImplementedError

    def free(self) -> Pipeline:
        return self.exact()

    def upload(self) -> bool:
        """Have the client read it from now on. False if that changes nothing."""
        return False


class Stored(NamedTuple):
    result: Any  # The Result of the job that stored the elements.
    cuts: tuple[int, ...]  # Where its partitions begin. Empty if the free form was stored.


@dataclass(eq=False)
class Cache:
    is_only_exact: bool = False  # The free form has no use for it.
    stored: Stored | None = None
    storing: Lock = field(default_factory=Lock)

    def serves(self, is_exact: bool) -> bool:
        return self.stored is not None and (bool(self.stored.cuts) or not is_exact)


@dataclass(eq=False, repr=False)
class Node:
    name: str
    parents: tuple["Node", ...]
    exact: Form
    free: Form | None  # None if it can see partitions.
    division: int | Source  # The number of its partitions, or the files that must be listed to know that.
    free_parents: tuple["Node", ...] | None = None  # If they are not the same.
    source: Source | None = None
    cache: Cache | None = None
    starts_stage: bool = False
    is_fixed: bool = False  # Whether its stage's tasks cannot split, even in its free form.
    accumulates: bool = False  # Whether its stage's functions, so far, refer to an accumulator.
    may_vary: bool = False  # Whether its own functions may give other elements when they run again.
    id: int = field(default_factory=_ids.__next__)  # Greater than any parent's.

    @property
    def partitions(self) -> int:
        return self.division if isinstance(self.division, int) else self.division.partitions

    def parents_for(self, is_exact: bool) -> tuple["Node", ...]:
        return self.parents if is_exact or self.free_parents is None else self.free_parents


def source_node(name: str, source: Source, is_fixed: bool = False) -> Node:
    return Node(
        name, (), source.exact, source.free, source, source=source, starts_stage=True, is_fixed=is_fixed
    )


def lineage(last: Node, parents_of: Callable[[Node], Iterable[Node]]) -> Iterator[Node]:
    """Each node after all those that read it. No recursion: a loop in the script makes the graph deep."""
    pending, seen = [(-last.id, last)], {last}
    while pending:
        yield (node := heappop(pending)[1])
        for parent in parents_of(node):
            if parent not in seen:
                seen.add(parent)
                heappush(pending, (-parent.id, parent))
