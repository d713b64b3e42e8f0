"""A bucket's items as JSON Lines, the form in which they are exported and loaded without loss."""

import base64
from collections.abc import Callable, Iterable
from contextlib import suppress

import msgspec
from msgspec import Raw, Struct

from ringmr.data.encoding.items import BINARY, JSON, TEXT, check_item, head_for, key_from, read_head
from ringmr.errors import BadInput
from ringmr.model.buckets import Item

_ONE_LINE = bytes.maketrans(b"\r\n", b"  ")  # In JSON, these occur only between tokens.


class ItemLine(Struct, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    key: str | int
    value: Raw = Raw()
    text: str | None = None
    base64: str | None = None
    content_type: str | None = None
    link: str = ""
    etag: str = ""
    missing: bool = False


_encode_lines = msgspec.json.Encoder().encode_lines
_decode_line = msgspec.json.Decoder(ItemLine | tuple[str | int, Raw]).decode


def _line(item: Item) -> ItemLine:
    if item.body is None:
        return ItemLine(item.key, missing=True)
    head = read_head(item.head)
    line = ItemLine(item.key, link=head.link, etag=item.etag)
    line.content_type = None if head.content_type == JSON else head.content_type
    if head.is_json:
        line.value = Raw(item.body.translate(_ONE_LINE))
        return line
    with suppress(UnicodeError):
        line.text = item.body.decode() if head.charset == "utf-8" else None
    line.base64 = base64.b64encode(item.body).decode() if line.text is None else None
    return line


def lines_for(items: Iterable[Item]) -> bytes:
    return _encode_lines(map(_line, items))


def _item(text: bytes) -> Item:
    line = _decode_line(text)
    if isinstance(line, tuple):
        return Item(key_from(line[0]), b"", bytes(line[1]))
    if [bool(line.value), line.text is not None, line.base64 is not None, line.missing].count(True) != 1:
        raise ValueError("give exactly one of `value`, `text`, `base64` and `missing`")
    if line.value or line.missing:
        content_type, body = JSON, bytes(line.value) or None
    elif line.text is not None:
        charset = read_head(head_for(line.content_type or TEXT)).charset
        content_type, body = TEXT, line.text.encode(charset or "utf-8")
    else:
        content_type, body = BINARY, base64.b64decode(line.base64 or "", validate=True)
    return Item(key_from(line.key), head_for(line.content_type or content_type, line.link), body)


def _key_reader(field: str) -> Callable[[bytes], str | int]:
    try:
        document = msgspec.defstruct("Document", [("key", str | int)], rename={"key": field})
    except ValueError:  # The fast way takes no name that JSON would escape.
        return lambda text: msgspec.json.decode(
            msgspec.json.decode(text, type=dict[str, Raw])[field], type=str | int
        )
    decode = msgspec.json.Decoder(document).decode
    return lambda text: decode(text).key  # type: ignore[attr-defined]


def line_reader(field: str | None) -> Callable[[bytes], Item]:
    """With a `field`, lines are documents that have their key there."""
    key_in = _key_reader(field or "key")
    expected = "an exported item; to load documents, name their key field" if field is None else "a document"

    def read(text: bytes) -> Item:
        try:
            if field is None:
                return check_item(_item(text))
            return check_item(Item(key_from(key_in(text)), b"", text.strip()))
        except (ValueError, LookupError, msgspec.DecodeError, RecursionError) as error:
            raise BadInput(f"not {expected} ({error})") from None

    return read
