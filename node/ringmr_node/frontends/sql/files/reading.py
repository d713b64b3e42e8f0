"""Reading a task's files through Arrow: their rows, or what columns they have."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import msgspec
import pyarrow as pa

from ringmr.data.filesystems.open_file import OpenFile
from ringmr.data.filesystems.opening import open_files
from ringmr.data.formats.arrow import plain_schema
from ringmr.data.formats.in_place import format_in, parts_of, spans_in
from ringmr.data.formats.json_rows import encoding_of
from ringmr.data.formats.parts import Part, Spanned
from ringmr.data.formats.selection import selection_in
from ringmr.data.formats.tables import span_schema, span_table, table_from
from ringmr.errors import AccessDenied, BadInput, FileChanged, JobFailed, Unreachable
from ringmr.model.file_inputs import FileRange, FileScan, Reading
from ringmr.model.schema import Schema
from ringmr_node.frontends.sql.files.row_groups import RowGroups
from ringmr_node.frontends.sql.json_lines import ENCODINGS, LineColumns, table_of_lines
from ringmr_node.frontends.sql.model import ROW_BYTES, Input, Survey
from ringmr_node.worker.protocol import Unseen

UNSEEN = FileChanged, Unreachable, AccessDenied  # Another node may see the file as it was listed.


def _spans(file: OpenFile, parts: list[Part], given: FileRange, reading: Reading) -> Iterator[Spanned]:
    for at, part in enumerate(parts):
        for ahead in parts[at + 1 if at else 0 : at + 2]:
            if not file.local_path:
                file.prefetch(ahead.fetch)
        for each in spans_in(part, given, reading):
            file.check()  # A query with a LIMIT never comes to the check at the end.
            yield each


def _encoding(given: FileRange, reading: Reading) -> str:
    return encoding_of(format_in(given, reading), selection_in(reading))


@contextmanager
def _blaming(path: str) -> Iterator[None]:
    try:
        yield
    except UNSEEN as error:
        raise Unseen(str(error), file=path) from None
    except BadInput as error:
        raise JobFailed(str(error), file=path) from None


def tables_in(scan: FileScan, wanted: Input) -> Iterator[pa.Table]:
    reading, schema = scan.reading, wanted.schema
    files: Any = open_files(reading.root, (each.file for each in scan.ranges), scan.access)
    with closing(files):
        for given, opening in zip(scan.ranges, files, strict=True):
            with _blaming(given.file.path), opening as file:
                if wanted.skipping and (groups := RowGroups.of(file, given, reading)):
                    groups.skip(wanted.skipping)
                    parts = groups.parts()
                else:
                    parts = parts_of(file, given, reading)
                encoding = _encoding(given, reading)
                for span, content in _spans(file, parts, given, reading):
                    if span.records:
                        yield _table(encoding, Spanned(span, content), schema)


def _table(encoding: str, spanned: Spanned, schema: Schema) -> pa.Table:
    span, content = spanned
    if encoding == "arrow":
        return table_from(dict(zip(content.column_names, content.columns, strict=True)), len(content), schema)
    if encoding in ENCODINGS:
        return table_of_lines(encoding, span, content, schema)
    return span_table(encoding, span, content, schema)


def survey(file: OpenFile, given: FileRange, reading: Reading) -> bytes:
    return msgspec.msgpack.encode(_survey(file, given, reading))


def _survey(file: OpenFile, given: FileRange, reading: Reading) -> Survey:
    """All of JSON is read, since a sample would miss rare fields. Other formats declare their columns."""
    if groups := RowGroups.of(file, given, reading):
        footer, chosen = groups.footer, groups.chosen
        rows = sum(footer.groups[at].num_rows for at in chosen)
        return Survey(plain_schema(groups.example().schema), rows, len(chosen), footer.facts(chosen))
    if (encoding := _encoding(given, reading)) in ENCODINGS:
        lines, rows = LineColumns(), 0
        for span, content in _spans(file, parts_of(file, given, reading), given, reading):
            lines.add(encoding, span, content)
            rows += span.records
        return Survey(lines.schema, rows, few_values=lines.few_values)
    rows = given.size // ROW_BYTES + 1 if given.records is None else given.records
    return Survey(_declared(file, given, reading), rows)


def _declared(file: OpenFile, given: FileRange, reading: Reading) -> Schema:
    encoding = _encoding(given, reading)
    for span, content in _spans(file, parts_of(file, given, reading)[:1], given, reading):
        return plain_schema(content.schema) if encoding == "arrow" else span_schema(encoding, span, content)
    return {}
