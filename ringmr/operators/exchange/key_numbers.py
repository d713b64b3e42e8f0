"""A number for each pair's key, so that a key which repeats is encoded, stored and grouped about once.

Keys are looked up in a cache, as rows of words. A miss only gives the key one more number, and grouping
later finds which numbers have the same key.
"""

from collections.abc import Hashable

import numpy as np
from numpy.typing import NDArray

from ringmr.data.columns.column import Array, Column, Indexes
from ringmr.data.columns.nested import Tuples
from ringmr.data.columns.ragged import Texts
from ringmr.operators.exchange.key_column import KeyColumn, Words, as_items, cells_of, unequal_rows, words_of

Keys = Column | KeyColumn
Numbers = NDArray[np.int32]

_CACHE_WORDS = 1 << 19  # In a larger cache, the waits for memory cost more than the misses do.
_EMPTY = -1
_ROWS_MIN = 8192  # With fewer at a time, the cache has left the processor's by the next look.
_WIDTH_MAX = 8  # Words, for a string. A longer one always misses.
_FIELDS_MAX = 4
_ROWS_ON_TRIAL = 50_000
_MISSED_SHARE_MAX = 0.5  # With more after the trial, the cache is not used again.


def _fields(keys: Keys) -> list[Column]:
    if isinstance(keys, KeyColumn):
        return [keys.as_bytes()]
    return keys.parts if isinstance(keys, Tuples) else [keys]


def _shape(keys: Keys, fields: list[Column]) -> Hashable | None:
    """Equal for columns in which equal words mean equal keys. None if its keys have no words."""
    kinds = tuple(field.kind for field in fields)
    has_words = len(kinds) <= _FIELDS_MAX and all(kind in (Texts, "i") for kind in kinds)
    return (isinstance(keys, Tuples), kinds) if has_words else None


def _width(field: Column) -> int:
    if not isinstance(field, Texts):
        return 1
    longest = min(int(field.sizes.max()) - 1, 3 * int(field.sizes.sum()) // len(field))
    return min(_WIDTH_MAX, longest // 8 + 1)


class _Cache:
    """Each cell has the latest key that fell in it."""

    def __init__(self, shape: Hashable, fields: list[Column]) -> None:
        self.shape = shape
        self._widths = list(map(_width, fields))
        width = sum(self._widths)
        self._bits = (_CACHE_WORDS // max(2, width)).bit_length() - 1
        self._words: Words = np.zeros((1 << self._bits, width), np.uint64)
        self._numbers = np.full(1 << self._bits, _EMPTY, np.int32)

    def look_up(self, fields: list[Column], first: int) -> tuple[Numbers, Indexes]:
        """Each row's number, and the rows that missed. Those are numbered from `first` on."""
        words, cut = self._words_of(fields)
        cells = cells_of(words, self._bits)
        numbers = self._numbers.take(cells)
        numbers[cut] = _EMPTY
        missed = np.flatnonzero(unequal_rows(self._words.take(cells, axis=0), words) | (numbers == _EMPTY))
        numbers[missed] = np.arange(first, first + len(missed))
        new_cells = cells.take(missed)
        as_items(self._words)[new_cells] = as_items(words).take(missed)
        self._numbers[new_cells] = numbers.take(missed)
        self._numbers[cells.take(cut)] = _EMPTY
        return numbers, missed

    def _words_of(self, fields: list[Column]) -> tuple[Words, Indexes]:
        """And the rows that have a string which is too long for its words."""
        parts, cut = [], [np.empty(0, np.intp)]
        for field, width in zip(fields, self._widths, strict=True):
            if isinstance(field, Array):
                parts.append(np.ascontiguousarray(field.array).view(np.uint64)[:, None])
                continue
            assert isinstance(field, Texts)
            data, starts = field.ranges()
            lengths = field.sizes - 1
            parts.append(words_of(b"".join([data, bytes(8 * width)]), starts, lengths, width))
            cut.append(np.flatnonzero(lengths > 8 * width))
        return np.hstack(parts) if parts[1:] else parts[0], np.concatenate(cut)


class KeyNumbers:
    def __init__(self, uses_cache: bool) -> None:
        self._uses_cache = uses_cache
        self.count = 0  # Of the numbers given.
        self._keys: list[KeyColumn] = []
        self._cache: _Cache | None = None
        self._looked_up = self._missed = 0

    def add(self, keys: Keys) -> tuple[Numbers, KeyColumn]:
        """Each row's number, and the keys that have got new ones."""
        if found := self._look_up(keys):
            numbers, missed = found
            if not len(missed):
                return numbers, KeyColumn(b"", 0)
            new = keys.take(missed) if isinstance(keys, KeyColumn) else KeyColumn.of_column(keys[missed])
        else:
            new = keys if isinstance(keys, KeyColumn) else KeyColumn.of_column(keys)
            numbers = np.arange(self.count, self.count + new.count, dtype=np.int32)
        self._keys.append(new)
        self.count += new.count
        return numbers, new

    def _look_up(self, keys: Keys) -> tuple[Numbers, Indexes] | None:
        count = keys.count if isinstance(keys, KeyColumn) else len(keys)
        if count < _ROWS_MIN or not self._uses_cache:
            return None
        if (shape := _shape(keys, fields := _fields(keys))) is None:
            return None
        is_warm, self._cache = bool(self._cache), self._cache or _Cache(shape, fields)
        if self._cache.shape != shape:
            return None
        numbers, missed = self._cache.look_up(fields, self.count)
        if is_warm:
            self._looked_up += count
            self._missed += len(missed)
        if self._looked_up > _ROWS_ON_TRIAL and self._missed > _MISSED_SHARE_MAX * self._looked_up:
            self._uses_cache = False
        return numbers, missed

    def drain(self) -> KeyColumn:
        """The key of each number. Numbers then begin again."""
        keys, self._keys, self.count, self._cache = self._keys, [], 0, None
        return keys[0] if len(keys) == 1 else KeyColumn.joined(keys)
