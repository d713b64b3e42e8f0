"""A block of a result as one message for each row: DataRow, or CopyData."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack
from io import BytesIO
from itertools import groupby
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ringmr.data.encoding.blocks import unpack
from ringmr.data.formats import arrow
from ringmr.data.formats.values import form_in
from ringmr.disk import check_free_space
from ringmr_node.frontends.sql.compiler.catalog import columns_of, user_errors
from ringmr_node.frontends.sql.compiler.results import received
from ringmr_node.frontends.sql.forms import scanned_field
from ringmr_node.frontends.sql.inputs import span_columns
from ringmr_node.frontends.sql.postgres.data_types import BY_OID, Column, column_of
from ringmr_node.frontends.sql.postgres.encoding.binary import as_binary
from ringmr_node.frontends.sql.postgres.encoding.kernels import (
    Part,
    as_bytes,
    as_records,
    by_duckdb,
    counted,
    joined,
    offsets,
    side_by_side,
)
from ringmr_node.frontends.sql.postgres.encoding.text import as_text
from ringmr_node.frontends.sql.postgres.statements.commands import CopyFormat

_BATCH_BYTES = 1 << 20  # Of Arrow, at a time. What is made of them then stays in the processor's cache.
_COPY_ESCAPES = {"\\": "\\", "\b": "b", "\f": "f", "\n": "n", "\r": "r", "\t": "t", "\v": "v"}


def columns_in(block: bytes) -> list[Column]:
    encoding, spans = unpack(block)
    return [column_of(*each) for each in columns_of(span_columns(encoding, *spans[0]))]


def _values(batch: pa.RecordBatch, at: int, column: Column) -> pa.Array:
    values, field = batch.column(at), batch.schema.field(at)
    if not column.is_nested:
        return values
    readable = values.cast(scanned_field(field, form_in(field)).type, safe=False)
    return by_duckdb(readable, f"to_json({received('v', column.kind, True).removesuffix(' AS v')})::VARCHAR")


def _messages(kind: bytes, count: int, parts: list[Part]) -> pa.Array:
    """Joining costs about as much for each part, so neighbours of a fixed width first become one."""
    parts = [as_records(each) if isinstance(each, pa.Array) else each for each in parts]
    sizes = np.full(count, 4, np.int32)
    for each in parts:
        sizes += np.diff(offsets(each)) if isinstance(each, pa.Array) else each.itemsize
    parts = [np.array(kind), sizes.astype(">i4"), *parts]
    merged: list[pa.Array] = []
    for varies, run in groupby(parts, lambda each: isinstance(each, pa.Array)):
        neighbours = list(run)
        merged += neighbours if varies else [side_by_side(neighbours, count)]
    return joined(*merged) if len(merged) > 1 else merged[0]


def _copy_field(texts: pa.Array, format: CopyFormat, is_quoted: bool, is_alone: bool) -> pa.Array:
    if format.name == "text":
        escapes = _COPY_ESCAPES | {format.delimiter: _COPY_ESCAPES.get(format.delimiter, format.delimiter)}
        if _has_any(texts, "".join(escapes)):
            for character, escape in escapes.items():
                texts = pc.replace_substring(texts, character, "\\" + escape)
        return texts.fill_null(format.null)
    may_need_quotes = is_quoted or _has_any(texts, f"{format.delimiter}{format.quote}\r\n\\")
    if not (may_need_quotes or pc.any(pc.equal(texts, format.null)).as_py()):
        return texts.fill_null(format.null)
    special = _any_of(f"{format.delimiter}{format.quote}\r\n") + f"|^{re.escape(format.null)}$"
    needs_quotes = pc.match_substring_regex(
        texts, "" if is_quoted else special + (r"|^\\\.$" if is_alone else "")
    )
    if pc.any(needs_quotes).as_py():
        marks, escape = _any_of(format.quote + format.escape), format.escape.replace("\\", "\\\\")
        escaped = pc.replace_substring_regex(texts, marks, rf"{escape}\0")
        texts = pc.if_else(needs_quotes, joined(format.quote, escaped, format.quote), texts)
    return texts.fill_null(format.null)


def _has_any(texts: pa.Array, characters: str) -> bool:
    """A search of all their bytes at once is many times as fast as one in each text."""
    data = bytes(texts.buffers()[2] or b"")
    return any(each.encode() in data for each in characters)


def _any_of(characters: str) -> str:
    return "[" + "".join(f"\\x{ord(each):02x}" for each in characters) + "]"


def _lines(texts: list[pa.Array], format: CopyFormat, are_quoted: list[bool]) -> pa.Array:
    pairs = zip(texts, are_quoted, strict=True)
    fields = [_copy_field(each, format, is_quoted, len(texts) == 1) for each, is_quoted in pairs]
    lines = as_bytes(pc.binary_join_element_wise(*fields, format.delimiter))
    return _messages(b"d", len(lines), [lines, np.array(b"\n")])


def header_line(columns: list[Column], format: CopyFormat) -> bytes:
    names = [pa.array([each.name]) for each in columns]
    return bytes(_lines(names, format, [False] * len(names))[0].as_py())


def _rows(
    batch: pa.RecordBatch, columns: list[Column], are_binary: list[bool], copy: CopyFormat | None
) -> pa.Array:
    values = [(_values(batch, at, each), BY_OID[each.oid]) for at, each in enumerate(columns)]
    if copy and copy.name != "binary":
        are_quoted = [copy.always_quoted is None or each.name in copy.always_quoted for each in columns]
        return _lines([as_text(*each) for each in values], copy, are_quoted)
    parts: list[Part] = [np.array(len(columns), ">u2")]
    for each, is_binary in zip(values, are_binary, strict=True):
        parts += counted(as_binary(*each) if is_binary else as_bytes(as_text(*each)))
    return _messages(b"d" if copy else b"D", len(batch), parts)


def _batches(block: bytes) -> Iterator[pa.RecordBatch]:
    for _, content in unpack(block)[1]:
        if table := arrow.decode(content):
            yield from filter(
                len, table.to_batches(max(1, len(table) * _BATCH_BYTES // max(1, table.nbytes)))
            )


@user_errors()
def encode(
    block: bytes,
    columns: list[Column],
    are_binary: list[bool],
    copy: CopyFormat | None,
    path: str,
    held_max: int,
) -> bytes | None:
    """The messages, and then where each begins and the last ends, as 64-bit integers.

    Past `held_max` bytes they go to the file, and the result is None.
    """
    with ExitStack() as stack:
        held = BytesIO()
        out: IO[bytes] = held
        ends, size = [np.zeros(1, np.int64)], 0
        for batch in _batches(block):
            messages = _rows(batch, columns, are_binary, copy)
            ends.append(offsets(messages)[1:] + np.int64(size))
            size += (added := int(offsets(messages)[-1]))
            if size > held_max:
                check_free_space(os.path.dirname(path), added)
                if out is held:
                    out = stack.enter_context(open(path, "wb"))
                    out.write(held.getbuffer())
            out.write(messages.buffers()[2][:added])
        out.write(np.concatenate(ends).data)
        return held.getvalue() if out is held else None
