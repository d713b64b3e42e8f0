"""Choosing the kind of column that holds a list of values."""

import marshal
import struct
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ringmr.data.columns.column import Array, Column
from ringmr.data.columns.matrix import Matrix
from ringmr.data.columns.nested import Tuples
from ringmr.data.columns.ragged import Pickles, Texts
from ringmr.data.encoding.frames import Shared
from ringmr.data.encoding.keys import canonical_keys

_LIST_HEAD_BYTES = 5
_MARSHALLED: dict[type, tuple[bytes, Any, Any]] = {
    int: (b"i", np.dtype([("mark", "u1"), ("number", "<i4")]), np.int64),
    float: (b"g", np.dtype([("mark", "u1"), ("number", "<f8")]), np.float64),
}
_FIELDS_MAX = 32
_TEXT_LENGTH_MAX = 4 << 10  # On average. Copying longer strings costs more than it saves.


def numbers_in(values: list[Any]) -> NDArray[Any] | None:
    """If all are floats, or all are ints of 32 bits. marshal tests and packs them in one quick pass."""
    if (layout := _MARSHALLED.get(type(values[0]))) is None or type(values[-1]) is not type(values[0]):
        return None
    mark, item, dtype = layout
    try:
        data = marshal.dumps(values, 2)  # Later versions write a reference where an object occurs again.
    except ValueError:
        return None
    # Each mark that is right shows where the next value begins.
    if data[_LIST_HEAD_BYTES :: item.itemsize] != mark * len(values):
        return None
    return np.frombuffer(data, item, offset=_LIST_HEAD_BYTES)["number"].astype(dtype)


def column_of(values: list[Any], shared: Shared = None, *, by_field: bool = True) -> Column:
    """`by_field` pays only where tuples are to be reordered."""
    if isinstance(shared, tuple):
        return Pickles.of(values, shared)
    first, kind = values[0], type(values[0])
    if shared != "object" and (numbers := numbers_in(values)) is not None:
        return Array(numbers)
    is_wanted = kind in (int, float, str) or (kind is tuple and by_field and 0 < len(first) <= _FIELDS_MAX)
    if is_wanted and (shared or set(map(type, values)) == {kind}):
        with suppress(OverflowError, struct.error):
            if column := _of_one_type(values, shared):
                return column
    return Matrix.of(values) or Array.of_objects(values)


def _of_one_type(values: list[Any], shared: Shared) -> Column | None:
    first = values[0]
    if isinstance(first, str):
        return Texts.of(values) if sum(map(len, values)) < _TEXT_LENGTH_MAX * len(values) else None
    if isinstance(first, tuple):
        if set(map(len, values)) != {len(first)}:
            return None
        fields = list(chain.from_iterable(values))
        return Tuples([column_of(fields[at :: len(first)], by_field=False) for at in range(len(first))])
    code, dtype = ("q", np.int64) if isinstance(first, int) else ("d", np.float64)
    if shared == "object":
        return Array.repeated(first, len(values)) if code == "q" else Array(np.full(len(values), first))
    return Array(np.frombuffer(struct.pack(f"={len(values)}{code}", *values), dtype))


def column_of_keys(keys: list[Any], *, by_field: bool = True) -> Column:
    """Refuses what cannot be a key."""
    if type(keys[0]) is str and len(keys[0]) < _TEXT_LENGTH_MAX:
        with suppress(TypeError):  # Joining them tests their types. A subclass counts as a plain string.
            if texts := Texts.of(keys):
                return texts
    if type(keys[0]) is int and (column := column_of(keys)).kind != "O":
        return column
    return column_of(canonical_keys(keys), by_field=by_field)
