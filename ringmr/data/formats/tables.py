"""Blocks as Arrow tables, and Arrow tables as blocks. Importing this needs pyarrow.

To scan a dataset, take its schema, and give `table_of` each block with the columns that are wanted:

    schema = manifest.schema                       # If manifest.has_schema: CSV and Parquet.
    schema = reduce(merged, map(schema_of, blocks))  # Otherwise. JSON Lines are not parsed when stored.
    table = table_of(block, {name: schema[name] for name in wanted}, start, stop)

`manifest.bounds.get(block.name)` has the least and greatest values of a block of a Parquet file. A column
that is missing there has no known bounds.

To make a result that is a table, set `Plan.format` to "arrow" and write the blocks of a `TablePacker`.
A Python job reads each of its rows as a dict under the key None. Add an empty table rather than none,
and the result keeps its columns.

A record that is a dict is a row. Any other, such as a line of text, is a row with the one column `value`.
For pairs, see `rows.columns_of`.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from itertools import repeat
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ringmr.data.encoding.blocks import BLOCK_BYTES, NO_LINE, Bytes, Packed, Packer, Span, unpack
from ringmr.data.encoding.text import BUILTINS, Unwritable, exact_json, lone_surrogate
from ringmr.data.formats import arrow
from ringmr.data.formats.block_reader import EVERY
from ringmr.data.formats.delimited.spans import csv_schema, csv_table
from ringmr.data.formats.lines import LINE_BYTES_MAX
from ringmr.data.formats.rows import columns_in, in_nanoseconds, tabular, type_of
from ringmr.data.formats.values import values_of
from ringmr.errors import BadInput, TooLarge
from ringmr.extras import require
from ringmr.model.manifest import Bounds
from ringmr.model.schema import DECLARED, Schema, Type, field_in, merged, plain

TABLE_BYTES = 2 * BLOCK_BYTES  # Of a span before compression. A larger table is divided.
_APART_BYTES_MIN = 32 << 10  # Smaller columns are not worth storing one by one.
_BOUND_LENGTH_MAX = 64  # Longer text gives its column no bounds.


def arrow_schema(schema: Schema) -> pa.Schema:
    return pa.schema(map(arrow.arrow_field, schema, schema.values()))


def joined(tables: Sequence[pa.Table]) -> pa.Table:
    """The rows of all, with types that hold them all."""
    if all(each.schema == tables[0].schema for each in tables) and tables[0].num_columns:
        return pa.concat_tables(tables)
    schema = reduce(merged, (arrow.exact_schema(each.schema) for each in tables))
    if not schema:
        return table_from({}, sum(map(len, tables)), {})
    columns = (dict(zip(each.column_names, each.columns, strict=True)) for each in tables)
    return pa.concat_tables(map(table_from, columns, map(len, tables), repeat(schema)))


def schema_of(block: Bytes) -> Schema:
    """Decodes the records, unless the block is of CSV or Arrow."""
    encoding, spans = unpack(block)
    return reduce(merged, (span_schema(encoding, *each) for each in spans), {})


def span_schema(encoding: str, span: Span, content: memoryview) -> Schema:
    if encoding == "arrow":
        return arrow.plain_schema(pa.ipc.open_stream(pa.py_buffer(content)).schema)
    if encoding == "csv":
        return csv_schema(span)
    return {name: type_of(values) for name, values in columns_in(encoding, span, content)[0].items()}


def exact_span_schema(encoding: str, span: Span, content: memoryview) -> Schema:
    if encoding == "arrow":
        return arrow.exact_schema(pa.ipc.open_stream(pa.py_buffer(content)).schema)
    return span_schema(encoding, span, content)


def table_of(block: Bytes, schema: Schema, start: int = 0, stop: int = EVERY) -> pa.Table:
    """Records `start` to `stop` of the block, with exactly these columns. A bad record raises JobFailed."""
    encoding, spans = unpack(block)
    tables, position = [], 0
    for span, content in spans:
        low, high = max(0, start - position), min(span.records, stop - position)
        if low < high:
            tables.append(span_table(encoding, span, content, schema, low, high))
        position += span.records
    # Batches, unlike tables, keep their row counts when they have no columns.
    batches = [batch for table in tables for batch in table.to_batches()]
    return pa.Table.from_batches(batches, arrow_schema(schema))


def span_table(
    encoding: str, span: Span, content: memoryview, schema: Schema, start: int = 0, stop: int = EVERY
) -> pa.Table:
    if encoding in ("arrow", "csv") and span.records:
        whole = arrow.decode(content, schema) if encoding == "arrow" else csv_table(span, content, schema)
        table = whole.slice(start, min(stop, len(whole)) - start)
        rows = len(table)
        columns = {name: table[name] for name in table.schema.names}
        schema = schema | dict(_json_already(table.schema, schema))
    else:
        columns, rows = columns_in(encoding, span, content, start, stop)
    return table_from(columns, rows, schema)


def _json_already(fields: pa.Schema, schema: Schema) -> Iterator[tuple[str, Type]]:
    """A query's JSON columns hold JSON text, which must not be quoted as a string would be."""
    for field in fields:
        if field.name in schema and b"JSON" in (field.metadata or {}).get(DECLARED, b""):
            kind = arrow.plain_type(field.type)
            if arrow.arrow_type(kind) == arrow.arrow_type(schema[field.name]):
                yield field.name, kind


def table_from(columns: Mapping[str, Any], rows: int, schema: Schema) -> pa.Table:
    """Exactly these columns, from lists or arrays. One that is missing is all null."""
    if not schema:
        return pa.table([pa.nulls(rows)], [""]).select([])
    arrays = []
    for name, kind in schema.items():
        try:
            arrays.append(_as_type(columns.get(name, pa.nulls(rows)), kind))
        except UnicodeEncodeError as error:
            raise lone_surrogate(error) from None
        except (pa.ArrowInvalid, OverflowError) as error:
            raise Unwritable(f"the column {name!r} has a value that {kind} cannot hold: {error}") from None
    return pa.table(arrays, schema=arrow_schema(schema))


def _as_type(column: Any, kind: Type) -> Any:
    wanted = arrow.arrow_type(kind)
    if field_in(kind):
        if isinstance(column, list) or column.type != wanted:
            column = _as_type(column, plain(kind))
        return pa.nulls(len(column), wanted) if column.null_count == len(column) else column.cast(wanted)
    if not isinstance(column, list):
        if column.type == wanted and kind != "json":  # Casting a list of nulls gives an invalid array.
            return column
        if pa.types.is_null(column.type):
            return pa.nulls(len(column), wanted)
        if arrow.plain_type(column.type) == kind or (isinstance(kind, str) and kind != "json"):
            with suppress(pa.ArrowInvalid):  # An integer that is too large for a float, perhaps.
                return column.cast(wanted)
        column = values_of(column.cast(column.type.storage_type) if _is_tensor(column) else column)
    if isinstance(kind, str) and kind not in ("json", "double") and "[ns" not in kind:
        return pa.array(column, wanted)
    return pa.array([_fitted(value, kind) for value in column], wanted)


def _is_tensor(column: pa.Array | pa.ChunkedArray) -> bool:
    return isinstance(column.type, pa.FixedShapeTensorType)


def _fitted(value: Any, kind: Type) -> Any:
    if (value := value if type(value) in BUILTINS else tabular(value)) is None:
        return None
    if kind == "json" or kind == {}:
        return exact_json(value).decode()
    if isinstance(kind, dict):
        fields = value if isinstance(value, dict) else {str(at): each for at, each in enumerate(value, 1)}
        return {name: _fitted(fields.get(name), each) for name, each in kind.items()}
    if isinstance(kind, list) and len(kind) == 1:
        return [_fitted(each, kind[0]) for each in value]
    if isinstance(kind, list):
        return [(_fitted(key, kind[0]), _fitted(each, kind[1])) for key, each in value.items()]
    if kind == "double" and isinstance(value, int) and float(value) != value:
        raise BadInput(f"{value} is in a column with floats, which cannot hold it exactly")
    if type(value) not in BUILTINS and (fine := in_nanoseconds(value)):
        return fine.ticks
    return float(value) if kind == "double" else value


def with_integers(table: pa.Table) -> pa.Table:
    """SQL's sums of integers are decimals of 38 digits or more. Those that fit become int64."""
    for at, field in enumerate(table.schema):
        if is_long_integer(field.type):
            with suppress(pa.ArrowInvalid):
                table = table.set_column(at, field.name, table[at].cast(pa.int64()))
    return table


def is_long_integer(kind: pa.DataType) -> bool:
    return bool(pa.types.is_decimal(kind) and kind.precision >= 38 and not kind.scale)


def to_pandas(table: pa.Table) -> Any:
    """Arrow gives floats for integers with nulls among them. Where that would round one, they stay ints."""
    pandas, table = require("pandas", "to_pandas"), with_integers(table)
    try:
        frame = table.to_pandas()
    except ValueError:  # A date or a time that Python lacks, such as infinity or 24:00:00.
        frame = pandas.DataFrame(index=range(len(table)))
        for name, column in zip(table.column_names, table.columns, strict=True):
            try:
                frame[name] = column.to_pandas()
            except ValueError:
                frame[name] = pandas.Series(values_of(column), dtype=object)
    for at, column in enumerate(table.columns):
        if _is_tensor(column) or is_long_integer(column.type):
            frame.isetitem(at, pandas.Series(values_of(column), dtype=object))
        elif any(map(_would_round, column.chunks)):
            with suppress(ValueError):
                frame.isetitem(at, column.to_pandas(integer_object_nulls=True))
    return frame


def with_index_columns(frame: Any) -> Any:
    """A pandas index with a name holds data, as after `groupby`. One without only numbers the rows."""
    named = [name for name in frame.index.names if name is not None]
    for name in named:
        if name in frame.columns and not frame.index.get_level_values(name).array.equals(frame[name].array):
            raise BadInput(
                f"the DataFrame's index and a column that differs are both named {name!r}; rename one"
            )
    named = [name for name in named if name not in frame.columns]
    return frame.reset_index(named) if named else frame


def _would_round(array: pa.Array) -> bool:
    kind = array.type
    if pa.types.is_struct(kind):
        return any(map(_would_round, array.flatten()))
    if pa.types.is_nested(kind):
        return _would_round(array.values)
    return pa.types.is_integer(kind) and any(
        abs(end.as_py() or 0) > 1 << 53 for end in pc.min_max(array).values()
    )


class TablePacker:
    """Gathers tables into blocks. `schema` has the columns of all so far."""

    def __init__(self, with_bounds: bool = False) -> None:
        self.schema: Schema = {}
        self._packer = Packer("arrow")
        self._with_bounds = with_bounds
        self._held: list[pa.Table] = []

    def add(self, table: pa.Table, path: str = "", row: int = 1) -> Iterator[Packed]:
        """Add rows, and yield the blocks that this completes."""
        if table.nbytes > TABLE_BYTES and len(table) > 1:
            half = len(table) // 2
            yield from self.add(table.slice(0, half), path, row)
            yield from self.add(table.slice(half), path, row if row == NO_LINE else row + half)
            return
        whole = table
        with suppress(pa.ArrowInvalid):  # Dictionaries that together outgrow their indices stay apart.
            whole = table.combine_chunks()
        is_large = whole.num_columns > 1 and whole.nbytes > _APART_BYTES_MIN * whole.num_columns
        data, notes = arrow.encode_apart(whole) if is_large else (arrow.encode(whole), b"")
        if len(data) > LINE_BYTES_MAX:
            raise TooLarge(f"{path or 'the result'}, row {row}: exceeds {LINE_BYTES_MAX >> 20} MiB")
        if len(data) > self._packer.room or sum(each.nbytes for each in self._held[:8]) > 2 * TABLE_BYTES:
            yield from self.flush()
        self.schema = merged(self.schema, arrow.plain_schema(table.schema))
        self._held.append(table)
        yield from map(self._bounded, self._packer.add(data, len(table), path, row, notes))

    def flush(self) -> Iterator[Packed]:
        return map(self._bounded, self._packer.flush())

    def _bounded(self, block: Packed) -> Packed:
        held, self._held = self._held, []
        if not self._with_bounds or any(table.schema != held[0].schema for table in held):
            return block
        return block._replace(bounds=_bounds(pa.concat_tables(held)))


def _bounds(table: pa.Table) -> Bounds:
    found = {}
    for name, column in zip(table.schema.names, table.columns, strict=True):
        if pa.types.is_dictionary(column.type) or pa.types.is_large_string(column.type):
            column = column.cast(arrow.arrow_type(arrow.plain_type(column.type)))
        if not str(column.type).startswith(
            ("int", "uint", "double", "decimal", "date", "timestamp", "string")
        ):
            continue
        if pa.types.is_floating(column.type) and pc.any(pc.is_nan(column)).as_py():
            continue  # SQL orders NaN above every number, and Arrow leaves it out.
        least, greatest = (end.cast(pa.string()).as_py() for end in pc.min_max(column).values())
        if least is not None and max(len(least), len(greatest)) <= _BOUND_LENGTH_MAX:
            found[name] = least, greatest
    return found
