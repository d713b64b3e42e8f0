"""Putting keys in order mostly by numbers, so that Python compares only those that the numbers leave tied."""

from contextlib import suppress
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ringmr.data.columns.building import column_of
from ringmr.data.columns.column import Array, Column, Indexes
from ringmr.data.columns.nested import Tuples
from ringmr.data.columns.ragged import Texts
from ringmr.data.encoding.keys import sorted_positions
from ringmr.operators.exchange.key_column import Words, words_of

_PREFIX_BYTES_MAX = 128  # Of a string, so much is compared as numbers.
_FEW_TIED = 128  # Python sorts so few sooner.
_SIGN = np.uint64(1 << 63)


def rough_ranks(keys: Column) -> NDArray[Any]:
    """Numbers that never contradict the order of the keys, though different keys may share one."""
    if isinstance(keys, Tuples):  # By the first field in which they are not all the same.
        return rough_ranks(next((field for field in keys.parts if not _is_constant(field)), keys.parts[0]))
    if isinstance(keys, Texts):
        return _first_differing_bytes(keys)
    if isinstance(keys, Array) and keys.kind != "O":
        return _without_nan(keys.array)
    items = keys.tolist()
    kinds = set(map(type, items))
    if kinds == {tuple} and all(items):
        return rough_ranks(column_of(list(map(itemgetter(0), items))))
    if kinds == {bytes}:
        return np.array(items, "S8").view(">u8").astype(np.uint64)
    if kinds <= {int, float, bool}:
        with suppress(OverflowError):
            return _without_nan(np.fromiter(items, np.float64, len(items)))
    return np.zeros(len(keys), np.uint8)


def _is_number(column: Column) -> bool:
    return column.kind in ("i", "f")


def _is_constant(column: Column) -> bool:
    return isinstance(column, Array) and _is_number(column) and bool((column.array == column.array[0]).all())


def _without_nan(numbers: NDArray[Any]) -> NDArray[Any]:
    return np.where(numbers == numbers, numbers, numbers.max(initial=0, where=numbers == numbers))


def _first_differing_bytes(keys: Texts) -> Words:
    """UTF-8 sorts as the text does."""
    padded, shared = b"".join([keys.buffer, bytes(_PREFIX_BYTES_MAX + 16)]), 0
    while True:
        words = words_of(padded, keys.starts + shared, keys.sizes - 1 - shared, 1)[:, 0].byteswap()
        more = (64 - int(words.min() ^ words.max()).bit_length()) // 8
        if not more or shared + more > min(_PREFIX_BYTES_MAX, keys.sizes.max()):
            return words
        shared += more


def in_order(keys: Column) -> Indexes:
    """The indexes of `keys` in key order. Equal keys keep their order."""
    ties = _Ties(len(keys))
    if not _sort_by(keys, ties):
        rows = ties.rows
        ties.order[ties.places] = rows[sorted_positions(keys[rows].tolist())]
    return ties.order


class _Ties:
    """An order so far, and the runs in it that nothing has told apart yet."""

    def __init__(self, count: int) -> None:
        self.order = np.arange(count)
        self.places = np.arange(count)  # In the order, of the rows that are tied.
        self._runs = np.zeros(count, np.uint64)  # For each of those, the number of its run.

    @property
    def rows(self) -> Indexes:
        return self.order.take(self.places)

    def sort_by(self, words: Words) -> None:
        """There is a word for each tied row.

        Bare numbers sort fastest. So each holds its run, as many of its word's bits as fit, and its place.
        """
        words = words - words.min()
        left = int(words.max()).bit_length()
        while left and ((words[1:] != words[:-1]) & (self._runs[1:] == self._runs[:-1])).any():
            low = len(words).bit_length()
            taken = min(left, 64 - low - int(self._runs[-1]).bit_length())
            left -= taken
            packed = (self._runs << np.uint64(taken) | words >> np.uint64(left)) << np.uint64(low)
            packed |= np.arange(len(words), dtype=np.uint64)
            packed.sort()
            moved = (packed & np.uint64((1 << low) - 1)).view(np.intp)
            self.order[self.places] = self.rows.take(moved)
            packed >>= np.uint64(low)
            is_start = np.ones(len(words) + 1, bool)
            np.not_equal(packed[1:], packed[:-1], out=is_start[1:-1])
            tied = np.flatnonzero(~(is_start[:-1] & is_start[1:]))
            self.places, self._runs = self.places.take(tied), np.cumsum(is_start.take(tied), dtype=np.uint64)
            words = words.take(moved.take(tied)) & np.uint64((1 << left) - 1)


def _sort_by(field: Column, ties: _Ties) -> bool:
    """Whether the rows that stay tied are sure to be equal in this field."""
    if len(ties.places) < _FEW_TIED:
        return False
    if field.kind == "O":
        field = column_of(field.tolist())  # Tuples within tuples go by field too.
    if isinstance(field, Tuples):
        return all(_sort_by(part, ties) for part in field.parts)
    if not isinstance(field, Texts):
        tied = field[ties.rows]
        ties.sort_by(
            _as_words(tied.array if isinstance(tied, Array) and _is_number(tied) else rough_ranks(tied))
        )
        return _is_number(field)
    padded = b"".join([field.buffer, bytes(_PREFIX_BYTES_MAX + 8)])
    for at in range(0, _PREFIX_BYTES_MAX, 8):
        if len(rows := ties.rows) < _FEW_TIED:
            break
        if (lengths := field.sizes.take(rows) - (1 + at)).max() <= 0:
            return True
        ties.sort_by(words_of(padded, field.starts.take(rows) + at, lengths, 1)[:, 0].byteswap())
    return False


def _as_words(numbers: NDArray[Any]) -> Words:
    """In the same order, with NaN last."""
    if numbers.dtype.kind == "u":
        return numbers.astype(np.uint64)
    if numbers.dtype.kind == "i":
        return numbers.view(np.uint64) ^ _SIGN
    bits = (numbers + 0.0).view(np.uint64)  # The two zeros are equal.
    words: Words = np.where(bits < _SIGN, bits | _SIGN, ~bits)
    words[numbers != numbers] = ~np.uint64(0)
    return words
