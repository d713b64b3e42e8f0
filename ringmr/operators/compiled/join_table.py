"""The broadcast side of a join as columns, in which a column of keys is looked up at once.

A large dict misses the processor's cache several times for each key, one after another.
"""

from functools import cached_property
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from ringmr.data.columns.building import column_of
from ringmr.data.columns.column import Indexes
from ringmr.data.columns.ragged import Texts
from ringmr.operators.compiled.text_kernels import strings_of, words_in
from ringmr.operators.compiled.tree import Unsuited
from ringmr.operators.compiled.vectors import Strings, Vector, listed, unboxed, vector_of
from ringmr.operators.exchange.joining import BroadcastIndex
from ringmr.operators.exchange.key_column import Words, cells_in_round, hashed, unequal_rows

ABSENT = -1
_KEY_BYTES_MAX = 64
_ROUNDS_MAX = 16  # Keys that still share a cell were probably made to collide.
_MATCHES_BYTES_MAX = 32 << 20  # Many rows may share a value, of which the interpreter holds one copy.


class _Index(NamedTuple):
    words: Words  # A row for each key.
    rounds: list[Indexes]  # Cells with keys' rows. A key that found its cell taken is in a later round.


def _index_of(words: Words) -> _Index | None:
    index, rows, hashes = _Index(words, []), np.arange(len(words)), hashed(words)
    for round in range(_ROUNDS_MAX):
        cells = cells_in_round(hashes.take(rows), bits := len(rows).bit_length() + 1, round)
        index.rounds.append(table := np.zeros(1 << bits, np.intp))
        table[cells] = rows
        if not len(rows := rows[table.take(cells) != rows]):
            return index
    return None


def _rows_in(index: _Index, words: Words) -> Indexes:
    found, left, hashes = np.full(len(words), ABSENT), np.arange(len(words)), hashed(words)
    for round, table in enumerate(index.rounds):
        rows = table.take(cells_in_round(hashes.take(left), len(table).bit_length() - 1, round))
        differs = unequal_rows(index.words.take(rows, axis=0), words.take(left, axis=0))
        found[left] = np.where(differs, ABSENT, rows)
        if not len(left := left[differs]):
            break
    return found


class JoinTable:
    """Each key has one value, which is plain data."""

    def __init__(self, lookup: BroadcastIndex) -> None:
        self._lookup = lookup
        self._objects = [*lookup.values(), None]  # The last is for ABSENT.
        self._values = column_of(self._objects[:-1] or [None])
        self._keys = column_of(list(lookup) or [None], by_field=False)

    @cached_property
    def _rows(self) -> dict[Any, int]:
        return dict(zip(self._lookup, count()))

    @cached_property
    def _index(self) -> _Index | None:
        if self._keys.kind == "i":
            return _index_of(vector_of(self._keys).view(np.uint64)[:, None])
        if not isinstance(self._keys, Texts) or (longest := int(self._keys.sizes.max()) - 1) > _KEY_BYTES_MAX:
            return None
        return _index_of(words_in(Strings.of(self._keys), longest // 8 + 1))

    def row_of(self, key: Any) -> int:
        return self._rows.get(key, ABSENT)

    def value_at(self, row: int) -> Any:
        return self._objects[row]

    def rows_of(self, keys: Vector) -> Indexes | None:
        if (index := self._index) is None:
            return None
        if self._keys.kind == "i":
            are_ints = isinstance(keys := unboxed(keys), np.ndarray) and keys.dtype.kind == "i"
            return _rows_in(index, np.ascontiguousarray(keys).view(np.uint64)[:, None]) if are_ints else None
        # A row of the index ends in a NUL, so a string that is cut short to fit one equals none.
        return _rows_in(index, words_in(text, index.words.shape[1])) if (text := strings_of(keys)) else None

    def values_at(self, rows: Indexes) -> Vector:
        if self._values.kind == "O" or (rows == ABSENT).any():
            return unboxed(list(map(self._objects.__getitem__, listed(rows, len(rows)))))
        if (chosen := self._values[rows]).packed_bytes > _MATCHES_BYTES_MAX:
            raise Unsuited
        return vector_of(chosen)


def rows_of(table: Vector, keys: Vector) -> Vector | None:
    return table.value.rows_of(keys)


def values_at(table: Vector, rows: Vector) -> Vector | None:
    return table.value.values_at(rows) if isinstance(rows, np.ndarray) else None
