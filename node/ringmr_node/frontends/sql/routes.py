"""Routes for SQL."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import partial
from typing import Any

import msgspec
from aiohttp import web
from msgspec import Struct
from msgspec.structs import replace

from ringmr.data.formats.transfer import read_ahead
from ringmr.errors import BadInput, JobCancelled
from ringmr.model.http import MSGPACK, PREFER
from ringmr.model.manifest import Block, Manifest
from ringmr.model.sql import Accepted, Query
from ringmr_node.cluster.tasks import quietly
from ringmr_node.frontends.sql.calls import RenderRows
from ringmr_node.frontends.sql.frontend import Sql
from ringmr_node.frontends.sql.postgres import opening as postgres
from ringmr_node.frontends.sql.reusing import FRONTEND, SqlResumer
from ringmr_node.node import Node
from ringmr_node.web.description import CANCEL_IF_GONE, IDEMPOTENCY_KEY, JSON, SUBMITTING, about, described
from ringmr_node.web.requests import (
    NODE,
    attending_if_asked,
    body_of,
    finished_if_preferred,
    flag,
    parse,
    reply,
    request_id,
)
from ringmr_node.web.resuming import resumers_of
from ringmr_node.web.streams import FORMAT_BY_MEDIA, load_block, send, stream

routes = web.RouteTableDef()

_ARROW = "application/vnd.apache.arrow.stream"
_ARROW_END = b"\xff\xff\xff\xff\0\0\0\0"
_WHAT = "the query's result"
_SQL = web.AppKey("sql", Sql)


class QueryReply(Struct):
    columns: list[str]
    rows: list[list[Any]]


def attach(app: web.Application) -> None:
    app[_SQL] = Sql(app[NODE])
    postgres.attach(app, app[_SQL])
    resumers_of(app)[FRONTEND] = SqlResumer(app[_SQL].submit)


@routes.post("/sql")
@described(
    {200: {JSON: QueryReply, **dict.fromkeys([_ARROW, *FORMAT_BY_MEDIA], bytes)}, 202: Accepted},
    body={JSON: Query, MSGPACK: Query, "application/sql": str},
    query={
        "detach": about(bool, "Reply at once, with the job's id."),
        "reuse": about(bool, "As the query's own field, for a body that is SQL."),
        **CANCEL_IF_GONE,
    },
    headers=[IDEMPOTENCY_KEY, PREFER],
    errors=[*SUBMITTING, JobCancelled],
)
async def run_query(request: web.Request) -> web.StreamResponse:
    """Run a query. The Accept header chooses the form of the result."""
    node, sql = request.app[NODE], request.app[_SQL]
    is_detached, job, query = flag(request, "detach"), request_id(request), await _query(request)
    query = replace(query, reuse=query.reuse or flag(request, "reuse"))
    attending = attending_if_asked(request, job)  # A request that is not detached always is.
    if is_detached:
        with attending:
            accepted = await sql.submit(job, query)
            return reply(request, replace(accepted, finished=await finished_if_preferred(request, job)), 202)
    with node.attendance.attending(job, request.transport, may_return=IDEMPOTENCY_KEY in request.headers):
        accepted = await sql.submit(job, query)
        status = await sql.ended(job)
    if query.write:  # The reply is then a row that names the folder.
        if status.state == "cancelled":
            raise JobCancelled(f"job {accepted.id} was cancelled")
        accepted = await sql.submit(node.ring.new_id(), Query("SELECT ? AS Folder", [accepted.out]))
        status = await sql.ended(accepted.id)
    manifest, columns = await node.jobs.result(accepted.id), status.columns or []
    if accepted.out:  # As DuckDB answers.
        accepted = await sql.submit(
            node.ring.new_id(), Query("SELECT ?::BIGINT AS Count", [manifest.records])
        )
        manifest, columns = await sql.finished(accepted.id)
    try:
        return await _deliver(request, manifest, columns)
    finally:
        if IDEMPOTENCY_KEY not in request.headers:  # With one, a resend reads the same result.
            node.ring.supervisor.spawn(
                quietly(node.engine.job_store.drop_results([accepted.id], "delivered"))
            )


async def _deliver(request: web.Request, manifest: Manifest, columns: list[str]) -> web.StreamResponse:
    listed = (each.partition(";")[0].strip().lower() for each in request.headers.get("Accept", "").split(","))
    wanted = next((each for each in listed if each in (JSON, _ARROW, *FORMAT_BY_MEDIA)), JSON)
    if wanted in FORMAT_BY_MEDIA:
        return await stream(request, manifest, _WHAT, FORMAT_BY_MEDIA[wanted])
    rows = partial(_rows, request.app[NODE], manifest, columns, wanted == _ARROW)
    return await send(request, manifest, wanted, rows)


async def _query(request: web.Request) -> Query:
    if request.content_type != "application/sql":
        return await parse(request, Query)
    try:
        return Query((await body_of(request)).decode("utf-8-sig"))
    except UnicodeError as error:
        raise BadInput(f"the query is not UTF-8 text: {error}") from None


async def _rows(
    node: Node, manifest: Manifest, columns: list[str], as_arrow: bool, depth: int
) -> AsyncGenerator[bytes, None]:
    async def render(block: Block) -> bytes:
        data = bytes(await load_block(node, block, _WHAT))
        return await node.workers.call(RenderRows(data, as_arrow, block is manifest.blocks[0]))

    opening, separator = b'{"columns":%b,"rows":[' % msgspec.json.encode(columns), b""
    async with aclosing(read_ahead(manifest.blocks, render, depth)) as rendered:
        async for part in rendered:
            if part:
                yield part if as_arrow else opening + separator + part
                opening, separator = b"", b","
    yield _ARROW_END if as_arrow else opening + b"]}\n"
