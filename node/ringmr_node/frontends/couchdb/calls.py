"""What nodes ask of their workers about views."""

import re

from msgspec import Struct
from xxhash import xxh3_128_hexdigest

from ringmr.data.encoding.text import to_json
from ringmr.model.buckets import Item
from ringmr.model.limits import BATCH_CALL_SECONDS_MAX
from ringmr_node.frontends.scripts.script import Dialect, Function, Language, isolation_of
from ringmr_node.worker.protocol import WorkerCall

DIALECT = Dialect(__package__)
WHOLE_KEY = 1 << 31  # As a group level.
SKIPS_SHOWN = 10  # Of the documents on which the map function failed.
HIGHEST = b"\xff"  # Above every row's place.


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


class Check(WorkerCall[None], frozen=True):
    definitions: dict[str, Definition]

    def isolation(self) -> str | None:
        return isolation_of(function for each in self.definitions.values() for function in each.functions)

    def run(self) -> None:
        from ringmr_node.frontends.couchdb.index.reducers import check

        check(self.definitions)


class Bound(Struct, frozen=True):
    key: bytes  # As JSON.
    id: str | None
    after: bool  # Whether it lies after the rows that it names, or before them.


class Locate(WorkerCall[list[bytes]], frozen=True):
    bounds: list[Bound]

    def run(self) -> list[bytes]:
        from ringmr_node.frontends.couchdb.index.file import places_of

        return places_of(self.bounds)


class Refresh(WorkerCall[Progress], frozen=True):
    """Work for about a second towards an index of exactly these shelves."""

    seconds = BATCH_CALL_SECONDS_MAX
    doing = "updating the view"
    definition: Definition
    index: str
    database: str
    share: str  # Names the partitions that the shelves are of.
    shelves: dict[int, tuple[int, int, int]]  # By number: the first seq, the end, and the seq to reach.

    def isolation(self) -> str | None:
        return isolation_of(self.definition.functions)

    def run(self) -> Progress:
        from ringmr_node.frontends.couchdb.index.refreshing import refresh

        return refresh(self)


class Read(WorkerCall[Answer | None], frozen=True):
    """None unless the index is of this share."""

    seconds = BATCH_CALL_SECONDS_MAX
    doing = "reading the view"
    definition: Definition
    index: str
    share: str
    reading: Reading
    file: str

    def isolation(self) -> str | None:
        return isolation_of(self.definition.functions)

    def run(self) -> Answer | None:
        from ringmr_node.frontends.couchdb.index.query import read

        return read(self)


class Finish(WorkerCall[list[bytes]], frozen=True):
    """The rows of a reduced reply, from each group's key and every node's partial reduction."""

    seconds = BATCH_CALL_SECONDS_MAX
    doing = "reducing the view"
    definition: Definition
    groups: list[tuple[bytes, list[bytes]]]

    def isolation(self) -> str | None:
        return isolation_of(self.definition.functions)

    def run(self) -> list[bytes]:
        from ringmr_node.frontends.couchdb.index.reducers import reducer_for

        reducer, keys = reducer_for(self.definition), [key for key, _ in self.groups]
        values = map(reducer.finish, reducer.merged(keys, [partials for _, partials in self.groups]))
        return [b'{"key":%b,"value":%b}' % row for row in zip(keys, values, strict=True)]


class Include(WorkerCall[list[bytes]], frozen=True):
    """Rows with their documents."""

    rows: list[bytes]
    items: list[Item]

    def run(self) -> list[bytes]:
        from ringmr_node.frontends.scripts.texts import decoded, document

        texts = (
            document(each.key, each.head, each.body) if each.body is not None else None for each in self.items
        )
        documents = (to_json(text and decoded(text)) for text in texts)
        return [b'%b,"doc":%b}' % (row[:-1], each) for row, each in zip(self.rows, documents, strict=True)]
