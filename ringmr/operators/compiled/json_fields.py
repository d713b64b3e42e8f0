"""Decoding only some members of JSON objects, from text that is sure to be valid as a whole too."""

import json
from collections.abc import Callable
from functools import lru_cache
from operator import attrgetter
from typing import Any, TypedDict

import msgspec
import numpy as np

from ringmr.operators.compiled.text_kernels import strings_of
from ringmr.operators.compiled.tree import Unsuited, UnsuitedRows
from ringmr.operators.compiled.vectors import Records, Vector

ERRORS = Unsuited, ValueError, msgspec.DecodeError, RecursionError
_DIGITS = bytes(ord("0") if ord("0") <= code <= ord("9") else ord(" ") for code in range(256))
_STRIDE = 16
_LONG_NUMBER = b"0" * (4000 // _STRIDE)  # Python refuses an int of over 4,300 digits.
_NUL_TO_LINE_END = bytes.maketrans(b"\0", b"\n")


@lru_cache(16)
def _struct_decoder(fields: tuple[str, ...], may_lack: bool) -> Callable[[bytes], list[Any]]:
    names = {f"field{at}": name for at, name in enumerate(fields)}
    members: list[Any] = [(name, Any, msgspec.UNSET) if may_lack else (name, Any) for name in names]
    return msgspec.json.Decoder(msgspec.defstruct("Record", members, rename=names, gc=False)).decode_lines


@lru_cache(16)
def _dict_decoder(fields: tuple[str, ...]) -> Callable[[bytes], list[Any]]:
    kind = TypedDict("Record", dict.fromkeys(fields, Any), total=False)  # type: ignore[misc]
    return msgspec.json.Decoder(kind).decode_lines


def _decoded(decode: Callable[[bytes], list[Any]], lines: bytes, count: int) -> list[Any]:
    """A member that is skipped is not checked for its encoding, or for the length of an int."""
    if not lines.isascii():
        lines.decode()
    if _LONG_NUMBER in lines[::_STRIDE].translate(_DIGITS) or len(found := decode(lines)) != count:
        raise Unsuited
    return found


def dicts_in(lines: bytes, count: int, fields: tuple[str, ...]) -> list[dict[str, Any]]:
    return _decoded(_dict_decoder(fields), lines, count)


def records_in(lines: bytes, count: int, fields: tuple[str, ...]) -> Records:
    try:
        found, may_lack = _decoded(_struct_decoder(fields, False), lines, count), False
    except msgspec.ValidationError:
        found, may_lack = _decoded(_struct_decoder(fields, True), lines, count), True
    columns = {name: list(map(attrgetter(f"field{at}"), found)) for at, name in enumerate(fields)}
    return Records(fields, columns, may_lack)


def loads(text: Any, fields: tuple[str, ...]) -> Any:
    return json.loads(text)


def loaded(given: Vector, fields: Vector) -> Vector | None:
    """The kernel of `json.loads`, where only these fields of its result are read."""
    if not (text := strings_of(given)):
        return None
    # With a brace at each end, no string can finish a value that the one before it began.
    first, last = text.buffer.array.take(text.starts), text.buffer.array.take(text.ends - 1)
    is_odd = (text.sizes < 2) | (first != ord("{")) | (last != ord("}"))
    if odd := np.count_nonzero(is_odd):
        if 8 * odd > len(is_odd):
            return None
        raise UnsuitedRows(is_odd)
    try:
        lines = bytes(text.as_column().buffer).translate(_NUL_TO_LINE_END)
        return records_in(lines, len(is_odd), fields.value)
    except ERRORS:
        return None
