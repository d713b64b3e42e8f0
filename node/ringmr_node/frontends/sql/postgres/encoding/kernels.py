"""Small steps that the text and the binary encodings share."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ringmr_node.frontends.sql.session import for_planning

Numbers = NDArray[Any]
Part: TypeAlias = pa.Array | Numbers  # Bytes for each row: of any length, or of one length.
INFINITY = (1 << 63) - 1  # DuckDB's, for a timestamp of any unit. Its negative is the other one.
_IN_MICROSECONDS = {"s": 10**6, "ms": 10**3, "us": 1}


def by_duckdb(values: pa.Array, expression: str) -> pa.Array:
    """For what Arrow has no kernel for. The expression calls the values `v`."""
    relation = for_planning().from_arrow(pa.table({"v": values})).project(expression)
    return relation.to_arrow_table().column(0).combine_chunks()


def numbers(values: pa.Array, dtype: Any) -> Numbers:
    """The array's own memory. A null has any value there."""
    return np.frombuffer(values.buffers()[1], dtype, values.offset + len(values))[values.offset :]


def as_bytes(values: pa.Array) -> pa.Array:
    return values.view(pa.binary()) if values.type == pa.string() else values.cast(pa.binary())


def offsets(values: pa.Array) -> Numbers:
    return np.frombuffer(values.buffers()[1], np.int32, values.offset + len(values) + 1)[values.offset :]


def fixed(rows: Numbers) -> pa.Array:
    """The bytes of each number or record."""
    ends = np.arange(0, rows.nbytes + 1, rows.itemsize, dtype=np.int32)
    return pa.Array.from_buffers(pa.binary(), len(rows), [None, pa.py_buffer(ends), pa.py_buffer(rows)])


def records(layout: str, *fields: Numbers | int) -> pa.Array:
    """`layout` is numpy's, as in ">i4,>i2". The last field is an array."""
    typed = [np.asarray(each).astype(kind) for each, kind in zip(fields, layout.split(","), strict=True)]
    return side_by_side(typed, len(typed[-1]))


def as_records(values: pa.Array) -> Part:
    """In numpy, if all have the same length."""
    ends = offsets(values)
    width = int(ends[1] - ends[0])
    if not width or ends[-1] - ends[0] != width * len(values) or (np.diff(ends) != width).any():
        return values
    return np.frombuffer(values.buffers()[2], f"V{width}", len(values), int(ends[0]))


def side_by_side(fields: list[Numbers], count: int) -> pa.Array:
    """A field with one value has it in every row."""
    rows = np.empty(count, [(f"f{at}", each.dtype) for at, each in enumerate(fields)])
    for at, each in enumerate(fields):
        rows[f"f{at}"] = each
    return fixed(rows)


def joined(*parts: pa.Array | bytes | str) -> pa.Array:
    """Null where any part is."""
    return pc.binary_join_element_wise(*parts, "" if _is_text(parts[0]) else b"")


def _is_text(part: pa.Array | bytes | str) -> bool:
    return isinstance(part, str) or (not isinstance(part, bytes) and part.type == pa.string())


def with_nulls(encoded: pa.Array, values: pa.Array) -> pa.Array:
    return pc.if_else(values.is_valid(), encoded, None) if values.null_count else encoded


def counted(values: pa.Array) -> list[pa.Array]:
    """Each value's length, or -1 for a null, and then its bytes."""
    lengths = pc.binary_length(values)
    if values.null_count:
        lengths, values = lengths.fill_null(-1), values.fill_null(b"")
    return [fixed(numbers(lengths, np.int32).astype(">i4")), values]


def except_where(
    is_rare: Numbers,
    values: pa.Array,
    usual: Callable[[pa.Array], pa.Array],
    rare: Callable[[pa.Array], pa.Array],
) -> pa.Array:
    """So that a slow way is taken only for the values that need it."""
    if not is_rare.any():
        return usual(values)
    mask = pa.array(is_rare)
    return pc.replace_with_mask(usual(pc.if_else(mask, None, values)), mask, rare(values.filter(mask)))


def microseconds(values: pa.Array) -> Numbers:
    """Of times or timestamps. PostgreSQL has nothing finer."""
    given, unit = numbers(values, np.int64), values.type.unit
    if unit == "us":
        return given
    return np.where(
        np.abs(given) == INFINITY, given, given // 1000 if unit == "ns" else given * _IN_MICROSECONDS[unit]
    )


def interval_fields(values: pa.Array) -> tuple[Numbers, Numbers, Numbers]:
    """Months, days and microseconds."""
    fields = numbers(values, "i4,i4,i8")
    return fields["f0"], fields["f1"], fields["f2"] // 1000


def regrouped(lists: pa.Array, items: pa.Array) -> pa.Array:
    """The flattened items of lists, as lists again. A null list becomes an empty one."""
    sizes = numbers(pc.list_value_length(lists).fill_null(0), np.int32)
    return pa.ListArray.from_arrays(np.concatenate([[0], np.cumsum(sizes)]).astype(np.int32), items)
