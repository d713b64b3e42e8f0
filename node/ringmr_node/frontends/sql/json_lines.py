"""The columns and the rows of JSON Lines, with no dict made for each line.

A decoder that is built for the columns takes most lines. Where it refuses one, the lines around it go through
the general code, which therefore decides every type, every odd value and every error.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from operator import attrgetter
from typing import Annotated, Any

import msgspec
import pyarrow as pa
from msgspec.structs import replace

from ringmr.data.encoding.blocks import Span
from ringmr.data.formats.batches import BATCH_BYTES
from ringmr.data.formats.lines import count_lines, with_line_feeds
from ringmr.data.formats.rows import check_width
from ringmr.data.formats.tables import span_schema, span_table, table_from
from ringmr.model.schema import Schema, Type, merged

_SCALARS: dict[str, Any] = {
    "null": None,
    "bool": bool | None,
    "string": str | None,
    "int64": Annotated[int, msgspec.Meta(ge=-(1 << 63), le=(1 << 63) - 1)] | None,
    "double": Annotated[int, msgspec.Meta(ge=-(1 << 53), le=1 << 53)] | float | None,
    "json": Any,
}
_REFUSED = (ValueError, msgspec.DecodeError, RecursionError)
_FIRST_BYTES = 4096  # The general code reads so much, to find the columns for the first decoder.

Decode = Callable[[bytes], list[Any]]


def _annotation(kind: Type) -> Any:
    """Takes only values that would leave the type as it is."""
    if isinstance(kind, dict):
        return _record({name: _annotation(each) for name, each in kind.items()}, True) | None
    if isinstance(kind, list):
        return list[_annotation(kind[0])] | None  # type: ignore[misc]
    return _SCALARS.get(kind)


def _record(fields: dict[str, Any], is_whole: bool) -> Any:
    names = {f"field{at}": name for at, name in enumerate(fields)}
    listed = [(own, fields[name], None) for own, name in names.items()]
    return msgspec.defstruct("Record", listed, rename=names, forbid_unknown_fields=is_whole, gc=False)


@lru_cache(64)
def _decoder(encoded: bytes, is_whole: bool) -> Decode:
    """With `is_whole`, it refuses other fields."""
    fields = {
        name: _annotation(kind) if is_whole or kind == "double" else Any
        for name, kind in msgspec.msgpack.decode(encoded).items()
    }
    return msgspec.json.Decoder(_record(fields, is_whole)).decode_lines


def _decoder_for(schema: Schema, is_whole: bool) -> Decode | None:
    try:
        return _decoder(msgspec.msgpack.encode(schema), is_whole)
    except ValueError:  # A name has a quote or the like, which msgspec does not take.
        return None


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


def _part(span: Span, line: int, chunk: bytes) -> tuple[Span, memoryview]:
    return replace(span, line=line, records=count_lines(chunk), size=len(chunk)), memoryview(chunk)


def widened_by(schema: Schema, span: Span, content: memoryview) -> Schema:
    """With the span's columns merged in. A line that is not valid raises JobFailed."""
    line, decode = span.line, _decoder_for(schema, True)
    for chunk in _chunks(span, content, BATCH_BYTES if schema else _FIRST_BYTES):
        lines = count_lines(chunk)
        if len(_decoded(decode, chunk) or ()) != lines:
            schema = merged(schema, span_schema("jsonl", *_part(span, line, chunk)))
            check_width(schema)
            decode = _decoder_for(schema, True)
        line += lines
    return schema


def table_of_lines(span: Span, content: memoryview, schema: Schema) -> pa.Table:
    """Exactly these columns. The lines must have been through `widened_by`: other fields are not checked."""
    decode, rows = _decoder_for(schema, False), list[Any]()
    for chunk in _chunks(span, content):
        if (found := _decoded(decode, chunk)) is None:
            return span_table("jsonl", span, content, schema)
        rows += found
    columns = {name: list(map(attrgetter(f"field{at}"), rows)) for at, name in enumerate(schema)}
    floats = {name: pa.array(columns[name], pa.float64()) for name, kind in schema.items() if kind == "double"}
    return table_from(columns | floats, len(rows), schema)
