"""JSON values as bytes that sort in a dialect's order. No value's bytes begin with another's."""

import math
import struct
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

from ringmr_node.frontends.scripts.script import library
from ringmr_node.frontends.scripts.texts import array, decoded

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


COUCHDB = Order(b"\2", b"\3", b"\4", b"\5", b"\6", b"\7", b"\10")
ERLANG = Order(b"\4", b"\3", b"\5", b"\2", b"\10", b"\7", b"\6")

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


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for each in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _strings(each)


@cache
def _duckdb() -> Any:
    database = library("duckdb").connect(config={"threads": 1, "autoinstall_known_extensions": False})
    return database.execute(
        "PREPARE sort_keys AS"
        " SELECT icu_sort_key(unnest(string_split(decode(from_hex($1::VARCHAR)), chr(0))), 'en')"
    )


def _icu(strings: list[str]) -> dict[str, bytes]:
    if not strings:
        return {}
    # As a literal, since binding a parameter loads pandas. ICU ignores U+0000 and U+0001 alike.
    joined = "\0".join([each.replace("\0", "\1") for each in strings]).encode(errors="surrogatepass")
    literal = joined.decode(errors="replace").encode().hex()
    found = _duckdb().execute(f"EXECUTE sort_keys('{literal}')").fetchall()
    return {string: bytes.fromhex(key) for string, (key,) in zip(strings, found, strict=True)}


def view_keys(texts: list[bytes]) -> list[bytes]:
    """In CouchDB's order, where strings go by ICU."""
    distinct = list(set(texts))
    values = decoded(array(distinct))
    string = _icu(list(set(_strings(values)))).__getitem__
    encoded = dict(zip(distinct, [encode(value, COUCHDB, string) for value in values], strict=True))
    return list(map(encoded.__getitem__, texts))


def group_prefix(encoded: bytes, level: int) -> bytes:
    """Of bytes that begin with a view's key: those of an array's first `level` elements, or of the key."""
    at = depth = elements = 0
    while True:
        kind, at = encoded[at : at + 1], at + 1
        if kind == COUCHDB.string:
            at = encoded.index(END, at) + 1
        elif kind == COUCHDB.number:
            at += 9 if encoded[at + 8 : at + 9] == EXACT else 17
        elif kind in (COUCHDB.array, COUCHDB.object):
            depth += 1
            continue
        elif kind == END:
            depth -= 1
        elements += depth == 1
        if depth == 0 or (elements == level and encoded.startswith(COUCHDB.array)):
            return encoded[:at]
