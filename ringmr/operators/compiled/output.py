"""What compiled steps emit, in the form that is quickest to write."""

from typing import Any

import numpy as np

from ringmr.data.columns.building import column_of
from ringmr.data.columns.column import Array, Column
from ringmr.data.columns.nested import Tuples
from ringmr.data.encoding.frames import NO_KEY, Columns
from ringmr.data.encoding.keys import PLAIN, canonical_keys
from ringmr.data.encoding.values import ATOMS
from ringmr.operators.compiled.operations import types_in
from ringmr.operators.compiled.tree import Constant, Display, Unsuited
from ringmr.operators.compiled.vectors import Strings, Vector, listed
from ringmr.operators.exchange.batches import PairBatch

Output = PairBatch | Columns | list[Any]  # The list is of items that must be collected one by one.


def _fields(vector: Vector) -> tuple[Vector, ...]:
    is_tuple = isinstance(vector, Display) and vector.kind is tuple and vector.items
    return vector.items if is_tuple else (vector,)


def _is_flat(vector: Vector, kinds: frozenset[type]) -> bool:
    return all(types_in(each) <= kinds for each in _fields(vector))


def _column(vector: Vector, size: int) -> Column:
    if isinstance(vector, Strings):
        return vector.as_column()
    if isinstance(vector, np.ndarray) and vector.dtype.kind != "b":
        return Array(vector)
    if isinstance(vector, Display):
        return Tuples([_column(each, size) for each in vector.items])
    if isinstance(vector, Constant):
        return column_of([vector.value])[np.zeros(size, np.intp)]
    return column_of(listed(vector, size))


def output_of(items: Vector, size: int, any_elements: bool, adds: bool) -> Output:
    """Whatever a collector or a writer might refuse is unsuited, so that the error can name its record.

    With `adds`, the values are to be summed. With `any_elements`, items need not be pairs.
    """
    if isinstance(items, Display) and items.kind is tuple and len(items.items) == 2:
        keys, values = items.items
    elif any_elements:
        if not (types_in(items) <= ATOMS or (len(_fields(items)) > 2 and _is_flat(items, ATOMS))):
            return listed(items, size)
        return Columns([NO_KEY] * size, listed(items, size))
    elif types_in(items) == {tuple} and set(map(len, pairs := listed(items, size))) == {2}:
        keys, values = map(list, zip(*pairs, strict=True))
    else:
        raise Unsuited
    if not _is_flat(keys, PLAIN | {type(None)}):
        if any_elements:
            return listed(items, size)
        canonical_keys(listed(keys, size))
    if not _is_flat(values, frozenset({int, float}) if adds else ATOMS):
        if adds:
            raise Unsuited
        return listed(items, size)
    if isinstance(keys, Strings) or (isinstance(keys, np.ndarray) and keys.dtype.kind == "i"):
        return PairBatch(_column(keys, size), _column(values, size))
    shared: Any = "object" if isinstance(values, Constant) else None
    return Columns(listed(keys, size), listed(values, size), shared)
