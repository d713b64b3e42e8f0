"""What nodes ask of their workers about views."""

from contextlib import suppress

import msgspec

from ringmr.data.encoding.text import to_json
from ringmr.errors import BadInput
from ringmr.model.buckets import Item
from ringmr.model.limits import BATCH_CALL_SECONDS_MAX
from ringmr_node.frontends.couchdb.model import Answer, Bound, Definition, Progress, Reading, Shards
from ringmr_node.frontends.scripts.script import Function, Stopped, isolation_of, load
from ringmr_node.worker.protocol import R, WorkerCall


class CheckView(WorkerCall[None], frozen=True):
    definitions: dict[str, Definition]
    validator: Function | None = None

    def isolation(self) -> str | None:
        functions = [function for each in self.definitions.values() for function in each.functions]
        return isolation_of([*functions, self.validator] if self.validator else functions)

    def run(self) -> None:
        from ringmr_node.frontends.couchdb.index.reducers import check

        check(self.definitions)
        if self.validator:
            load(self.validator)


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
    with_revs: bool

    def run(self) -> list[bytes]:
        from ringmr.data.documents.extended_json import decoded
        from ringmr_node.frontends.couchdb.revisions import document_for_views, document_with_rev

        document = document_with_rev if self.with_revs else document_for_views
        texts = (
            document(each.key, each.head, each.body) if each.body is not None else None for each in self.items
        )
        documents = (to_json(text and decoded(text)) for text in texts)
        return [b'%b,"doc":%b}' % (row[:-1], each) for row, each in zip(self.rows, documents, strict=True)]


class Validate(WorkerCall[list[tuple[str, str] | None]], frozen=True):
    """For each new document, the kind of refusal and its reason, if a `validate_doc_update` throws."""

    seconds = BATCH_CALL_SECONDS_MAX
    doing = "validating the documents"
    validators: list[Function]
    database: str
    news: list[bytes]
    olds: list[bytes | None]

    def isolation(self) -> str | None:
        return isolation_of(self.validators)

    def run(self) -> list[tuple[str, str] | None]:
        user = to_json({"db": self.database, "name": "ringmr", "roles": ["_admin"]})
        pairs = zip(self.news, self.olds, strict=True)
        calls = [b"[%b,%b,%b,{}]" % (new, old or b"null", user) for new, old in pairs]
        thrown: dict[int, str] = {}
        for validator in self.validators:
            try:
                for _, errors in load(validator).run(calls, emits=False):
                    thrown = errors | thrown
            except Stopped as error:
                raise BadInput(f"{validator.name} failed: {error}") from None
        return [_refusal(thrown[at]) if at in thrown else None for at in range(len(calls))]


def _refusal(thrown: str) -> tuple[str, str]:
    """Such a function throws `{forbidden: reason}` or `{unauthorized: reason}`."""
    with suppress(msgspec.DecodeError, ValueError):
        ((kind, reason),) = msgspec.json.decode(thrown, type=dict[str, str]).items()
        return kind, reason
    return "forbidden", thrown
