"""CouchDB's routes for documents."""

from dataclasses import replace
from typing import Any

import msgspec
from aiohttp import web
from msgspec import Raw, Struct

from ringmr.errors import BadInput, NotFound, RingError
from ringmr.model.buckets import VALUE_BYTES_MAX
from ringmr.model.http import MSGPACK
from ringmr.model.limits import DESIGN_BYTES_MAX
from ringmr_node.frontends.couchdb import all_docs, requests
from ringmr_node.frontends.couchdb.documents import DESIGN, Edit, Found, check_id
from ringmr_node.frontends.couchdb.errors import CouchError, called, named
from ringmr_node.frontends.couchdb.revisions import number_of
from ringmr_node.frontends.couchdb.routing import (
    BUCKETS,
    DATABASE,
    Routes,
    Saved,
    couch_described,
    database_of,
    is_couchdbs_client,
    rev_in,
    saved,
)
from ringmr_node.frontends.scripts.script import Language
from ringmr_node.web.chunks import stream_chunks
from ringmr_node.web.decoding import from_json
from ringmr_node.web.description import JSON, about
from ringmr_node.web.requests import NODE, body_of, flag, held_body, json_reply

routes = Routes()
DESIGN_PATH = DATABASE + "/_design/{design:[^/]+}"
_DOCUMENT = DATABASE + "/{document:[^/]+}"
_OBJECT = {JSON: dict[str, Any]}
_NO_EFFECT = about(str, "It changes nothing.")
_REV = {"rev": about(str, "The document's revision.")}
_WRITING = _REV | dict.fromkeys(("batch", "w"), _NO_EFFECT)
_HISTORY = dict.fromkeys(("revs", "revs_info"), about(bool, "List the revisions, of which one is kept."))
# A document has one revision, and no attachments.
_MOOT = "conflicts", "deleted_conflicts", "latest", "attachments", "att_encoding_info", "r"
_TAKEN_IDS = "key", "keys", "items", "page"  # Below /buckets, these paths are ringmr's own.
_UPKEEP = "_compact", "_ensure_full_commit", "_view_cleanup"


class DesignDocument(Struct, frozen=True):
    """Other members are kept as they are."""

    language: Language = "javascript"
    views: dict[str, requests.View] = {}  # And `lib`, with CommonJS modules.


class Bulk(Struct, frozen=True):
    docs: list[dict[str, Any]]


class _Bulk(Struct, frozen=True):
    docs: list[dict[str, Raw]]
    new_edits: bool = True
    all_or_nothing: bool = False


def _id(request: web.Request) -> str:
    names = request.match_info
    return check_id(DESIGN + names["design"] if "design" in names else names["document"])


def _absent(request: web.Request, found: Found | None) -> NotFound:
    if request.headers.get("Accept") == MSGPACK:
        return NotFound(f"there is no {_id(request)!r:.80} in the bucket {request.match_info['name']!r}")
    return NotFound("deleted" if found and not found.text else "missing")  # Programs compare these texts.


def _edit(request: web.Request, members: dict[str, Raw], id: str | None = None) -> Edit:
    edit = Edit.of(members, request.app[NODE].ring.new_id(16), id)
    if edit.id in _TAKEN_IDS and request.path.startswith(BUCKETS):
        raise BadInput(f"below /buckets, the id {edit.id!r} is a route; give the server's URL as /couchdb")
    return edit


async def _write(request: web.Request, edit: Edit, status: int) -> web.Response:
    database, edit = database_of(request), replace(edit, rev=rev_in(request) or edit.rev)
    if edit.id.startswith(DESIGN) and not is_couchdbs_client(request):
        return saved(edit.id, await database.write_design(edit, needs_rev=False), status)
    (outcome,) = await database.write([edit])
    if isinstance(outcome, RingError):
        raise outcome
    return saved(edit.id, outcome, status)


async def _put(request: web.Request) -> web.Response:
    id = _id(request)
    async with held_body(request, DESIGN_BYTES_MAX if id.startswith(DESIGN) else VALUE_BYTES_MAX) as body:
        return await _write(request, _edit(request, requests.members_of(body), id), 201)


@routes("GET POST", DATABASE + "/_all_docs")
@couch_described({200: _OBJECT}, body={JSON: requests.Query}, needs_body=False, query=requests.PARAMETERS)
async def list_documents(request: web.Request) -> web.StreamResponse:
    """The documents in the order of their ids, or those of `keys`. It takes a view's parameters."""
    with called("query_parse_error"):
        query = requests.query_in(request.query.items(), requests.members_of(await body_of(request)))
        chunks = all_docs.reply_to(database_of(request), query)
        return await stream_chunks(request, chunks, {"Content-Type": JSON})


@routes("POST", DATABASE + "/_bulk_docs")
@couch_described({201: {JSON: list[dict[str, Any]]}}, body={JSON: Bulk}, query={"all_or_nothing": _NO_EFFECT})
async def write_documents(request: web.Request) -> web.Response:
    """Store or delete documents, each by itself. The reply has each one's new revision, or its error."""
    async with held_body(request) as body:
        bulk: _Bulk = from_json(body, _Bulk, "the request's body")
        if bulk.all_or_nothing or not bulk.new_edits:
            raise BadInput("`all_or_nothing` and `new_edits: false` are not supported")
        edits = [_edit(request, members) for members in bulk.docs]
        outcomes = await database_of(request).write(edits)
    rows = [
        Saved(True, edit.id, outcome)
        if isinstance(outcome, str)
        else {"id": edit.id, **msgspec.to_builtins(CouchError.of(outcome))}
        for edit, outcome in zip(edits, outcomes, strict=True)
    ]
    return json_reply(rows, 201)


@routes("POST", DATABASE + "/{command:_[^/]+}")
@couch_described({202: _OBJECT})
async def keep_up(request: web.Request) -> web.Response:
    """`_compact`, `_ensure_full_commit` and `_view_cleanup` have nothing to do. Others are refused."""
    if (command := request.match_info["command"]) not in _UPKEEP:
        raise named("not_implemented", BadInput(f"`{command:.80}` is not supported"))
    await database_of(request).check_exists()
    return json_reply({"ok": True}, 202)


@routes("POST", DATABASE)
@couch_described({201: {JSON: Saved}}, body=_OBJECT, query=_WRITING)
async def add_document(request: web.Request) -> web.Response:
    """Store a document under its `_id`, or under a new one."""
    async with held_body(request, VALUE_BYTES_MAX) as body:
        return await _write(request, _edit(request, requests.members_of(body)), 201)


@routes("PUT", _DOCUMENT)
@couch_described({201: {JSON: Saved}}, body=_OBJECT, query=_WRITING, headers=["If-Match"])
async def put_document(request: web.Request) -> web.Response:
    """Store a document in place of the revision that it names."""
    return await _put(request)


@routes("PUT", DESIGN_PATH)
@couch_described({201: {JSON: Saved}}, body={JSON: DesignDocument}, query=_WRITING, headers=["If-Match"])
async def put_design(request: web.Request) -> web.Response:
    """Store a design document in place of the revision that it names."""
    return await _put(request)


@routes("GET", _DOCUMENT)
@routes("GET", DESIGN_PATH)
@couch_described(
    {200: _OBJECT}, query=_REV | _HISTORY | dict.fromkeys(_MOOT, _NO_EFFECT), headers=["If-Match"]
)
async def get_document(request: web.Request) -> web.Response:
    """The document, with its `_id` and `_rev`."""
    database, asked = database_of(request), [name for name in _HISTORY if flag(request, name)]
    (found,) = await database.read_some([_id(request)])
    if not (found and found.text) or rev_in(request) not in (None, found.rev):
        await database.check_exists()
        raise _absent(request, found)
    history = {
        "revs": {"_revisions": {"start": number_of(found.rev), "ids": [found.rev.partition("-")[2]]}},
        "revs_info": {"_revs_info": [{"rev": found.rev, "status": "available"}]},
    }
    more = b"".join(b"," + msgspec.json.encode(history[name])[1:-1] for name in asked)
    body = b"%b%b}\n" % (found.text[:-1], more)
    return web.Response(body=body, content_type=JSON, headers={"ETag": f'"{found.rev}"'})


@routes("DELETE", _DOCUMENT)
@routes("DELETE", DESIGN_PATH)
@couch_described({200: {JSON: Saved}}, query=_WRITING, headers=["If-Match"])
async def delete_document(request: web.Request) -> web.Response:
    """Delete the document, whose revision the request names. A design document's indexes go with it."""
    (found,) = await database_of(request).read_some([id := _id(request)])
    if not (found and found.text):
        raise _absent(request, found)
    return await _write(request, Edit(id, None, None), 200)
