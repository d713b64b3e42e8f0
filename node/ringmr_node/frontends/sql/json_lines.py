"""The columns and the rows of JSON Lines, with no dict made for each line.

A decoder that is built for the columns takes most lines. Where it refuses one, the lines around it go through
the general code, which therefore decides every type, every odd value and every error.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from operator import attrgetter
from typing import Annotated, Any

import msgspec
import pyarrow as pa
from msgspec.structs import replace

from ringmr.data.encoding.blocks import Span
from ringmr.data.encoding.text import Unwritable
from ringmr.data.formats.batches import BATCH_BYTES
from ringmr.data.formats.json_rows import JSON_ROWS, Notes, as_lines
from ringmr.data.formats.lines import count_lines, with_line_feeds
from ringmr.data.formats.rows import check_width, columns_in
from ringmr.data.formats.tables import span_schema, table_from
from ringmr.model.schema import Schema, Type, merged

ENCODINGS = ("jsonl", JSON_ROWS)
_SCALARS: dict[str, Any] = {
    "null": None,
    "bool": bool | None,
    "string": str | None,
    "int64": Annotated[int, msgspec.Meta(ge=-(1 << 63), le=(1 << 63) - 1)] | None,
    "double": Annotated[int, msgspec.Meta(ge=-(1 << 53), le=1 << 53)] | float | None,
    "json": Any,
}
_REFUSED = (ValueError, msgspec.DecodeError, RecursionError)
_REPEATS = 4  # Values that come so often in a sample, on average, are taken to be few.
_FIRST_BYTES = 4096  # The general code reads so much, to find the columns for the first decoder.

Decode = Callable[[bytes], list[Any]]


def _annotation(kind: Type) -> Any:
    """Takes only values that would leave the type as it is."""
    if isinstance(kind, dict):
        return _record({name: _annotation(each) for name, each in kind.items()}, True, {}) | None
    if isinstance(kind, list):
        return list[_annotation(kind[0])] | None  # type: ignore[misc]
    return _SCALARS.get(kind)


def _record(fields: dict[str, Any], is_whole: bool, defaults: Mapping[str, Any]) -> Any:
    names = {f"field{at}": name for at, name in enumerate(fields)}
    listed = [(own, fields[name], defaults.get(name)) for own, name in names.items()]
    return msgspec.defstruct("Record", listed, rename=names, forbid_unknown_fields=is_whole, gc=False)


@lru_cache(64)
def _cached_decoder(encoded: bytes) -> Decode | None:
    schema, is_whole, defaults = msgspec.msgpack.decode(encoded)
    try:
        fields = {
            name: _annotation(kind) if is_whole or kind == "double" else Any for name, kind in schema.items()
        }
        return msgspec.json.Decoder(_record(fields, is_whole, defaults)).decode_lines
    except ValueError:  # A name has a quote or the like, which msgspec does not take.
        return None


def _decoder(schema: Schema, is_whole: bool, defaults: Mapping[str, Any]) -> Decode | None:
    """With `is_whole`, it refuses other fields, and values of other types."""
    return _cached_decoder(msgspec.msgpack.encode((schema, is_whole, defaults)))


def _decoded(decode: Decode | None, chunk: bytes) -> list[Any] | None:
    with suppress(*_REFUSED):
        return decode(chunk) if decode else None
    return None


def _chunks(span: Span, content: memoryview, first: int = BATCH_BYTES) -> Iterator[bytes]:
    text, at, size = memoryview(with_line_feeds(span, content)), 0, first
    while at < len(text):
        chunk = bytes(text[at : at + size])
        if at + size < len(text):
            chunk = chunk[: chunk.rfind(b"\n") + 1]
        at, size = at + len(chunk), BATCH_BYTES if chunk else 4 * size
        if chunk:
            yield chunk


def _plain(encoding: str, span: Span) -> tuple[Span, Notes]:
    return as_lines(span) if encoding == JSON_ROWS else (span, Notes(span.notes, {}, {}, None, None, False))


class LineColumns:
    """The columns of all the spans that were added."""

    def __init__(self) -> None:
        self.schema: Schema = {}
        self.few_values: dict[str, int] = {}  # As a Survey's, going by the first lines.

    def add(self, encoding: str, span: Span, content: memoryview) -> None:
        """A line that is not valid raises JobFailed."""
        plain, notes = _plain(encoding, span)
        is_first = not self.schema
        # The general code begins, and so finds the first columns, and those that this file's folders give.
        decode = _decoder(self.schema, True, {}) if self.schema and encoding != JSON_ROWS else None
        line = span.line
        for chunk in _chunks(plain, content, BATCH_BYTES if decode else _FIRST_BYTES):
            lines = count_lines(chunk)
            if len(_decoded(decode, chunk) or ()) != lines:
                self._add_generally(encoding, replace(span, line=line, records=lines), chunk)
                own = {name: kind for name, kind in self.schema.items() if name not in notes.added}
                decode = _decoder(own | dict.fromkeys(notes.of_folders, "json"), True, {})
            line += lines
        if is_first and len(content) > BATCH_BYTES and (sample := next(_chunks(plain, content), b"")):
            self._sample(encoding, replace(span, records=count_lines(sample)), sample)

    def _sample(self, encoding: str, span: Span, chunk: bytes) -> None:
        keys = {name: kind for name, kind in self.schema.items() if kind in ("string", "int64", "bool")}
        with suppress(Unwritable):  # It fails only a query that reads that column.
            table = table_of_lines(encoding, span, memoryview(chunk), keys)
            counts = {name: len(table[name].unique()) for name in keys}
            self.few_values = {
                name: count for name, count in counts.items() if count * _REPEATS <= len(table)
            }

    def _add_generally(self, encoding: str, span: Span, chunk: bytes) -> None:
        found = span_schema(encoding, span, memoryview(chunk)) | _plain(encoding, span)[1].types
        self.schema = merged(self.schema, found)
        check_width(self.schema)


def _of_folders(notes: Notes, rows: int) -> dict[str, list[Any]]:
    return {name: [value] * rows for name, value in notes.of_folders.items()}


def table_of_lines(encoding: str, span: Span, content: memoryview, schema: Schema) -> pa.Table:
    """Exactly these columns. The lines must have been through LineColumns: other fields are not checked."""
    plain, notes = _plain(encoding, span)
    defaults = {name: value for name, value in notes.added.items() if name in schema}
    decode, rows = _decoder(schema, False, defaults), list[Any]()
    for chunk in _chunks(plain, content):
        if (found := _decoded(decode, chunk)) is None:
            columns, count = columns_in(encoding, span, content)
            return table_from(columns | _of_folders(notes, count), count, schema)
        rows += found
    columns = {name: list(map(attrgetter(f"field{at}"), rows)) for at, name in enumerate(schema)}
    columns |= _of_folders(notes, len(rows))
    if notes.path_column in columns:
        columns[notes.path_column] = [span.path] * len(rows)
    floats = {
        name: pa.array(columns[name], pa.float64()) for name, kind in schema.items() if kind == "double"
    }
    return table_from(columns | floats, len(rows), schema)
