"""MongoDB's Extended JSON: the types that JSON lacks, each written as an object such as `{"$oid": ...}`."""

import json
import math
import re
from base64 import b64decode, b64encode
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

import msgspec

from ringmr.data.encoding.text import finite_json, to_json

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_YEARS_1_TO_9999 = range(-62135596800000, 253402300800000)
MARKS = {
    *("$binary", "$code", "$date", "$dbPointer", "$maxKey", "$minKey", "$oid", "$regularExpression"),
    *("$numberDecimal", "$numberDouble", "$numberInt", "$numberLong"),
    *("$symbol", "$timestamp", "$undefined", "$uuid"),
}
_SCALARS = {str, int, bool, type(None)}
_SHAPES = bytes.maketrans(b"123456789:,[-\t\n\r", b"000000000       ")
_decode = msgspec.json.Decoder().decode


def decoded(text: bytes | msgspec.Raw) -> Any:
    try:
        return _decode(text)
    except msgspec.DecodeError:  # JavaScript's strings may hold half of a surrogate pair.
        return json.loads(bytes(text))


def _whole(value: Any) -> Any:
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) < 1e21 else value
    if isinstance(value, dict):
        return {name: _whole(member) for name, member in value.items()}
    return list(map(_whole, value)) if isinstance(value, list | tuple) else value


def key_text(key: Any) -> bytes:
    """The same for keys that JSON holds equal: 1 and 1.0, but not true."""
    return finite_json(key if type(key) is str else _whole(key))


def binary(data: bytes, subtype: int = 0) -> dict[str, Any]:
    """As Extended JSON writes it."""
    return {"$binary": {"base64": b64encode(data).decode(), "subType": f"{subtype:02x}"}}


class Long(int):
    """One that was written as `$numberLong`, which `$type` tells from an int of the same value."""


@dataclass(frozen=True, slots=True)
class Special:
    """A value that is no number, and of no type that JSON has."""

    kind: str  # As `$type` names it, or "invalid".
    content: Any  # What values of its kind compare by.
    wrapper: dict[str, Any]  # The same for equal values.


class Unsupported(ValueError):
    def __init__(self, value: Special) -> None:
        shown = json.dumps(value.wrapper, default=lambda inner: _as_json(inner, False))
        super().__init__(f"{shown:.200} is not valid Extended JSON, or its type is not supported")


def _date(milliseconds: int) -> Special:
    if milliseconds not in _YEARS_1_TO_9999:
        return Special("date", milliseconds, {"$date": {"$numberLong": str(milliseconds)}})
    text = (_EPOCH + milliseconds * _MILLISECOND).isoformat(timespec="milliseconds")
    return Special("date", milliseconds, {"$date": text.replace("+00:00", "Z")})


def _date_at(time: datetime) -> Special:
    return _date((time.replace(tzinfo=time.tzinfo or UTC) - _EPOCH) // _MILLISECOND)


def _binary(data: bytes, subtype: int) -> Special:
    return Special("binData", [len(data), subtype, data.hex()], binary(data, subtype))


def _unwrapped(members: dict[str, Any]) -> Any:
    if len(members) > 1 + ("$binary" in members and "$type" in members):
        raise ValueError
    match members:
        case {"$oid": str(digits)} if re.fullmatch("[0-9a-fA-F]{24}", digits):
            return Special("objectId", digits.lower(), {"$oid": digits.lower()})
        case {"$date": str(text)}:
            return _date_at(datetime.fromisoformat(text))
        case {"$date": int() | float() as milliseconds} if not isinstance(milliseconds, bool):
            return _date(int(milliseconds))
        case {"$numberLong": str(text)}:
            return Long(text)
        case {"$numberInt": str(text)}:
            return int(text)
        case {"$numberDouble": str(text)}:
            return float(text)
        case {"$numberDecimal": str(text)}:
            return Decimal(text) if Decimal(text).is_finite() else float(text)
        case {"$binary": {"base64": str(text), "subType": str(kind)}} | {
            "$binary": str(text),
            "$type": str(kind),
        }:
            return _binary(b64decode(text, validate=True), int(kind, 16))
        case {"$uuid": str(text)}:
            return _binary(UUID(text).bytes, 4)
        case {"$timestamp": {"t": int(seconds), "i": int(count)}}:
            return Special("timestamp", [seconds, count], {"$timestamp": {"t": seconds, "i": count}})
        case {"$regularExpression": {"pattern": str(pattern), "options": str(options)}}:
            parts = {"pattern": pattern, "options": "".join(sorted(options))}
            return Special("regex", list(parts.values()), {"$regularExpression": parts})
        case {"$minKey": 1} | {"$maxKey": 1}:
            return Special(next(iter(members))[1:], None, members)
        case {"$symbol": str(text)}:
            return text
        case {"$undefined": True}:
            return None
    raise ValueError


def _typed(members: dict[str, Any]) -> Any:
    """What cannot be read is refused only where it is used, so that it does no harm in another field."""
    if MARKS.isdisjoint(members):
        return members
    try:
        return _unwrapped(members)
    except (ValueError, ArithmeticError):
        return Special("invalid", None, members)


def typed(text: bytes) -> Any:
    """The value with numbers and Specials in place of wrappers."""
    return json.loads(text, object_hook=_typed) if b'"$' in text else decoded(text)


def _natural(value: Any) -> Any:
    if type(value) is dict:
        return {name: _natural(member) for name, member in value.items()}
    if type(value) is list:
        return list(map(_natural, value))
    if type(value) is not Special:
        return int(value) if type(value) is Long else value
    if value.kind == "date" and value.content in _YEARS_1_TO_9999:
        return _EPOCH + value.content * _MILLISECOND
    return _as_json(value.wrapper, False)


def for_python(text: bytes) -> Any:
    """With Python's own numbers and datetimes. Other types stay wrapped."""
    return _natural(typed(text)) if b'"$' in text else decoded(text)


def _simplest(number: Decimal) -> Any:
    """The same for equal numbers of any type."""
    if number.adjusted() < 21 and number == int(number):
        return int(number)
    if number == float(number):
        return float(number)
    sign, digits, _ = number.as_tuple()
    kept = "".join(map(str, digits)).rstrip("0")
    return {"$numberDecimal": str(Decimal(f"{'-' * sign}{kept}E{number.adjusted() + 1 - len(kept)}"))}


def _as_json(value: Any, is_key: bool) -> Any:
    match value:
        case str() | bool() | None:
            return value
        case int():
            return int(value)
        case float():
            return value if math.isfinite(value) else {"$numberDouble": json.dumps(value)}
        case dict():
            return {name: _as_json(member, is_key) for name, member in value.items()}
        case list() | tuple() | set() | frozenset():
            return [_as_json(each, is_key) for each in value]
        case Special(kind="invalid") if is_key:
            raise Unsupported(value)
        case Special():
            return _as_json(value.wrapper, False)
        case Decimal():
            return _simplest(value) if is_key else {"$numberDecimal": str(value)}
        case datetime():
            return _date_at(value).wrapper
        case bytes() | bytearray():
            return binary(bytes(value))
    return _as_json(value.tolist(), is_key) if hasattr(value, "tolist") else value


def _is_json(value: Any) -> bool:
    """Much faster than making a copy."""
    kind = type(value)
    if kind is dict:
        return all(map(_is_json, value.values()))
    if kind is list or kind is tuple:
        return all(map(_is_json, value))
    return kind in _SCALARS or (kind is float and math.isfinite(value))


def python_key(key: Any) -> bytes:
    """With wrappers for what JSON would turn into something else."""
    return to_json(key) if type(key) is str else key_text(key if _is_json(key) else _as_json(key, False))


def python_value(value: Any) -> bytes:
    return to_json(value if _is_json(value) else _as_json(value, False))


def has_long_digits(text: bytes) -> bool:
    """Many times faster than a regular expression."""
    return b" " + b"0" * 16 in b" " + text.translate(_SHAPES)


def has_other_spellings(text: bytes) -> bool:
    """Whether keys in it may equal keys that have another text."""
    return b'"$' in text or has_long_digits(text)


def canonical(key: bytes) -> bytes:
    """The same text for all keys that MongoDB holds equal."""
    return key_text(_as_json(typed(key), True)) if has_other_spellings(key) else key


def bucket_key(id: bytes) -> str:
    """For a canonical `_id`: a string as it is, and any other as JSON. So that 1 and "1" differ, a string
    that is JSON is too.
    """
    try:
        text = msgspec.json.decode(id, type=str)
    except msgspec.DecodeError:
        return id.decode()
    try:
        msgspec.json.decode(text, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError):
        return text
    return id.decode()
