"""JSON Lines whose records gain or lose members as they are read: the encoding "json rows".

The lines stay as they were put, and each span's notes say what to do with them.
"""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ringmr.data.encoding.blocks import Span
from ringmr.data.formats.batches import Batch
from ringmr.data.formats.lines import read_jsonl
from ringmr.data.formats.registry import FORMATS
from ringmr.data.formats.selection import Selection, clash
from ringmr.errors import JobFailed

JSON_ROWS = "json rows"
_SEARCH_BYTES = 32 << 20  # A named column that is not in so much JSON may still come later.


class Notes(Struct, frozen=True, array_like=True):
    of_lines: bytes  # The notes that the span has as plain JSON Lines.
    added: dict[str, Any]  # Unless the record has the member itself.
    types: dict[str, str]  # Of those that are added. An append keeps them.
    path_column: str | None
    order: list[str] | None
    may_clash: bool  # False if `columns` leaves out a member with the name of the path's column.
    of_folders: dict[str, Any] = {}  # Those of `added` that replace a record's own member.


decode_notes = msgspec.msgpack.Decoder(Notes).decode


def encoding_of(format: str, selection: Selection) -> str:
    """Of the spans that files of this format are cut into."""
    encoding = FORMATS[format].encoding
    changes_rows = selection.order or selection.path_column or selection.folder_types
    return JSON_ROWS if encoding == "jsonl" and changes_rows else encoding


def notes_for(span: Span, selection: Selection) -> bytes:
    """For a span of plain JSON Lines."""
    constants = selection.constants(span.path, {})
    added = {c.name: int(c.text) if c.type == "int64" and c.text else c.text for c in constants}
    types = {c.name: "int64" if c.type == "int64" else "string" for c in constants if c.type != "null"}
    may_clash = selection.is_named(selection.path_column or "")
    of_folders = {name: added[name] for name in types if name != selection.path_column}
    return msgspec.msgpack.encode(
        Notes(span.notes, added, types, selection.path_column, selection.order, may_clash, of_folders)
    )


def as_lines(span: Span) -> tuple[Span, Notes]:
    notes = decode_notes(span.notes)
    return replace(span, notes=notes.of_lines), notes


def read_json_rows(span: Span, content: memoryview, start: int, stop: int) -> Iterator[Batch]:
    span, notes = as_lines(span)
    for batch in read_jsonl(span, content, start, stop):
        if notes.path_column or notes.order is not None:
            batch = batch._replace(values=_selected(batch, notes))
        else:
            for record in batch.values:
                if type(record) is dict:
                    record.update(notes.added)
        yield batch


def _row(record: Any) -> dict[str, Any]:
    return record if type(record) is dict else {"value": record}


def _selected(batch: Batch, notes: Notes) -> list[dict[str, Any]]:
    rows, added = list(map(_row, batch.values)), notes.added
    for line, row in enumerate(rows, batch.line):
        if notes.path_column and notes.path_column in row:
            if notes.may_clash:
                raise JobFailed(clash(notes.path_column), file=batch.path, line=line)
            del row[notes.path_column]
        for name in added:
            row.setdefault(name, added[name])
        row.update(notes.of_folders)
    order = notes.order
    return rows if order is None else [{name: row[name] for name in order} for row in rows]


class MemberSearch:
    """Shows a selection the members of plain JSON Lines, until it has seen all that it names."""

    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        self._bytes = 0

    @property
    def has_given_up(self) -> bool:
        return self._bytes > _SEARCH_BYTES

    @property
    def is_over(self) -> bool:
        return self.has_given_up or not self._selection.unseen

    def search(self, span: Span, content: memoryview) -> None:
        for batch in () if self.is_over else read_jsonl(span, content, 0, span.records):
            self._selection.choose({name: None for record in batch.values for name in _row(record)})
            if self.is_over:
                return
        self._bytes += 0 if self.is_over else span.size
