"""JSON that stays text for as long as it can, and a bucket's values as documents."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import msgspec

from ringmr.data.documents.extended_json import binary
from ringmr.data.encoding.items import read_head
from ringmr.data.encoding.text import to_json

T = TypeVar("T")

_ITEM_BYTES = 64  # What holding one more item costs.


def array(texts: Iterable[bytes]) -> bytes:
    return b"[%b]" % b",".join(texts)


def stored_text(head: bytes, body: bytes) -> str | None:
    try:
        return body.decode(read_head(head).charset or "utf-8")
    except (ValueError, LookupError):
        return None


def document(key: str, head: bytes, body: bytes) -> bytes:
    """An object with `_id` first. One that has an `_id` of its own has both, and the later one counts."""
    name = msgspec.json.encode(key)
    if head and not read_head(head).is_json:
        text = stored_text(head, body)
        body = to_json(binary(body) if text is None else text)
    elif body.startswith(b'{"'):
        return b'{"_id":%b,%b' % (name, body[1:])
    elif (body := body.strip()).startswith(b"{"):
        members = body[1:].lstrip()
        return b'{"_id":%b%b%b' % (name, b"" if members == b"}" else b",", members)
    return b'{"_id":%b,"value":%b}' % (name, body)


def in_batches(items: Iterable[T], size_of: Callable[[T], int], bytes_max: int) -> Iterator[list[T]]:
    """Each ends with the item that takes it past `bytes_max` bytes."""
    batch, size = [], 0
    for item in items:
        batch.append(item)
        if (size := size + size_of(item) + _ITEM_BYTES) > bytes_max:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
