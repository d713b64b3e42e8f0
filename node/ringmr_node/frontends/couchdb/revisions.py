"""A bucket's values as CouchDB's documents, each with a revision. Pure.

A revision is a number and a hash of the content, so every value has one, however it was written. A value
that is written as a document begins with its `_rev`, which keeps the number. That member counts only while
its hash still fits, since other writers may change the rest and leave it.
"""

import re
from contextlib import suppress

import msgspec
from msgspec import Raw
from xxhash import xxh3_128_hexdigest

from ringmr_node.frontends.scripts.texts import document

_OWN_REV = re.compile(rb'\{"_rev":"(([1-9][0-9]{0,17})-[0-9a-f]{32})",?')
_decode_members = msgspec.json.Decoder(dict[str, Raw]).decode


def rev_for(number: int, content: bytes) -> str:
    return f"{number}-{xxh3_128_hexdigest(content, number)}"


def number_of(rev: str) -> int:
    return int(rev.partition("-")[0])


def rev_of(body: bytes) -> str:
    if own := _OWN_REV.match(body):
        rev = rev_for(int(own[2]), body[own.end() :])
        return rev if rev == own[1].decode() else rev_for(int(own[2]) + 1, body)
    return rev_for(1, body)


def body_for(number: int, members: bytes) -> bytes:
    """`members` is an object with neither `_id` nor `_rev`."""
    rest = members[1:]
    return b'{"_rev":"%b"%b%b' % (rev_for(number, rest).encode(), b"" if rest == b"}" else b",", rest)


def with_names(id: str, rev: str | None, members: bytes) -> bytes:
    """The object with this `_id` and `_rev`, in place of any that it has."""
    names: dict[str, object] = {"_id": id} if rev is None else {"_id": id, "_rev": rev}
    with suppress(msgspec.DecodeError):
        return msgspec.json.encode(names | _decode_members(members) | names)
    # A name holds half of a surrogate pair. Of equal names, readers take the last.
    return b"%b,%b" % (members.rstrip()[:-1], msgspec.json.encode(names)[1:])


def document_with_rev(key: str, head: bytes, body: bytes) -> bytes:
    return with_names(key, rev_of(body), document(key, head, body))


def document_for_views(key: str, head: bytes, body: bytes) -> bytes:
    """Only a value that was written as a document shows its revision."""
    return (document_with_rev if body.startswith(b'{"_rev"') else document)(key, head, body)
