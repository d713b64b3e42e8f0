"""Values in PostgreSQL's binary format."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ringmr_node.frontends.sql.postgres.data_types import BY_OID, Type
from ringmr_node.frontends.sql.postgres.encoding.kernels import (
    Numbers,
    as_bytes,
    by_duckdb,
    counted,
    fixed,
    interval_fields,
    joined,
    microseconds,
    numbers,
    offsets,
    records,
    regrouped,
    with_nulls,
)
from ringmr_node.frontends.sql.postgres.encoding.text import as_text

_EPOCH_DAYS = 10_957  # From 1970 to 2000, where PostgreSQL counts from.
_EPOCH_MICROSECONDS = _EPOCH_DAYS * 86_400_000_000
_NUMBERS = {"int2": "i2", "int4": "i4", "int8": "i8", "oid": "u4", "float4": "f4", "float8": "f8"}
_NEGATIVE = 0x4000


def _since_2000(given: Numbers, epoch: int) -> pa.Array:
    ends = np.iinfo(given.dtype)
    moved = np.where(given == ends.max, ends.max, np.where(given == -ends.max, ends.min, given - epoch))
    return fixed(moved.astype(given.dtype.newbyteorder(">")))


def _numerics(texts: pa.Array, scale: int) -> pa.Array:
    """Digits in base 10,000, which are grouped from the point, with no zeros at either end."""
    is_negative = pc.starts_with(texts, "-").to_numpy(zero_copy_only=False)
    digits = pc.ascii_ltrim(texts, "-")
    if scale:
        digits = joined(pc.binary_replace_slice(digits, -scale - 1, -scale, ""), "0" * (-scale % 4))
    width = -(-pc.max(pc.binary_length(digits)).as_py() // 4)
    padded = pc.ascii_lpad(digits, 4 * width, "0")
    figures = np.frombuffer(padded.buffers()[2], np.uint8, offsets(padded)[-1]).reshape(-1, width, 4)
    groups = (figures - ord("0")) @ np.array([1000, 100, 10, 1], np.int16)
    is_set = groups != 0
    first, has_any = is_set.argmax(1), is_set.any(1)
    counts = np.where(has_any, width - is_set[:, ::-1].argmax(1) - first, 0)
    weights = np.where(has_any, width - (scale + 3) // 4 - 1 - first, 0)
    places = np.arange(width) - first[:, None]
    kept = groups[(places >= 0) & (places < counts[:, None])].astype(">i2")
    ends = np.concatenate([[0], np.cumsum(2 * counts)]).astype(np.int32)
    tails = pa.Array.from_buffers(pa.binary(), len(texts), [None, pa.py_buffer(ends), pa.py_buffer(kept)])
    heads = records(">i2,>i2,>i2,>i2", counts, weights, is_negative * _NEGATIVE, np.full(len(texts), scale))
    return joined(heads, tails)


def _times_with_zones(values: pa.Array) -> pa.Array:
    times = microseconds(by_duckdb(values, "v::TIMETZ::TIME"))
    return records(">i8,>i4", times, numbers(by_duckdb(values, "-timezone(v::TIMETZ)::INTEGER"), np.int32))


def _bits(values: pa.Array) -> pa.Array:
    packed = by_duckdb(values, "unbin(rpad(v, ((length(v) + 7) // 8 * 8)::INTEGER, '0'))")
    return joined(fixed(numbers(pc.binary_length(values), np.int32).astype(">i4")), packed)


def _arrays(values: pa.Array, element: Type) -> pa.Array:
    items = as_binary(values.flatten(), element)
    lists = regrouped(values, joined(*counted(items)) if len(items) else items)
    ends = offsets(lists)
    nulls = np.concatenate([[0], np.cumsum(items.is_null().to_numpy(zero_copy_only=False))])
    sizes, has_nulls = np.diff(ends), np.diff(nulls[ends]) > 0
    heads = records(">i4,>i4,>i4,>i4,>i4", 1, has_nulls, element.oid, sizes, np.ones_like(sizes))
    return pc.if_else(
        sizes == 0, bytes(8) + element.oid.to_bytes(4), joined(heads, pc.binary_join(lists, b""))
    )


def _present(values: pa.Array, kind: Type) -> pa.Array:
    """A null gets any bytes."""
    if dtype := _NUMBERS.get(kind.name):
        return fixed(numbers(values, values.type.to_pandas_dtype()).astype(f">{dtype}"))
    match kind.name:
        case "bool":
            return fixed(numbers(values.cast(pa.uint8()), np.uint8))
        case "numeric":
            scale = values.type.scale if pa.types.is_decimal(values.type) else 0
            return _numerics(as_text(values, kind).fill_null("0." + "0" * scale if scale else "0"), scale)
        case "date":
            return _since_2000(numbers(values, np.int32), _EPOCH_DAYS)
        case "time":
            return fixed(microseconds(values).astype(">i8"))
        case "timetz":
            return _times_with_zones(values)
        case "timestamp" | "timestamptz":
            return _since_2000(microseconds(values), _EPOCH_MICROSECONDS)
        case "interval":
            return records(">i8,>i4,>i4", *reversed(interval_fields(values)))
        case "uuid":
            return by_duckdb(values, "unhex(replace(v, '-', ''))")
        case "varbit":
            return _bits(values)
        case "char":
            return pc.if_else(pc.equal(texts := as_bytes(as_text(values, kind)), b""), b"\0", texts)
    return _arrays(values, BY_OID[kind.element]) if kind.element else as_bytes(values)


def as_binary(values: pa.Array, kind: Type) -> pa.Array:
    if values.null_count == len(values):
        return pa.nulls(len(values), pa.binary())
    encoded = _present(values, kind)
    return encoded if encoded.null_count == values.null_count else with_nulls(encoded, values)
