"""Making many objects with few runs of the garbage collector, which can take longer than making them."""

import gc
from collections.abc import Iterator
from itertools import chain, islice
from typing import TypeVar

T = TypeVar("T")

_ITEMS_AT_ONCE = 4096  # More would leave the processor's cache before the collector looks at them.


def in_bulk(items: Iterator[T]) -> Iterator[T]:
    """For the records of one block: items that take no waiting, and are of a bounded size."""
    return chain.from_iterable(_lists(items))


def _lists(items: Iterator[T]) -> Iterator[list[T]]:
    while True:
        made, was_collecting = list[T](), gc.isenabled()
        try:
            gc.disable()
            try:
                made += islice(items, _ITEMS_AT_ONCE)
            finally:
                if was_collecting:
                    gc.enable()
        except Exception:
            yield made  # The records before a bad one come before its error.
            raise
        is_last = len(made) < _ITEMS_AT_ONCE
        yield made
        if is_last:
            return
