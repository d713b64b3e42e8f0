"""NumPy arrays of any number of dimensions as Arrow columns, and back.

A row's vector is a list of fixed size, which every reader knows. A row's matrix is a tensor of fixed shape.
"""

from math import prod
from typing import Any

import numpy as np
import pyarrow as pa

Array = np.ndarray[Any, Any]


def _flat_column(array: Array) -> pa.Array:
    """For plain numbers this avoids `pa.array`, which imports pandas."""
    if array.dtype.kind in "SU":  # Arrow would end each at its first NUL.
        return pa.array(array.tolist(), pa.from_numpy_dtype(array.dtype))
    if type(array) is not np.ndarray or array.dtype.kind not in "iuf" or not array.dtype.isnative:
        return pa.array(array)
    data = pa.py_buffer(np.ascontiguousarray(array))
    return pa.Array.from_buffers(pa.from_numpy_dtype(array.dtype), len(array), [None, data])


def are_plain_numbers(column: pa.Array | pa.ChunkedArray) -> bool:
    """Whether NumPy can view the column's memory as it is."""
    is_numeric = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    return bool(is_numeric and len(column) and not column.null_count)


def flat_array(column: pa.Array) -> Array:
    """A copy. For plain numbers this avoids `to_numpy`, which imports pandas."""
    return np.from_dlpack(column).copy() if are_plain_numbers(column) else column.to_numpy(False, True)


def column_of_array(array: Array) -> pa.Array:
    if array.ndim == 1:
        return _flat_column(array)
    size = prod(array.shape[1:])
    if not size:
        return pa.array(array.tolist())
    lists = pa.FixedSizeListArray.from_arrays(_flat_column(array.reshape(-1)), size)
    if array.ndim == 2:
        return lists
    return pa.ExtensionArray.from_storage(
        pa.fixed_shape_tensor(lists.type.value_type, array.shape[1:]), lists
    )


def stacked(values: list[Any]) -> pa.Array | None:
    """If all that are not None are arrays of numbers, with one type and one number of dimensions."""
    present = [value for value in values if value is not None]
    if set(map(type, present)) != {np.ndarray} or len({(each.dtype, each.ndim) for each in present}) > 1:
        return None
    if present[0].dtype.kind not in "biuf" or not present[0].ndim:
        return None
    if len({each.shape for each in present}) > 1:
        kind = pa.from_numpy_dtype(present[0].dtype)
        for _ in range(present[0].ndim):
            kind = pa.list_(kind)
        return pa.array([None if each is None else each.tolist() for each in values], kind)
    column = column_of_array(np.stack(present))
    if len(present) == len(values):
        return column
    is_missing = np.array([value is None for value in values])
    return column.take(pa.array(np.cumsum(~is_missing) - 1, mask=is_missing))


def has_fixed_shape(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.FixedShapeTensorType) or bool(pa.types.is_fixed_size_list(kind))


def array_of(column: pa.Array) -> Array:
    """Of a column with a fixed shape, to be written to. If some rows are null, it holds an array for each."""
    kind = column.type
    if column.null_count:
        rows = np.full(len(column), None, object)
        places = np.flatnonzero(column.is_valid().to_numpy(zero_copy_only=False))
        for at, row in zip(places, array_of(column.drop_null()), strict=True):
            rows[at] = row
        return rows
    if isinstance(kind, pa.FixedShapeTensorType):
        array = array_of(column.storage).reshape(len(column), *kind.shape)
        return array.transpose(0, *(axis + 1 for axis in kind.permutation)) if kind.permutation else array
    items = column.flatten()
    flat = array_of(items) if has_fixed_shape(items.type) else flat_array(items)
    return flat.reshape(len(column), kind.list_size, *flat.shape[1:])
