"""Values as the text that PostgreSQL itself gives for them."""

from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ringmr_node.frontends.sql.postgres.data_types import BY_OID, Type
from ringmr_node.frontends.sql.postgres.encoding.kernels import (
    Numbers,
    as_records,
    by_duckdb,
    except_where,
    fixed,
    interval_fields,
    joined,
    microseconds,
    numbers,
    regrouped,
    side_by_side,
    with_nulls,
)

_FIRST_DAY, _END_DAY = -719_162, 2_932_897  # Since 1970. Arrow prints the years 1 to 9999.
_DAY_MICROSECONDS = 86_400_000_000
# Floats from the first of these up to the others are printed with no exponent.
_PLAIN_MIN, _ARROW_PLAIN_END, _PLAIN_DIGITS = 1e-4, 1e10, {"float4": 6, "float8": 15}
_ARROW_PLAIN_SCALE_MAX = 6  # With more digits after the point, Arrow may give a decimal an exponent.
_NEEDS_QUOTES = r'^$|^(?i:null)$|[{},"\\ \t\n\r\v\f]'


def _cast(values: pa.Array) -> pa.Array:
    return values.cast(pa.string())


def _replaced(texts: pa.Array, *replacements: tuple[str, str]) -> pa.Array:
    for pattern, replacement in replacements:
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    return texts


def _floats(values: pa.Array, digits: int) -> pa.Array:
    """Arrow finds the same shortest digits, but places the point by other rules."""

    def large(values: pa.Array) -> pa.Array:
        parts = pc.extract_regex(_cast(values), r"(?P<sign>-?)(?P<first>\d)\.(?P<rest>\d+)e\+(?P<power>\d+)")
        whole = _cast(pc.abs(values).cast(pa.int64(), safe=False))
        fractions = [pc.binary_slice(parts.field("rest").view(pa.binary()), at, 20) for at in range(10, 15)]
        fraction = pc.choose(pc.subtract(parts.field("power").cast(pa.int8()), 10), *fractions)
        return joined(parts.field("sign"), whole, ".", _cast(fraction))

    def with_exponent(values: pa.Array) -> pa.Array:
        return _replaced(
            _cast(values),
            (r"^(-?)0\.0000([1-9])(\d*)$", r"\1\2.\3e-05"),
            (r"^(-?)0\.00000([1-9])(\d*)$", r"\1\2.\3e-06"),
            *((rf"^(-?\d)(\d{{{n}}})(?:\.(\d*))?$", rf"\1.\2\3e+0{n}") for n in range(digits, 10)),
            (r"\.?0*e([+-])(\d)$", r"e\10\2"),
            (r"\.?0*e", "e"),
            ("inf", "Infinity"),
            ("-?nan", "NaN"),
        )

    def without_exponent(values: pa.Array) -> pa.Array:
        given = numbers(values, values.type.to_pandas_dtype())
        is_large = (np.abs(given) >= _ARROW_PLAIN_END) & values.is_valid().to_numpy(zero_copy_only=False)
        if not is_large.any():
            return _cast(values)
        whole = pa.array(is_large & (given == np.trunc(given)))
        texts = except_where(
            is_large & (given != np.trunc(given)), pc.if_else(whole, None, values), _cast, large
        )
        return pc.coalesce(texts, _cast(pc.if_else(whole, values, None).cast(pa.int64(), safe=False)))

    size = np.abs(numbers(values, values.type.to_pandas_dtype()))
    with np.errstate(invalid="ignore"):
        is_plain = ((size >= size.dtype.type(_PLAIN_MIN)) & (size < 10.0**digits)) | (size == 0)
        return except_where(~is_plain, values, without_exponent, with_exponent)


def _decimals(values: pa.Array) -> pa.Array:
    if not pa.types.is_decimal(values.type) or (scale := values.type.scale) <= _ARROW_PLAIN_SCALE_MAX:
        return _cast(values)
    signed = _cast(values.view(pa.decimal128(values.type.precision, 0)))
    digits = pc.ascii_lpad(pc.ascii_ltrim(signed, "-"), scale + 1, "0")
    sign = pc.if_else(pc.starts_with(signed, "-"), "-", "")
    return joined(sign, pc.binary_replace_slice(digits, -scale, -scale, "."))


def _far_times(values: pa.Array, zone: str = "") -> pa.Array:
    texts = by_duckdb(values, "v::VARCHAR")
    return _replaced(texts, (r"(\d)$", rf"\1{zone}"), (r" \(BC\)(.*)", r"\1 BC"))


def _dates(values: pa.Array) -> pa.Array:
    def near(values: pa.Array) -> pa.Array:
        return with_nulls(fixed(_near_days(_filled(values, pa.int32()))).view(pa.string()), values)

    days = numbers(values, np.int32)
    return except_where((days < _FIRST_DAY) | (days >= _END_DAY), values, near, _far_times)


@cache
def _times_of_day() -> Numbers:
    return as_records(joined(" ", _cast(pa.array(np.arange(86_400, dtype=np.int32)).view(pa.time32("s")))))


def _near_days(days: Numbers) -> Numbers:
    """Many rows share a day, and to look its text up is several times as fast as to print it."""
    first, last = int(days.min()), int(days.max())
    is_dense = last - first < len(days)
    printed = np.arange(first, last + 1) if is_dense else days
    texts: Numbers = as_records(_cast(pa.array(printed.astype(np.int32)).view(pa.date32())))
    return texts.take(days - first) if is_dense else texts


def _filled(values: pa.Array, kind: pa.DataType) -> Numbers:
    """As integers, with one of the others in place of each null."""
    plain = values.view(kind)
    return numbers(
        plain.fill_null(pc.min(plain).as_py() or 0) if plain.null_count else plain, kind.to_pandas_dtype()
    )


def _whole_seconds(values: pa.Array) -> pa.Array:
    seconds = _filled(values, pa.int64()) // 10**6
    days = seconds // 86_400
    texts = side_by_side([_near_days(days), _times_of_day().take(seconds - days * 86_400)], len(values))
    return with_nulls(texts.view(pa.string()), values)


def _timestamps(values: pa.Array, zone: str) -> pa.Array:
    def near(values: pa.Array) -> pa.Array:
        if has_fractions:
            texts = pc.ascii_rtrim(pc.ascii_rtrim(_cast(values), "0"), ".")
        else:
            texts = _whole_seconds(values)
        return joined(texts, zone) if zone else texts

    given = microseconds(values)
    has_fractions = (given // 10**6 * 10**6 != given).any()
    is_far = (given < _FIRST_DAY * _DAY_MICROSECONDS) | (given >= _END_DAY * _DAY_MICROSECONDS)
    plain = with_nulls(pa.array(given).view(pa.timestamp("us")), values)
    return except_where(is_far, plain, near, lambda far: _far_times(far, zone))


def _intervals(values: pa.Array) -> pa.Array:
    """Each part has its own sign, and shows a plus after one that was negative."""
    months, days, micros = interval_fields(values)
    years = np.sign(months) * (np.abs(months.astype(np.int64)) // 12)
    parts, follows_negative = [], np.zeros(len(values), bool)
    for counts, unit in ((years, " year"), (months - 12 * years, " mon"), (days, " day")):
        plus = pc.if_else(follows_negative & (counts > 0), "+", "")
        text = joined(plus, _cast(pa.array(counts)), unit, pc.if_else(counts == 1, " ", "s "))
        parts.append(pc.if_else(counts == 0, "", text))
        follows_negative = np.where(counts == 0, follows_negative, counts < 0)
    sign = pc.if_else(micros < 0, "-", pc.if_else(follows_negative, "+", ""))
    clock = joined(sign, by_duckdb(pa.array(np.abs(micros)), "to_microseconds(v)::VARCHAR"))
    parts.append(pc.if_else((micros == 0) & ((months != 0) | (days != 0)), "", clock))
    return with_nulls(pc.ascii_rtrim(joined(*parts), " "), values)


def _arrays(values: pa.Array, element: Type) -> pa.Array:
    items = as_text(values.flatten(), element)
    if element.category != "N":
        escaped = joined('"', _replaced(items, (r'["\\]', r"\\\0")), '"')
        items = pc.if_else(pc.match_substring_regex(items, _NEEDS_QUOTES), escaped, items)
    return with_nulls(
        joined("{", pc.binary_join(regrouped(values, items.fill_null("NULL")), ","), "}"), values
    )


def as_text(values: pa.Array, kind: Type) -> pa.Array:
    if values.null_count == len(values):
        return pa.nulls(len(values), pa.string())
    match kind.name:
        case "bool":
            return pc.if_else(values, "t", "f")
        case "float4" | "float8":
            return _floats(values, _PLAIN_DIGITS[kind.name])
        case "numeric":
            return _decimals(values)
        case "bytea":
            return by_duckdb(values, r"'\x' || lower(hex(v))")
        case "date":
            return _dates(values)
        case "time":
            times = with_nulls(pa.array(microseconds(values)).view(pa.time64("us")), values)
            return by_duckdb(times, "v::VARCHAR")
        case "timestamp" | "timestamptz":
            return _timestamps(values, "+00" if kind.name == "timestamptz" else "")
        case "interval":
            return _intervals(values)
    return _arrays(values, BY_OID[kind.element]) if kind.element else _cast(values)
