"""Routes for CouchDB's design documents and views."""

import json
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager
from functools import wraps

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from ringmr.errors import BadInput, NotFound, RingError
from ringmr.protocol import MSGPACK
from ringmr_node.api.bucket_keys import BUCKET
from ringmr_node.api.chunks import stream_chunks
from ringmr_node.api.exchange import NODE, body_of
from ringmr_node.dialects import couchdb
from ringmr_node.views.views import Result
from ringmr_node.worker.views.orders import Check, Definition, Reading

routes = web.RouteTableDef()
_DESIGN = BUCKET + "/_design/{design:[^/]+}"
_NAMES = {400: "bad_request", 404: "not_found", 409: "conflict", 413: "too_large", 500: "view_error"}


def _in_couchdbs_shape(handler: Handler) -> Handler:
    @wraps(handler)
    async def handle(request: web.Request) -> web.StreamResponse:
        try:
            return await handler(request)
        except RingError as error:
            if request.headers.get("Accept") == MSGPACK:  # The Python client has one shape for all errors.
                raise
            name = next(
                iter(getattr(error, "__notes__", ())), _NAMES.get(error.status, "service_unavailable")
            )
            return web.json_response({"error": name, "reason": str(error)}, status=error.status)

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
    if unknown := set(request.query) - {"rev"}:
        raise BadInput(f"there is no parameter {min(unknown)!r:.40}")
    return request.query.get("rev") or request.headers.get("If-Match", "").strip('"') or None


@routes.put(_DESIGN)
@_in_couchdbs_shape
async def put_design(request: web.Request) -> web.Response:
    """Store a design document. With a `_rev`, only in place of that revision."""
    node, (bucket, name) = request.app[NODE], _names(request)
    with _called("invalid_design_doc"):
        design, rev = couchdb.design_in(couchdb.members_of(await body_of(request, couchdb.DESIGN_BYTES_MAX)))
    with _called("compilation_error"):
        await node.workers.errand(Check(design.views))
    rev = _rev(request) or rev
    await node.store.buckets.catalog.segment(bucket, create=True)
    rev = await node.views.designs.put(bucket, name, design, rev)
    node.views.sweep()
    return web.json_response({"ok": True, "id": f"_design/{name}", "rev": rev}, status=201)


@routes.get(_DESIGN)
@_in_couchdbs_shape
async def get_design(request: web.Request) -> web.Response:
    bucket, name = _names(request)
    design = await request.app[NODE].views.designs.get(bucket, name)
    if _rev(request) not in (None, design.rev):
        raise NotFound("only the latest revision is kept")
    members = {"_id": f"_design/{name}", "_rev": design.rev, **couchdb.members_of(design.text)}
    return web.Response(body=msgspec.json.encode(members), content_type="application/json")


@routes.delete(_DESIGN)
@_in_couchdbs_shape
async def delete_design(request: web.Request) -> web.Response:
    views, (bucket, name) = request.app[NODE].views, _names(request)
    await views.designs.delete(bucket, name, _rev(request))
    views.sweep()
    return web.json_response({"ok": True, "id": f"_design/{name}"})


@routes.get(_DESIGN + "/_info")
@_in_couchdbs_shape
async def get_info(request: web.Request) -> web.Response:
    """Bring each view up to date, and tell its size and the documents on which its map threw."""
    views, (bucket, name), found = request.app[NODE].views, _names(request), {}
    for view, definition in (await views.designs.get(bucket, name)).views.items():
        async with views.query(bucket, definition, Reading([])) as (total, _, skips, _):
            errors = [{"id": id, "reason": reason} for id, reason in skips.first]
            found[view] = {"total_rows": total, "skipped": skips.count, "errors": errors}
    return web.json_response({"name": name, "views": found})


@routes.get(_DESIGN + "/_view/{view:[^/]+}")
@routes.post(_DESIGN + "/_view/{view:[^/]+}")
@_in_couchdbs_shape
async def query_view(request: web.Request) -> web.StreamResponse:
    """The rows of a view. It takes CouchDB's parameters, in the URL or in the body."""
    design, view = await request.app[NODE].views.designs.get(*_names(request)), request.match_info["view"]
    if view not in design.views:
        raise NotFound(f"the design document has no view {view!r:.80}")
    return await _answer(request, design.views[view], couchdb.members_of(await body_of(request)))


@routes.post(BUCKET + "/_temp_view")
@_in_couchdbs_shape
async def query_temporary_view(request: web.Request) -> web.StreamResponse:
    """The rows of a view whose `map`, `reduce` and `language` are in the body."""
    members = couchdb.members_of(await body_of(request))
    definition = couchdb.temporary_in(members)
    with _called("compilation_error"):
        await request.app[NODE].workers.errand(Check({"temporary": definition}))
    return await _answer(request, definition, members)


async def _answer(
    request: web.Request, view: Definition, members: dict[str, msgspec.Raw]
) -> web.StreamResponse:
    node, bucket = request.app[NODE], request.match_info["name"]
    with _called("query_parse_error"):
        query = couchdb.query_in(request.query.items(), members)
        reading = await couchdb.reading_for(query, view, node.workers)
    async with node.views.query(bucket, view, reading, query.skip, query.updating) as result:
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
