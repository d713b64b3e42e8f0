"""Arrow's columns as vectors. Only a scan of a table imports this, and with it pyarrow."""

from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from ringmr.data.encoding.blocks import Span
from ringmr.data.formats import arrow
from ringmr.data.formats.delimited.spans import Notes, csv_table
from ringmr.data.formats.values import FORM, form_in, values_of
from ringmr.operators.compiled.buffer import Buffer
from ringmr.operators.compiled.tree import Unsuited
from ringmr.operators.compiled.vectors import Records, Strings, Vector

_CHUNK_BYTES_MAX = 8 << 20  # Wider rows become objects a few at a time, in the interpreter.


def _chosen(content: Any, fields: list[str]) -> pa.Table:
    """One column is kept even if none is read, or the table would lose its length when it is sliced."""
    table = content if isinstance(content, pa.Table) else arrow.decode(content, fields)
    places = [at for at, name in enumerate(table.schema.names) if name in fields]
    return table.select(places or [0]) if table.num_columns else table


def table_of(encoding: str, span: Span, content: Any, fields: list[str]) -> pa.Table:
    table = _chosen(csv_table(span, content, fields) if encoding == "csv" else content, fields)
    if len(table) != span.records:
        raise Unsuited
    return table


def narrowed(encoding: str, span: Span, content: Any, fields: list[str]) -> tuple[Span, Any]:
    """For the ordinary reader, which then finds the same bad records and gives few other fields."""
    if encoding == "arrow":
        return span, _chosen(content, fields)
    notes = msgspec.msgpack.decode(span.notes, type=Notes)
    wanted = [each for each in notes.columns if each.name in fields or not each.is_sure] or notes.columns[:1]
    unread = {each.name for each in notes.columns} - {each.name for each in wanted}
    order = notes.order and [name for name in notes.order if name not in unread]
    return replace(span, notes=msgspec.msgpack.encode(replace(notes, columns=wanted, order=order))), content


def records_of(read: Callable[[], pa.Table], fields: list[str], start: int, stop: int) -> Records:
    table = read().slice(start, stop - start)
    if table.nbytes > _CHUNK_BYTES_MAX:
        raise Unsuited
    columns = zip(table.schema, table.columns, strict=True)
    return Records(
        fields, {field.name: _vector(field, each) for field, each in columns if field.name in fields}
    )


def _vector(field: pa.Field, column: pa.ChunkedArray) -> Vector:
    is_plain = not column.null_count and FORM not in (field.metadata or ())
    found = (
        _unboxed(column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()) if is_plain else None
    )
    return values_of(column, form_in(field)) if found is None else found


def _unboxed(array: pa.Array) -> Vector | None:
    """From its buffers, since `to_numpy` may import pandas."""
    kind = array.type
    if pa.types.is_dictionary(kind) and pa.types.is_string(kind.value_type):
        return None if (decoded := array.dictionary_decode()).null_count else _unboxed(decoded)

    def numbers(code: str, count: int) -> Any:
        return np.frombuffer(array.buffers()[1], code, array.offset + count)[array.offset :]

    if pa.types.is_integer(kind) and not pa.types.is_uint64(kind):
        sign = "i" if pa.types.is_signed_integer(kind) else "u"
        return numbers(f"{sign}{kind.byte_width}", len(array)).astype(np.int64)
    if pa.types.is_float64(kind) or pa.types.is_float32(kind):
        floats = numbers(f"f{kind.byte_width}", len(array)).astype(np.float64)
        return floats if np.isfinite(floats).all() else None
    if not (pa.types.is_string(kind) or pa.types.is_large_string(kind)):
        return None
    bounds = numbers("i4" if pa.types.is_string(kind) else "i8", len(array) + 1).astype(np.intp)
    if b"\0" in (data := bytes(memoryview(array.buffers()[2] or b"")[bounds[0] : bounds[-1]])):
        return None
    if not data.isascii():
        data.decode()  # A file may hold what is not UTF-8.
    bounds -= bounds[0]
    return Strings(Buffer(data), bounds[:-1], bounds[1:])
