"""Decoding a request's JSON or msgpack, within the limit on nesting."""

import gc
import re
from typing import Any

import msgspec

from ringmr.errors import BadInput
from ringmr.model.limits import NESTING_MAX

_STRING = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"')
_CONTAINERS = (dict, list, tuple, msgspec.Struct)
_SQUARED = bytes.maketrans(b"{}", b"[]")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))


def _too_deep(what: str) -> BadInput:
    return BadInput(f"{what} is nested more than {NESTING_MAX} deep")


def from_json(text: bytes | msgspec.Raw, kind: Any, what: str) -> Any:
    """The checks are on the text, since parts of it may stay text."""
    text = bytes(text)
    try:
        text.decode()
        value = msgspec.json.decode(text, type=kind)
    except RecursionError:
        raise _too_deep(what) from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise BadInput(f"{what} is not valid: {error}") from None
    if text.count(b"[") + text.count(b"{") > NESTING_MAX:
        brackets = _STRING.sub(b"", text).translate(_SQUARED, _NOT_BRACKETS)
        for _ in range(NESTING_MAX):
            brackets = brackets.replace(b"[]", b"")  # The innermost level.
        if brackets:
            raise _too_deep(what)
    return value


def from_msgpack(data: bytes, kind: Any, what: str) -> Any:
    try:
        value = msgspec.msgpack.decode(data, type=kind)
    except RecursionError:
        raise _too_deep(what) from None
    except (msgspec.DecodeError, UnicodeError, TypeError, OverflowError) as error:
        raise BadInput(f"{what} is not valid: {error}") from None
    level = [value]
    for _ in range(NESTING_MAX + 1):
        # The collector lists what containers hold at the speed of C.
        if not (level := [each for each in level if isinstance(each, _CONTAINERS)]):
            return value
        level = gc.get_referents(*level)
    raise _too_deep(what)
