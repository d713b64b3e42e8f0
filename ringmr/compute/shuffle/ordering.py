"""Putting keys in order mostly by numbers, so that Python compares only those that the numbers leave tied."""

from contextlib import suppress
from itertools import takewhile
from operator import eq, itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ringmr.compute.shuffle.key_column import Indexes, KeyColumn
from ringmr.encoding.keys import sorted_positions

_PREFIX_BYTES_MAX = 64  # That all keys share, and that are passed over.


def rough_ranks(keys: list[Any]) -> NDArray[Any]:
    """Numbers that never contradict the order of the keys, though different keys may share one."""
    kinds = set(map(type, keys))
    if kinds == {tuple} and all(keys):
        return rough_ranks(list(map(itemgetter(0), keys)))
    if kinds == {str} and (column := KeyColumn.of(keys)).originals is None:
        lowest, highest = (key.encode()[:_PREFIX_BYTES_MAX] for key in (min(keys), max(keys)))
        shared = sum(takewhile(bool, map(eq, lowest, highest)))
        return column.words(slice(None), shared).byteswap()  # UTF-8 sorts as the text does.
    if kinds <= {int, float, bool}:
        with suppress(OverflowError):
            numbers = np.fromiter(keys, np.int64 if kinds == {int} else np.float64, len(keys))
            return np.where(numbers == numbers, numbers, numbers.max(initial=0, where=numbers == numbers))
    return np.zeros(len(keys), np.uint8)


def in_order(keys: list[Any]) -> Indexes:
    """The indexes of `keys` in key order. Equal keys keep their order."""
    ranks = rough_ranks(keys)
    order = np.argsort(ranks, kind="stable")
    ranks = ranks[order]
    is_tied = np.zeros(len(keys), bool)
    is_tied[1:] = ranks[1:] == ranks[:-1]
    is_tied[:-1] |= is_tied[1:].copy()
    tied = order[is_tied]
    order[is_tied] = tied[sorted_positions(list(map(keys.__getitem__, tied.tolist())))]
    return order
