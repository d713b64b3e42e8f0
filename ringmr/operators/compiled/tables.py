"""Arrow's columns as vectors. Only a scan of a table imports this, and with it pyarrow."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from ringmr.data.encoding.blocks import Span
from ringmr.data.formats import arrow
from ringmr.data.formats.delimited.spans import csv_table
from ringmr.data.formats.values import FORM, form_in, values_of
from ringmr.operators.compiled.tree import Unsuited
from ringmr.operators.compiled.vectors import Buffer, Records, Strings, Vector

_CHUNK_BYTES_MAX = 8 << 20  # Wider rows become objects a few at a time, in the interpreter.


def table_of(encoding: str, span: Span, content: Any, fields: list[str]) -> pa.Table:
    if encoding == "csv":
        table = csv_table(span, content, fields)
    else:
        table = content if isinstance(content, pa.Table) else arrow.decode(content, fields)
    if len(table) != span.records:
        raise Unsuited
    return table.select([at for at, name in enumerate(table.schema.names) if name in fields])


def records_of(read: Callable[[], pa.Table], start: int, stop: int) -> Records:
    table = read().slice(start, stop - start)
    if table.nbytes > _CHUNK_BYTES_MAX:
        raise Unsuited
    return Records(
        {field.name: _vector(field, each) for field, each in zip(table.schema, table.columns, strict=True)}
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
    bounds -= bounds[0]
    return Strings(Buffer(data), bounds[:-1], bounds[1:])
