"""A table in the form that a batch step's function asks for, and what that gives back as tables."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from importlib import import_module
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ringmr.data.formats.arrow import kept_schema, plain_type
from ringmr.data.formats.tables import to_pandas, with_integers
from ringmr.data.formats.tensors import array_of, column_of_array, flat_array, has_fixed_shape, stacked
from ringmr.data.formats.values import values_of
from ringmr.errors import BadInput
from ringmr.extras import require

_EXACT_IN_FLOAT = 1 << 53


def as_format(table: pa.Table, format: str) -> Any:
    """Whatever the function does to it, the table stays as it is."""
    if format == "polars":
        return import_module("polars").from_arrow(table)
    if format == "pandas":
        require("pandas", 'format="pandas"')
        return to_pandas(table.replace_schema_metadata()).copy()  # Arrow's memory may not be written to.
    if format == "numpy":
        table = with_integers(table)
        return {name: _to_numpy(table[name].combine_chunks()) for name in table.column_names}
    batches = table.to_batches()
    return batches[0] if len(batches) == 1 else pa.concat_batches(batches)


def _to_numpy(column: pa.Array) -> Any:
    kind = column.type
    if has_fixed_shape(kind):
        return array_of(column)
    if pa.types.is_dictionary(kind):
        return _to_numpy(column.dictionary_decode())
    if not (pa.types.is_struct(kind) or pa.types.is_map(kind) or isinstance(kind, pa.BaseExtensionType)):
        array = flat_array(column)
        # Integers with nulls among them have become floats.
        if not (pa.types.is_integer(kind) and column.null_count and (abs(array) >= _EXACT_IN_FLOAT).any()):
            return array
    return np.fromiter(values_of(column), object, len(column))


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
            table = _with_types_of(given, table)
        yield _detached(table, given)


def _table(result: Any, given: pa.Table) -> pa.Table:
    library = type(result).__module__.partition(".")[0]
    if isinstance(result, pa.Table | pa.RecordBatch):
        return result if isinstance(result, pa.Table) else pa.Table.from_batches([result])
    if library == "polars" and hasattr(result, "lazy"):
        return result.lazy().collect().to_arrow()
    if library == "pandas" and hasattr(result, "columns"):
        # An index with a name, as `groupby` gives, is data.
        named = [name for name in result.index.names if name is not None and name not in result.columns]
        frame = result.reset_index(named) if named else result
        return pa.table(
            [_column(each, not _has_only_nans(given, name)) for name, each in frame.items()],
            list(map(str, frame.columns)),
        )
    if not isinstance(result, Mapping):
        raise BadInput(
            "the function of `map_batches` must return or yield a batch, a table, a DataFrame or a dict of "
            f"arrays, not {result!r:.100}"
        )
    had_nulls = {name for name in given.column_names if given[name].null_count}
    columns = [_column(each, name in had_nulls) for name, each in result.items()]
    return pa.Table.from_arrays(columns, list(result))


def _has_only_nans(given: pa.Table, name: Any) -> bool:
    """Whether the column had NaN and no null. For pandas, they are the same."""
    if name not in given.column_names or given[name].null_count or not pa.types.is_floating(given[name].type):
        return False
    return bool(pc.any(pc.is_nan(given[name])).as_py())


def _column(values: Any, nan_is_null: bool) -> pa.Array | pa.ChunkedArray:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise TypeError(f"a column must have a value for each row, and {values!r:.80} is a single one")
    if hasattr(values, "to_arrow"):
        return values.to_arrow()
    if getattr(values, "ndim", 1) > 1:
        return column_of_array(np.asarray(values))
    if str(getattr(values, "dtype", "object")) == "object":
        values = list(values)
        if (column := stacked(values)) is not None:
            return column
    if isinstance(values, np.ndarray) and not nan_is_null:
        return column_of_array(values)
    return pa.array(values, from_pandas=nan_is_null)


def _with_types_of(given: pa.Table, table: pa.Table) -> pa.Table:
    """Undoes what the way through another library does to a column's type, where that changes no value."""
    for at, name in enumerate(table.column_names):
        if name in given.column_names and _may_come_from(table[at], given[name]):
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
    return column.cast(kind)


def _may_come_from(column: pa.ChunkedArray, given: pa.ChunkedArray) -> bool:
    kind, old = column.type, given.type
    if kind == old or pa.types.is_null(kind):
        return True
    if pa.types.is_integer(old):
        return bool(given.null_count and kind in (pa.float64(), pa.int64()))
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
