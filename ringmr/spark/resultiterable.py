"""The values of one key."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")


@dataclass(eq=False, repr=False)  # The exchange copies dataclasses quickly.
class ResultIterable(Generic[T]):
    """What `groupByKey` and `cogroup` give for a key. It has a length, and can be iterated twice."""

    data: Sequence[T]

    def __iter__(self) -> Iterator[T]:
        return iter(self.data)

    def __len__(self) -> int:
        return len(self.data)

    @property
    def maxindex(self) -> int:
        return len(self.data)
