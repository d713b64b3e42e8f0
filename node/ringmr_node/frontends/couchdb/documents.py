"""A database: a bucket's values and its design documents, read and written by id and revision."""

from dataclasses import dataclass
from typing import NamedTuple

import msgspec
from msgspec import Raw, Struct

from ringmr.data.encoding.items import check_item
from ringmr.errors import BadInput, Conflict, Forbidden, NotFound, RingError, TooLarge, Unauthorized
from ringmr.model.buckets import Item, check_key
from ringmr.model.limits import DESIGN_BYTES_MAX
from ringmr_node.frontends.couchdb import requests
from ringmr_node.frontends.couchdb.calls import CheckView, Validate
from ringmr_node.frontends.couchdb.designs import Design
from ringmr_node.frontends.couchdb.errors import called, conflict, named
from ringmr_node.frontends.couchdb.frontend import Views
from ringmr_node.frontends.couchdb.revisions import (
    body_for,
    document_with_rev,
    number_of,
    rev_for,
    rev_of,
    with_names,
)
from ringmr_node.node import Node
from ringmr_node.store.buckets.catalog import no_such_bucket
from ringmr_node.store.registers.storage import Entry, Register
from ringmr_node.store.registers.updates import Change
from ringmr_node.web.decoding import from_json

DESIGN = "_design/"
# What a reader may have been given with a document, and sends back with it.
_PASSED_OVER = {"_revisions", "_revs_info", "_conflicts", "_deleted_conflicts", "_local_seq"}
_VALIDATED_MAX = 256  # Documents in one call of a worker.


class _Names(Struct, frozen=True, rename=lambda name: f"_{name}"):
    id: str | None = None
    rev: str | None = None
    deleted: bool = False


class Found(NamedTuple):
    rev: str
    text: bytes | None  # None if the document was deleted.


@dataclass(frozen=True, slots=True)
class Edit:
    """A document as a client sends it, to be stored in place of the revision `rev`."""

    id: str
    rev: str | None
    members: dict[str, Raw] | None  # Without those that CouchDB reserves. None deletes.

    @classmethod
    def of(cls, members: dict[str, Raw], new_id: str, id: str | None = None) -> "Edit":
        """It is called `id`, else by its `_id`, else `new_id`."""
        reserved = {name: value for name, value in members.items() if name.startswith("_")}
        names: _Names = from_json(msgspec.json.encode(reserved), _Names, "the document")
        id = check_id(next(each for each in (id, names.id, new_id) if each is not None))
        if id.startswith(DESIGN):
            reserved = {
                name: value for name, value in reserved.items() if name in _Names.__struct_encode_fields__
            }
        elif bytes(reserved.get("_attachments", b"{}")) != b"{}":
            raise BadInput("`_attachments` are not supported; store the file as a value of a bucket")
        elif unknown := reserved.keys() - {*_Names.__struct_encode_fields__, "_attachments", *_PASSED_OVER}:
            raise named(
                "doc_validation",
                BadInput(f"a member's name cannot begin with _, as {min(unknown)!r:.40} does"),
            )
        own = {name: value for name, value in members.items() if name not in reserved}
        return cls(id, names.rev, None if names.deleted else own)

    @property
    def content(self) -> bytes:
        return b'{"_deleted":true}' if self.members is None else msgspec.json.encode(self.members)


def check_id(id: str) -> str:
    if not id.removeprefix(DESIGN):
        raise named("illegal_docid", BadInput("a document's id cannot be empty"))
    if id.startswith("_") and not id.startswith(DESIGN):
        raise named("illegal_docid", BadInput(f"{id!r:.80} is not supported, and no id can begin with _"))
    return check_key(id)


def _rev_in(entry: Entry | None, version: int) -> str:
    """What is deleted goes by the number of writes that its register has had."""
    return rev_of(entry.body) if entry else rev_for(version, b"")


def _found(id: str, register: Register) -> Found | None:
    rev = _rev_in(entry := register.entry, register.version)
    if entry:
        return Found(rev, document_with_rev(id, entry.head, entry.body))
    return Found(rev, None) if register.version else None


def _found_design(id: str, design: Design) -> Found:
    return Found(design.rev, with_names(id, design.rev, design.text))


def _change_for(edit: Edit, revs: dict[str, str]) -> Change:
    """It notes the new revision, since a write that is tried again may find a later one in the register."""
    content = edit.content
    check_item(Item(edit.id, b"", body_for(1 << 59, content)))

    def change(register: Register) -> Entry | None:
        rev = _rev_in(register.entry, register.version)
        if edit.rev != rev and (register.entry or edit.rev is not None):
            raise conflict()
        entry = None if edit.members is None else Entry(b"", body_for(number_of(rev) + 1, content))
        revs[edit.id] = _rev_in(entry, register.version + 1)
        return entry

    return change


class Database:
    def __init__(self, node: Node, views: Views, name: str) -> None:
        self.name = name
        self.buckets = node.store.buckets
        self._workers = node.workers
        self._views = views

    async def check_exists(self) -> None:
        if await self.buckets.catalog.segment(self.name) is None:
            raise no_such_bucket(self.name)

    async def design_ids(self) -> list[str]:
        return [DESIGN + name for name in await self._views.designs.names(self.name)]

    async def _design(self, id: str) -> Design | None:
        try:
            return await self._views.designs.get(self.name, id.removeprefix(DESIGN))
        except NotFound:
            return None

    async def read_some(self, ids: list[str]) -> list[Found | None]:
        """For the first ids, and at least one. None stands for a document that never was."""
        registers = await self.buckets.registers_of(self.name, ids)
        found = list(map(_found, ids, registers))
        for at, id in enumerate(ids[: len(found)]):
            if id.startswith(DESIGN) and (design := await self._design(id)):
                found[at] = _found_design(id, design)
        return found

    async def write(self, edits: list[Edit]) -> list[str | RingError]:
        """Each is written by itself. Gives its new revision, or why it was refused."""
        await self.check_exists()
        outcomes: dict[int, str | RingError] = {}
        firsts: dict[str, int] = {}  # Two edits of one revision cannot both succeed.
        for at, edit in enumerate(edits):
            if firsts.setdefault(edit.id, at) != at:
                outcomes[at] = conflict()
        plain = [edits[at] for id, at in firsts.items() if not id.startswith(DESIGN)]
        outcomes |= {firsts[id]: refusal for id, refusal in (await self._refusals(plain)).items()}
        revs: dict[str, str] = {}
        changes = {edit.id: _change_for(edit, revs) for edit in plain if firsts[edit.id] not in outcomes}
        refused = await self.buckets.change_many(self.name, changes)
        outcomes |= {firsts[id]: refused.get(id) or revs[id] for id in changes}
        for id, at in firsts.items():
            if id.startswith(DESIGN):
                try:
                    outcomes[at] = await self.write_design(edits[at], needs_rev=True)
                except (BadInput, Conflict, NotFound, TooLarge) as error:
                    outcomes[at] = error
        return [outcomes[at] for at in range(len(edits))]

    async def _refusals(self, edits: list[Edit]) -> dict[str, RingError]:
        """By the designs' `validate_doc_update`. The revision ensures that it saw what is replaced."""
        designs = [await self._design(id) for id in await self.design_ids()] if edits else []
        validators = [each.validator for each in designs if each and each.validator]
        refusals: dict[str, RingError] = {}
        while validators and edits:
            olds = await self.read_some([edit.id for edit in edits[:_VALIDATED_MAX]])
            some, edits = edits[: len(olds)], edits[len(olds) :]
            news = [with_names(edit.id, edit.rev, edit.content) for edit in some]
            call = Validate(validators, self.name, news, [old and old.text for old in olds])
            for edit, old, thrown in zip(some, olds, await self._workers.call(call), strict=True):
                if old and old.text and old.rev != edit.rev:
                    refusals[edit.id] = conflict()
                elif thrown:
                    refusals[edit.id] = (Unauthorized if thrown[0] == "unauthorized" else Forbidden)(
                        thrown[1]
                    )
        return refusals

    async def write_design(self, edit: Edit, needs_rev: bool) -> str:
        designs, name = self._views.designs, edit.id.removeprefix(DESIGN)
        if edit.members is None:
            rev = await designs.delete(self.name, name, edit.rev, needs_rev)
        else:
            if len(edit.content) > DESIGN_BYTES_MAX:
                raise TooLarge(f"the design document exceeds {DESIGN_BYTES_MAX >> 20} MiB")
            with called("invalid_design_doc"):
                design = requests.design_in(edit.members)
            with called("compilation_error"):
                await self._workers.call(CheckView(design.views, design.validator))
            await self.buckets.catalog.segment(self.name, create=True)
            rev = await designs.put(self.name, name, design, edit.rev, needs_rev)
        self._views.sweep()
        return rev
