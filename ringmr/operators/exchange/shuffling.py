"""The map side of a shuffle: gathering pairs into tables, combining them, and cutting them into slots."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ringmr.data.columns.column import Column, Indexes
from ringmr.data.columns.nested import joined
from ringmr.operators.exchange.combiner_check import check_combiner, groups_to_check
from ringmr.operators.exchange.combining import combined, folded, folded_by_key, vectorized
from ringmr.operators.exchange.grouping import working_bytes
from ringmr.operators.exchange.key_column import Words
from ringmr.operators.exchange.key_numbers import KeyNumbers, Keys, Numbers
from ringmr.operators.exchange.merging import merged, to_send
from ringmr.operators.exchange.table import Grouped, PairTable
from ringmr.operators.reducing.reduction import Reduction

_ROWS = 300_000  # Grouped at a time. More combine better, but no longer fit the processor's cache.
_NUMBERS_FOR_A_ROW = 8  # So many count as one row, if their keys are already held.
_ROWS_FOR_EACH_CARRIED = 6  # Combined values are grouped again, which so many new ones must pay for.
_ONE_SLOT_BYTES_MAX = 256 << 10  # A couple of thousand small pairs. A slow reducer splits its task.
_HALF = np.uint64(32)
_HEAVY_KEYS = 8  # Reported by each task.


class Shuffler:
    def __init__(self, reduction: Reduction | None, slots: int) -> None:
        self.working_bytes = 0
        self._reduction = reduction
        self._combines = bool(reduction and (reduction.folder or reduction.tables or reduction.combiner))
        self._heavy: Counter[str] = Counter()
        self._carried = 0  # How many of the values held have been combined already.
        self._slots = slots
        self._keys = KeyNumbers(uses_cache=self._combines)
        self._numbers: list[Numbers] = []  # Of each value's key.
        self._values: list[Column] = []
        self._rows = 0
        self._is_untouched = True

    def add(self, keys: Keys, values: Column) -> Iterator[tuple[int, PairTable]]:
        """Yields each slot's table whenever enough has come together."""
        self._hold(keys, values)
        if self._rows >= _ROWS + _ROWS_FOR_EACH_CARRIED * self._carried:
            table, places = self._combine()
            if self._is_worth_carrying(table):
                self._carried = len(table)
                self._hold(table.keys, table.values, table.counts)
            else:
                yield from self._cut(table, places)

    def _is_worth_carrying(self, table: PairTable) -> bool:
        """Containers that are only put together would be copied again each time, and not shrink."""
        if not (self._reduction and self._reduction.combines_again and len(table) < _ROWS // 3):
            return False
        return not self._reduction.merges or table.values.kind in ("i", "f")

    def flush(self, is_all: bool = False) -> Iterator[tuple[int, PairTable]]:
        """If these are all the pairs that the reduce gets, and few, one task is quicker than many."""
        if is_all and self._is_untouched and self.working_bytes <= _ONE_SLOT_BYTES_MAX:
            self._slots = 1
        if self._values:
            yield from self._cut(*self._combine())

    @property
    def heavy(self) -> dict[str, int]:
        """About how many values the most frequent keys had before they were combined, by each key's repr."""
        return dict(self._heavy.most_common(_HEAVY_KEYS))

    def _hold(self, keys: Keys, values: Column, counts: Indexes | None = None) -> None:
        numbers, new = self._keys.add(keys)
        self._numbers.append(numbers if counts is None else np.repeat(numbers, counts))
        self._values.append(values)
        is_light = values.kind in ("i", "f")
        self._rows += max(new.count, len(values) // _NUMBERS_FOR_A_ROW) if is_light else len(values)
        self.working_bytes += working_bytes(new, values, values.unpacked_bytes * self._combines) // 2

    def _combine(self) -> tuple[PairTable, Words]:
        values, numbers = joined(self._values), np.concatenate(self._numbers)
        self._values, self._numbers, self._rows, self.working_bytes = [], [], 0, 0
        self._is_untouched = False
        grouped = Grouped.of(self._keys.drain(), values, None)  # The reducer then reads pieces front to back.
        grouped = replace(grouped, numbers=grouped.numbers.take(numbers))
        self._note_heavy(grouped)
        return self._combined(grouped), grouped.ranks

    def _combined(self, grouped: Grouped) -> PairTable:
        if (reduction := self._reduction) is None or not self._combines:
            return grouped.table()
        if reduction.combiner is None:
            folder = reduction.folder
            return folded(folder, grouped) if folder else folded_by_key(reduction.combine, grouped.table())
        if totals := vectorized(reduction.kernel, grouped):
            return PairTable(grouped.keys, totals)
        if results := merged(reduction.merges, grouped):
            return PairTable(grouped.keys, to_send(results))
        check_combiner(reduction, groups_to_check(table := grouped.table()))
        return folded(reduction.folder, grouped) if reduction.folder else combined(reduction.combine, table)

    def _note_heavy(self, grouped: Grouped) -> None:
        carried, self._carried = bool(self._carried), 0
        counts = grouped.counts
        rows = np.argpartition(-counts, min(_HEAVY_KEYS, len(counts) - 1))[:_HEAVY_KEYS]
        self.weigh(zip(grouped.keys.take(rows).tolist(), (counts[rows] - carried).tolist(), strict=True))

    def weigh(self, counts: Iterable[tuple[Any, int]]) -> None:
        for key, count in counts:
            with suppress(ValueError):  # An int too long to print.
                self._heavy[f"{key!r:.100}"] += count

    def _cut(self, table: PairTable, places: Words) -> Iterator[tuple[int, PairTable]]:
        slots = (places >> _HALF) * np.uint64(self._slots) >> _HALF
        cuts = table.bounds[np.searchsorted(slots, np.arange(self._slots + 1, dtype=np.uint64))].tolist()
        for slot in range(self._slots):
            if cuts[slot] < cuts[slot + 1]:
                yield slot, table.part(cuts[slot], cuts[slot + 1])
