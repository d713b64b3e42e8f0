"""A view's keys as bytes that sort in CouchDB's order."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from ringmr.data.documents.extended_json import decoded
from ringmr_node.frontends.scripts.collation import END, EXACT, Order, encode
from ringmr_node.frontends.scripts.script import library
from ringmr_node.frontends.scripts.texts import array

COUCHDB = Order(b"\2", b"\3", b"\4", b"\5", b"\6", b"\7", b"\10")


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
        if depth == 1:
            elements += 1
        if depth == 0 or (elements == level and encoded.startswith(COUCHDB.array)):
            return encoded[:at]
