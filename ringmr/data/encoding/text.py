"""Values as lines for other programs: JSON Lines, or tab-separated text.

A value is written whole or refused. Only `text_field`, which is for people, falls back on a repr.
"""

import dataclasses
import json
import math
import re
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from itertools import chain
from numbers import Number
from pathlib import PurePath
from typing import Any
from uuid import UUID

import msgspec

from ringmr.errors import BadInput

ESCAPED = "\\\t\n\r"  # In a line with tabs between.
_ESCAPES = str.maketrans({"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"})
_SCALARS = frozenset({str, int, float, bool, bytes, type(None), Decimal, date, datetime, time, timedelta})
_SEQUENCES = frozenset({list, tuple, set, frozenset})
BUILTINS = _SCALARS | _SEQUENCES | {dict}
_NEEDS_A_COPY = (
    TypeError,
    ValueError,
    RecursionError,
)  # What msgspec raises; `_encodable` mends or names it.
_KEPT = (bytes, Decimal, date, datetime, time, timedelta)
_CONVERSIONS: list[tuple[Any, Callable[[Any], Any]]] = [
    (str, str.__str__),
    (int, int.__int__),
    (float, float.__float__),
    (Decimal, Decimal),
    (bytes | bytearray | memoryview, bytes),
    (list | set | frozenset | deque | range, list),
    (UUID | PurePath | IPv4Address | IPv6Address | IPv4Network | IPv6Network, str),
    (Mapping, dict),
    (msgspec.Struct, lambda value: msgspec.to_builtins(value, builtin_types=_KEPT, enc_hook=_converted)),
    (datetime, lambda value: datetime.combine(value.date(), value.timetz())),
    (date, lambda value: date(value.year, value.month, value.day)),
    (timedelta, lambda value: timedelta(value.days, value.seconds, value.microseconds)),
]
_ADVICE = {
    "DataFrame": "yield its rows, as flat_map(lambda frame: frame.to_dict('records')) does",
    "Series": "yield series.to_dict(), or series.tolist() to leave its labels out",
    "Table": "yield its rows, as flat_map(lambda table: table.to_pylist()) does",
}

_has_numeric_name = re.compile(rb'"[-\d][^"]*":').search


class Unwritable(BadInput, ValueError):
    """The format has no faithful form for a value."""


def from_numpy(value: Any) -> Any:
    """`tolist`, which makes ints of the times that Python has no type for. Here they are text."""
    plain = value.tolist()
    if type(value).__module__ != "numpy" or value.dtype.kind not in "mM" or not isinstance(plain, int | list):
        return plain
    coarse = value.astype(re.sub(r"\[\d*[npfa]s\]", "[us]", value.dtype.str))
    is_whole = ((coarse == value) | (value != value)).all()
    if is_whole and int not in set(map(type, coarse.ravel().tolist())):
        return coarse.tolist()
    return value.astype("U48").tolist()


def builtin(value: Any) -> Any:
    """The same value in one of Python's own types, or else the value itself. Its members stay as they are."""
    kind = type(value)
    if kind in BUILTINS or isinstance(value, tuple | type):
        return value
    if isinstance(value, Enum):
        return builtin(value.value)
    if kind.__module__.partition(".")[0] == "pandas":
        if kind.__name__ in ("NAType", "NaTType"):
            return None
        if kind.__name__ in ("Timestamp", "Timedelta") and value.to_numpy().dtype.str.endswith("[ns]"):
            return value.isoformat() if value.value % 1000 else builtin(value.as_unit("us"))
        if kind.__name__ == "Series" and list(value.index) != list(range(len(value))):
            return value
    if hasattr(kind, "tolist"):
        return from_numpy(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(kind, "__attrs_attrs__"):
        return {field.name: getattr(value, field.name) for field in kind.__attrs_attrs__}
    return next((convert(value) for base, convert in _CONVERSIONS if isinstance(value, base)), value)


def _converted(value: Any) -> Any:
    if type(plain := builtin(value)) is type(value):
        raise _unwritable(value)
    return plain


_encoder = msgspec.json.Encoder(enc_hook=_converted, decimal_format="number")


def _unwritable(value: Any) -> Unwritable:
    name = type(value).__name__
    advice = _ADVICE.get(name, "turn it into text, a number, a list or a dict in the job")
    return Unwritable(f"a value of the type {name} cannot be written as text, JSON or a table; {advice}")


def _is_encoded_exactly(values: list[Any], text: bytes) -> bool:
    """msgspec writes null for NaN and infinity, and the same name for the keys 1 and "1"."""
    has_null = b"null" in text
    if not has_null and b"{" not in text:
        return True
    while values:  # A level at a time, so that a value costs no Python call.
        kinds = set(map(type, values))
        if not kinds <= BUILTINS | {UUID, msgspec.Raw}:
            return False
        if has_null and float in kinds and not math.isfinite(sum(filter(float.__instancecheck__, values))):
            return False
        dicts = _of_kinds(values, kinds, {dict})
        if len(set(map(type, set().union(*dicts)))) > 1:
            return False
        members = chain(_of_kinds(values, kinds, _SEQUENCES), map(dict.values, dicts))
        values = list(chain.from_iterable(members))
    return True


def _of_kinds(values: list[Any], kinds: set[type], wanted: set[type] | frozenset[type]) -> list[Any]:
    if kinds.isdisjoint(wanted):
        return []
    return values if kinds <= wanted else [value for value in values if type(value) in wanted]


def _encodable(value: Any, non_finite: Callable[[float], str]) -> Any:
    """A copy that msgspec writes exactly."""
    value = builtin(value)
    kind = type(value)
    if kind is str:
        return value if _is_unicode(value) else msgspec.Raw(json.dumps(value))
    if (kind is float and not math.isfinite(value)) or (kind is Decimal and not value.is_finite()):
        return msgspec.Raw(non_finite(math.nan if kind is Decimal and value.is_nan() else float(value)))
    if kind in _SCALARS or kind is msgspec.Raw:
        return value
    if kind in _SEQUENCES or isinstance(value, tuple):
        if set(map(type, value)) <= {int, float} and all(-math.inf < each < math.inf for each in value):
            return value
        return [_encodable(each, non_finite) for each in value]
    if kind is not dict:
        raise _unwritable(value)
    keys: dict[str, Any] = {}
    for key in value:
        if (name := key if type(key) is str else _name_of(key)) in keys:
            raise Unwritable(
                f"a dict has the keys {keys[name]!r:.80} and {key!r:.80}, which are the same in JSON; "
                "make its keys distinct strings"
            )
        keys[name] = key
    fields = {name: _encodable(each, non_finite) for name, each in zip(keys, value.values(), strict=True)}
    if _is_unicode("".join(fields)):
        return fields
    members = (b"%b:%b" % (json.dumps(name).encode(), _encoder.encode(each)) for name, each in fields.items())
    return msgspec.Raw(b"{%b}" % b",".join(members))


def _name_of(key: Any) -> str:
    text = exact_json(key).decode()
    name: str = json.loads(text) if text.startswith('"') else text
    return name


def _is_unicode(text: str) -> bool:
    return text.isascii() or not re.search("[\ud800-\udfff]", text)


def _encoded(encode: Callable[[Any], bytes], value: Any, non_finite: Callable[[float], str]) -> bytes:
    try:
        text = encode(value)
        if _is_encoded_exactly([value], text):
            return text
    except _NEEDS_A_COPY:
        pass
    try:
        return encode(_encodable(value, non_finite))
    except RecursionError:
        raise Unwritable("a value that contains itself, or is nested so deeply, cannot be written") from None


def exact_json(value: Any) -> bytes:
    """With NaN, Infinity and -Infinity, as Python's `json` writes and reads them."""
    return _encoded(_encoder.encode, value, json.dumps)


def strict_json(value: Any) -> bytes:
    """For parsers that keep to the standard: "NaN", "Infinity" and "-Infinity" are strings."""
    return _encoded(_encoder.encode, value, lambda number: f'"{json.dumps(number)}"')


def to_json(value: Any) -> bytes:
    """As JavaScript writes it: NaN and infinity are null."""
    try:
        text = _encoder.encode(value)
        if type(value) not in BUILTINS or not _has_numeric_name(text):
            return text
    except _NEEDS_A_COPY:
        pass
    return _encoded(_encoder.encode, value, lambda _: "null")


def finite_json(value: Any) -> bytes:
    """For what is stored as JSON: NaN and infinity are refused."""
    try:
        text = _encoder.encode(value)
        if not (b"null" in text or b"NaN" in text or b"Inf" in text or _has_numeric_name(text)):
            return text
    except _NEEDS_A_COPY:
        pass
    return _encoded(_encoder.encode, value, _refuse_non_finite)


def _refuse_non_finite(number: float) -> str:
    raise Unwritable("JSON has no NaN or infinity")


def json_lines(keys: list[Any], values: list[Any]) -> bytes:
    try:
        text = _encoder.encode_lines(zip(keys, values, strict=True))
        doubtful = (column for column in (keys, values) if not set(map(type, column)) <= {str, int})
        if all(_is_encoded_exactly(column, text) for column in doubtful):
            return text
    except _NEEDS_A_COPY:
        pass
    return value_lines(list(zip(keys, values, strict=True)), as_json=True)


def as_text(value: Any) -> str | bytes:
    """Text and bytes as they are, numbers and times as Python prints them, and the rest as JSON."""
    value = builtin(value)
    if isinstance(value, str | bytes):
        return value
    if isinstance(value, Number | date | time | timedelta) and not isinstance(value, bool):
        return str(value)
    return exact_json(value).decode()


def utf8(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise lone_surrogate(error) from None


def lone_surrogate(error: UnicodeEncodeError) -> Unwritable:
    around = error.object[max(0, error.start - 20) : error.end + 20]
    return Unwritable(f"the text {around!a} has a lone surrogate, which UTF-8 cannot hold; write JSON Lines")


def _field(value: Any) -> bytes:
    """A key or a value in a line with tabs between."""
    value = builtin(value)
    if isinstance(value, bytes):
        return value.decode("latin-1").translate(_ESCAPES).encode("latin-1")
    text = value.translate(_ESCAPES) if isinstance(value, str) else as_text(value)
    assert isinstance(text, str)
    return text.encode(errors="backslashreplace")


def text_field(value: Any) -> str:
    """On one line, for a person to look at."""
    try:
        return repr(value) if isinstance(value, bytes) else _field(value).decode()
    except ValueError:
        return repr(value).translate(_ESCAPES)


def _texts(column: list[Any], kinds: set[type]) -> Iterable[str] | None:
    """`as_text` of a whole column at once, if it has only strings, only numbers or only containers."""
    if kinds == {str}:
        return column
    if kinds <= {int, float}:
        return map(str, column)
    if kinds <= _SEQUENCES | {dict, bool, type(None)}:
        return value_lines(column, as_json=True).decode().split("\n")[:-1]
    return None


def _fields(column: list[Any]) -> Iterable[str] | None:
    kinds = set(map(type, column))
    if kinds == {str} and any(map("".join(column).__contains__, ESCAPED)):  # A regex is many times slower.
        return (each.translate(_ESCAPES) for each in column)
    return _texts(column, kinds)


def _line(value: Any) -> bytes:
    text = as_text(value)
    line = utf8(text) if isinstance(text, str) else text
    if b"\n" in line or b"\r" in line:
        raise Unwritable(
            f"the value {text!r:.80} has a line break, so it cannot be one line of text; "
            "write JSON Lines or CSV, or split it with flat_map(str.splitlines)"
        )
    return line


def value_lines(values: list[Any], as_json: bool) -> bytes:
    """Records that have no keys. As text, each is a line as it stands."""
    if as_json:
        return _encoded(_encoder.encode_lines, values, json.dumps)
    if (texts := _texts(values, set(map(type, values)))) is not None:
        text = "\n".join([*texts, ""])
        if text.count("\n") == len(values) and "\r" not in text:
            return utf8(text)
    return b"\n".join([*map(_line, values), b""])


def text_lines(keys: list[Any], values: list[Any]) -> bytes:
    left, right = _fields(keys), _fields(values)
    if left is None or right is None:
        return b"".join(map(b"%b\t%b\n".__mod__, zip(map(_field, keys), map(_field, values), strict=True)))
    parts = ["", "\t", "", "\n"] * len(keys)
    parts[::4], parts[2::4] = left, right
    return "".join(parts).encode(errors="backslashreplace")
