"""Reading a span of CSV, by the dialect and the column types in its notes."""

from collections.abc import Collection, Iterator
from itertools import groupby

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct
from msgspec.structs import replace

from ringmr.data.encoding.blocks import Span
from ringmr.data.formats.arrow import arrow_type, batches_of
from ringmr.data.formats.batches import Batch, bad_record
from ringmr.data.formats.delimited import formulas
from ringmr.data.formats.delimited.dialect import Dialect
from ringmr.data.formats.delimited.records import NotData, Record, divide, ending_in_total, joined, parse
from ringmr.data.formats.delimited.spellings import SPELLINGS, convert, fitting
from ringmr.data.formats.options import TYPES
from ringmr.data.formats.partitions import Constant, with_constants
from ringmr.data.formats.selection import Selection, in_order
from ringmr.model.schema import Schema

# The spellings of text. An empty field is None, except in verbatim text.
TEXT, GUARDED_TEXT, VERBATIM = "text", "guarded text", "verbatim"


class Column(Struct, frozen=True, array_like=True):
    index: int
    name: str
    spelling: str
    is_sure: bool = True  # False where the user chose a type that some field does not spell.

    @property
    def type(self) -> str:
        return SPELLINGS[self.spelling].type if self.spelling in SPELLINGS else TYPES["text"]

    @property
    def is_native(self) -> bool:
        """Whether pyarrow converts it as it parses."""
        return self.is_sure and self.type != "string" and not SPELLINGS[self.spelling].convert


class Notes(Struct, frozen=True, array_like=True):
    dialect: Dialect
    width: int
    not_data: NotData
    columns: list[Column]
    head_size: int  # The bytes before the first row, and their lines.
    head_lines: int
    is_regular: bool  # Every line is one record with the right number of fields.
    constants: list[Constant]
    ends_in_total: bool = False
    order: list[str] | None = None  # Of the columns, if the user chose them.

    def for_file(self, path: str, selection: Selection) -> "Notes":
        constants = selection.constants(path, {column.name: column.type for column in self.columns})
        return replace(self, constants=constants, order=selection.order)


_decode_notes = msgspec.msgpack.Decoder(Notes).decode


def csv_schema(span: Span) -> Schema:
    notes = _decode_notes(span.notes)
    own = {column.name: column.type for column in notes.columns}
    schema = own | {each.name: each.type for each in notes.constants}
    return {name: schema[name] for name in notes.order or schema}


def csv_table(span: Span, content: memoryview, names: Collection[str]) -> pa.Table:
    """Those of these columns that the span has, and perhaps more. A bad record raises JobFailed."""
    notes = _decode_notes(span.notes)
    wanted = [column for column in notes.columns if column.name in names or not column.is_sure]
    table, records = _read(notes, content, wanted or notes.columns[:1])
    for record in records or ():
        if record.problem and (bad := _bad(span, notes, 0, record).bad):
            raise bad
    return table


def regular_csv_table(span: Span, content: memoryview) -> tuple[pa.Table, int] | None:
    """The table and the line of its first row, if each line is a good record."""
    notes = _decode_notes(span.notes)
    table, records = _read(notes, content, notes.columns) if notes.is_regular and span.records else (None, [])
    return (table, span.line + notes.head_lines) if records is None else None


def read_csv(span: Span, content: memoryview, start: int, stop: int) -> Iterator[Batch]:
    if not span.records:
        return
    notes = _decode_notes(span.notes)
    table, records = _read(notes, content, notes.columns)
    first, row_bytes = span.line + notes.head_lines, span.size // span.records + 1
    if records is None:
        table = table.slice(start, min(stop, len(table)) - start)
        yield from batches_of(table, row_bytes * len(table), start, span.path, first + start)
        return
    row = sum(not record.problem for record in records[:start])
    numbered = list(enumerate(records))[start:stop]
    # A batch's records are on consecutive lines.
    for (is_bad, _), group in groupby(numbered, lambda each: (bool(each[1].problem), each[1].line - each[0])):
        run = list(group)
        if is_bad:
            yield from (_bad(span, notes, position, record) for position, record in run)
            continue
        part = table.slice(row, len(run))
        yield from batches_of(part, row_bytes * len(run), run[0][0], span.path, first + run[0][1].line)
        row += len(run)


def _bad(span: Span, notes: Notes, position: int, record: Record) -> Batch:
    line = span.line + notes.head_lines + record.line
    return bad_record(position, span.path, line, record.problem or "", record.text)


def _read(notes: Notes, content: memoryview, columns: list[Column]) -> tuple[pa.Table, list[Record] | None]:
    """The good records as a table. Unless each line is one of those, also a list of all the records."""
    if not notes.width:  # The file has not even a header.
        return pa.table({}), None
    body = content[notes.head_size :]
    columns = columns or [Column(0, "", TEXT)]  # It keeps the count of rows.

    def divided() -> list[Record]:
        records, _ = divide(bytes(body), notes.dialect, notes.width, notes.not_data, is_final=True)
        return ending_in_total(records) if notes.ends_in_total else records

    records = None if notes.is_regular else divided()
    types = {each.index: arrow_type(each.type) if each.is_native else pa.string() for each in columns}
    table = parse(body if records is None else joined(records), notes.dialect, notes.width, types)
    table = table.rename_columns([column.name for column in columns])
    problems = {
        row: _misfit(column, table[column.name][row].as_py())
        for column in columns
        if not column.is_sure
        for row in _misfits(table[column.name].combine_chunks(), column.spelling, 0)
    }
    if problems:
        records = records or divided()
        good = [at for at, record in enumerate(records) if not record.problem]
        for row, problem in problems.items():
            records[good[row]] = records[good[row]]._replace(problem=problem)
        table = table.filter([row not in problems for row in range(len(table))])
    arrays = [_converted(table[column.name], column, notes.dialect) for column in columns]
    table = with_constants(pa.table(arrays, table.schema.names), notes.constants)
    return in_order(table, notes.order), records


def _misfits(fields: pa.Array, spelling: str, first: int) -> Iterator[int]:
    if not fitting(fields, [spelling]):
        if half := len(fields) // 2:
            yield from _misfits(fields[:half], spelling, first)
            yield from _misfits(fields[half:], spelling, first + half)
        else:
            yield first


def _misfit(column: Column, field: str) -> str:
    kind = next(name for name, each in TYPES.items() if each == column.type)
    return f"the column {column.name!r} has the type {kind}, which {field!r:.100} is not"


def _converted(fields: pa.ChunkedArray, column: Column, dialect: Dialect) -> pa.ChunkedArray | pa.Array:
    if column.is_native:
        return fields
    if column.spelling in SPELLINGS:
        return convert(fields.combine_chunks(), column.spelling)
    if dialect.padded:
        fields = pc.ascii_ltrim(fields, " ")
        fields = pc.if_else(pc.equal(fields, ""), None, fields)
    if column.spelling == GUARDED_TEXT:
        return pc.replace_substring_regex(fields, formulas.GUARDED, r"\1")
    return fields.fill_null("") if column.spelling == VERBATIM else fields
