"""A table in the form that a batch step's function asks for, and what that gives back as tables."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from importlib import import_module
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ringmr.data.formats.arrow import kept_schema, plain_type
from ringmr.data.formats.fine_times import fine_values
from ringmr.data.formats.rows import type_of
from ringmr.data.formats.tables import is_long_integer, to_pandas, with_index_columns, with_integers
from ringmr.data.formats.tensors import (
    are_plain_numbers,
    array_of,
    column_of_array,
    flat_array,
    has_fixed_shape,
    stacked,
)
from ringmr.data.formats.values import values_of
from ringmr.errors import BadInput
from ringmr.extras import require
from ringmr.operators.batches.known_types import as_exactly

_EXACT_IN_FLOAT = 1 << 53
# Stands for null beside real NaNs. It is a NaN too, with a bit set that floats of every width keep.
_NULL_BITS = np.uint64(0x7FFC << 48)
_MISSING = ("NAType", "NaTType")


def as_format(table: pa.Table, format: str) -> Any:
    """Whatever the function does to it, the table stays as it is."""
    if format == "polars":
        return import_module("polars").from_arrow(table)
    if format == "arrow":
        batches = table.to_batches()
        return batches[0] if len(batches) == 1 else pa.concat_batches(batches)
    table = with_integers(table)
    exact = {field.name: _exact_array(table[field.name], field) for field in table.schema}
    if format == "numpy":
        return {
            name: _to_numpy(table[name].combine_chunks()) if array is None else array
            for name, array in exact.items()
        }
    return _to_frame(table, exact)


def _to_frame(table: pa.Table, exact: dict[str, Any]) -> Any:
    pandas = require("pandas", 'format="pandas"')
    columns = {
        name: pandas.Series(array, dtype=array.dtype) for name, array in exact.items() if array is not None
    }
    for name, column in zip(table.column_names, table.columns, strict=True):
        if are_plain_numbers(column):  # Arrow's own conversion takes several times as long.
            columns[name] = np.from_dlpack(column.combine_chunks())
    if rest := [name for name in table.column_names if name not in columns]:
        columns.update(to_pandas(table.select(rest).replace_schema_metadata()).items())
    # A copy, since Arrow's memory may not be written to.
    return pandas.DataFrame({name: columns[name] for name in exact}, pandas.RangeIndex(len(table)), copy=True)


def _exact_array(column: pa.ChunkedArray, field: pa.Field) -> Any:
    """None if Arrow's own conversion loses nothing."""
    if _needs_objects(column):
        return np.fromiter(fine_values(column, field), object, len(column))
    if column.null_count and _has_nans(column):
        array = flat_array(column.combine_chunks())
        array[column.is_null().to_numpy()] = _NULL_BITS.view(np.float64)
        return array
    return None


def _needs_objects(column: pa.ChunkedArray) -> bool:
    kind = column.type
    if pa.types.is_integer(kind):
        return bool(column.null_count) and _magnitude(column) >= _EXACT_IN_FLOAT
    if pa.types.is_struct(kind) or pa.types.is_map(kind):
        return True
    if pa.types.is_nested(kind):
        items = pc.list_flatten(column)
        return bool(items.null_count or pa.types.is_temporal(items.type) or _needs_objects(items))
    return kind == pa.time64("ns") or is_long_integer(kind)


def _magnitude(column: pa.ChunkedArray) -> float:
    return max(abs(end.as_py() or 0) for end in pc.min_max(column).values())


def _has_nans(column: pa.ChunkedArray) -> bool:
    return bool(pa.types.is_floating(column.type) and np.isnan(column.drop_null().to_numpy()).any())


def _to_numpy(column: pa.Array) -> Any:
    kind = column.type
    if has_fixed_shape(kind):
        return array_of(column)
    if pa.types.is_dictionary(kind):
        column = pa.chunked_array([column.dictionary_decode()])
        exact = _exact_array(column, pa.field("", column.type))
        return _to_numpy(column.chunk(0)) if exact is None else exact
    if isinstance(kind, pa.BaseExtensionType):
        return np.fromiter(values_of(column), object, len(column))
    return flat_array(column)


def tables_in(result: Any, given: pa.Table, format: str) -> Iterator[pa.Table]:
    """Of what the function returned for the table `given`."""
    is_several = isinstance(result, Iterable) and not isinstance(result, str | bytes | np.ndarray)
    is_one = isinstance(result, Mapping) or hasattr(result, "shape")
    for each in result if is_several and not is_one else [result]:
        try:
            table = _table(each, given)
        except (pa.ArrowException, ValueError, TypeError, OverflowError) as error:
            raise BadInput(f"the function of `map_batches` gave what is no table: {error}") from None
        if len(set(table.column_names)) < table.num_columns:
            twice = max(table.column_names, key=table.column_names.count)
            raise BadInput(f"the function of `map_batches` gave two columns named {twice!r}")
        if table.schema != (kept := kept_schema(table.schema)):
            table = table.cast(kept)
        if format != "arrow":
            table = _with_types_of(given, table, format)
        yield _detached(table, given)


def _table(result: Any, given: pa.Table) -> pa.Table:
    library = type(result).__module__.partition(".")[0]
    if isinstance(result, pa.Table | pa.RecordBatch):
        return result if isinstance(result, pa.Table) else pa.Table.from_batches([result])
    if library == "polars" and hasattr(result, "lazy"):
        return result.lazy().collect().to_arrow()
    if library == "pandas" and hasattr(result, "columns"):
        frame = with_index_columns(result)
        columns = [_of_series(name, each, given) for name, each in frame.items()]
        return pa.table(columns, list(map(str, frame.columns)))
    if not isinstance(result, Mapping):
        raise BadInput(
            "the function of `map_batches` must return or yield a batch, a table, a DataFrame or a dict of "
            f"arrays, not {result!r:.100}"
        )
    had_nulls = {name for name in given.column_names if given[name].null_count}
    columns = [_named_column(name, each, given, name in had_nulls) for name, each in result.items()]
    return pa.Table.from_arrays(columns, list(result))


def _of_series(name: Any, series: Any, given: pa.Table) -> pa.Array | pa.ChunkedArray:
    """Arrow looks for NaNs one by one, so it is asked to only if there are some."""
    is_numbers = isinstance(series.dtype, np.dtype) and series.dtype.kind in "iuf"
    if is_numbers and not np.isnan(array := series.to_numpy()).any():
        return _named_column(name, array, given, nan_is_null=False)
    column = _named_column(name, series, given, nan_is_null=True)
    was_float = name in given.column_names and pa.types.is_floating(given[name].type)
    if is_numbers and column.null_count == len(column) and not was_float:
        return pa.nulls(len(column))  # pandas makes floats of nulls alone, whatever the other batches hold.
    return column


def _named_column(name: Any, values: Any, given: pa.Table, nan_is_null: bool) -> pa.Array | pa.ChunkedArray:
    dtype = getattr(values, "dtype", None)
    try:
        if name in given.column_names and nan_is_null and _has_nans(given[name]):
            nan_is_null = False
            if isinstance(dtype, np.dtype) and dtype.kind == "f" and values.ndim == 1:
                bits = np.asarray(values, np.float64).view(np.uint64)
                return pa.array(np.asarray(values), mask=bits & _NULL_BITS == _NULL_BITS)
        return _column(name, values, given, nan_is_null)
    except (pa.ArrowException, ValueError, TypeError, OverflowError) as error:
        raise ValueError(f"in the column {name!r}: {error}") from None


def _column(name: Any, values: Any, given: pa.Table, nan_is_null: bool) -> pa.Array | pa.ChunkedArray:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise TypeError(f"a column must have a value for each row, and {values!r:.80} is a single one")
    if hasattr(values, "to_arrow"):
        return values.to_arrow()
    if getattr(values, "ndim", 1) > 1:
        return column_of_array(values if np.ma.isMaskedArray(values) else np.asarray(values))
    if str(getattr(values, "dtype", "object")) == "object":
        return _of_objects(name, list(values), given, nan_is_null)
    if isinstance(values, np.ndarray) and (not nan_is_null or values.dtype.kind in "SU"):
        return column_of_array(values)
    return pa.array(values, from_pandas=nan_is_null)


def _of_objects(name: Any, values: list[Any], given: pa.Table, nan_is_null: bool) -> pa.Array:
    kinds = set(map(type, values))
    if kinds <= {str, bytes, type(None)} and not kinds >= {str, bytes}:
        return pa.array(values)
    values = [
        None
        if type(each).__name__ in _MISSING or (nan_is_null and isinstance(each, float) and each != each)
        else each
        for each in values
    ]
    if (column := stacked(values)) is not None:
        return column
    # The objects that the function was given may be under another name by now.
    given = with_integers(given)
    for field in sorted(given.schema, key=lambda field: field.name != name):
        is_source = field.name == name or name not in given.column_names
        if not (is_source and _needs_objects(given[field.name])):
            continue
        if field.name != name and type_of(values) in ("int64", "null"):
            break  # Nothing says that such values are from there.
        if (column := as_exactly(values, field, given[field.name])) is not None:
            return column
    if kinds >= {str, bytes}:
        raise TypeError("it has both text and bytes")
    return pa.array(values)


def _with_types_of(given: pa.Table, table: pa.Table, format: str) -> pa.Table:
    """Undoes what the way through another library does to a column's type, where that changes no value."""
    for at, name in enumerate(table.column_names):
        if name in given.column_names and _may_come_from(table[at], given[name], format):
            was_float = table[at].type == pa.float64() and plain_type(given[name].type) != "double"
            if was_float and format != "polars" and _EXACT_IN_FLOAT <= _magnitude(table[at]) <= 1 << 64:
                raise BadInput(
                    f"the integers of the column {name!r} were floats, since it has nulls, and have grown "
                    'too large to be exact; fill the nulls and convert it first, or use format="arrow"'
                )
            with suppress(pa.ArrowException):
                column, field = _cast(table[at], given[name].type), given.field(name)
                table = table.set_column(
                    at, field.with_nullable(field.nullable or column.null_count > 0), column
                )
    return table


def _cast(column: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    if column.type == kind:
        return column
    if pa.types.is_null(column.type):
        return pa.chunked_array([pa.nulls(len(column), kind)])
    if isinstance(kind, pa.UuidType):
        column = column.cast(kind.storage_type)
    if is_long_integer(kind) and not pa.types.is_decimal(column.type):
        column = column.cast(pa.int64())  # A cast to decimals would round a fraction.
    return column.cast(kind)


def _may_come_from(column: pa.ChunkedArray, given: pa.ChunkedArray, format: str) -> bool:
    kind, old = column.type, given.type
    if kind == old or pa.types.is_null(kind):
        return True
    if pa.types.is_integer(old):
        return bool(given.null_count and kind in (pa.float64(), pa.int64()))
    if is_long_integer(old) and (kind == pa.int64() or (given.null_count and kind == pa.float64())):
        return True
    if format == "numpy" and pa.types.is_timestamp(old) and kind == pa.timestamp(old.unit):
        return True  # NumPy's times are in UTC, and have no zone.
    if isinstance(old, pa.UuidType):
        return plain_type(kind) in ("binary", "uuid")
    if pa.types.is_decimal(old):
        return bool(pa.types.is_decimal(kind) and kind.scale == old.scale)
    # A new shape, or a category where there was none, is the function's own doing.
    is_chosen = isinstance(kind, pa.FixedShapeTensorType) or (
        pa.types.is_dictionary(kind) and not (pa.types.is_dictionary(old) and kind.ordered == old.ordered)
    )
    is_reshaped = isinstance(old, pa.FixedShapeTensorType)
    return not (is_chosen or is_reshaped) and plain_type(kind) == plain_type(old)


def _addresses(column: pa.ChunkedArray) -> set[int]:
    return {buffer.address for chunk in column.chunks for buffer in chunk.buffers() if buffer}


def _detached(table: pa.Table, given: pa.Table) -> pa.Table:
    """A new column may share its memory with an array that the function fills again for the next batch."""
    own = set[int]().union(*map(_addresses, given.columns))
    columns = [each if _addresses(each) <= own else pa.concat_arrays(each.chunks) for each in table.columns]
    return pa.Table.from_arrays(columns, schema=table.schema.remove_metadata())
