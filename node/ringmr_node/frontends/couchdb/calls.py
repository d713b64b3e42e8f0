"""What nodes ask of their workers about views."""

from ringmr.data.encoding.text import to_json
from ringmr.model.buckets import Item
from ringmr.model.limits import BATCH_CALL_SECONDS_MAX
from ringmr_node.frontends.couchdb.model import Answer, Bound, Definition, Progress, Reading, Shards
from ringmr_node.frontends.scripts.script import isolation_of
from ringmr_node.worker.protocol import R, WorkerCall


class CheckView(WorkerCall[None], frozen=True):
    definitions: dict[str, Definition]

    def isolation(self) -> str | None:
        return isolation_of(function for each in self.definitions.values() for function in each.functions)

    def run(self) -> None:
        from ringmr_node.frontends.couchdb.index.reducers import check

        check(self.definitions)


class Locate(WorkerCall[list[bytes]], frozen=True):
    bounds: list[Bound]

    def run(self) -> list[bytes]:
        from ringmr_node.frontends.couchdb.index.file import places_of

        return places_of(self.bounds)


class ViewCall(WorkerCall[R], frozen=True):
    """It may run the view's functions."""

    seconds = BATCH_CALL_SECONDS_MAX
    definition: Definition

    def isolation(self) -> str | None:
        return isolation_of(self.definition.functions)


class Refresh(ViewCall[Progress], frozen=True):
    """Work for about a second towards an index of exactly these shards."""

    doing = "updating the view"
    index: str
    database: str
    share: str  # Names the partitions that the shards are of.
    shards: Shards

    def run(self) -> Progress:
        from ringmr_node.frontends.couchdb.index.refreshing import refresh

        return refresh(self.definition, self.index, self.database, self.share, self.shards)


class Read(ViewCall[Answer | None], frozen=True):
    """None unless the index is of this share."""

    doing = "reading the view"
    index: str
    share: str
    reading: Reading
    file: str

    def run(self) -> Answer | None:
        from ringmr_node.frontends.couchdb.index.query import read

        return read(self.definition, self.index, self.share, self.reading, self.file)


class Finish(ViewCall[list[bytes]], frozen=True):
    """The rows of a reduced reply, from each group's key and every node's partial reduction."""

    doing = "reducing the view"
    groups: list[tuple[bytes, list[bytes]]]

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
        from ringmr.data.documents.extended_json import decoded
        from ringmr_node.frontends.scripts.texts import document

        texts = (
            document(each.key, each.head, each.body) if each.body is not None else None for each in self.items
        )
        documents = (to_json(text and decoded(text)) for text in texts)
        return [b'%b,"doc":%b}' % (row[:-1], each) for row, each in zip(self.rows, documents, strict=True)]
