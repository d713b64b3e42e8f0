"""Reading requests and writing replies, as JSON for everyone and as msgpack for the Python client."""

import base64
import hmac
import json
import math
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext
from typing import TypeVar

import msgspec
from aiohttp import web
from msgspec import UNSET, UnsetType

from ringmr.data.encoding.blocks import checksum
from ringmr.errors import BadInput
from ringmr.model.http import MSGPACK, PREFER, WITH_RESULT
from ringmr.model.limits import BODY_BYTES_MAX
from ringmr.model.reports import Finished
from ringmr_node.node import Node
from ringmr_node.web.bodies import Body
from ringmr_node.web.decoding import from_json, from_msgpack
from ringmr_node.web.description import IDEMPOTENCY_KEY, JSON, description_of

T = TypeVar("T")

NODE = web.AppKey("node", Node)
TOKEN = web.AppKey("token", str)
COOKIE = "AuthSession"
DIRECTORY = web.AppKey("directory", dict[str, str])  # What `/` gives as JSON: paths, by their names.
BUCKET = "/buckets/{name:[^/]+}"


def has_token(request: web.Request, token: str) -> bool:
    header = request.headers.get("Authorization", "")
    scheme, _, given = header.partition(" ")
    if scheme.lower() == "basic":
        try:
            given = base64.b64decode(given).decode().partition(":")[2]
        except ValueError:
            return False
    elif scheme.lower() != "bearer":
        return False
    return hmac.compare_digest(given.strip().encode(errors="replace"), token.encode())


def is_from_browser(request: web.Request) -> bool:
    """No page can keep a browser from sending `Origin` with a POST, or `Sec-Fetch-Site` to a secure site."""
    return "Origin" in request.headers or "Sec-Fetch-Site" in request.headers


def reply(request: web.Request, value: object, status: int = 200) -> web.Response:
    if request.headers.get("Accept") == MSGPACK:
        return web.Response(body=msgspec.msgpack.encode(value), status=status, content_type=MSGPACK)
    return json_reply(value, status)


def json_reply(value: object, status: int = 200, headers: dict[str, str] | None = None) -> web.Response:
    return web.Response(
        body=msgspec.json.encode(value) + b"\n", status=status, headers=headers, content_type=JSON
    )


def error_reply(status: int, message: str) -> web.Response:
    text = json.dumps({"error": message})  # msgspec refuses lone surrogates.
    return web.json_response(text=f"{text}\n", status=status)


@asynccontextmanager
async def held_body(request: web.Request, limit: int = BODY_BYTES_MAX) -> AsyncIterator[bytes]:
    """For a body that is to be stored: its memory stays reserved meanwhile."""
    with Body(request, limit) as body:
        yield await body.read()


async def body_of(request: web.Request, limit: int = BODY_BYTES_MAX) -> bytes:
    with Body(request, limit) as body:
        return await body.read()


def decoded(request: web.Request, body: bytes, kind: type[T]) -> T:
    decode = from_msgpack if request.content_type == MSGPACK else from_json
    try:
        value: T = decode(body, kind, "the request's body")
    except BadInput as error:
        raise BadInput(f"{error}{_other_media(request)}") from None
    return value


def _other_media(request: web.Request) -> str:
    """Advice for one who has sent a job file or a query, and not said so."""
    description = description_of(request.match_info.handler)
    taken = description.body if description and isinstance(description.body, dict) else {}
    others = [media for media in taken if media not in (JSON, MSGPACK)]
    if request.content_type in taken or not others:
        return ""
    return f"; if it is not meant as JSON, set the Content-Type to {' or '.join(others)}"


async def parse(request: web.Request, kind: type[T]) -> T:
    return decoded(request, await body_of(request), kind)


def flag(request: web.Request, name: str) -> bool:
    given = request.query.get(name, "false").lower()
    if given not in ("true", "false", "1", "0", ""):
        raise BadInput(f"`{name}` is true or false, not {given!r:.40}")
    return given not in ("false", "0")


def seconds(request: web.Request, name: str) -> float | None:
    try:
        value = float(request.query[name])
    except KeyError:
        return None
    except ValueError:
        value = math.nan
    if not 0 <= value <= 1e9:
        raise BadInput(f"`{name}` is a number of seconds, not {request.query[name]!r:.40}")
    return value


async def finished_if_preferred(request: web.Request, job: str) -> Finished | UnsetType:
    """For the reply to a submission, once the job is stored."""
    if request.headers.get(PREFER) != WITH_RESULT:
        return UNSET
    return await request.app[NODE].jobs.finished_soon(job) or UNSET


def attending_if_asked(request: web.Request, job: str) -> AbstractContextManager[None]:
    if not flag(request, "cancel_if_gone"):
        return nullcontext()
    return request.app[NODE].attendance.attending(job, request.transport)


def request_id(request: web.Request) -> str:
    """The same for every send that carries the same Idempotency-Key, and otherwise new."""
    key = request.headers.get(IDEMPOTENCY_KEY)
    return f"{checksum(key.encode(errors='replace')):016x}" if key else request.app[NODE].ring.new_id()
