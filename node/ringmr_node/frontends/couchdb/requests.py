"""CouchDB's design documents and query parameters."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Raw, Struct
from msgspec.structs import fields

from ringmr.errors import BadInput
from ringmr_node.frontends.couchdb.calls import Locate
from ringmr_node.frontends.couchdb.designs import Design
from ringmr_node.frontends.couchdb.model import HIGHEST, WHOLE_KEY, Bound, Definition, Reading
from ringmr_node.frontends.scripts.script import Language
from ringmr_node.web.decoding import from_json
from ringmr_node.web.description import about
from ringmr_node.worker.protocol import Workers

_Count = Annotated[int, Meta(ge=0, le=1 << 60)]
SPELLINGS = {
    "start_key": "startkey",
    "end_key": "endkey",
    "start_key_doc_id": "startkey_docid",
    "end_key_doc_id": "endkey_docid",
    "start_key_docid": "startkey_docid",
    "end_key_docid": "endkey_docid",
}
_BARE_TEXT = ("startkey_docid", "endkey_docid", "update", "stale")  # In a URL these are not JSON.
_UNSUPPORTED_PARAMETERS = ("conflicts", "attachments", "att_encoding_info", "update_seq", "partition")
# These would change the rows of a view. Other options, and other members, are kept and do nothing.
_UNSUPPORTED_OPTIONS = {"local_seq": True, "include_design": True, "partitioned": True, "collation": "raw"}


class View(Struct, frozen=True, forbid_unknown_fields=True):
    map: str
    reduce: str | None = None
    options: dict[str, Any] = {}


class _Document(Struct, frozen=True):
    language: Language = "javascript"
    views: dict[str, Raw] = {}
    options: dict[str, Any] = {}
    validate_doc_update: str | None = None


class Query(Struct, frozen=True, forbid_unknown_fields=True):
    """A key that was not given is empty."""

    key: Raw = msgspec.field(default_factory=Raw)
    keys: list[Raw] | None = None
    startkey: Raw = msgspec.field(default_factory=Raw)
    endkey: Raw = msgspec.field(default_factory=Raw)
    startkey_docid: str | None = None
    endkey_docid: str | None = None
    inclusive_end: bool = True
    descending: bool = False
    limit: _Count | None = None
    skip: _Count = 0
    reduce: bool | None = None
    group: bool | None = None
    group_level: _Count | None = None
    include_docs: bool = False
    update: bool | Literal["true", "false", "lazy"] = True
    stale: Literal["ok", "update_after"] | None = None
    stable: bool = False  # A partition always has the same server,
    sorted: bool = True  # and rows are always in order.

    @property
    def updating(self) -> str:
        return {"ok": "false", "update_after": "lazy", None: str(self.update).lower()}[self.stale]


_IN_JSON = about(str, "As JSON.")
PARAMETERS = {each.name: _IN_JSON if "Raw" in str(each.type) else each.type for each in fields(Query)}
PARAMETERS |= {spelling: PARAMETERS[name] for spelling, name in SPELLINGS.items()}


def members_of(body: bytes) -> dict[str, Raw]:
    members: dict[str, Raw] = from_json(body or b"{}", dict[str, Raw], "the request's body")
    return members


def design_in(members: dict[str, Raw]) -> Design:
    given: _Document = from_json(text := msgspec.json.encode(members), _Document, "the design document")
    modules, views, unserved = bytes(given.views.pop("lib", b"{}")), {}, {}
    for name, each in given.views.items():
        view: View = from_json(each, View, f"the view {name!r:.80}")
        views[name] = Definition(given.language, view.map, view.reduce, modules)
        for option, value in (given.options | view.options).items():
            if option in _UNSUPPORTED_OPTIONS and value == _UNSUPPORTED_OPTIONS[option]:
                unserved[name] = option
    source = given.validate_doc_update
    validation = Definition(given.language, source, None, modules) if source else None
    return Design(views, text, "", validation, unserved)


def temporary_in(members: dict[str, Raw]) -> Definition:
    """Takes the definition out of the members. What is left are parameters."""
    view = {name: members.pop(name) for name in ("map", "reduce") if name in members}
    if bytes(view.get("reduce", b"")) in (b"true", b"false"):
        members["reduce"] = view.pop("reduce")
    language = members.pop("language", Raw(b'"javascript"'))
    design = design_in({"language": language, "views": Raw(msgspec.json.encode({"temporary": view}))})
    return design.views["temporary"]


def _is_known(name: str) -> bool:
    """CouchDB passes over a name that it does not know, such as a nonce. A misspelt one is refused here."""
    if name in Query.__struct_fields__ or name in _UNSUPPORTED_PARAMETERS:
        return True
    for meant in get_close_matches(name.lower(), [*Query.__struct_fields__, *SPELLINGS], 1, 0.75):
        raise BadInput(f"there is no parameter {name!r:.40}; did you mean `{meant}`?")
    return False


def query_in(parameters: Iterable[tuple[str, str]], members: dict[str, Raw]) -> Query:
    given = [(SPELLINGS.get(name, name), value) for name, value in members.items()]
    for name, text in parameters:
        name, value = SPELLINGS.get(name, name), text.encode(errors="surrogatepass")
        if not _is_known(name):
            continue
        if name in _BARE_TEXT:
            value = msgspec.json.encode(value.decode(errors="replace"))
        elif text in ("True", "False"):
            value = value.lower()
        given.append((name, from_json(value, Raw, f"the JSON of `{name:.80}`")))
    chosen: dict[str, Raw] = {}
    for name, each in given:
        if name == "key":  # It sets both ends, and as in CouchDB the later parameter counts.
            chosen |= {"startkey": each, "endkey": each}
        chosen[name] = each
    query: Query = from_json(msgspec.json.encode(chosen), Query, "the query")
    return query


def _group_level(query: Query, definition: Definition) -> int | None:
    if query.reduce and definition.reduce is None:
        raise BadInput("`reduce` is invalid for a view that has no reduce function")
    if query.group is False and query.group_level:
        raise BadInput("`group_level` is invalid with group=false")
    level = WHOLE_KEY if query.group else 0
    if query.group_level is not None:
        level = min(query.group_level, WHOLE_KEY)
    if definition.reduce is None or query.reduce is False:
        if level:
            raise BadInput("`group` and `group_level` are invalid where nothing is reduced")
        return None
    if query.include_docs:
        raise BadInput("`include_docs` is invalid for a reduced view; add reduce=false")
    if query.keys is not None and len(query.keys) > 1 and level != WHOLE_KEY:
        raise BadInput("with several `keys`, a reduced view needs group=true and no `group_level`")
    return level


async def reading_for(query: Query, definition: Definition, workers: Workers) -> Reading:
    level, backward = _group_level(query, definition), query.descending
    if query.keys is None:
        ends = [(query.startkey, query.endkey)]
    elif query.startkey or query.endkey:
        raise BadInput("`keys` cannot be combined with `key`, `startkey` or `endkey`")
    else:
        ends = [(key, key) for key in (reversed(query.keys) if backward else query.keys)]
    ends_after = not backward if query.inclusive_end else backward
    bounds = []
    for start, end in ends:
        bounds.append(Bound(bytes(start), query.startkey_docid, backward))
        bounds.append(Bound(bytes(end), query.endkey_docid, ends_after))
    given = [bound for bound in bounds if bound.key]
    located = iter(await workers.call(Locate(given)) if given else ())
    places = [next(located) if bound.key else None for bound in bounds]
    lows, highs = (places[1::2], places[::2]) if backward else (places[::2], places[1::2])
    ranges = [(low or b"", high or HIGHEST) for low, high in zip(lows, highs, strict=True)]
    if any(low > high for low, high in ranges):
        raise BadInput(
            "no rows can match the key range; swap `startkey` and `endkey`, or change `descending`"
        )
    limit = None if query.limit is None else query.skip + query.limit
    return Reading(ranges, backward, level, limit, query.include_docs)
