"""Routes for CouchDB's design documents and views."""

import json
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager
from functools import partial, wraps
from typing import Any

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler
from msgspec import Struct
from msgspec.structs import fields

from ringmr.errors import BadInput, Conflict, DiskFull, JobFailed, NotFound, RingError
from ringmr.model.http import MSGPACK
from ringmr.model.limits import DESIGN_BYTES_MAX
from ringmr_node.frontends.couchdb import designs, requests
from ringmr_node.frontends.couchdb.calls import CheckView
from ringmr_node.frontends.couchdb.frontend import Result, Views
from ringmr_node.frontends.couchdb.model import Definition, Reading
from ringmr_node.frontends.scripts.script import Language
from ringmr_node.web.chunks import stream_chunks
from ringmr_node.web.description import JSON, UnknownParameter, about, described
from ringmr_node.web.requests import BUCKET, NODE, body_of, json_reply

routes = web.RouteTableDef()
VIEWS = web.AppKey("views", Views)
_DESIGN = BUCKET + "/_design/{design:[^/]+}"
_REV = {"rev": about(str, "The design document's revision.")}
_IN_JSON = about(str, "As JSON.")
_QUERY = {each.name: _IN_JSON if "Raw" in str(each.type) else each.type for each in fields(requests.Query)}
_QUERY |= {spelling: _QUERY[name] for spelling, name in requests.SPELLINGS.items()}
_NAMES = {400: "bad_request", 404: "not_found", 409: "conflict", 413: "too_large", 500: "view_error"}


class CouchError(Struct, frozen=True):
    error: str
    reason: str = ""


class Saved(Struct, frozen=True, omit_defaults=True):
    ok: bool
    id: str
    rev: str = ""


class Skipped(Struct, frozen=True):
    id: str
    reason: str


class ViewInfo(Struct, frozen=True):
    total_rows: int
    skipped: int
    errors: list[Skipped]


class DesignInfo(Struct, frozen=True):
    name: str
    views: dict[str, ViewInfo]


class ViewRow(Struct, frozen=True):
    key: Any
    value: Any
    id: str = ""  # Not in a reduced row.
    doc: Any = None


class ViewRows(Struct, frozen=True):
    rows: list[ViewRow]
    total_rows: int = 0  # These two only where nothing is reduced.
    offset: int = 0


class DesignDocument(Struct, frozen=True):
    """Other members are kept as they are."""

    language: Language = "javascript"
    views: dict[str, requests.View] = {}  # And `lib`, with CommonJS modules.


class TemporaryView(requests.Query, frozen=True, kw_only=True):
    map: str
    reduce: str | bool | None = None  # type: ignore[assignment]
    language: Language = "javascript"


_described = partial(described, errors=[NotFound, Conflict, JobFailed, DiskFull], error_shape=CouchError)


def _in_couchdbs_shape(handler: Handler) -> Handler:
    @wraps(handler)
    async def handle(request: web.Request) -> web.StreamResponse:
        try:
            return await handler(request)
        except RingError as error:
            if request.headers.get("Accept") == MSGPACK:  # The Python client has one shape for all errors.
                raise
            usual = "query_parse_error" if isinstance(error, UnknownParameter) else _NAMES.get(error.status)
            name = next(iter(getattr(error, "__notes__", ())), usual or "service_unavailable")
            return json_reply(CouchError(name, str(error)), error.status)

    return handle


@contextmanager
def _called(name: str) -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        error.add_note(name)
        raise


def _names(request: web.Request) -> tuple[str, str]:
    return request.match_info["name"], request.match_info["design"]


def _rev(request: web.Request) -> str | None:
    return request.query.get("rev") or request.headers.get("If-Match", "").strip('"') or None


@routes.put(_DESIGN)
@_in_couchdbs_shape
@_described({201: {JSON: Saved}}, body={JSON: DesignDocument}, query=_REV, headers=["If-Match"])
async def put_design(request: web.Request) -> web.Response:
    """Store a design document. With a `_rev`, only in place of that revision."""
    node, (bucket, name) = request.app[NODE], _names(request)
    with _called("invalid_design_doc"):
        design, rev = requests.design_in(requests.members_of(await body_of(request, DESIGN_BYTES_MAX)))
    with _called("compilation_error"):
        await node.workers.call(CheckView(design.views))
    rev = _rev(request) or rev
    await node.store.buckets.catalog.segment(bucket, create=True)
    rev = await request.app[VIEWS].designs.put(bucket, name, design, rev)
    request.app[VIEWS].sweep()
    return json_reply(Saved(True, f"_design/{name}", rev), 201)


@routes.get(_DESIGN)
@_in_couchdbs_shape
@_described({200: {JSON: dict[str, Any]}}, query=_REV, headers=["If-Match"])
async def get_design(request: web.Request) -> web.Response:
    """The design document, with its `_id` and `_rev`."""
    bucket, name = _names(request)
    design = await request.app[VIEWS].designs.get(bucket, name)
    if _rev(request) not in (None, design.rev):
        raise NotFound("only the latest revision is kept")
    members = {"_id": f"_design/{name}", "_rev": design.rev, **requests.members_of(design.text)}
    return json_reply(members)


@routes.delete(_DESIGN)
@_in_couchdbs_shape
@_described({200: {JSON: Saved}}, query=_REV, headers=["If-Match"])
async def delete_design(request: web.Request) -> web.Response:
    """Remove the design document and its indexes."""
    views, (bucket, name) = request.app[VIEWS], _names(request)
    await views.designs.delete(bucket, name, _rev(request))
    views.sweep()
    return json_reply(Saved(True, f"_design/{name}"))


@routes.get(_DESIGN + "/_info")
@_in_couchdbs_shape
@_described({200: {JSON: DesignInfo}})
async def get_info(request: web.Request) -> web.Response:
    """Bring each view up to date, and tell its size and the documents on which its map threw."""
    views, (bucket, name), found = request.app[VIEWS], _names(request), {}
    for view, definition in (await views.designs.get(bucket, name)).views.items():
        async with views.query(bucket, definition, Reading([])) as (total, _, skips, _):
            found[view] = ViewInfo(total, skips.count, [Skipped(*each) for each in skips.first])
    return json_reply(DesignInfo(name, found))


@routes.get(_DESIGN + "/_view/{view:[^/]+}")
@routes.post(_DESIGN + "/_view/{view:[^/]+}")
@_in_couchdbs_shape
@_described(
    {200: {JSON: ViewRows}}, body={JSON: requests.Query}, needs_body=False, query=_QUERY, checks_query=False
)
async def query_view(request: web.Request) -> web.StreamResponse:
    """The rows of a view. It takes CouchDB's parameters, in the URL or in the body."""
    design, view = await request.app[VIEWS].designs.get(*_names(request)), request.match_info["view"]
    if view not in design.views:
        raise NotFound(f"the design document has no view {view!r:.80}")
    return await _answer(request, design.views[view], requests.members_of(await body_of(request)))


@routes.post(BUCKET + "/_temp_view")
@_in_couchdbs_shape
@_described({200: {JSON: ViewRows}}, body={JSON: TemporaryView}, query=_QUERY, checks_query=False)
async def query_temporary_view(request: web.Request) -> web.StreamResponse:
    """The rows of a view whose `map`, `reduce` and `language` are in the body."""
    members = requests.members_of(await body_of(request))
    definition = requests.temporary_in(members)
    with _called("compilation_error"):
        await request.app[NODE].workers.call(CheckView({"temporary": definition}))
    return await _answer(request, definition, members)


async def _answer(
    request: web.Request, view: Definition, members: dict[str, msgspec.Raw]
) -> web.StreamResponse:
    node, bucket = request.app[NODE], request.match_info["name"]
    with _called("query_parse_error"):
        query = requests.query_in(request.query.items(), members)
        reading = await requests.reading_for(query, view, node.workers)
    async with request.app[VIEWS].query(bucket, view, reading, query.skip, query.updating) as result:
        headers = {"Content-Type": "application/json", "Ringmr-Skipped": str(result.skips.count)}
        for id, reason in result.skips.first[:1]:
            headers["Ringmr-Skipped-First"] = json.dumps({"id": id[:200], "reason": reason[:200]})
        return await stream_chunks(
            request, _chunks(result, reading, request.headers.get("Accept") == MSGPACK), headers
        )


async def _chunks(result: Result, reading: Reading, with_skips: bool) -> AsyncGenerator[bytes, None]:
    counts = b'"total_rows":%d,"offset":%d,' % result[:2] if reading.group_level is None else b""
    skips = b'"skips":%b,' % msgspec.json.encode(result.skips) if with_skips else b""
    opening = b'{%b%b"rows":[\n' % (counts, skips)
    async for rows in result.rows:
        yield (opening or b",\n") + b",\n".join(rows)
        opening = b""
    yield opening + b"\n]}\n"


def attach(app: web.Application) -> None:
    node = app[NODE]
    app[VIEWS] = views = Views(node.ring, node.store, node.workers)
    node.loops.append(views.run)
    node.on_bucket_dropped.append(views.drop)
    node.definition_spaces.append(designs.SPACE)
    node.store.replica.storage.checks[designs.SPACE] = designs.signatures_in
