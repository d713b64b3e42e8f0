"""Choosing range boundaries from samples, and dividing a batch among slots."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate
from operator import itemgetter
from typing import Any

import numpy as np

from ringmr.data.columns.column import Indexes, bounds_of
from ringmr.data.encoding.keys import order
from ringmr.operators.exchange.batches import Boundary, KeyedBatch

_SAMPLE_KEY_LENGTH_MAX = 256  # A prefix of a long key bounds a range as well as the key does.


class Sample:
    """Every n-th key that a task wrote, with n doubling as needed."""

    def __init__(self) -> None:
        self.keys: list[Any] = []
        self.stride = 1
        self._seen = 0

    def add(self, batch: KeyedBatch) -> None:
        while (self._seen + len(batch)) // self.stride > 2 * batch.sample_keys:
            self.keys, self.stride = self.keys[::2], self.stride * 2
        self.keys += map(_shortened, batch.keys_at(slice(-self._seen % self.stride, None, self.stride)))
        self._seen += len(batch)


def _shortened(key: Any) -> Any:
    return key[:_SAMPLE_KEY_LENGTH_MAX] if isinstance(key, str | bytes) else key


def boundaries(samples: Iterable[tuple[int, int, list[Any]]], ranges: int) -> list[Boundary]:
    """Boundaries of ranges of equal weight, from each task's origin, stride and sampled keys."""
    points = [(order(key), origin, stride, key) for origin, stride, keys in samples for key in keys]
    points.sort(key=itemgetter(0, 1))
    weights = list(accumulate(point[2] for point in points))
    chosen = [points[bisect_right(weights, weights[-1] * i // ranges)] for i in range(1, ranges) if points]
    return [Boundary(key, origin) for _, origin, _, key in chosen]


def divided(batch: KeyedBatch, slots: Indexes) -> Iterator[tuple[int, KeyedBatch]]:
    """`slots` has a number for each row. Within a slot, rows keep their order."""
    ordered = batch.as_sent().take(np.argsort(slots.astype(np.uint16), kind="stable"))
    cuts = bounds_of(np.bincount(slots)).tolist()
    return enumerate(map(ordered.part, cuts, cuts[1:]))
