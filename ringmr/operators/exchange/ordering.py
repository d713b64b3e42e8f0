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

_PREFIX_BYTES_MAX = 128  # That all keys share, and that are passed over.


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
    fields = keys.parts if isinstance(keys, Tuples) else [keys]
    arrays = [each.array for each in fields if isinstance(each, Array) and _is_number(each)]
    if len(arrays) == len(fields):
        return np.lexsort(arrays[::-1])  # Which also puts NaN last.
    ranks = rough_ranks(keys)
    order = np.argsort(ranks, kind="stable")
    ranks = ranks[order]
    is_tied = np.zeros(len(keys), bool)
    is_tied[1:] = ranks[1:] == ranks[:-1]
    is_tied[:-1] |= is_tied[1:].copy()
    tied = order[is_tied]
    order[is_tied] = tied[sorted_positions(keys[tied].tolist())]
    return order
