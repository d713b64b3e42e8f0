"""What compiled steps emit, in the form that is quickest to write."""

import pickle
from typing import Any

import numpy as np

from ringmr.data.columns import nested
from ringmr.data.columns.building import column_of, column_of_keys
from ringmr.data.columns.column import Array, Column
from ringmr.data.columns.ragged import Pickles
from ringmr.data.encoding.frames import NO_KEY, Columns
from ringmr.data.encoding.keys import are_regular
from ringmr.data.encoding.values import ATOMS
from ringmr.errors import BadInput
from ringmr.operators.compiled.plain import are_plain
from ringmr.operators.compiled.tree import Constant, Display, Unsuited
from ringmr.operators.compiled.vectors import Lists, Stored, Strings, Vector, listed, taken, types_in
from ringmr.operators.exchange.batches import PairBatch

Output = PairBatch | Columns | list[Any]  # The list is of items that must be collected one by one.
_NUMBERS = frozenset({int, float})
_KEY_FIELDS = frozenset({int, str})


def _is_tuple(vector: Vector) -> bool:
    return isinstance(vector, Display) and vector.kind is tuple and bool(vector.items)


def _fields(vector: Vector) -> tuple[Vector, ...]:
    return vector.items if _is_tuple(vector) else (vector,)


def _leaves(vector: Vector) -> list[Vector]:
    return [leaf for each in vector.items for leaf in _leaves(each)] if _is_tuple(vector) else [vector]


def _is_packed(vector: Vector) -> bool:
    """Whether it holds no objects, which rows might share."""
    if isinstance(vector, Stored):
        return not isinstance(vector.column, nested.Mixed) and vector.column.kind != "O"
    return isinstance(vector, Strings | np.ndarray)


def _needs_no_copy(vector: Vector) -> bool:
    if isinstance(vector, Display) and vector.items:
        return all(map(_needs_no_copy, vector.items))
    if isinstance(vector, Lists):
        return vector.counts.any() and _needs_no_copy(vector.items)  # type: ignore[return-value]
    return _is_packed(vector) or types_in(vector) <= ATOMS


def _is_regular_key(leaf: Vector) -> bool:
    """Whether it can be a key, or a field of one, as it is."""
    if isinstance(leaf, Constant):
        return are_regular([leaf.value])
    return isinstance(leaf, Strings | np.ndarray) or (
        isinstance(leaf, list) and types_in(leaf) <= _KEY_FIELDS
    )


def _key_column(keys: Vector, size: int) -> Column | None:
    """None if one cannot be a key."""
    if not isinstance(keys, list) and all(map(_is_regular_key, _leaves(keys))):
        return _column(keys, size)
    try:
        return column_of_keys(listed(keys, size))
    except BadInput:
        return None


def _may_hold_pairs(vector: Vector) -> bool:
    if isinstance(vector, Stored) and isinstance(rows := vector.column, Pickles):  # They need not be loaded.
        return (
            pickle.TUPLE2 in np.frombuffer(rows.buffer, np.uint8).take(rows.starts + rows.sizes - 1).tobytes()
        )
    return not _is_tuple(vector) and tuple in types_in(vector)


def _column(vector: Vector, size: int) -> Column:
    match vector:
        case Strings():
            return vector.as_column()
        case np.ndarray() if vector.dtype.kind != "b":
            return Array(vector)
        case Display(kind, items, names):
            fields = [_column(each, size) for each in items]
            return nested.Tuples(fields) if kind is tuple else nested.Containers(kind, fields, names)
        case Lists():
            return nested.Lists(_column(vector.flat(), int(vector.counts.sum())), vector.counts)
        case Constant():
            one = column_of([vector.value])
            return Array.repeated(vector.value, size) if one.kind == "i" else one[np.zeros(size, np.intp)]
        case Stored() if _is_packed(vector):
            return vector.column
    return column_of(listed(vector, size))


def _is_plain(vector: Vector) -> bool:
    """An operation may give what cannot be stored, such as a match of a pattern."""
    match vector:
        case Display():
            return all(map(_is_plain, vector.items))
        case Lists():
            return _is_plain(vector.items)
        case Constant() | list():
            return are_plain(listed(vector, 1))
    return True


def _one_by_one(items: Vector, size: int) -> list[Any]:
    if not _is_plain(items):
        raise Unsuited
    return listed(items, size)


def output_of(items: Vector, size: int, any_elements: bool, adds: bool) -> Output:
    """Whatever a collector or a writer might refuse is unsuited, so that the error can name its record.

    With `adds`, the values are to be summed. With `any_elements`, items need not be pairs.
    """
    if _is_tuple(items) and len(items.items) == 2:
        keys, values = items.items
    elif any_elements:
        if not _needs_no_copy(items) or _may_hold_pairs(items):
            return _one_by_one(items, size)
        return PairBatch(Array.of_objects([NO_KEY] * size), _column(items, size))
    elif types_in(items) == {tuple} and set(map(len, pairs := listed(items, size))) == {2}:
        keys, values = map(list, zip(*pairs, strict=True))
    else:
        raise Unsuited
    if (column := _key_column(keys, size)) is None and not any_elements:
        raise Unsuited
    if adds and not all(types_in(each) <= _NUMBERS for each in _fields(values)):
        raise Unsuited
    if column is None or not _needs_no_copy(values):
        return _one_by_one(items, size)
    return PairBatch(column, _column(values, size))


def largest(pairs: Vector, size: int, count: int) -> tuple[Vector, int]:
    """Under the key None, the values that have the largest keys, in their order; and how many they are."""
    keys, values = pairs.items
    if not isinstance(keys, np.ndarray):
        keys = getattr(column_of(listed(keys, size)), "array", None)
    if keys is None or keys.dtype.kind not in "if" or not np.isfinite(keys).all():
        raise Unsuited
    least = np.partition(keys, max(0, size - count))[max(0, size - count)]
    is_kept = keys > least
    is_kept[np.flatnonzero(keys == least)[: count - np.count_nonzero(is_kept)]] = True
    rows = np.flatnonzero(is_kept)
    return Display(tuple, (Constant(None), taken(values, rows))), len(rows)
