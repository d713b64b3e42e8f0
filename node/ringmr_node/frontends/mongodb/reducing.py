"""Reducing and finalizing keys, and storing the results as documents. Keys and values are JSON texts."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import repeat

import msgspec

from ringmr.data.documents.extended_json import bucket_key, decoded
from ringmr.data.encoding.frames import FRAME_BYTES, Columns
from ringmr.data.encoding.items import check_item
from ringmr.data.encoding.text import to_json
from ringmr.errors import JobFailed
from ringmr.model.buckets import Item
from ringmr_node.frontends.mongodb.calls import MongoJob
from ringmr_node.frontends.scripts.script import Script, Threw, load
from ringmr_node.frontends.scripts.texts import array, document, in_batches
from ringmr_node.worker.writers import JsonText

_CALL_BYTES = 16 << 20  # A key with more values than this is reduced in parts, and the results again.


def _called(script: Script, keys: list[bytes], arguments: Iterable[bytes]) -> list[bytes]:
    results: list[bytes] = []
    calls = (b"[%b,%b]" % call for call in zip(keys, arguments, strict=True))
    try:
        for batch in in_batches(calls, len, FRAME_BYTES):
            results += script.results(batch)
    except Threw as error:
        key = keys[len(results) + error.index].decode()
        raise JobFailed(f"{script.function.name} failed on the key {key:.200}: {error}", record=key) from None
    return results


def reduced(script: Script, keys: list[bytes], groups: Iterable[Iterable[bytes]]) -> list[bytes]:
    def fitted(key: bytes, values: Iterable[bytes]) -> bytes:
        if isinstance(values, list) and len(text := array(values)) + 64 * len(values) < _CALL_BYTES:
            return text
        parts = in_batches(values, len, _CALL_BYTES)
        last = next(parts)
        for part in parts:
            last = [*_called(script, [key], [array(last)]), *part]
        return array(last)

    return _called(script, keys, map(fitted, keys, groups))


def finalized(script: Script | None, keys: list[bytes], values: list[bytes]) -> list[bytes]:
    return _called(script, keys, values) if script else values


def result_text(key: bytes, value: bytes) -> bytes:
    return b'{"_id":%b,"value":%b}' % (key, value)


def documents(keys: list[bytes], values: list[bytes], unfinalized: list[bytes] | None) -> Columns:
    """As a collection stores them. A fold needs the values as they were before `finalize`."""
    states = map(bytes.decode, unfinalized) if unfinalized else repeat("")
    return Columns(list(map(bucket_key, keys)), list(map(JsonText, map(result_text, keys, values), states)))


@contextmanager
def folder(code: bytes) -> Iterator[Callable[[Item, Item], Item]]:
    given = msgspec.msgpack.decode(code, type=MongoJob)
    reduce, finalize = load(given.reduce), load(given.finalize) if given.finalize else None

    def fold(old: Item, new: Item) -> Item:
        keys = [to_json(decoded(new.body or b"")["_id"])]
        before = to_json(decoded(document(old.key, old.head, old.body or b"")).get("value"))
        (value,) = finalized(finalize, keys, reduced(reduce, keys, [[before, new.etag.encode()]]))
        return check_item(Item(new.key, b"", result_text(keys[0], value)))

    yield fold
    for script in filter(None, (reduce, finalize)):
        script.check_scope()
