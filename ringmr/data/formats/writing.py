"""Writing records as one file in a chosen format, or as one Arrow table."""

import csv
import io
import pickle
import re
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import repeat
from types import SimpleNamespace
from typing import IO, Any

import msgspec

from ringmr.data.encoding.blocks import Bytes, Span, unpack
from ringmr.data.encoding.text import Unwritable, as_text, utf8
from ringmr.data.formats.block_reader import read_span
from ringmr.data.formats.delimited.formulas import guarded
from ringmr.data.formats.export import Concatenation, content_of
from ringmr.data.formats.lines import FROM_DOCUMENT
from ringmr.data.formats.rows import check_width, columns_in
from ringmr.errors import BadInput
from ringmr.extras import require
from ringmr.model.schema import Schema, merged, plain

OUTPUTS = ("text", "jsonl", "json", "csv", "tsv", "parquet", "arrow")
_ROW_GROUP_BYTES = 32 << 20
_SAMPLE_ROWS = 8192  # If 99% of so many differ, the column has more values than a dictionary page holds.
_SAMPLED = re.compile(r"u?int\d|float|double|timestamp|(large_)?string$")
NO_COLUMNS: Schema = {"key": "null", "value": "null"}  # A file of no records still needs some.
_BARE = frozenset({int, float, Decimal, date, datetime, time, timedelta, type(None)})  # Never a formula.

Part = tuple[str, Span, memoryview]  # An encoding, and a span with its bytes.


def check_output(format: str) -> str:
    if format.lower() not in OUTPUTS:
        raise BadInput(f"there is no output format {format!r:.40}; choose from {' '.join(OUTPUTS)}")
    return format.lower()


def parts_of(blocks: Iterable[Bytes]) -> Iterator[Part]:
    for block in blocks:
        encoding, spans = unpack(block)
        yield from ((encoding, span, content) for span, content in spans)


def write(parts: Iterable[Part], file: IO[bytes], format: str, schema: Schema | None = None) -> None:
    """With no `schema`, a table's columns are learnt from all the records first."""
    if format in ("csv", "tsv"):
        with _with_columns(parts, schema, _names_in) as (columns, again):
            _write_csv(again, file, list(columns), "," if format == "csv" else "\t")
    elif format in ("parquet", "arrow"):
        with (
            _as_tables(parts, schema, format) as (arrow_schema, tables),
            closing(TableWriter(file, arrow_schema, format)) as writer,
        ):
            for table in tables:
                writer.write(table)
    elif format == "json":
        _write_array(parts, file)
    else:
        joiner = Concatenation()
        for part in parts:
            file.write(joiner.join([(part[1], content_of(*part, "text" if format == "text" else "json"))]))


def to_arrow(parts: Iterable[Part], schema: Schema | None = None, long_integers: bool = False) -> Any:
    """With `long_integers`, a column of integers that outgrow 64 bits is decimals, and not JSON text."""
    pyarrow = require("pyarrow", "Arrow")
    from ringmr.data.formats.tables import arrow_schema, exact_span_schema, span_table

    held = list(parts)
    if schema:
        exact = _columns_of((part for part in held if part[0] in ("arrow", "csv")), exact_span_schema)
        columns = schema | {name: kind for name, kind in exact.items() if plain(kind) == schema.get(name)}
    else:
        columns = _columns_of(held, exact_span_schema)
    held.reverse()  # Each part is freed as it is decoded.
    tables = [span_table(*held.pop(), columns) for _ in range(len(held))]
    table = pyarrow.concat_tables(
        [each for each in tables if len(each)] or [pyarrow.Table.from_batches([], arrow_schema(columns))]
    )
    for at, (name, kind) in enumerate(columns.items()):
        if long_integers and kind == "json":
            import pyarrow.compute as pc

            if pc.all(pc.match_substring_regex(table[at], r"^-?\d{1,76}$")).as_py():
                table = table.set_column(at, name, table[at].cast(pyarrow.decimal256(76, 0)))
    return table


def _columns_of(parts: Iterable[Part], schema_of: Callable[..., Schema]) -> Schema:
    """A job's table with no rows counts only if no other has any: its types may be a library's guess."""
    found: dict[bool, Schema] = {True: {}, False: {}}
    for encoding, span, content in parts:
        counts = bool(span.records or span.path)
        found[counts] = merged(found[counts], schema_of(encoding, span, content))
        check_width(found[counts])
    return found[True] or found[False] or NO_COLUMNS


@contextmanager
def _with_columns(
    parts: Iterable[Part], schema: Schema | None, schema_of: Callable[..., Schema]
) -> Iterator[tuple[Schema, Iterable[Part]]]:
    if schema:
        yield schema, parts
        return
    with tempfile.TemporaryFile() as spool:
        count = 0

        def spooled() -> Iterator[Part]:
            nonlocal count
            for encoding, span, content in parts:
                pickle.dump((encoding, span, bytes(content)), spool)
                count += 1
                yield encoding, span, content

        found = _columns_of(spooled(), schema_of)
        spool.seek(0)
        stored = (pickle.load(spool) for _ in range(count))
        yield found, ((encoding, span, memoryview(data)) for encoding, span, data in stored)


@contextmanager
def _as_tables(
    parts: Iterable[Part], schema: Schema | None, format: str
) -> Iterator[tuple[Any, Iterator[Any]]]:
    require("pyarrow", "Parquet or Arrow output")
    from ringmr.data.formats.arrow import arrow_type
    from ringmr.data.formats.tables import arrow_schema, exact_span_schema, span_table

    with _with_columns(parts, schema, exact_span_schema) as (columns, again):
        if format == "arrow":  # Its file has one dictionary for a column, and each table may have its own.
            columns = {
                name: plain(kind) if "dictionary<" in str(arrow_type(kind)) else kind
                for name, kind in columns.items()
            }
        yield arrow_schema(columns), (span_table(*part, columns) for part in again)


class TableWriter:
    """Gathers tables into Parquet's row groups, or Arrow's batches."""

    def __init__(self, file: IO[bytes], schema: Any, format: str, codec: str = "snappy") -> None:
        self._file = file
        self._schema = schema
        self._codec = codec if format == "parquet" else None
        self._writer: Any = None  # Made once there are rows to choose encodings by.
        self._held: list[Any] = []
        self._size = 0

    def write(self, table: Any) -> None:
        self._held.append(table)
        self._size += table.nbytes
        if self._size > _ROW_GROUP_BYTES:
            self.flush()

    def flush(self) -> None:
        import pyarrow as pa

        if held := self._held:
            self._held, self._size = [], 0
            table = pa.concat_tables(held)
            self._opened(table).write_table(table)

    def _opened(self, first: Any = None) -> Any:
        import pyarrow as pa
        import pyarrow.parquet as pq

        if self._writer is None and self._codec is None:
            self._writer = pa.ipc.new_file(self._file, self._schema)
        elif self._writer is None:
            coded = first is None or _worth_dictionaries(first)
            try:
                self._writer = pq.ParquetWriter(
                    self._file, self._schema, compression=self._codec, use_dictionary=coded
                )
            except pa.ArrowNotImplementedError:  # An interval, or a struct with no fields.
                for field in self._schema:
                    _check_parquet_holds(field)
                raise
        return self._writer

    def close(self) -> None:
        try:
            self.flush()
        finally:
            self._opened().close()


def _worth_dictionaries(table: Any) -> bool | list[str]:
    """The columns whose values repeat. Trying a dictionary for the others takes most of a writer's time."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if len(table) < _SAMPLE_ROWS:
        return True
    names = []
    for name, column in zip(table.column_names, table.slice(0, _SAMPLE_ROWS).columns, strict=True):
        kind = getattr(column.type, "storage_type", column.type)
        if pa.types.is_nested(kind):
            if not (
                kind.num_fields == 1 and pa.types.is_floating(kind.field(0).type)
            ):  # Such as an embedding.
                return True  # Its leaves have other names.
        elif not _SAMPLED.match(str(column.type)) or pc.count_distinct(column).as_py() < 0.99 * _SAMPLE_ROWS:
            names.append(name)
    return names


def _check_parquet_holds(field: Any) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        pq.ParquetWriter(io.BytesIO(), pa.schema([field])).close()
    except pa.ArrowNotImplementedError:
        raise BadInput(
            f"Parquet cannot hold the column {field.name!r}, of the type {field.type}; "
            "cast it, or choose another format"
        ) from None


def _names_in(encoding: str, span: Span, content: memoryview) -> Schema:
    if encoding in ("csv", "arrow"):
        require("pyarrow", "reading a table")
        from ringmr.data.formats.tables import span_schema

        return span_schema(encoding, span, content)
    return dict.fromkeys(columns_in(encoding, span, content)[0], "null")


def csv_cell(value: Any, guard: Callable[[str], str] = str) -> Any:
    if type(value) is str:
        return guard(value)
    if type(value) in _BARE:
        return value
    text = as_text(value)
    try:
        return guard(text if isinstance(text, str) else text.decode())
    except UnicodeDecodeError:
        raise Unwritable(
            f"the bytes {text!r:.80} are not UTF-8 text, so CSV cannot hold them; "
            "write Parquet, or their hex()"
        ) from None


def csv_lines(rows: Iterable[Iterable[Any]], delimiter: str) -> bytes:
    """Of cells that are ready to be written."""
    lines: list[str] = []
    blank = f" \t{delimiter}"

    def ended(line: str) -> str:
        if line.lstrip(blank):
            return f"{line}\n"
        first, *rest = line.partition(delimiter)  # Readers skip a row of spaces and delimiters alone.
        return f'"{first}"{"".join(rest)}\n'

    # The writer ends rows with CRLF, so that it quotes both.
    csv.writer(SimpleNamespace(write=lines.append), delimiter=delimiter).writerows(rows)
    return utf8("".join([ended(line[:-2]) if line[0] in blank else f"{line[:-2]}\n" for line in lines]))


def csv_rows(
    columns: dict[str, list[Any]],
    count: int,
    names: list[str],
    delimiter: str,
    guard: Callable[[str], str] = str,
) -> bytes:
    cells = (columns.get(name) or [None] * count for name in names)
    plain = (
        each if set(map(type, each)) <= {int, float} else map(csv_cell, each, repeat(guard)) for each in cells
    )
    return csv_lines(zip(*plain, strict=True), delimiter)


def _write_csv(parts: Iterable[Part], file: IO[bytes], names: list[str], delimiter: str) -> None:
    file.write(csv_lines([map(guarded, names)], delimiter))
    for part in parts:
        file.write(csv_rows(*columns_in(*part), names, delimiter, guarded))


def _write_array(parts: Iterable[Part], file: IO[bytes]) -> None:
    opening = b"[\n"
    for encoding, span, content in parts:
        lines = bytes(content_of(encoding, span, content, "json"))
        if encoding == "jsonl" and span.notes != FROM_DOCUMENT:  # It may have blank lines, or bad ones.
            deque(read_span(encoding, span, content), maxlen=0)
            elements = b",\n".join(_texts_in(lines))
        else:
            elements = lines[:-1].replace(b"\n", b",\n")
        if elements:
            file.write(opening + elements)
            opening = b",\n"
    file.write(b"[]\n" if opening == b"[\n" else b"\n]\n")


def _texts_in(lines: bytes) -> Iterable[Any]:
    """Each value of valid JSON Lines as it was written. Decoding would round its numbers."""
    try:
        return msgspec.json.Decoder(msgspec.Raw).decode_lines(lines)
    except msgspec.DecodeError:  # Python's own encoder writes NaN and Infinity.
        return filter(None, (line.decode().strip().encode() for line in lines.split(b"\n")))
