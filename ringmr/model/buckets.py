"""What clients, nodes and workers say about buckets: names, limits, choices of keys, and requests."""

import re
from typing import Literal
from urllib.parse import parse_qsl, quote, urlencode

import msgspec
from msgspec import Struct

from ringmr.errors import BadInput, KeyTooLong
from ringmr.model.manifest import check_name

PREFIX = "bucket:"
KEY_BYTES_MAX = 4096  # As UTF-8. A longer key is refused with 414.
VALUE_BYTES_MAX = 32 << 20  # A larger value is refused with 413.
BATCH_KEYS = 8192  # Keys are read and written so many at a time,
BATCH_BYTES = 4 << 20  # or until their values pass this.

OutMode = Literal["replace", "merge", "reduce"]


class Item(Struct, array_like=True, gc=False):
    """A key with its value as it is stored. `encoding/items.py` reads and writes heads and bodies."""

    key: str
    head: bytes  # The content type and the links. Empty for plain JSON.
    body: bytes | None  # None where the key is absent, or is to be deleted.
    etag: str = ""


class Write(Struct, frozen=True):
    """One write that may be sent to several nodes, and still takes effect at most once."""

    item: Item
    id: str
    since: int  # A version that the key had reached before the first send.
    if_match: str | None = None
    if_none_match: str | None = None


class Written(Struct, frozen=True):
    etag: str = ""
    too_late: int | None = None  # The key's version, if it is too far past `since`. This send did nothing.


class Page(Struct, frozen=True):
    items: list[Item]
    rest: str | None  # The key to start the next page at.


class BucketInfo(Struct, frozen=True):
    name: str
    keys: int
    size: int  # Of the values, in bytes.


class Selection(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Some of a bucket's keys: those that meet every condition given."""

    prefix: str = ""
    start: str = ""
    end: str | None = None  # The first key that is left out.
    pattern: str | None = None  # A regular expression, found anywhere in the key.
    keys: list[str] | None = None

    def checked(self) -> "Selection":
        for key in (self.prefix, self.start.removesuffix("\0"), self.end or "", *(self.keys or ())):
            check_key(key)
        try:
            re.compile(self.pattern or "")
        except (re.error, OverflowError, RecursionError) as error:
            raise BadInput(f"the pattern {self.pattern!r:.80} is not valid: {error}") from None
        return self

    @property
    def bounds(self) -> tuple[str, str | None]:
        """The first key of the range, and the first one after it."""
        ends = [] if self.end is None else [self.end]
        if stem := self.prefix.rstrip("\U0010ffff"):
            ends.append(stem[:-1] + ("\ue000" if stem[-1] == "\ud7ff" else chr(ord(stem[-1]) + 1)))
        return max(self.start, self.prefix), min(ends, default=None)

    def among(self, keys: list[str]) -> list[str]:
        """Those in the range that match the pattern."""
        start, end = self.bounds
        if start or end is not None:
            keys = [key for key in keys if start <= key and (end is None or key < end)]
        return keys if self.pattern is None else list(filter(re.compile(self.pattern).search, keys))


def check_key(key: str) -> str:
    if not isinstance(key, str):
        raise BadInput(f"a bucket's keys are text, not {key!r:.80}")
    try:
        size = len(key) if key.isascii() else len(key.encode())
    except UnicodeError:
        raise BadInput(f"the key {key!r:.80} is not valid Unicode") from None
    if size > KEY_BYTES_MAX:
        raise KeyTooLong(f"the key {key!r:.40}... has {size} bytes; the limit is {KEY_BYTES_MAX}")
    return key


def check_bucket(name: str) -> str:
    if "?" in check_name(name):
        raise BadInput(f"{name!r:.80} cannot name a bucket: it has a '?'")
    return name


def reference(name: str, selection: Selection) -> str:
    """How a job's input names some keys of a bucket: `bucket:NAME?prefix=a`."""
    fields = msgspec.to_builtins(selection.checked())
    if "keys" in fields:
        fields["keys"] = msgspec.json.encode(fields["keys"])
    return f"{PREFIX}{check_bucket(name)}{'?' if fields else ''}{urlencode(fields, quote_via=quote)}"


def parse_reference(text: str) -> tuple[str, Selection]:
    name, _, query = text.removeprefix(PREFIX).partition("?")
    try:
        # A '+' in a pattern or a key is more likely meant as it stands than as a space.
        pairs = parse_qsl(
            query.replace("+", "%2B"), keep_blank_values=True, strict_parsing=True, errors="strict"
        )
        fields: dict[str, object] = {field: value for field, value in pairs if field not in ("key", "keys")}
        if not {"key", "keys"}.isdisjoint(dict(pairs)):
            lists = [msgspec.json.decode(value, type=list[str]) for field, value in pairs if field == "keys"]
            fields["keys"] = [value for field, value in pairs if field == "key"] + [
                k for each in lists for k in each
            ]
        return check_bucket(name), msgspec.convert(fields, Selection).checked()
    except (ValueError, msgspec.DecodeError) as error:
        raise BadInput(
            f"{text!r:.100} is not valid ({error}); choose keys with prefix=, start=, end=, pattern= or key="
        ) from None
