"""The route for Riak's MapReduce."""

import json
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from aiohttp import web

from ringmr.errors import JobFailed
from ringmr.model.limits import RIAK_JOB_BYTES_MAX
from ringmr.model.manifest import Manifest
from ringmr_node.frontends.riak import frontend, store_routes
from ringmr_node.node import Node
from ringmr_node.web.awaited import JOB_HEADER, array_of, run_to_end, spans_of
from ringmr_node.web.chunks import stream_chunks
from ringmr_node.web.decoding import from_json
from ringmr_node.web.description import IDEMPOTENCY_KEY, JSON, SUBMITTING, about, described
from ringmr_node.web.requests import DIRECTORY, NODE, body_of, flag, request_id

_own = web.RouteTableDef()
_NOT_ASCII = re.compile(r"[^\0-\x7f]+")


async def _lists(node: Node, result: Manifest, kept: list[int]) -> AsyncGenerator[bytes, None]:
    yield b"[" * (len(kept) != 1)
    for phase in kept:
        yield b"," * (phase != kept[0])
        async with aclosing(array_of(node, result, str(phase))) as chunks:
            async for chunk in chunks:
                yield chunk
    yield b"]" * (len(kept) != 1) + b"\n"


def _in_ascii(text: bytes) -> bytes:
    """Riak's Python client decodes a stream piece by piece, so it fails on a character of several bytes."""
    if text.isascii():
        return text
    return _NOT_ASCII.sub(lambda found: json.dumps(found[0])[1:-1], text.decode()).encode()


async def _parts(node: Node, result: Manifest, boundary: bytes) -> AsyncGenerator[bytes, None]:
    """No value can hold a boundary, which begins with a line end."""
    async with aclosing(spans_of(node, result)) as spans:
        async for phase, values in spans:
            part = b'{"phase":%d,"data":[%b]}' % (int(phase), _in_ascii(bytes(values)))
            yield b"\r\n--%b\r\nContent-Type: application/json\r\n\r\n%b" % (boundary, part)
    yield b"\r\n--%b--\r\n" % boundary


@_own.post("/mapred")
@described(
    {200: {JSON: list[Any], "multipart/mixed": bytes}},
    body={JSON: frontend.Request},
    query={"chunked": about(bool, "Send the results in parts.")},
    headers=[IDEMPOTENCY_KEY],
    errors=[*SUBMITTING, JobFailed],
)
async def run_riak_job(request: web.Request) -> web.StreamResponse:
    """Run a job in Riak's format, and reply with its results."""
    node, chunked = request.app[NODE], flag(request, "chunked")
    body = await body_of(request, RIAK_JOB_BYTES_MAX)
    given: frontend.Request = from_json(body, frontend.Request, "the job")
    spec = await frontend.job_for(request_id(request), given, node)
    headers = {JOB_HEADER: spec.id}
    try:
        result = await run_to_end(request, body, spec, "mapred")
    except TimeoutError:
        return web.json_response({"error": "timeout"}, status=500, headers=headers)
    except JobFailed as error:
        where = error.record if isinstance(error.record, dict) else {}
        return web.json_response({**where, "error": error.message}, status=500, headers=headers)
    if chunked:
        boundary = node.ring.new_id(16)
        headers["Content-Type"] = f"multipart/mixed; boundary={boundary}"
        return await stream_chunks(request, _parts(node, result, boundary.encode()), headers)
    headers["Content-Type"] = "application/json"
    return await stream_chunks(request, _lists(node, result, given.kept()), headers)


routes = [*_own, *store_routes.routes]


def attach(app: web.Application) -> None:
    app[DIRECTORY].update(store_routes.RESOURCES)
