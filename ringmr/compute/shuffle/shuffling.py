"""The map side of a shuffle: gathering pairs into tables, combining them, and cutting them into slots."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from ringmr.compute.reducing.combiner_check import check_combiner, groups_to_check
from ringmr.compute.reducing.reduction import Reduction
from ringmr.compute.shuffle.combining import combined, folded, folded_by_key
from ringmr.compute.shuffle.grouping import working_bytes
from ringmr.compute.shuffle.key_column import KeyColumn, Words
from ringmr.compute.shuffle.table import Table, column_of
from ringmr.encoding.frames import Columns

_ROWS_MAX = 400_000  # Grouped at a time. More combine better, but no longer fit the processor's cache.
_HALF = np.uint64(32)
_HEAVY_KEYS = 8  # Reported by each task.


class Shuffler:
    def __init__(self, reduction: Reduction | None, slots: int) -> None:
        self.working_bytes = 0
        self._reduction = reduction
        self._heavy: Counter[str] = Counter()
        self._carried = False  # Whether the first table held has been combined already.
        self._slots = slots
        self._slot_bits = np.uint64(slots.bit_length())
        self._held: list[Table] = []
        self._rows = 0

    def add(self, columns: Columns) -> Iterator[tuple[int, Table]]:
        """Yields each slot's table whenever enough has come together."""
        self._hold(Table(KeyColumn.of(columns.keys), column_of(columns.values, columns.shared)))
        if self._rows >= _ROWS_MAX:
            table, places = self._combine()
            if self._reduction and self._reduction.combines_again and len(table) < _ROWS_MAX // 3:
                self._carried = True
                self._hold(table)
            else:
                yield from self._cut(table, places)

    def flush(self) -> Iterator[tuple[int, Table]]:
        if self._held:
            yield from self._cut(*self._combine())

    @property
    def heavy(self) -> dict[str, int]:
        """About how many values the most frequent keys had before they were combined, by each key's repr."""
        return dict(self._heavy.most_common(_HEAVY_KEYS))

    def _hold(self, table: Table) -> None:
        self._held.append(table)
        self._rows += len(table)
        self.working_bytes += working_bytes([table]) // 2  # Keys stay bytes on this side.

    def _combine(self) -> tuple[Table, Words]:
        table = Table.joined(self._held)
        self._held, self._rows, self.working_bytes = [], 0, 0
        table, places = table.grouped(self._places(table.keys.hashes))
        self._weigh(table)
        if (reduction := self._reduction) is None:
            return table, places
        check_combiner(reduction, groups_to_check(table))
        if reduction.folder:
            return folded(reduction.folder, table), places
        if reduction.tables:
            return folded_by_key(reduction.combine, table), places
        return (combined(reduction.combine, table) if reduction.combiner else table), places

    def _places(self, hashes: Words) -> Words:
        """The slot, and then the rank in it: a reducer that goes by rank reads each piece front to back."""
        slots = (hashes >> _HALF) * np.uint64(self._slots) >> _HALF
        ranks = hashes << _HALF | hashes >> _HALF
        places: Words = slots << (np.uint64(64) - self._slot_bits) | ranks >> self._slot_bits
        return places

    def _weigh(self, table: Table) -> None:
        carried, self._carried = self._carried, False
        counts = np.diff(table.bounds)
        rows = np.argpartition(-counts, min(_HEAVY_KEYS, len(counts) - 1))[:_HEAVY_KEYS]
        for key, count in zip(table.keys.take(rows).tolist(), counts[rows].tolist(), strict=True):
            with suppress(ValueError):  # An int too long to print.
                self._heavy[f"{key!r:.100}"] += count - carried

    def _cut(self, table: Table, places: Words) -> Iterator[tuple[int, Table]]:
        slots = places >> (np.uint64(64) - self._slot_bits)
        cuts = table.bounds[np.searchsorted(slots, np.arange(self._slots + 1, dtype=np.uint64))].tolist()
        for slot in range(self._slots):
            if cuts[slot] < cuts[slot + 1]:
                yield slot, table.part(cuts[slot], cuts[slot + 1])
