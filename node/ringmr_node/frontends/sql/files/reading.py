"""Reading a task's files through Arrow: their rows, or what columns they have."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from typing import Any

import msgspec
import pyarrow as pa

from ringmr.data.filesystems.open_file import OpenFile
from ringmr.data.filesystems.opening import open_files
from ringmr.data.formats.arrow import plain_schema
from ringmr.data.formats.in_place import format_in, parts_of, spans_in
from ringmr.data.formats.parts import Part, Spanned
from ringmr.data.formats.registry import FORMATS
from ringmr.data.formats.tables import span_schema, span_table, table_from
from ringmr.model.file_inputs import FileRange, FileScan, Reading
from ringmr.model.schema import Schema
from ringmr_node.frontends.sql.files.row_groups import RowGroups
from ringmr_node.frontends.sql.json_lines import table_of_lines, widened_by
from ringmr_node.frontends.sql.model import Input, Survey

_ROW_BYTES = 100  # A guess, for files whose rows nobody has counted.


def _spans(file: OpenFile, parts: list[Part], given: FileRange, reading: Reading) -> Iterator[Spanned]:
    for at, part in enumerate(parts):
        for ahead in parts[at + 1 if at else 0 : at + 2]:
            if not file.local_path:
                file.prefetch(ahead.fetch)
        for each in spans_in(part, given, reading):
            file.check()  # A query with a LIMIT never comes to the check at the end.
            yield each


def tables_in(scan: FileScan, wanted: Input) -> Iterator[pa.Table]:
    reading, schema = scan.reading, wanted.schema
    files: Any = open_files(reading.root, (each.file for each in scan.ranges), scan.access)
    with closing(files):
        for given, opening in zip(scan.ranges, files, strict=True):
            with opening as file:
                if wanted.skipping and (groups := RowGroups.of(file, given, reading)):
                    groups.skip(wanted.skipping)
                    parts = groups.parts()
                else:
                    parts = parts_of(file, given, reading)
                encoding = FORMATS[format_in(given, reading)].encoding
                for span, content in _spans(file, parts, given, reading):
                    if span.records:
                        yield _table(encoding, Spanned(span, content), schema)


def _table(encoding: str, spanned: Spanned, schema: Schema) -> pa.Table:
    span, content = spanned
    if encoding == "arrow":
        return table_from(dict(zip(content.column_names, content.columns, strict=True)), len(content), schema)
    if encoding == "jsonl":
        return table_of_lines(span, content, schema)
    return span_table(encoding, span, content, schema)


def survey(file: OpenFile, given: FileRange, reading: Reading) -> bytes:
    return msgspec.msgpack.encode(_survey(file, given, reading))


def _survey(file: OpenFile, given: FileRange, reading: Reading) -> Survey:
    """All of JSON is read, since a sample would miss rare fields. Other formats declare their columns."""
    if groups := RowGroups.of(file, given, reading):
        footer, chosen = groups.footer, groups.chosen
        rows = sum(footer.groups[at].num_rows for at in chosen)
        overridden = [name for name in reading.partitions if name in footer.schema]
        return Survey(plain_schema(groups.example().schema), rows, len(chosen), footer.facts(chosen), overridden)
    encoding = FORMATS[format_in(given, reading)].encoding
    schema: Schema = {}
    spans, rows = _spans(file, parts_of(file, given, reading), given, reading), 0
    if encoding == "jsonl":
        for span, content in spans:
            schema, rows = widened_by(schema, span, content), rows + span.records
    else:
        for span, content in islice(spans, 1):
            schema = plain_schema(content.schema) if encoding == "arrow" else span_schema(encoding, span, content)
        rows = given.records or given.size // _ROW_BYTES + 1
    return Survey(schema, rows, overridden=list(reading.partitions))
