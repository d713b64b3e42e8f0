"""Pairs that are ready after a shuffle, of which any range can be read as columns or as items.

A range is of the cursor's positions: keys after a reduce or a join, and pairs after a sort.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from ringmr.data.columns import nested
from ringmr.data.columns.building import column_of
from ringmr.data.columns.column import Array, Column, Indexes, bounds_of
from ringmr.data.formats.batches import Batch
from ringmr.operators.compiled.tree import Unsuited
from ringmr.operators.exchange.batches import PairBatch
from ringmr.operators.exchange.joining import joined
from ringmr.operators.exchange.table import Grouped, runs_of

Walk = Callable[[Batch], Iterator[Any]]
_RANGE_BYTES = 512 << 10
_RANGE_PAIRS = 8192
_MATCHES_MAX = 1 << 17  # In one range. The interpreter holds one at a time.


def _pairs_at_a_time(sample_bytes: int) -> int:
    return max(1, min(_RANGE_PAIRS, _RANGE_BYTES // max(1, sample_bytes)))


class Ready:
    positions: range
    step: int  # How many of them to read at a time.

    def columns(self, start: int, stop: int) -> PairBatch:
        raise NotImplementedError

    def items(self, start: int, stop: int, walk: Walk) -> Iterable[Any]:
        raise NotImplementedError


class Ordered(Ready):
    def __init__(self, pairs: PairBatch, position: int = 0) -> None:
        self._pairs = pairs
        self.positions = range(position, position + len(pairs))
        self.step = _pairs_at_a_time(pairs.sample_bytes() if pairs else 0)

    def _part(self, start: int, stop: int) -> PairBatch:
        return self._pairs[start - self.positions.start : stop - self.positions.start]

    def columns(self, start: int, stop: int) -> PairBatch:
        return self._part(start, stop)

    def items(self, start: int, stop: int, walk: Walk) -> Iterable[Any]:
        part = self._part(start, stop)
        keys = part.keys.tolist()
        return zip(keys, walk(Batch(start, keys, part.values.tolist())), strict=False)


class Results(Ordered):
    """Each key's state, and what makes its result of that."""

    def __init__(self, states: PairBatch, finish: Callable[[Any], Any] | None) -> None:
        super().__init__(states)
        self._finish = finish

    def _results(self, states: Column) -> Iterable[Any]:
        return map(self._finish, states.tolist()) if self._finish else states.tolist()

    def columns(self, start: int, stop: int) -> PairBatch:
        part = self._part(start, stop)
        return PairBatch(part.keys, column_of(list(self._results(part.values)))) if self._finish else part

    def items(self, start: int, stop: int, walk: Walk) -> Iterable[Any]:
        part = self._part(start, stop)
        return zip(walk(Batch(start, (), part.keys.tolist())), self._results(part.values), strict=False)


class Matches(Ready):
    """Of a join, from values that are tagged with their sides."""

    def __init__(self, grouped: Grouped, optional: tuple[int, ...]) -> None:
        table = grouped.table()
        assert isinstance(table.values, nested.Tuples)
        tags, self._values = table.values.parts
        assert isinstance(tags, Array)
        self._keys = grouped.keys.as_column()
        self._optional = optional
        self._places = [np.flatnonzero(tags.array == side) for side in (0, 1)]
        self._bounds = [np.searchsorted(places, table.bounds) for places in self._places]
        self.positions = range(grouped.keys.count)
        self.step = max(1, _pairs_at_a_time(table.sample_bytes()) * grouped.keys.count // len(table))

    def _side(self, side: int, start: int, stop: int) -> tuple[Column, Indexes]:
        """Its values for these keys, and where each key's begin."""
        bounds = self._bounds[side][start : stop + 1]
        return self._values[self._places[side][bounds[0] : bounds[-1]]], bounds - bounds[0]

    def items(self, start: int, stop: int, walk: Walk) -> Iterable[Any]:
        sides = zip(*(runs_of(*self._side(side, start, stop)) for side in (0, 1)), strict=True)
        keys = walk(Batch(start, (), self._keys[start:stop].tolist()))
        return joined(zip(keys, sides, strict=False), self._optional)

    def columns(self, start: int, stop: int) -> PairBatch:
        sides = [self._side(side, start, stop) for side in (0, 1)]
        present = [np.diff(bounds) for _, bounds in sides]
        # As in `joined`, a side that lacks a key may count as one None.
        lefts, rights = (np.maximum(present[side], 1 - side not in self._optional) for side in (0, 1))
        if (counts := lefts * rights).sum() > _MATCHES_MAX:
            raise Unsuited
        owners = np.repeat(np.arange(len(counts)), counts)
        numbers = np.divmod(np.arange(len(owners)) - bounds_of(counts).take(owners), rights.take(owners))
        halves = []
        for (values, bounds), own, number in zip(sides, present, numbers, strict=True):
            places = bounds.take(owners) + number
            if (is_missing := own.take(owners) == 0).any():
                places[is_missing] = len(values)
                values = nested.joined([values, Array.of_objects([None])])
            halves.append(values[places])
        return PairBatch(self._keys[start:stop][owners], nested.Tuples(halves))
