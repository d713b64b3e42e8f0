"""A task's inputs as Arrow streams, decoded a block or a piece at a time."""

import mmap
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial, reduce
from itertools import chain, islice
from typing import Any

import pyarrow as pa
from msgspec.structs import replace

from ringmr.data.encoding.blocks import Span, unpack
from ringmr.data.encoding.items import values_of
from ringmr.data.formats import arrow
from ringmr.data.formats.rows import columns_of, type_of
from ringmr.data.formats.tables import arrow_schema, span_schema, table_from, table_of
from ringmr.data.formats.values import form_in
from ringmr.errors import BadInput
from ringmr.model.file_inputs import FileScan
from ringmr.model.files import Access
from ringmr.model.plan import Side
from ringmr.model.schema import Schema, merged
from ringmr.model.sql import Form
from ringmr_node.connectors.buckets import scan as bucket_scan
from ringmr_node.frontends.sql.files.reading import tables_in
from ringmr_node.frontends.sql.forms import as_written, scanned_field
from ringmr_node.frontends.sql.json_lines import ENCODINGS, LineColumns, table_of_lines
from ringmr_node.frontends.sql.memory import giving_back
from ringmr_node.frontends.sql.model import DECLARED, Input, Table, columns_of_all
from ringmr_node.worker.protocol import Extent
from ringmr_node.worker.task import Task

_BATCH_BYTES = 2 << 20  # DuckDB takes up to 2,048 rows of a batch at a time, however wide they are.


def _row_bytes(table: pa.Table) -> int:
    return int(1 + table.nbytes // max(1, len(table)))


class ArrowStream:
    """Can be read any number of times. DuckDB turns what it raises into text, so `error` keeps that."""

    def __init__(self, schema: pa.Schema, tables: Callable[[], Iterator[pa.Table]], budget: int) -> None:
        self.error: BaseException | None = None
        self._schema = schema
        self._tables = tables
        self._budget = budget
        begun = tables()
        first = list(islice(begun, 1))
        self.row_bytes = max(map(_row_bytes, first), default=1)  # As far as the first table shows.
        self._begun: Iterator[pa.Table] | None = chain(iter(first), begun)

    def _batches(self) -> Iterator[pa.RecordBatch]:
        try:
            tables, self._begun = self._begun or self._tables(), None
            for table in giving_back(tables, self._budget):
                yield from table.to_batches(max(1, _BATCH_BYTES // _row_bytes(table)))
        except Exception as error:
            self.error = error
            raise

    def __arrow_c_schema__(self) -> Any:
        return self._schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return pa.RecordBatchReader.from_batches(self._schema, self._batches()).__arrow_c_stream__()


def files_of(task: Task, given: Input) -> FileScan | None:
    """If the input is files that are read where they lie."""
    scan = task.spec.scan if given.kind == "scan" and isinstance(task.spec.scan, FileScan) else None
    if given.files:
        scan = FileScan(given.files.reading, given.files.ranges, Access())
    return scan and replace(scan, reading=replace(scan.reading, columns=list(given.schema)))


def stream_of(task: Task, given: Input, side: Side | None) -> ArrowStream | None:
    """None if nothing was sent."""
    if given.kind in ("scan", "whole"):
        schema = _scanned_schema(given)
        return ArrowStream(schema, partial(_scan, task, given, schema), task.scratch.budget)
    if not (side and (pieces := task.spec.pieces(side))):
        return None

    def decode(piece: Extent) -> pa.Table:
        return arrow.decode(piece.read(), given.types).select(list(given.types))

    first = decode(pieces[0])
    return ArrowStream(first.schema, lambda: chain([first], map(decode, pieces[1:])), task.scratch.budget)


def _scanned_schema(given: Input) -> pa.Schema:
    fields = arrow_schema(given.schema)
    return pa.schema(
        scanned_field(field, given.forms.get(field.name, Form())).with_name(id)
        for id, field in zip(given.types, fields, strict=True)
    )


def _scan(task: Task, given: Input, schema: pa.Schema) -> Iterator[pa.Table]:
    extents = task.spec.blocks
    if given.kind == "whole":
        extents = [Extent("", 0, each.size, 0, each.records, each.inline) for each in given.blocks]
    if files := files_of(task, given):
        tables = tables_in(files, given)
    elif task.spec.reader and given.kind == "scan":
        tables = (table_from(columns, len(keys), given.schema) for keys, columns in _documents(task))
    elif given.forms:
        blocks = (block.read() for block in extents if block.records)
        return (_declared(content, given, schema) for block in blocks for _, content in unpack(block)[1])
    else:
        tables = (columns_in(block, given.schema) for block in extents if block.records)
    return (table.rename_columns(list(given.types)) for table in tables)


def _declared(content: memoryview, given: Input, schema: pa.Schema) -> pa.Table:
    """A span of an earlier query's result."""
    table = arrow.decode(content, given.schema)
    undeclared = {name: kind for name, kind in given.schema.items() if name not in given.forms}
    others = table_from(dict(zip(table.column_names, table.columns, strict=True)), len(table), undeclared)
    columns = [
        others[name] if name in undeclared else table[name].cast(field.type, safe=False)
        for name, field in zip(given.schema, schema, strict=True)
    ]
    return pa.Table.from_arrays(columns, schema=schema)


def streamed(block: bytes) -> pa.Table:
    """A block of a result, with the same types as each of its other blocks."""
    tables = []
    for _, content in unpack(block)[1]:
        table = arrow.decode(content)
        columns = map(as_written, table.columns, map(form_in, table.schema))
        tables.append(pa.table(list(columns), table.column_names))
    return pa.concat_tables(tables)


def columns_in(block: Extent, schema: Schema) -> pa.Table:
    """Reading and checking all of a block would take longer than the rest of most queries."""
    with suppress(OSError, ValueError, BadInput), open(block.path, "rb", buffering=0) as file:
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        view = memoryview(mapped)[block.offset : block.offset + block.size]
        encoding, spans = unpack(view)
        is_intact = encoding == "arrow" and all(arrow.is_intact(*each, schema) for each in spans)
        if is_intact and len(table := table_of(view, schema)) == block.records:
            return table
    encoding, spans = unpack(data := block.read())
    if encoding in ENCODINGS:
        return pa.concat_tables(table_of_lines(encoding, *each, schema) for each in spans)
    return table_of(data, schema)


def _documents(task: Task) -> Iterator[tuple[list[str], dict[str, list[Any]]]]:
    for _, keys, heads, bodies in bucket_scan.rows(task):
        yield keys, columns_of(keys, values_of(keys, heads, bodies))


def scanned_columns(task: Task) -> Table:
    """The columns of everything that the task scans."""
    if task.spec.reader:
        found = ({name: type_of(values) for name, values in each.items()} for _, each in _documents(task))
        return Table(reduce(merged, found, {}))
    blocks = (unpack(block.read()) for block in task.spec.blocks if block.records)
    tables, lines = list[Table](), LineColumns()
    for encoding, spans in blocks:
        for each in spans:
            if encoding in ENCODINGS:
                lines.add(encoding, *each)
                tables.append(Table(lines.schema))
            else:
                tables.append(span_columns(encoding, *each))
    return columns_of_all(tables)


def span_columns(encoding: str, span: Span, content: memoryview) -> Table:
    fields = pa.ipc.open_stream(pa.py_buffer(content)).schema if encoding == "arrow" else []
    declared = {
        each.name: each.metadata[DECLARED].decode() for each in fields if DECLARED in (each.metadata or ())
    }
    return Table(span_schema(encoding, span, content), declared=declared)
