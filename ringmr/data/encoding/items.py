"""A bucket's values: between Python objects and the bytes, content type and links that are stored."""

import json
from datetime import date
from email.message import Message
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from ringmr.data.encoding.text import finite_json
from ringmr.errors import BadInput, TooLarge
from ringmr.model.buckets import VALUE_BYTES_MAX, Item, check_key

JSON = "application/json"
TEXT = "text/plain; charset=utf-8"
BINARY = "application/octet-stream"
HEAD_BYTES_MAX = 32 << 10

_skim_json = msgspec.json.Decoder(msgspec.Raw).decode
_decode_json = msgspec.json.Decoder().decode


class ItemHead(NamedTuple):
    content_type: str
    link: str  # The value of the Link header.
    is_json: bool
    charset: str | None  # If it is text.


def head_for(content_type: str, link: str = "") -> bytes:
    if not (content_type + link).isprintable() or len(content_type + link) > HEAD_BYTES_MAX:
        raise BadInput(f"a content type and links are printable, and at most {HEAD_BYTES_MAX} characters")
    return b"" if content_type == JSON and not link else f"{content_type}\n{link}".encode()


@lru_cache(maxsize=64)
def read_head(head: bytes) -> ItemHead:
    content_type, _, link = head.decode(errors="replace").partition("\n") if head else (JSON, "", "")
    parsed = Message()
    parsed["Content-Type"] = content_type
    kind = content_type.partition(";")[0].strip().lower()
    charset = parsed.get_content_charset("utf-8") if kind.startswith("text/") else None
    return ItemHead(content_type, link, kind == JSON or kind.endswith("+json"), charset)


_TEXT_HEAD, _BINARY_HEAD = head_for(TEXT), head_for(BINARY)


def check_item(item: Item) -> Item:
    check_key(item.key)
    if (body := item.body) is None:
        return item
    if len(body) > VALUE_BYTES_MAX:
        raise TooLarge(f"the value of key {item.key!r:.80} exceeds {VALUE_BYTES_MAX >> 20} MiB")
    if item.head and head_for(*read_head(item.head)[:2]) != item.head:
        raise BadInput(f"the content type of key {item.key!r:.80} is not valid")
    if not item.head or read_head(item.head).is_json:
        try:
            _skim_json(body if body.isascii() else body.decode())
        except (ValueError, msgspec.DecodeError, RecursionError) as error:
            raise BadInput(f"the value of key {item.key!r:.80} is not valid JSON: {error}") from None
    return item


def item_for(key: str, value: Any, content_type: str | None = None, link: str = "") -> Item:
    """Bytes are stored as they are, a str as text, and anything else as JSON."""
    head = b"" if content_type is None else head_for(content_type)
    try:
        if isinstance(value, bytes | bytearray | memoryview):
            head, body = _BINARY_HEAD if content_type is None else head, bytes(value)
        elif isinstance(value, str) and (content_type is None or not read_head(head).is_json):
            head = head or _TEXT_HEAD
            body = value.encode(read_head(head).charset or "utf-8")
        else:
            body = finite_json(value)
    except (TypeError, ValueError, LookupError, RecursionError) as error:
        raise BadInput(f"the value of key {key!r:.80} cannot be stored in a bucket: {error}") from None
    if len(body) > VALUE_BYTES_MAX:
        check_item(Item(key, head, body))
    return Item(check_key(key), head_for(read_head(head).content_type, link) if link else head, body)


def key_from(value: Any) -> str:
    """The key that a job's key or a record's field stands for."""
    if isinstance(value, date):
        return value.isoformat()
    return str(value) if type(value) is int else check_key(value)


def value_of(key: str, head: bytes, body: bytes) -> Any:
    """Decoded if it is JSON or text."""
    _, _, is_json, charset = read_head(head)
    try:
        if not is_json:
            return body.decode(charset) if charset else body
        try:
            return _decode_json(body)
        except msgspec.ValidationError:  # A number out of its range.
            return json.loads(body)
    except (ValueError, LookupError, RecursionError) as error:
        raise BadInput(f"the value of key {key!r:.80} cannot be decoded: {error}") from None


def json_values(listed: bytes) -> list[Any] | None:
    """JSON values with commas between, in one call. None if one of them needs `value_of`."""
    try:
        values: list[Any] = _decode_json(b"[%b]" % listed)
    except (msgspec.DecodeError, RecursionError):
        return None
    return values


def values_of(keys: list[str], heads: list[bytes], bodies: list[bytes]) -> list[Any]:
    together = None if any(heads) else json_values(b",".join(bodies))
    return together or list(map(value_of, keys, heads, bodies))
