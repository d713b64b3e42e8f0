"""A stored value as a Riak object, with its links."""

import re
from functools import lru_cache
from itertools import zip_longest
from operator import itemgetter
from typing import Any
from urllib.parse import parse_qsl, unquote_plus, urlencode

import msgspec

from ringmr.data.documents.extended_json import decoded
from ringmr.data.encoding.items import JSON, read_head
from ringmr_node.frontends.scripts.texts import stored_text

Input = tuple[str, bytes, bytes | None, bytes]  # A key, its head and body, and its keydata or nothing.

NO_KEYDATA = b'"undefined"'  # Erlang's atom, as Riak hands it to JavaScript.

_LINK = re.compile(r'<([^<>]*)>((?:"[^"]*"|[^,"<])*)')
_TARGET = re.compile(r"(?:https?://[^/]*)?/(?:buckets/([^/]+)/keys|riak/([^/]+))/(.+)")
_TAG = re.compile(r';\s*riaktag\s*=\s*(?:"([^"]*)"|([^;\s]*))')
# A value's head has room only for links, so user metadata and index entries are stored as one.
_KEPT_HEADERS = "x-riak-meta-", "x-riak-index-"
_KEPT_LINK = re.compile(r'(?:, )?<data:,([^<>]*)>; rel="riak-headers"$')
_encode = msgspec.json.encode


class NotText(Exception):
    def __init__(self, key: str) -> None:
        self.key = key


def links_in(head: bytes) -> list[tuple[str, str, str]]:
    """Each a bucket, a key and a tag. Other kinds of link are no concern of a job's."""
    links = []
    for address, parameters in _LINK.findall(read_head(head).link):
        if (target := _TARGET.fullmatch(address)) and (tag := _TAG.search(parameters)):
            bucket, key, name = map(unquote_plus, (target[1] or target[2], target[3], tag[1] or tag[2] or ""))
            links.append((bucket, key, name))
    return links


def link_for(headers: list[tuple[str, str]]) -> str:
    """What is stored of a request's headers, besides the content type."""
    links = [value for name, value in headers if name.lower() == "link"]
    if kept := [(name, value) for name, value in headers if name.lower().startswith(_KEPT_HEADERS)]:
        links.append(f'<data:,{urlencode(kept, errors="surrogateescape")}>; rel="riak-headers"')
    return ", ".join(links)


def headers_in(head: bytes) -> dict[str, str]:
    """The reverse of `link_for`. Any client may have written the link, so it can name only Riak's headers."""
    headers, link = dict[str, str](), read_head(head).link
    if kept := _KEPT_LINK.search(link):
        link = link[: kept.start()]
        for name, value in parse_qsl(kept[1], keep_blank_values=True):
            if name.lower().startswith(_KEPT_HEADERS) and (name + value).isprintable() and ":" not in name:
                headers[name] = f"{headers[name]}, {value}" if name in headers else value
    return headers | {"Link": link} if link else headers


@lru_cache(maxsize=64)
def _metadata(head: bytes) -> str:
    metadata: dict[str, Any] = {"content-type": read_head(head).content_type, "Links": links_in(head)}
    if own := {n: value for n, value in headers_in(head).items() if n.lower().startswith(_KEPT_HEADERS[0])}:
        metadata["X-Riak-Meta"] = own
    return _encode(metadata).decode()


def _text(key: str, head: bytes, body: bytes) -> str:
    if (text := stored_text(head, body)) is None:
        raise NotText(key)
    return text


class MapCalls(msgspec.Struct, array_like=True):
    """A map function's arguments for some objects, as columns. Making objects is faster than parsing them."""

    bucket: str
    arg: str  # As JSON, and so are `metadata` and `keydata`.
    keys: list[str]
    texts: list[str]
    metadata: list[str]  # Empty if every object is plain JSON.
    keydata: list[str]  # Empty if no input has any. An input without any has an empty text.

    def __len__(self) -> int:
        return len(self.keys)

    def for_javascript(self) -> bytes:
        return _encode(self)

    def for_python(self) -> list[Any]:
        calls, arg = [], self.arg.encode()
        for key, text, about, keydata in zip_longest(self.keys, self.texts, self.metadata, self.keydata):
            metadata = decoded(about.encode()) if about else {"content-type": JSON, "Links": []}
            stored = {"bucket": self.bucket, "key": key, "values": [{"metadata": metadata, "data": text}]}
            calls.append((stored, decoded(keydata.encode()) if keydata else None, decoded(arg)))
        return calls


def map_calls(bucket: str, inputs: list[Input], arg: bytes) -> MapCalls:
    """For each input that exists."""
    found = [each for each in inputs if each[2] is not None]
    keys, heads, bodies, keydata = (list(map(itemgetter(at), found)) for at in range(4))
    return MapCalls(
        bucket,
        arg.decode(),
        keys,
        list(map(_text, keys, heads, bodies) if any(heads) else map(bytes.decode, bodies)),
        list(map(_metadata, heads)) if any(heads) else [],
        list(map(bytes.decode, keydata)) if any(keydata) else [],
    )


def not_found_text(bucket: str, key: str, keydata: bytes) -> bytes:
    parts = _encode(bucket), _encode(key), keydata
    return b'{"not_found":{"bucket":%b,"key":%b,"keydata":%b}}' % parts
