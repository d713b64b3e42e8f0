"""A stored value as a Riak object, with its links."""

import re
from functools import lru_cache
from urllib.parse import unquote_plus

import msgspec

from ringmr.data.encoding.items import read_head
from ringmr_node.frontends.scripts.texts import stored_text

Input = tuple[str, bytes, bytes | None, bytes]  # A key, its head and body, and its keydata or nothing.

NO_KEYDATA = b'"undefined"'  # Erlang's atom, as Riak hands it to JavaScript.

_LINK = re.compile(r'<([^<>]*)>((?:"[^"]*"|[^,"<])*)')
_TARGET = re.compile(r"(?:https?://[^/]*)?/(?:buckets/([^/]+)/keys|riak/([^/]+))/(.+)")
_TAG = re.compile(r';\s*riaktag\s*=\s*(?:"([^"]*)"|([^;\s]*))')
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


@lru_cache(maxsize=64)
def _metadata(head: bytes) -> bytes:
    return _encode({"content-type": read_head(head).content_type, "Links": links_in(head)})


def _text(key: str, head: bytes, body: bytes) -> str:
    if (text := stored_text(head, body)) is None:
        raise NotText(key)
    return text


def map_calls(bucket: str, inputs: list[Input], arg: bytes, no_keydata: bytes) -> list[bytes]:
    """The arguments of a map function for each input that exists."""
    form = b'[{"bucket":%b,"key":%b,"values":[{"metadata":%b,"data":%b}]},%b,%b]'
    name = _encode(bucket)
    return [
        form
        % (
            name,
            _encode(key),
            _metadata(head),
            _encode(_text(key, head, body) if head else body.decode()),
            keydata or no_keydata,
            arg,
        )
        for key, head, body, keydata in inputs
        if body is not None
    ]


def not_found_text(bucket: str, key: str, keydata: bytes) -> bytes:
    parts = _encode(bucket), _encode(key), keydata
    return b'{"not_found":{"bucket":%b,"key":%b,"keydata":%b}}' % parts
