"""A view's definition, a query of its index, and the answer. Nodes and workers share these."""

import re

from msgspec import Struct
from xxhash import xxh3_128_hexdigest

from ringmr.data.encoding.text import to_json
from ringmr_node.frontends.scripts.script import Dialect, Function, Language

DIALECT = Dialect(__package__)
WHOLE_KEY = 1 << 31  # As a group level.
SKIPS_SHOWN = 10  # Of the documents on which the map function failed.
HIGHEST = b"\xff"  # Above every row's place.

Shards = dict[int, tuple[int, int, int]]  # By number: the first seq, the end, and the seq to reach.


class Definition(Struct, frozen=True):
    language: Language
    map: str
    reduce: str | None = None
    modules: bytes = b"{}"  # For `require`, as JSON.

    @property
    def signature(self) -> str:
        return xxh3_128_hexdigest(to_json(self))

    @property
    def built_in(self) -> str | None:
        """The reducer's name, if it is no function. As in CouchDB, text may follow the name."""
        found = re.match(r"\s*(_\w*+)(?!\s*=)", self.reduce or "")
        return found[1] if found else None

    @property
    def functions(self) -> list[Function]:
        reduce = [self.function("reduce", self.reduce)] if self.reduce and not self.built_in else []
        return [self.function("map", self.map), *reduce]

    def function(self, role: str, source: str) -> Function:
        return Function(f"the {role} function", self.language, source, DIALECT, b'{"_lib":%b}' % self.modules)


class Reading(Struct, frozen=True):
    ranges: list[tuple[bytes, bytes]]  # Of places: the first, and the first that is left out.
    descending: bool = False
    group_level: int | None = None  # None for the rows themselves, and 0 to reduce them all to one.
    limit: int | None = None
    include_docs: bool = False
    with_revs: bool = False  # Whether every included document shows its revision.


class Row(Struct, array_like=True, gc=False):
    order: bytes  # Where it belongs in the reply. The same on every node for a group.
    text: bytes  # The row, or a group's key.
    more: bytes = b""  # A group's partial reduction, or the id of the document to include.


class Skips(Struct, frozen=True):
    count: int
    first: list[tuple[str, str]]  # Keys, each with the error.


class Answer(Struct, frozen=True):
    """One node's share. What does not fit is in pages of a file there, from the same state of the index."""

    total: int
    offset: int
    skips: Skips
    rows: list[Row]
    pages: list[tuple[int, int]]


class Progress(Struct, frozen=True):
    done: bool
    reached: dict[int, int]  # By shard: every change up to this seq is in the index.
    log: list[str]


class Bound(Struct, frozen=True):
    key: bytes  # As JSON.
    id: str | None
    after: bool  # Whether it lies after the rows that it names, or before them.
