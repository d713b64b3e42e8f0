"""Routes for CouchDB's views, and the table of all of its routes."""

import json
from collections.abc import AsyncGenerator
from typing import Any

import msgspec
from aiohttp import web
from msgspec import Struct
from msgspec.structs import replace

from ringmr.errors import BadInput, NotFound
from ringmr.model.http import MSGPACK
from ringmr_node.frontends.couchdb import designs, document_routes, requests, server_routes
from ringmr_node.frontends.couchdb.calls import CheckView
from ringmr_node.frontends.couchdb.document_routes import DESIGN_PATH
from ringmr_node.frontends.couchdb.errors import called
from ringmr_node.frontends.couchdb.frontend import Result, Views
from ringmr_node.frontends.couchdb.model import Definition, Reading
from ringmr_node.frontends.couchdb.routing import DATABASE, VIEWS, Routes, couch_described, is_couchdbs_client
from ringmr_node.frontends.scripts.script import Language
from ringmr_node.web.chunks import stream_chunks
from ringmr_node.web.description import JSON
from ringmr_node.web.requests import NODE, body_of, json_reply

_own = Routes()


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


class TemporaryView(requests.Query, frozen=True, kw_only=True):
    map: str
    reduce: str | bool | None = None  # type: ignore[assignment]
    language: Language = "javascript"


def _names(request: web.Request) -> tuple[str, str]:
    return request.match_info["name"], request.match_info["design"]


@_own("GET", DESIGN_PATH + "/_info")
@couch_described({200: {JSON: DesignInfo}})
async def get_info(request: web.Request) -> web.Response:
    """Bring each view up to date, and tell its size and the documents on which its map threw."""
    views, (bucket, name), found = request.app[VIEWS], _names(request), {}
    for view, definition in (await views.designs.get(bucket, name)).views.items():
        async with views.query(bucket, definition, Reading([])) as (total, _, skips, _):
            found[view] = ViewInfo(total, skips.count, [Skipped(*each) for each in skips.first])
    return json_reply(DesignInfo(name, found))


@_own("GET POST", DESIGN_PATH + "/_view/{view:[^/]+}")
@couch_described(
    {200: {JSON: ViewRows}},
    body={JSON: requests.Query},
    needs_body=False,
    query=requests.PARAMETERS,
    checks_query=False,
)
async def query_view(request: web.Request) -> web.StreamResponse:
    """The rows of a view. It takes CouchDB's parameters, in the URL or in the body."""
    design, view = await request.app[VIEWS].designs.get(*_names(request)), request.match_info["view"]
    if view not in design.views:
        raise NotFound(f"the design document has no view {view!r:.80}")
    if view in design.unserved:
        raise BadInput(
            f"the option `{design.unserved[view]}` is not supported; remove it from the design document"
        )
    return await _answer(request, design.views[view], requests.members_of(await body_of(request)))


@_own("POST", DATABASE + "/_temp_view")
@couch_described(
    {200: {JSON: ViewRows}}, body={JSON: TemporaryView}, query=requests.PARAMETERS, checks_query=False
)
async def query_temporary_view(request: web.Request) -> web.StreamResponse:
    """The rows of a view whose `map`, `reduce` and `language` are in the body."""
    members = requests.members_of(await body_of(request))
    definition = requests.temporary_in(members)
    with called("compilation_error"):
        await request.app[NODE].workers.call(CheckView({"temporary": definition}))
    return await _answer(request, definition, members)


async def _answer(
    request: web.Request, view: Definition, members: dict[str, msgspec.Raw]
) -> web.StreamResponse:
    node, bucket = request.app[NODE], request.match_info["name"]
    with called("query_parse_error"):
        query = requests.query_in(request.query.items(), members)
        reading = await requests.reading_for(query, view, node.workers)
    reading = replace(reading, with_revs=is_couchdbs_client(request))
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


# The first that fits a path applies, and a document's id may be anything.
routes = [*_own, *server_routes.routes, *document_routes.routes]


def attach(app: web.Application) -> None:
    app.middlewares.append(server_routes.divert_databases)
    node = app[NODE]
    app[VIEWS] = views = Views(node.ring, node.store, node.workers)
    node.loops.append(views.run)
    node.on_bucket_dropped.append(views.drop)
    node.definition_spaces.append(designs.SPACE)
    node.store.replica.storage.checks[designs.SPACE] = designs.signatures_in
