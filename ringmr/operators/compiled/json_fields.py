"""Decoding only some members of JSON objects, from text that is sure to be valid as a whole too."""

import json
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, TypedDict

import msgspec
import numpy as np

from ringmr.operators.compiled.text_kernels import strings_of
from ringmr.operators.compiled.tree import Unsuited, UnsuitedRows
from ringmr.operators.compiled.vectors import Records, Vector, lacking, listed, unboxed

ERRORS = Unsuited, ValueError, msgspec.DecodeError, RecursionError
_DIGITS = bytes(ord("0") if ord("0") <= code <= ord("9") else ord(" ") for code in range(256))
_STRIDE = 16
_LONG_NUMBER = b"0" * (4000 // _STRIDE)  # Python refuses an int of over 4,300 digits.
_DEPTH_MAX = 256
_NOT_MARKS = bytes(set(range(256)) - set(b'"[]{}'))
_NUL_TO_LINE_END = bytes.maketrans(b"\0", b"\n")


@lru_cache(16)
def _struct_decoder(fields: tuple[str, ...], may_lack: bool) -> Callable[[bytes], list[Any]]:
    names = {f"field{at}": name for at, name in enumerate(fields)}
    members: list[Any] = [(name, Any, msgspec.UNSET) if may_lack else (name, Any) for name in names]
    return msgspec.json.Decoder(msgspec.defstruct("Record", members, rename=names, gc=False)).decode_lines


@cache
def _field_reader(at: int) -> Callable[[list[Any]], list[Any]]:
    """The interpreter reads a slot that it knows the name of in half the time that `attrgetter` takes."""
    return eval(f"lambda records: [record.field{at} for record in records]")  # type: ignore[no-any-return]


@lru_cache(16)
def _dict_decoder(fields: tuple[str, ...]) -> Callable[[bytes], list[Any]]:
    kind = TypedDict("Record", dict.fromkeys(fields, Any), total=False)  # type: ignore[misc]
    return msgspec.json.Decoder(kind).decode_lines


def _decoded(decode: Callable[[bytes], list[Any]], lines: bytes, count: int) -> list[Any]:
    """A member that is skipped is not checked for its encoding, or for the length of an int."""
    if not lines.isascii():
        lines.decode()
    if _LONG_NUMBER in lines[::_STRIDE].translate(_DIGITS) or _has_deep_line(lines):
        raise Unsuited
    if len(found := decode(lines)) != count:
        raise Unsuited
    return found


def _has_deep_line(lines: bytes) -> bool:
    """Most chunks have no line that is long enough, or none with enough brackets."""
    array = np.frombuffer(lines, np.uint8)
    is_end = array == ord("\n")
    if is_end[: len(array) - len(array) % _DEPTH_MAX].reshape(-1, _DEPTH_MAX).any(1).all():
        return False
    opening = np.flatnonzero(array | 0x20 == ord("{"))  # Or "[".
    counts = np.diff(np.searchsorted(opening, np.flatnonzero(is_end)), prepend=0, append=len(opening))
    return counts.max() >= _DEPTH_MAX and _is_deep(lines)


def _is_deep(text: bytes) -> bool:
    """Then only the real reader can tell whether Python runs out of stack."""
    marks = text.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_MARKS).replace(b'""', b"")
    brackets = np.frombuffer(b"".join(marks.split(b'"')[::2]), np.uint8)
    return bool(np.where(brackets | 0x20 == ord("{"), 1, -1).cumsum().max(initial=0) >= _DEPTH_MAX)


def are_shallow(texts: Vector, *_: Vector) -> bool:
    """The condition of `json.loads`. Its own errors are left to it."""
    long = (each for each in listed(texts, 1) if type(each) in (str, bytes) and len(each) > _DEPTH_MAX)
    return not any(
        type(each) is bytes
        or (each.count("[") + each.count("{") >= _DEPTH_MAX and _is_deep(each.encode(errors="replace")))
        for each in long
    )


def dicts_in(lines: bytes, count: int, fields: tuple[str, ...]) -> list[dict[str, Any]]:
    return _decoded(_dict_decoder(fields), lines, count)


def records_in(lines: bytes, count: int, fields: tuple[str, ...]) -> Records:
    try:
        found, may_lack = _decoded(_struct_decoder(fields, False), lines, count), False
    except msgspec.ValidationError:
        found, may_lack = _decoded(_struct_decoder(fields, True), lines, count), True
    columns = {name: _field_reader(at)(found) for at, name in enumerate(fields)}
    vectors = {name: unboxed(column) for name, column in columns.items()}
    if may_lack:  # Often a field is in all of a file's records or in none.
        absent = {name: lacking(each) for name, each in vectors.items() if isinstance(each, list)}
        columns = {name: columns[name] for name in fields if name not in absent or not absent[name].all()}
        if any(absent[name].any() for name in absent.keys() & columns.keys()):
            return Records(fields, columns, may_lack=True)
    return Records(fields, {name: vectors[name] for name in columns})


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
        lines = bytes(text.as_column().packed()).translate(_NUL_TO_LINE_END)
        return records_in(lines, len(is_odd), fields.value)
    except ERRORS:
        return None
