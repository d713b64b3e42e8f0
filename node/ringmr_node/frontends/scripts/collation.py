"""JSON values as bytes that sort in a dialect's order. No value's bytes begin with another's."""

import math
import struct
from collections.abc import Callable
from typing import Any, NamedTuple

END = b"\0"  # Of a string, an array or an object.
EXACT = b"\x80"
_SIGN = 1 << 63
_pack = struct.Struct(">d").pack


class Order(NamedTuple):
    """The first byte for each type."""

    null: bytes
    false: bytes
    true: bytes
    number: bytes
    string: bytes
    array: bytes
    object: bytes


_INVERSE = bytes(range(255, -1, -1))


def reversing(encoded: bytes) -> bytes:
    """Bytes that sort the other way round."""
    return encoded.translate(_INVERSE)


def by_code_point(text: str) -> bytes:
    return text.encode(errors="surrogatepass").replace(b"\1", b"\1\2").replace(b"\0", b"\1\1")


def double(number: float) -> bytes:
    bits = int.from_bytes(_pack(number + 0.0))
    return (bits ^ (2 * _SIGN - 1) if bits & _SIGN else bits | _SIGN).to_bytes(8)


def _number(number: float) -> bytes:
    """The nearest double, and then how far an integer is from that."""
    if abs(number) >= 1 << 1023 and isinstance(number, int):
        number = math.inf if number > 0 else -math.inf
    if (nearest := float(number)) == number:
        return double(nearest) + EXACT
    return double(nearest) + (b"\x7f" if number < nearest else b"\x81") + double(number - int(nearest))


def encode(value: Any, order: Order, string: Callable[[str], bytes] = by_code_point) -> bytes:
    if isinstance(value, str):
        return order.string + string(value) + END
    if value is None or isinstance(value, bool):
        return order.null if value is None else order.true if value else order.false
    if isinstance(value, list):
        return order.array + b"".join([encode(each, order, string) for each in value]) + END
    if not isinstance(value, dict):
        return order.number + _number(value)
    members = [encode(each, order, string) for member in value.items() for each in member]
    return order.object + b"".join(members) + END
