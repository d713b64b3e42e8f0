"""Total order: choosing range boundaries from samples, cutting by them, and sorting one range."""

import heapq
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, repeat
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from ringmr.data.columns.building import column_of
from ringmr.data.columns.column import Array, Column
from ringmr.data.columns.nested import joined
from ringmr.data.columns.pairs import PairColumns
from ringmr.data.encoding.frames import Columns
from ringmr.data.encoding.keys import are_regular, order
from ringmr.operators.exchange.grouping import ValuesOnDisk
from ringmr.operators.exchange.ordering import in_order, rough_ranks
from ringmr.operators.exchange.spill import Scratch, Stored
from ringmr.operators.reducing import ranking

SAMPLE_KEYS = 48  # Each task keeps between this many and twice as many.
_SAMPLE_KEY_LENGTH_MAX = 256  # A prefix of a long key bounds a range as well as the key does.
_SORTING_BYTES = 128  # For each pair, beyond the pair itself.
_RUN_FRAME_BYTES = 64 << 10  # A merge holds one frame of each run,
_MERGED_BYTES = 4 * _RUN_FRAME_BYTES  # and hands on so much at a time. A larger pair waits on disk.

Rank = Callable[[tuple[Any, Any]], Any]  # A pair's sort key.


class Sample:
    """Every n-th key that a task wrote, with n doubling as needed."""

    def __init__(self) -> None:
        self.keys: list[Any] = []
        self.stride = 1
        self._seen = 0

    def add(self, keys: Column) -> None:
        while (self._seen + len(keys)) // self.stride > 2 * SAMPLE_KEYS:
            self.keys, self.stride = self.keys[::2], self.stride * 2
        self.keys += map(_shortened, keys[-self._seen % self.stride :: self.stride].tolist())
        self._seen += len(keys)


def _shortened(key: Any) -> Any:
    return key[:_SAMPLE_KEY_LENGTH_MAX] if isinstance(key, str | bytes) else key


class Boundary(NamedTuple):
    """The start of a range. Equal keys are divided by where they come from, so one key can fill many."""

    key: Any
    origin: int


def boundaries(samples: Iterable[tuple[int, int, list[Any]]], ranges: int) -> list[Boundary]:
    """Boundaries of ranges of equal weight, from each task's origin, stride and sampled keys."""
    points = [(order(key), origin, stride, key) for origin, stride, keys in samples for key in keys]
    points.sort(key=itemgetter(0, 1))
    weights = list(accumulate(point[2] for point in points))
    chosen = [points[bisect_right(weights, weights[-1] * i // ranges)] for i in range(1, ranges) if points]
    return [Boundary(key, origin) for _, origin, _, key in chosen]


def cut_into_ranges(
    pairs: PairColumns, bounds: list[Boundary], origin: int
) -> Iterator[tuple[int, PairColumns]]:
    ranks = rough_ranks(
        joined([column_of([bound.key for bound in bounds]), pairs.keys]) if bounds else pairs.keys
    )
    edges, ranks = ranks[: len(bounds)], ranks[len(bounds) :]
    ranges = np.searchsorted(edges, ranks)
    unsure = np.flatnonzero(np.append(edges, ranks[:1]).take(ranges) == ranks)
    ranges[unsure] = ranges_of(pairs.keys[unsure].tolist(), bounds, origin)
    ordered = pairs[np.argsort(ranges.astype(np.uint16), kind="stable")]
    cuts = [0, *np.cumsum(np.bincount(ranges)).tolist()]
    return enumerate(map(ordered.part, cuts, cuts[1:]))


def ranges_of(keys: list[Any], bounds: list[Boundary], origin: int) -> list[int]:
    """The range of each key that comes from `origin`."""
    edges = [bound.key for bound in bounds]
    if are_regular(keys) and are_regular(edges):
        with suppress(TypeError):  # Mixed types.
            return _ranges_of(keys, edges, bounds, origin)
    return _ranges_of(list(map(order, keys)), list(map(order, edges)), bounds, origin)


def _ranges_of(keys: list[Any], edges: list[Any], bounds: list[Boundary], origin: int) -> list[int]:
    ranges = map(bisect_right, repeat(edges), keys)
    # A key equal to a boundary falls before it if it comes from earlier in the input.
    earlier: dict[Any, int] = {}
    for index, (edge, bound) in enumerate(zip(edges, bounds, strict=True)):
        if origin < bound.origin:
            earlier.setdefault(edge, index)
    return list(map(earlier.get, keys, ranges) if earlier else ranges)


def _by_key(pairs: PairColumns) -> PairColumns:
    return pairs[in_order(pairs.keys)]


def sort_columns(
    parts: Iterable[PairColumns],
    scratch: Scratch,
    arrange: Callable[[PairColumns], PairColumns] = _by_key,
    rank: Rank = lambda pair: order(pair[0]),
) -> Iterator[PairColumns]:
    """A stable sort by key, through sorted runs on disk if memory is short."""

    def arranged() -> PairColumns:
        pairs = PairColumns.joined(held)
        held.clear()
        return arrange(pairs)

    runs, held, needed = list[list[Stored]](), list[PairColumns](), 0
    for pairs in parts:
        held.append(pairs)
        needed += _SORTING_BYTES * len(pairs) + pairs.keys.unpacked_bytes + pairs.values.packed_bytes
        del pairs
        if scratch.is_tight(needed):
            runs.append(scratch.write(arranged(), _RUN_FRAME_BYTES))
            scratch.note_spilled()
            needed = 0
    if held and not runs:
        yield arranged()
    elif held:
        runs.append(scratch.write(arranged(), _RUN_FRAME_BYTES))
    yield from _merged(runs, scratch, rank)


def _merged(runs: list[list[Stored]], scratch: Scratch, rank: Rank) -> Iterator[PairColumns]:
    some, size = Columns([], []), 0
    for _, pair, share in heapq.merge(*(_entries(run, scratch, rank) for run in runs), key=itemgetter(0)):
        if type(pair) is Stored:
            pair = _pairs_in(pair, scratch)[0]
        some.keys.append(pair[0])
        some.values.append(pair[1])
        if (size := size + share) > _MERGED_BYTES:
            yield PairColumns.of(some)
            some, size = Columns([], []), 0
    if size:
        yield PairColumns.of(some)


def _entries(run: list[Stored], scratch: Scratch, rank: Rank) -> Iterator[tuple[Any, Any, int]]:
    """For each pair: its rank, the pair or else where it is stored, and about how many bytes it has."""
    for stored in run:
        if stored.records == 1 and stored.size > _MERGED_BYTES:
            yield rank(_pairs_in(stored, scratch)[0]), stored, stored.size
        else:
            pairs = _pairs_in(stored, scratch)
            yield from zip(map(rank, pairs), pairs, repeat(1 + stored.size // stored.records))


def _pairs_in(stored: Stored, scratch: Scratch) -> list[tuple[Any, Any]]:
    pairs = PairColumns.decode(next(scratch.read([stored])))
    return list(zip(pairs.keys.tolist(), pairs.values.tolist(), strict=True))


def sorted_values(values: Sequence[Any], key: Callable[[Any], Any], scratch: Scratch) -> Sequence[Any]:
    """One key's values in the order of the job's `sort_values`."""
    if not isinstance(values, ValuesOnDisk):
        return ranking.sorted_by(key, values)

    def arrange(pairs: PairColumns) -> PairColumns:
        return PairColumns(pairs.keys, Array.of_objects(ranking.sorted_by(key, pairs.values.tolist())))

    result = ValuesOnDisk(scratch)
    parts = (PairColumns(*map(Array.of_objects, frame)) for frame in values.frames())
    for pairs in sort_columns(parts, scratch, arrange, lambda pair: ranking.rank(key(pair[1]))):
        result.extend(pairs.values.tolist())
    return result
