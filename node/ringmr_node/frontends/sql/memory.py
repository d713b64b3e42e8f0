"""Giving back the memory that DuckDB and Arrow have freed. Their allocators keep it, each for itself."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

import pyarrow as pa

from ringmr.allocator import return_freed_memory
from ringmr.operators.exchange.spill import resident

T = TypeVar("T")

_GROWTH_SHARE = 16  # A worker past its budget tries again each time it has grown by this part of it.


def give_back(above: int) -> None:
    """Only if the worker is larger than this, since memory costs page faults when it is needed again."""
    if resident() > above:
        pa.default_memory_pool().release_unused()
        return_freed_memory()


def giving_back(items: Iterable[T], budget: int) -> Iterator[T]:
    limit = budget
    for item in items:
        if resident() > limit:
            give_back(limit)
            limit = max(budget, resident() + budget // _GROWTH_SHARE)
        yield item
