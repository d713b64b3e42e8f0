"""Total order: choosing range boundaries from samples, cutting by them, and sorting one range."""

import heapq
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, chain, islice, repeat
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from ringmr.compute.shuffle.grouping import ValuesOnDisk
from ringmr.compute.shuffle.key_column import Indexes, objects
from ringmr.compute.shuffle.ordering import in_order, rough_ranks
from ringmr.compute.shuffle.spill import Scratch, Stored
from ringmr.encoding.frames import Columns, decode
from ringmr.encoding.keys import are_regular, order

SAMPLE_KEYS = 48  # Each task keeps between this many and twice as many.
_SAMPLE_KEY_LENGTH_MAX = 256  # A prefix of a long key bounds a range as well as the key does.
_SORTING_BYTES = 128  # For each pair, beyond the pair itself.
_RUN_FRAME_BYTES = 64 << 10  # A merge holds one frame of each run.


class Sample:
    """Every n-th key that a task wrote, with n doubling as needed."""

    def __init__(self) -> None:
        self.keys: list[Any] = []
        self.stride = 1
        self._seen = 0

    def add(self, keys: list[Any]) -> None:
        while (self._seen + len(keys)) // self.stride > 2 * SAMPLE_KEYS:
            self.keys, self.stride = self.keys[::2], self.stride * 2
        self.keys += map(_shortened, keys[-self._seen % self.stride :: self.stride])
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


def _taken(keys: list[Any], values: list[Any], rows: Indexes) -> Columns:
    return Columns(objects(keys).take(rows).tolist(), objects(values).take(rows).tolist())


def cut_into_ranges(columns: Columns, bounds: list[Boundary], origin: int) -> Iterator[tuple[int, Columns]]:
    ranks = rough_ranks([bound.key for bound in bounds] + columns.keys)
    edges, ranks = ranks[: len(bounds)], ranks[len(bounds) :]
    ranges = np.searchsorted(edges, ranks).astype(np.uint16)
    unsure = np.flatnonzero(ranges != np.searchsorted(edges, ranks, "right"))
    ranges[unsure] = ranges_of(list(map(columns.keys.__getitem__, unsure.tolist())), bounds, origin)
    ordered = _taken(columns.keys, columns.values, np.argsort(ranges, kind="stable"))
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


def _in_order(keys: list[Any], values: list[Any]) -> Columns:
    return _taken(keys, values, in_order(keys))


def sort_columns(
    frames: Iterable[Columns],
    scratch: Scratch,
    arrange: Callable[[list[Any], list[Any]], Columns] = _in_order,
    rank: Callable[[tuple[Any, Any]], Any] = lambda pair: order(pair[0]),
) -> Iterator[Columns]:
    """A stable sort by key, through sorted runs on disk if memory is short."""
    runs: list[list[Stored]] = []
    keys: list[Any] = []
    values: list[Any] = []
    for columns in frames:
        keys += columns.keys
        values += columns.values
        if scratch.is_tight(_SORTING_BYTES * len(keys)):
            runs.append(scratch.write(arrange(keys, values), _RUN_FRAME_BYTES))
            keys, values = [], []
            scratch.note_spilled()
    if not runs:
        yield arrange(keys, values)
        return
    runs.append(scratch.write(arrange(keys, values), _RUN_FRAME_BYTES))
    del keys, values
    pairs_per_frame = min(stored.records for run in runs for stored in run[:1])
    streams = [
        chain.from_iterable(zip(c.keys, c.values, strict=True) for c in map(decode, scratch.read(r)))
        for r in runs
    ]
    merged = heapq.merge(*streams, key=rank)
    while pairs := list(islice(merged, 4 * pairs_per_frame)):
        yield Columns([key for key, _ in pairs], [value for _, value in pairs])


def sorted_values(values: Sequence[Any], key: Callable[[Any], Any], scratch: Scratch) -> Sequence[Any]:
    """One key's values in the order of the job's `sort_values`."""
    if not isinstance(values, ValuesOnDisk):
        return sorted(values, key=key)

    def arrange(_: list[Any], run: list[Any]) -> Columns:
        run.sort(key=key)
        return Columns([None] * len(run), run)

    result = ValuesOnDisk(scratch)
    for columns in sort_columns(values.frames(), scratch, arrange, lambda pair: key(pair[1])):
        result.extend(columns.values)
    return result
