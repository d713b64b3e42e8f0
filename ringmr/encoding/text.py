"""Pairs as lines for people and other programs: JSON Lines, or tab-separated text."""

import json
import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

import msgspec

_NEEDS_ESCAPE = re.compile(r"[\\\t\n\r]")
_ESCAPES = str.maketrans({"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"})


def from_numpy(value: Any) -> Any:
    """`tolist`, which makes times in nanoseconds ints. Here they are Python's times, or text if finer."""
    if type(value).__module__ == "numpy" and value.dtype.str.endswith("[ns]"):
        coarse = value.astype(value.dtype.str.replace("[ns]", "[us]"))
        value = coarse if ((coarse == value) | (value != value)).all() else value.astype("U40")
    return value.tolist()


def _nearest(value: Any) -> Any:
    """The closest thing that JSON has."""
    if hasattr(value, "tolist"):
        return from_numpy(value)
    for base in (str, int, float):
        if isinstance(value, base):
            return base(value)
    return dict(value) if isinstance(value, Mapping) else repr(value)


_encoder = msgspec.json.Encoder(enc_hook=_nearest, decimal_format="number")


def _with_text_keys(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {k if type(k) is str else to_json(k).decode(): _with_text_keys(v) for k, v in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return list(map(_with_text_keys, value))
    if isinstance(value, Decimal) and not value.is_finite():
        return None
    return value if isinstance(value, str) else json.loads(_encoder.encode(value))


def to_json(value: Any) -> bytes:
    try:
        return _encoder.encode(value)
    except (TypeError, ValueError):  # A dict with tuple keys, a lone surrogate, or a Decimal's NaN.
        return json.dumps(_with_text_keys(value), separators=(",", ":")).encode()


def json_lines(keys: list[Any], values: list[Any]) -> bytes:
    try:
        return _encoder.encode_lines(zip(keys, values, strict=True))
    except (TypeError, ValueError):
        return b"".join(to_json(pair) + b"\n" for pair in zip(keys, values, strict=True))


def text_field(value: Any) -> str:
    if isinstance(value, str):
        return value.translate(_ESCAPES)
    if isinstance(value, list | tuple | dict | set | frozenset | bool | None):
        return to_json(value).decode()
    return str(value).translate(_ESCAPES)


def _fields(column: list[Any]) -> Iterable[str]:
    kinds = set(map(type, column))
    if kinds == {str} and not _NEEDS_ESCAPE.search("".join(column)):
        return column
    return map(str if kinds <= {int, float} else text_field, column)


def value_lines(values: list[Any], as_json: bool) -> bytes:
    """Records that have no keys. As text, a line stays as it is."""
    if not as_json:
        lines = (each if type(each) is str and "\n" not in each else text_field(each) for each in values)
        return "\n".join([*lines, ""]).encode(errors="backslashreplace")
    try:
        return _encoder.encode_lines(values)
    except (TypeError, ValueError):
        return b"".join(to_json(value) + b"\n" for value in values)


def text_lines(keys: list[Any], values: list[Any]) -> bytes:
    lines = [*map("\t".join, zip(_fields(keys), _fields(values), strict=True)), ""]
    return "\n".join(lines).encode(errors="backslashreplace")
