"""The route for MongoDB's mapReduce."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import wraps
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler
from msgspec import Struct, field

from ringmr.errors import JobFailed, RingError
from ringmr.model.buckets import PREFIX
from ringmr.model.manifest import Manifest
from ringmr_node.cluster.tasks import now
from ringmr_node.frontends.mongodb import frontend
from ringmr_node.node import Node
from ringmr_node.web.awaited import JOB_HEADER, array_of, run_to_end
from ringmr_node.web.chunks import stream_chunks
from ringmr_node.web.decoding import from_json
from ringmr_node.web.description import IDEMPOTENCY_KEY, JSON, SUBMITTING, described
from ringmr_node.web.requests import BUCKET, NODE, body_of, json_reply, request_id

routes = web.RouteTableDef()
_CODES = {400: (2, "BadValue"), 404: (26, "NamespaceNotFound"), 503: (6, "HostUnreachable")}


class MongoReply(Struct, omit_defaults=True, kw_only=True):
    results: list[Any] | None = None  # For `out: {inline: 1}`.
    result: str | None = None  # The bucket that was written.
    milliseconds: int | None = field(default=None, name="timeMillis")
    ok: int


class MongoError(Struct, frozen=True, rename="camel"):
    error: str  # Which all of ringmr's errors have.
    ok: int = 0
    errmsg: str = ""
    code: int = 0
    code_name: str = ""


def _error(status: int, message: str, code: int, name: str) -> web.Response:
    return json_reply(MongoError(message, 0, message, code, name), status)


def _in_mongodbs_shape(handler: Handler) -> Handler:
    @wraps(handler)
    async def handle(request: web.Request) -> web.StreamResponse:
        try:
            return await handler(request)
        except TimeoutError:
            return _error(500, "the job ran past `maxTimeMS`", 50, "MaxTimeMSExpired")
        except JobFailed as error:
            if error.record is None:
                return _error(500, error.message, 96, "OperationFailed")
            return _error(400, error.message, 139, "JSInterpreterFailure")
        except RingError as error:
            return _error(error.status, str(error), *_CODES.get(error.status, (96, "OperationFailed")))

    return handle


async def _inline(node: Node, result: Manifest, milliseconds: int | None) -> AsyncGenerator[bytes, None]:
    yield b'{"results":'
    async with aclosing(array_of(node, result)) as chunks:
        async for chunk in chunks:
            yield chunk
    yield (b"" if milliseconds is None else b',"timeMillis":%d' % milliseconds) + b',"ok":1}\n'


@routes.post(BUCKET + "/mapreduce")
@_in_mongodbs_shape
@described(
    {200: {JSON: MongoReply}},
    body={JSON: frontend.Command},
    headers=[IDEMPOTENCY_KEY],
    errors=[*SUBMITTING, JobFailed],
    error_shape=MongoError,
)
async def run_mongodb_job(request: web.Request) -> web.StreamResponse:
    """Run MongoDB's mapReduce command on the bucket."""
    node, bucket, body, began = request.app[NODE], request.match_info["name"], await body_of(request), now()
    command: frontend.Command = from_json(body, frontend.Command, "the command")
    spec = await frontend.job_for(request_id(request), bucket, command, node)
    out, headers = spec.options.target.out, {JOB_HEADER: spec.id}
    result = await run_to_end(request, body, spec, "mapReduce")
    milliseconds = round(1000 * (now() - began)) if command.verbose else None
    if out:
        return json_reply(
            MongoReply(result=out.removeprefix(PREFIX), milliseconds=milliseconds, ok=1), headers=headers
        )
    return await stream_chunks(
        request, _inline(node, result, milliseconds), headers | {"Content-Type": "application/json"}
    )
