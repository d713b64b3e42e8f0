"""Bringing each key's values together, in input order, whether or not they fit in memory.

What does not fit is divided by ranges of the keys' hashes, again if need be. A key that is too large
by itself ends up alone in a range, and its values stay on disk.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from ringmr.data.columns.column import Column
from ringmr.data.encoding import frames
from ringmr.data.encoding.frames import Columns
from ringmr.model.plan import RANKS
from ringmr.operators.exchange.key_column import KeyColumn, Words
from ringmr.operators.exchange.spill import Scratch, Stored
from ringmr.operators.exchange.table import Grouped, PairTable

_RANGES = 16
_HEAVY_SHARE = 16  # A key with over a sixteenth of what is in memory gets a range of its own.
_HALF = np.uint64(32)


class ValuesOnDisk(Sequence[Any]):
    """A sequence that reads its values anew each time that it is iterated."""

    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._frames: list[Stored] = []
        self._ends: list[int] = []
        self._cached: tuple[int, list[Any]] = (-1, [])

    def extend(self, values: list[Any]) -> None:
        for stored in self._scratch.write(Columns([None] * len(values), values)):
            self._frames.append(stored)
            self._ends.append(len(self) + stored.records)

    def frames(self) -> Iterator[Columns]:
        return map(frames.decode, self._scratch.read(self._frames))

    def __len__(self) -> int:
        return self._ends[-1] if self._ends else 0

    def __iter__(self) -> Iterator[Any]:
        return chain.from_iterable(columns.values for columns in self.frames())

    def __getitem__(self, index: Any) -> Any:
        at = range(len(self))[index]
        if isinstance(at, range):
            return [self[each] for each in at]
        frame = bisect_right(self._ends, at)
        if self._cached[0] != frame:
            self._cached = frame, frames.decode(next(self._scratch.read([self._frames[frame]]))).values
        return self._cached[1][at - self._ends[frame]]

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (), None, iter(self)

    def __repr__(self) -> str:
        return f"<{len(self):,} values on disk>"


class InMemory(NamedTuple):
    grouped: Grouped
    is_all: bool

    def key_list(self) -> list[Any]:
        return self.grouped.keys.tolist()

    def groups(self) -> Iterable[Sequence[Any]]:
        return self.grouped.table().groups()

    @property
    def ranks(self) -> Words:
        return self.grouped.ranks >> _HALF


class OnDisk(NamedTuple):
    key: Any
    values: ValuesOnDisk

    def key_list(self) -> list[Any]:
        return [self.key]

    def groups(self) -> Iterable[Sequence[Any]]:
        return [self.values]


def working_bytes(keys: KeyColumn, values: Column, unpacked_bytes: int) -> int:
    """About what grouping them takes, beyond what they take now, if so much is unpacked at once."""
    return 160 * keys.count + 6 * len(keys.data) + 64 * len(values) + 2 * values.packed_bytes + unpacked_bytes


def _grouped(tables: list[PairTable]) -> Grouped:
    table = PairTable.joined(tables)
    tables.clear()
    return table.grouped()


def within(table: PairTable, start: int, stop: int) -> PairTable:
    ranks = table.keys.hashes >> _HALF
    return table.take(np.flatnonzero((ranks >= start) & (ranks < stop)))


def group(
    tables: Iterable[PairTable], scratch: Scratch, start: int = 0, stop: int = RANKS
) -> Iterator[InMemory | OnDisk]:
    """Each key once, with all its values. The keys' ranks are all from `start` to `stop`."""
    source, held, needed = iter(tables), list[PairTable](), 0
    spilled: dict[tuple[int, int], list[Stored]] = {}
    for table in filter(len, source):
        held.append(table)
        largest = table.values.unpacked_bytes * int(table.sizes.max()) // len(table)
        needed += working_bytes(table.keys, table.values, largest)
        del table
        if scratch.is_tight(needed):
            if stop - start == 1:
                yield from _on_disk(chain(_emptying(held), source), scratch)
                return
            _spill(_grouped(held), spilled, scratch, start, stop)
            scratch.note_spilled()
            needed = 0
    if spilled and held:
        _spill(_grouped(held), spilled, scratch, start, stop)
    for (low, high), stored in spilled.items():
        for found in group(map(PairTable.decode, scratch.read(stored)), scratch, low, high):
            yield found._replace(is_all=False) if isinstance(found, InMemory) else found
    if held:
        yield InMemory(_grouped(held), is_all=True)


def _emptying(tables: list[PairTable]) -> Iterator[PairTable]:
    tables.reverse()
    while tables:
        yield tables.pop()


def _spill(
    grouped: Grouped,
    spilled: dict[tuple[int, int], list[Stored]],
    scratch: Scratch,
    start: int,
    stop: int,
) -> None:
    table, ranks = grouped.table(), grouped.ranks >> _HALF
    if not spilled:
        heavy = ranks[table.sizes > len(table) // _HEAVY_SHARE].tolist()[:_HEAVY_SHARE]
        first, last = int(ranks[0]), int(ranks[-1])  # A slot has only a narrow band of ranks.
        even = (first + (last - first) * part // _RANGES for part in range(1, _RANGES))
        edges = {start, last, stop, *even, *heavy, *(rank + 1 for rank in heavy)}
        spilled |= {span: [] for span in pairwise(sorted(edges))}
    for span, stored in spilled.items():
        low, high = table.bounds[np.searchsorted(ranks, np.array(span, np.uint64))].tolist()
        if low < high:
            stored += scratch.write(table.part(low, high))


def _on_disk(tables: Iterable[PairTable], scratch: Scratch) -> Iterator[OnDisk]:
    """Keys that share one rank: almost surely one key."""
    found: dict[bytes, OnDisk] = {}
    for table in tables:
        for row, (key, values) in enumerate(zip(table.keys.tolist(), table.groups(), strict=True)):
            found.setdefault(
                table.keys.part(row, row + 1).data, OnDisk(key, ValuesOnDisk(scratch))
            ).values.extend(values)
    return iter(found.values())
