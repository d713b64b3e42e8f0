"""Reading requests and writing replies, as JSON for everyone and as msgpack for the Python client."""

import asyncio
import base64
import hmac
import math
from typing import TypeVar

import msgspec
from aiohttp import web
from aiohttp.http import HttpProcessingError

from ringmr.encoding.blocks import checksum
from ringmr.errors import BadInput, TooLarge
from ringmr.protocol import MSGPACK
from ringmr_node.node import Node

T = TypeVar("T")

NODE = web.AppKey("node", Node)
BODY_BYTES_MAX = 64 << 20  # Of a request that is not a stream.
STALL_SECONDS = 60.0  # A body that stops coming for so long is given up.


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


def reply(request: web.Request, value: object, status: int = 200) -> web.Response:
    if request.headers.get("Accept") == MSGPACK:
        return web.Response(body=msgspec.msgpack.encode(value), status=status, content_type=MSGPACK)
    return web.Response(
        body=msgspec.json.encode(value) + b"\n", status=status, content_type="application/json"
    )


async def next_chunk(request: web.Request) -> bytes:
    """Empty at the end of the body."""
    try:
        async with asyncio.timeout(STALL_SECONDS):
            return await request.content.readany()
    except TimeoutError:
        raise BadInput(f"the request's body stalled for {STALL_SECONDS:.0f} s") from None
    except (ConnectionError, web.RequestPayloadError, HttpProcessingError) as error:
        raise BadInput(f"the request's body is broken: {error}") from None


async def body_of(request: web.Request, limit: int = BODY_BYTES_MAX) -> bytes:
    """Counts the bytes as they come, since a length may be missing or the body compressed."""
    chunks, size = list[bytes](), 0
    while max(size, request.content_length or 0) <= limit:
        if not (chunk := await next_chunk(request)):
            return b"".join(chunks)
        chunks.append(chunk)
        size += len(chunk)
    raise TooLarge(f"the request's body exceeds {limit >> 20} MiB")


async def parse(request: web.Request, kind: type[T]) -> T:
    decode = msgspec.msgpack.decode if request.content_type == MSGPACK else msgspec.json.decode
    try:
        return decode(await body_of(request), type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise BadInput(f"the request's body is not valid: {error}") from None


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


def request_id(request: web.Request) -> str:
    """The same for every send that carries the same Idempotency-Key, and otherwise new."""
    key = request.headers.get("Idempotency-Key")
    return f"{checksum(key.encode(errors='replace')):016x}" if key else request.app[NODE].ring.new_id()
