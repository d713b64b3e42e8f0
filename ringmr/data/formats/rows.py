"""Python records as the rows of a table: which columns they give, and of which types."""

import re
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import reduce
from itertools import chain
from typing import Any, NamedTuple

from ringmr.data.encoding.blocks import Span
from ringmr.data.encoding.text import BUILTINS, builtin
from ringmr.data.formats.block_reader import EVERY, read_span
from ringmr.data.formats.export import keyed
from ringmr.errors import BadInput, TooLarge
from ringmr.model.schema import Type, widened

COLUMNS_MAX = 4096  # More are refused. A nested dict with more keys is JSON text.
_DEPTH_MAX = 32  # What lies deeper is JSON text.
_SCALARS: dict[type, str] = {
    bool: "bool",
    float: "double",
    str: "string",
    bytes: "binary",
    date: "date32[day]",
    time: "time64[us]",
    timedelta: "duration[us]",
}

Table = dict[str, list[Any]]


class Nanoseconds(NamedTuple):
    """A time or a duration that is too fine for Python's own types."""

    ticks: int
    kind: str


def in_nanoseconds(value: Any) -> Nanoseconds | None:
    name = type(value).__name__
    if name not in ("Timestamp", "Timedelta", "datetime64", "timedelta64"):
        return None
    moment = value.to_numpy() if hasattr(value, "to_numpy") else value
    if not str(getattr(moment, "dtype", "")).endswith("[ns]") or not (moment.item() or 0) % 1000:
        return None
    zone = ", tz=UTC" if getattr(value, "tzinfo", None) else ""
    return Nanoseconds(moment.item(), f"timestamp[ns{zone}]" if moment.dtype.kind == "M" else "duration[ns]")


def tabular(value: Any) -> Any:
    """As `builtin`, which makes text of nanoseconds. A table can hold them."""
    if type(value) in BUILTINS or in_nanoseconds(value):
        return value
    if type(value).__name__ == "ndarray" and value.dtype.str.endswith("[ns]"):
        return list(value) if value.ndim else tabular(value[()])
    return builtin(value)


def columns_in(
    encoding: str, span: Span, content: memoryview, start: int = 0, stop: int = EVERY
) -> tuple[Table, int]:
    """The span's columns, and its number of rows."""
    if encoding == "file":
        raise BadInput("whole files are not a table")
    keys: list[Any] = []
    values: list[Any] = []
    for batch in read_span(encoding, span, content):
        wanted = slice(max(0, start - batch.position), max(0, stop - batch.position))
        values += batch.values[wanted]
        if encoding == "pairs":
            keys += list(keyed(batch))[wanted]
    return columns_of(keys, values), len(values)


def columns_of(keys: list[Any], values: list[Any]) -> Table:
    """The columns `key` and `value`, each left out where it is None.

    A tuple is spread over `key_1`, `key_2`, ..., and a dict value over columns with its own names. Beside
    a key, a value's field `key` is `value.key`.
    """
    columns = _spread("key", keys)
    taken = set(columns)
    for name, column in _spread("value", values).items():
        clashes = name in taken or (taken and re.fullmatch(r"(value\.)*key(_\d+)?", name))
        if (name := f"value.{name}" if clashes else name) in columns:
            raise BadInput(f"two fields would both be the column {name!r}; rename one")
        columns[name] = column
    return columns


def _spread(name: str, values: list[Any]) -> Table:
    values, kinds = _plain(values)
    if not any(issubclass(kind, dict | tuple) for kind in kinds):
        return {name: values} if kinds - {type(None)} else {}
    rows = values if kinds == {dict} else [_fields(name, value) for value in values]
    names = dict.fromkeys(chain.from_iterable(rows))
    if not all(type(each) is str for each in names):
        return {name: values}
    check_width(names)
    return {each: _plain([row.get(each) for row in rows])[0] for each in names}


def check_width(names: dict[str, Any]) -> None:
    if len(names) > COLUMNS_MAX:
        raise TooLarge(f"the records have over {COLUMNS_MAX:,} different fields; use JSON Lines for them")


def _plain(values: list[Any]) -> tuple[list[Any], set[type]]:
    """With NumPy's values, subclasses and the like in Python's own types; and the types that they have."""
    if (kinds := set(map(type, values))) <= BUILTINS:
        return values, kinds
    values = list(map(tabular, values))
    return values, set(map(type, values))


def _fields(name: str, value: Any) -> dict[Any, Any]:
    if isinstance(value, dict):
        return value
    if isinstance(value, tuple):
        names = getattr(value, "_fields", None) or [f"{name}_{at + 1}" for at in range(len(value))]
        return dict(zip(names, value, strict=True))
    return {} if value is None else {name: value}


def type_of(values: Iterable[Any], depth: int = 0) -> Type:
    """The narrowest type that holds them all."""
    present, kinds = _plain([value for value in values if value is not None])
    if type(None) in kinds:  # NaT or NA.
        return type_of(present, depth)
    if len(kinds) > 1:
        parts = ([value for value in present if type(value) is kind] for kind in sorted(kinds, key=str))
        return reduce(widened, (type_of(part, depth) for part in parts))
    if not kinds:
        return "null"
    return "json" if depth > _DEPTH_MAX else _type_of_kind(kinds.pop(), present, depth + 1)


def _type_of_kind(kind: type, values: list[Any], depth: int) -> Type:
    if kind is int:
        return "int64" if min(values) >= -(1 << 63) and max(values) < 1 << 63 else "json"
    if kind is datetime:
        zones = {value.tzinfo is not None for value in values}
        return "json" if len(zones) > 1 else "timestamp[us, tz=UTC]" if zones.pop() else "timestamp[us]"
    if in_nanoseconds(values[0]):
        return reduce(widened, {fine.kind for fine in map(in_nanoseconds, values) if fine})
    if kind is time and any(value.tzinfo for value in values):  # Arrow's times have no zone.
        return "json"
    if kind is Decimal and all(value.is_finite() for value in values):
        scale = max(0, *(-value.as_tuple().exponent for value in values))
        digits = max(1, *(value.adjusted() + 1 for value in values))
        return f"decimal128(38, {scale})" if digits + scale <= 38 else "json"
    if kind in (list, set, frozenset):
        return [type_of(chain.from_iterable(values), depth)]
    if issubclass(kind, tuple):
        values = [{str(at): each for at, each in enumerate(value, 1)} for value in values]
    elif not issubclass(kind, dict):
        return _SCALARS.get(kind, "json")
    names = dict.fromkeys(chain.from_iterable(values))
    if len(names) > COLUMNS_MAX or not all(type(name) is str for name in names):
        return "json"
    return {name: type_of((value.get(name) for value in values), depth) for name in names}
