"""Arrow's columns as the Python values that DuckDB's own client gives for them."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from itertools import accumulate, pairwise, repeat
from typing import Any
from uuid import UUID

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from ringmr.data.formats.tensors import array_of
from ringmr.model.sql import Form

FORM = b"ringmr.form"  # In the metadata of a result's column.

_NEEDS_CARE = re.compile(r"time|date|interval|duration|map<|tensor")  # In a type as Arrow prints it.
_TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}  # In a second.
_DAY_SECONDS = 86400
_CYCLE_YEARS, _CYCLE_DAYS = 400, 146097  # After which the calendar repeats.
_NO_FORM = Form()


def form_in(field: pa.Field) -> Form:
    stored = (field.metadata or {}).get(FORM)
    return msgspec.json.decode(stored, type=Form) if stored else _NO_FORM


def columns_as_values(table: pa.Table, exact: bool = False) -> list[list[Any]]:
    return [
        values_of(column, form_in(field), exact)
        for field, column in zip(table.schema, table.columns, strict=True)
    ]


def values_of(column: pa.Array | pa.ChunkedArray, form: Form = _NO_FORM, exact: bool = False) -> list[Any]:
    """With `exact`, what Python would round is text: nanoseconds, infinite dates and months."""
    if pa.types.is_decimal(column.type) and not column.type.scale:
        form = Form("hugeint")  # Such as SQL's sum of integers, when it has been through a file.
    return _values(column, form, exact)


def _values(column: pa.Array | pa.ChunkedArray, form: Form, exact: bool) -> list[Any]:
    kind = column.type
    if isinstance(kind, pa.FixedShapeTensorType):
        rows = array_of(column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column)
        return [row.tolist() if exact and row is not None else row for row in rows]
    if form == _NO_FORM and not _NEEDS_CARE.search(str(kind)):
        return list(column.to_pylist())
    if isinstance(column, pa.ChunkedArray):
        return [value for chunk in column.chunks for value in _values(chunk, form, exact)]
    if pa.types.is_dictionary(kind):
        return _values(column.dictionary_decode(), form, exact)
    if pa.types.is_nested(kind) and not pa.types.is_union(kind):
        values = _nested(column, form, exact)
        present = column.is_valid().to_pylist() if column.null_count else repeat(True)
        return [value if is_present else None for value, is_present in zip(values, present, strict=False)]
    if pa.types.is_interval(kind):
        return [
            each and _interval(each.months, each.days, each.nanoseconds, exact) for each in column.to_pylist()
        ]
    if pa.types.is_temporal(kind):
        return _times(column, exact)
    if (read := _READERS.get(form.kind)) and not (exact and form.kind == "timetz"):
        return [None if each is None else read(each) for each in column.to_pylist()]
    return list(column.to_pylist())


def _nested(column: pa.Array, form: Form, exact: bool) -> list[Any]:
    """Anything may stand where the column is null."""
    kind = column.type
    if pa.types.is_struct(kind):
        parts = [_values(each, form.part(at), exact) for at, each in enumerate(column.flatten())]
        rows = list(zip(*parts, strict=True)) if parts else [()] * len(column)
        names = [field.name for field in kind]
        return rows if form.kind == "tuple" else [dict(zip(names, row, strict=True)) for row in rows]
    if pa.types.is_map(kind):
        column = column.cast(pa.list_(kind.field(0)))
    ends = pairwise(accumulate((each or 0 for each in pc.list_value_length(column).to_pylist()), initial=0))
    if not pa.types.is_map(kind):
        items = _values(column.flatten(), form.part(0), exact)
        return [tuple(items[a:b]) if form.kind == "tuple" else items[a:b] for a, b in ends]
    keys, items = (_values(each, form.part(at), exact) for at, each in enumerate(column.flatten().flatten()))
    if pa.types.is_nested(kind.key_type):  # Such keys may have no hash.
        return [{"key": keys[a:b], "value": items[a:b]} for a, b in ends]
    return [dict(zip(keys[a:b], items[a:b], strict=True)) for a, b in ends]


def _zoned_time(text: str) -> time | str:
    return text if text.startswith("24:") else time.fromisoformat(text)


_READERS: dict[str, Callable[[Any], Any]] = {
    "hugeint": int,
    "uhugeint": int,
    "uuid": UUID,
    "timetz": _zoned_time,
    "variant": json.loads,
}


def _interval(months: int, days: int, nanoseconds: int, exact: bool) -> timedelta | str:
    if not (exact and months):
        with suppress(OverflowError):
            return timedelta(30 * months + days, 0, nanoseconds // 1000)  # A month is 30 days, as in DuckDB.
    years = int(months / 12)
    counts = {"year": years, "month": months - 12 * years, "day": days}
    words = [f"{count} {unit}{'' if abs(count) == 1 else 's'}" for unit, count in counts.items() if count]
    if nanoseconds:
        words.append(_clock(nanoseconds, _TICKS["ns"]))
    return " ".join(words)


def _times(column: pa.Array, exact: bool) -> list[Any]:
    """Dates, times, timestamps and durations."""
    kind, coarse = column.type, column
    ticks = column.view(pa.int32() if kind.bit_width == 32 else pa.int64())
    if is_fine := getattr(kind, "unit", "") == "ns":
        # Python's times end at microseconds. Arrow would give pandas' types, or fail without pandas.
        coarse = column.cast(_in_microseconds(kind), safe=False)
    least, greatest = (each.as_py() or 0 for each in pc.min_max(ticks).values())
    if not (_is_beyond(least, kind) or _is_beyond(greatest, kind) or (exact and is_fine)):
        with suppress(OverflowError):
            return list(coarse.to_pylist())
    return [
        None if count is None else _time(count, kind, scalar, exact)
        for count, scalar in zip(ticks.to_pylist(), coarse, strict=True)
    ]


def _in_microseconds(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz)
    return pa.time64("us") if pa.types.is_time(kind) else pa.duration("us")


def _is_beyond(count: int, kind: pa.DataType) -> bool:
    """Whether it is 24:00:00 or infinite, for which Arrow would give another time."""
    if pa.types.is_time(kind):
        return count >= _DAY_SECONDS * _TICKS[kind.unit]
    return not pa.types.is_duration(kind) and bool(abs(count) == (1 << kind.bit_width - 1) - 1)


def _time(count: int, kind: pa.DataType, scalar: pa.Scalar, exact: bool) -> Any:
    """Python's years are 1 to 9999. As in DuckDB, infinity is the furthest moment; other years are text."""
    is_beyond = _is_beyond(count, kind)
    if is_beyond and not pa.types.is_time(kind):
        if exact:
            return "infinity" if count > 0 else "-infinity"
        end = datetime.max if count > 0 else datetime.min
        return end.date() if pa.types.is_date(kind) else end.replace(tzinfo=kind.tz and UTC)
    if not is_beyond and not (exact and getattr(kind, "unit", "") == "ns" and count % 1000):
        with suppress(OverflowError):
            return scalar.as_py()
    if pa.types.is_date(kind):
        return _day(count if pa.types.is_date32(kind) else count // (_DAY_SECONDS * _TICKS["ms"]))
    if not pa.types.is_timestamp(kind):
        return _clock(count, _TICKS[kind.unit])
    days, rest = divmod(count, _DAY_SECONDS * _TICKS[kind.unit])
    return f"{_day(days)} {_clock(rest, _TICKS[kind.unit])}{'+00' if kind.tz else ''}"


def _day(days: int) -> str:
    cycles, rest = divmod(days, _CYCLE_DAYS)
    near = date(1970, 1, 1) + timedelta(rest)
    year = near.year + cycles * _CYCLE_YEARS
    return f"{year:04}-{near:%m-%d}" if year > 0 else f"{1 - year:04}-{near:%m-%d} (BC)"


def _clock(count: int, ticks: int) -> str:
    seconds, rest = divmod(abs(count), ticks)
    fraction = f".{rest * _TICKS['ns'] // ticks:09}".rstrip("0") if rest else ""
    sign = "-" if count < 0 else ""
    return f"{sign}{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{fraction}"
