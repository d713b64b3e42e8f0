"""A parameter's bytes, in text or binary, as a parameter of the SQL front end. It stays one value."""

import codecs
import re
import struct
from collections.abc import Callable
from datetime import date, timedelta
from decimal import Decimal
from math import prod
from typing import Any

from ringmr_node.frontends.sql.postgres.data_types import BY_OID, TEXT, Type
from ringmr_node.frontends.sql.postgres.errors import PostgresError, State
from ringmr_node.frontends.sql.postgres.protocol.messages import utf8

MARK = "the value of the parameter "  # With its number, it stands for one whose type is to be found.
_EPOCH = date(2000, 1, 1)
_DAY_MICROSECONDS = 86_400_000_000
_CYCLE_DAYS, _CYCLE_YEARS = 146_097, 400  # The calendar repeats itself after these.
_DIGITS_MAX = 38  # Of DuckDB's decimals.
_DIMENSIONS_MAX = 6
_TRUTHS = dict.fromkeys(("t", "true", "y", "yes", "on", "1"), True) | dict.fromkeys(
    ("f", "false", "n", "no", "off", "0"), False
)
_NUMERIC_SIGNS = {0: "", 0x4000: "-"}
_NOT_NUMBERS = {0xC000: "NaN", 0xD000: "Infinity", 0xF000: "-Infinity"}
_ARRAY_PART = re.compile(r'\s*(?:([{},])|"((?:[^"\\]|\\.)*+)"|((?:[^{},"\\]|\\.)++))', re.DOTALL)
# DuckDB would not read these as PostgreSQL does: numbers, on and off, arrays, bytes, and dates with a zone
# or an era.
_NEEDS_TYPE = re.compile(rb"\s*+(?i:[+-]?[\d.]++(e[+-]?\d++)?|on|off)\s*+$|\{|\\x|\d+-\d+-\d+ ([+-]|.*BC)")


def needs_type(data: bytes | None, is_binary: bool) -> bool:
    """Otherwise a parameter of no type can be passed on as a quoted literal, which DuckDB converts."""
    return data is not None and (is_binary or _NEEDS_TYPE.match(data) is not None)


def truth(text: str) -> bool:
    return _TRUTHS[text.strip().lower()]


def array_items(text: str) -> list[Any]:
    """Of an array as text, such as {1,NULL,"a b"}. Raises ValueError if it is none."""
    stack: list[list[Any]] = [[]]
    text, at, previous = text.strip(), 0, ","
    while part := _ARRAY_PART.match(text, at):
        at, (mark, quoted, bare) = part.end(), part.groups()
        begins_item = mark not in (",", "}")
        if begins_item != (previous in ("{", ",")) and (previous, mark) != ("{", "}"):
            raise ValueError
        if mark == "{" and len(stack) <= _DIMENSIONS_MAX:
            stack.append([])
        elif mark == "{" or len(stack) == 1:
            raise ValueError
        elif mark == "}":
            stack[-2].append(stack.pop())
        elif not mark:
            item = re.sub(r"(?s)\\(.)", r"\1", bare.rstrip() if bare else quoted)
            stack[-1].append(None if bare and bare.rstrip().upper() == "NULL" else item)
        previous = mark
    if at < len(text) or len(stack) > 1 or not stack[0]:
        raise ValueError
    items: list[Any] = stack[0][0]
    return items


def bytes_in(text: str) -> bytes:
    """Raises ValueError if it is not a bytea as text."""
    if text.startswith("\\x"):
        return bytes.fromhex(text[2:])
    if not re.fullmatch(r"(?:[^\\]|\\\\|\\[0-3][0-7]{2})*+", text):
        raise ValueError
    return codecs.decode(text.encode(), "unicode_escape").encode("latin-1")


def _numeric(text: str) -> dict[str, str]:
    number = Decimal(text)
    if not number.is_finite():
        return {"type": "DOUBLE", "value": str(float(number))}
    scale = max(0, -int(number.as_tuple().exponent))
    if (digits := max(0, number.adjusted() + 1) + scale) > _DIGITS_MAX:
        raise PostgresError(State.OUT_OF_RANGE, f"a numeric parameter has more than {_DIGITS_MAX} digits")
    return {"type": f"DECIMAL({max(1, digits)},{scale})", "value": f"{number:f}"}


def _integer(text: str, kind: Type) -> int:
    number, bound = int(text), 1 << (8 * kind.size - 1)
    if number not in (range(2 * bound) if kind.name == "oid" else range(-bound, bound)):
        raise PostgresError(State.OUT_OF_RANGE, f"{text:.40} is out of range for the type {kind.shown}")
    return number


def _from_text(text: str, kind: Type) -> Any:
    match kind.name:
        case "bool":
            return truth(text)
        case "int2" | "int4" | "int8" | "oid":
            return _integer(text, kind)
        case "float4" | "float8":
            return float(text)
        case "numeric":
            return _numeric(text)
        case "bytea":
            return bytes_in(text)
        case "date" | "timestamp" | "timestamptz":
            if parts := re.fullmatch(r"(\d+-\d+-\d+)( \d.*?)?(?: [+-][\d:]+)?( BC)?(?: [+-][\d:]+)?", text):
                zoned = text.removesuffix(" BC")[len(parts[1]) :] if parts[2] else ""
                return parts[1] + (" (BC)" if parts[3] else "") + zoned
        case "interval":
            return text.replace("+", "")
    return text


def _date(days: int) -> str:
    cycles, rest = divmod(days, _CYCLE_DAYS)
    day = _EPOCH + timedelta(rest)
    return f"{day.year + cycles * _CYCLE_YEARS:04}-{day:%m-%d}"


def _time(microseconds: int) -> str:
    seconds, fraction = divmod(microseconds, 10**6)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{fraction:06}"


def _timestamp(microseconds: int) -> str:
    days, rest = divmod(microseconds, _DAY_MICROSECONDS)
    return f"{_date(days)} {_time(rest)}"


def _or_infinite(text_of: Callable[[int], str], bits: int) -> Callable[[int], str]:
    ends = {(1 << bits - 1) - 1: "infinity", -(1 << bits - 1): "-infinity"}
    return lambda number: ends.get(number) or text_of(number)


def _timetz(microseconds: int, west: int) -> str:
    return _time(microseconds) + ("-" if west > 0 else "+") + _time(abs(west) * 10**6)[:8]


def _interval(microseconds: int, days: int, months: int) -> str:
    return f"{months} months {days} days {microseconds} microseconds"


# The layout of each type of a fixed size, and what makes a value of its fields.
_FIXED: dict[str, tuple[str, Callable[..., Any]]] = {
    "bool": ("!?", bool),
    "int2": ("!h", int),
    "int4": ("!i", int),
    "int8": ("!q", int),
    "oid": ("!I", int),
    "float4": ("!f", float),
    "float8": ("!d", float),
    "date": ("!i", _or_infinite(_date, 32)),
    "time": ("!q", _time),
    "timetz": ("!qi", _timetz),
    "timestamp": ("!q", _or_infinite(_timestamp, 64)),
    "timestamptz": ("!q", _or_infinite(_timestamp, 64)),
    "interval": ("!qii", _interval),
    "uuid": ("16s", bytes.hex),
}


def _binary_numeric(data: bytes) -> dict[str, str]:
    count, weight, sign, scale = struct.unpack_from("!HhHH", data)
    if sign in _NOT_NUMBERS:
        return _numeric(_NOT_NUMBERS[sign])
    digits = "".join(f"{group:04}" for group in struct.unpack(f"!{count}H", data[8:]))
    if len(digits) != 4 * count:
        raise ValueError
    return _numeric(
        format(Decimal(f"{_NUMERIC_SIGNS[sign]}0{digits}e{4 * (weight + 1 - count)}"), f".{scale}f")
    )


def _from_binary(data: bytes, kind: Type) -> Any:
    if kind.name in _FIXED:
        layout, make = _FIXED[kind.name]
        return make(*struct.unpack(layout, data))
    match kind.name:
        case "bytea":
            return data
        case "numeric":
            return _binary_numeric(data)
        case "bit" | "varbit":
            return "".join(f"{byte:08b}" for byte in data[4:])[: struct.unpack_from("!I", data)[0]]
        case "jsonb":
            return utf8(data[1:])  # After its version.
    return utf8(data)


def _binary_array(data: bytes, element: Type) -> list[Any]:
    dimensions, _, oid = struct.unpack_from("!III", data)
    if dimensions > _DIMENSIONS_MAX or (element := BY_OID.get(oid, element)).element:
        raise ValueError
    sizes = struct.unpack_from(f"!{2 * dimensions}I", data, 12)[::2]
    items, at = list[Any](), 12 + 8 * dimensions
    while at < len(data):
        (size,) = struct.unpack_from("!i", data, at)
        start, at = at + 4, at + 4 + max(0, size)
        items.append(None if size < 0 else _from_binary(data[start:at], element))
    if at != len(data) or len(items) != (prod(sizes) if sizes else 0):
        raise ValueError
    for size in reversed(sizes[1:] if items else ()):
        items = [items[start : start + size] for start in range(0, len(items), size)]
    return items


def _converted(items: list[Any], element: Type) -> list[Any]:
    return [
        _converted(each, element)
        if isinstance(each, list)
        else None
        if each is None
        else _from_text(each, element)
        for each in items
    ]


def _value(data: bytes, kind: Type, is_binary: bool) -> Any:
    if not kind.element:
        return _from_binary(data, kind) if is_binary else _from_text(utf8(data), kind)
    element = BY_OID[kind.element]
    return _binary_array(data, element) if is_binary else _converted(array_items(utf8(data)), element)


def decoded(data: bytes | None, oid: int, is_binary: bool) -> Any:
    if oid not in BY_OID and is_binary and data is not None:
        raise PostgresError(State.NOT_SUPPORTED, f"a binary parameter of the type {oid} is not supported")
    kind = BY_OID.get(oid, TEXT)
    try:
        value = None if data is None else _value(data, kind, is_binary)
    except (ValueError, KeyError, ArithmeticError, struct.error):
        state = State.BAD_BINARY if is_binary else State.BAD_TEXT
        raise PostgresError(state, f"the parameter {data!r:.80} is no valid {kind.shown}") from None
    # Text is left to be converted as a quoted literal is, and a decimal has brought its own precision.
    if oid not in BY_OID or (value is not None and (kind.duckdb == "VARCHAR" or "numeric" in kind.name)):
        return value
    name, first = kind.duckdb, value
    while isinstance(first, list) and first and isinstance(first := first[0], list):
        name += "[]"
    return {"type": name, "value": value}
