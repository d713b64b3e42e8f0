"""Routes for whole buckets, and for many keys at once."""

from codecs import BOM_UTF8
from collections.abc import AsyncGenerator
from typing import Any

import msgspec
from aiohttp import web
from msgspec import NODEFAULT, UNSET
from msgspec.structs import fields

from ringmr.data.documents.loading import Loader
from ringmr.data.encoding.item_lines import ItemLine, lines_for
from ringmr.data.encoding.items import check_item
from ringmr.errors import BadInput, Conflict, DiskFull, NotFound, RingError, TooLarge
from ringmr.model.buckets import (
    BATCH_BYTES,
    BATCH_KEYS,
    VALUE_BYTES_MAX,
    BucketInfo,
    Item,
    Page,
    Selection,
    check_bucket,
    check_key,
)
from ringmr.model.http import MSGPACK
from ringmr_node.server.routes.bucket_keys import write_id
from ringmr_node.web.bodies import Body
from ringmr_node.web.chunks import stream_chunks
from ringmr_node.web.description import IDEMPOTENCY_KEY, LINES, about, described
from ringmr_node.web.requests import BUCKET, NODE, decoded, flag, held_body, parse, reply, request_id

routes = web.RouteTableDef()
_LINE_BYTES_MAX = 2 * VALUE_BYTES_MAX  # Enough for the largest value in base64.
_LINES = {"Content-Type": LINES}
_RANGE = {
    "prefix": about(str, "Only keys that begin with this."),
    "start": about(str, "The first key."),
    "end": about(str, "The first key that is left out."),
    "limit": about(int, "The most keys.", ge=1, lt=10**18),
}
_encode_lines = msgspec.json.Encoder().encode_lines


# A line as it is described: JSON Schema cannot state a default that is raw text.
_Line = msgspec.defstruct(
    "ItemLine", [(each.name, each.type, NODEFAULT if each.required else UNSET) for each in fields(ItemLine)]
)


class Keys(msgspec.Struct, forbid_unknown_fields=True):
    keys: list[str]


class ItemsWritten(msgspec.Struct):
    written: int


@routes.get("/buckets")
@described({200: list[BucketInfo]})
async def list_buckets(request: web.Request) -> web.Response:
    """List the buckets."""
    return reply(request, await request.app[NODE].store.buckets.all())


@routes.get(BUCKET)
@described({200: BucketInfo}, errors=[NotFound], takes_cookie=True)
async def get_bucket(request: web.Request) -> web.Response:
    """The bucket's size."""
    return reply(request, await request.app[NODE].store.buckets.info(request.match_info["name"]))


@routes.put(BUCKET)
@described({204: None}, errors=[DiskFull], takes_cookie=True)
async def create_bucket(request: web.Request) -> web.Response:
    """Make an empty bucket, unless there is one. A first write does the same."""
    await request.app[NODE].store.buckets.catalog.segment(request.match_info["name"], create=True)
    return web.Response(status=204)


@routes.delete(BUCKET)
@described({204: None}, headers=[IDEMPOTENCY_KEY], errors=[NotFound], takes_cookie=True)
async def drop_bucket(request: web.Request) -> web.Response:
    """Remove the bucket, with its keys and views."""
    await request.app[NODE].drop_bucket(request.match_info["name"], request_id(request))
    return web.Response(status=204)


def _range(request: web.Request) -> tuple[Selection, int]:
    query = request.query
    limit = query.get("limit", str(1 << 59))
    if not (limit.isascii() and limit.isdigit() and len(limit) < 19 and int(limit)):
        raise BadInput(f"`limit` is a positive number of keys, not {limit!r:.40}")
    return Selection(query.get("prefix", ""), query.get("start", ""), query.get("end")).checked(), int(limit)


async def _listing(request: web.Request, with_values: bool) -> web.StreamResponse:
    selection, limit = _range(request)
    pages = request.app[NODE].store.buckets.scan(request.match_info["name"], selection, with_values, limit)
    chunks = (
        lines_for(page) if with_values else _encode_lines(item.key for item in page) async for page in pages
    )
    return await stream_chunks(request, chunks, _LINES)


@routes.get(BUCKET + "/keys")
@described({200: {LINES: str}}, query=_RANGE, errors=[NotFound])
async def list_keys(request: web.Request) -> web.StreamResponse:
    """The keys in order, one JSON string a line."""
    return await _listing(request, with_values=False)


@routes.get(BUCKET + "/items")
@described({200: {LINES: _Line}}, query=_RANGE, errors=[NotFound])
async def export_items(request: web.Request) -> web.StreamResponse:
    """The keys in order with their values, one JSON object a line."""
    return await _listing(request, with_values=True)


@routes.get(BUCKET + "/page")
@described({200: Page}, query=_RANGE | {"values": about(bool, "With the keys' values.")}, errors=[NotFound])
async def get_page(request: web.Request) -> web.Response:
    """The Python client's listing, which can go on at another node."""
    buckets, name = request.app[NODE].store.buckets, request.match_info["name"]
    return reply(request, await buckets.page(name, *_range(request), flag(request, "values")))


@routes.post(BUCKET + "/get")
@described({200: {LINES: _Line, MSGPACK: list[Item]}}, body=Keys)
async def get_many(request: web.Request) -> web.StreamResponse:
    """The items of `{"keys": [...]}` in that order, one JSON object a line."""
    buckets, name = request.app[NODE].store.buckets, request.match_info["name"]
    keys = list(map(check_key, (await parse(request, Keys)).keys))
    if request.headers.get("Accept") == MSGPACK:  # The client asks again for those that did not fit.
        return reply(request, await buckets.get_some(name, keys))

    async def chunks() -> AsyncGenerator[bytes, None]:
        at = 0
        while items := await buckets.get_some(name, keys[at : at + BATCH_KEYS]):
            at += len(items)
            yield lines_for(items)

    return await stream_chunks(request, chunks(), _LINES)


async def _batches(request: web.Request, body: Body) -> AsyncGenerator[list[Item], None]:
    loader, number, size = Loader(request.query.get("key")), 0, 0
    batch: list[Item] = []
    rest = bytearray()
    chunk = await body.start()
    await body.reserve(2 * BATCH_BYTES)
    while chunk or rest:
        whole, ended, tail = (chunk or b"\n").rpartition(b"\n")
        lines = b"".join([rest, whole]).split(b"\n") if ended else []
        rest = bytearray() if ended else rest
        rest += tail
        if len(rest) > _LINE_BYTES_MAX:
            raise TooLarge(f"line {number + 1} exceeds {_LINE_BYTES_MAX >> 20} MiB")
        for line in lines:
            number, size = number + 1, size + len(line)
            if line.strip():
                try:
                    batch += loader.items_in(line.removeprefix(BOM_UTF8))
                except RingError as error:
                    raise type(error)(f"line {number}: {error}") from None
            if len(batch) >= BATCH_KEYS or size > BATCH_BYTES:
                yield batch
                batch, size = [], 0
        chunk = await body.next_chunk()
    yield batch


@routes.post(BUCKET + "/items")
@described(
    {200: ItemsWritten},
    body={LINES: Any, MSGPACK: list[Item]},
    needs_body=False,
    query={"key": about(str, "The field that holds each document's key.")},
    headers=[IDEMPOTENCY_KEY],
    errors=[Conflict, DiskFull],
)
async def load_items(request: web.Request) -> web.Response:
    """Store JSON Lines: exported items, `[key, value]` pairs or, with `?key=FIELD`, documents."""
    buckets, name = request.app[NODE].store.buckets, check_bucket(request.match_info["name"])
    if request.content_type == MSGPACK:
        async with held_body(request) as data:
            items = list(map(check_item, decoded(request, data, list[Item])))
            await buckets.write_many(name, items, write_id(request))
        return reply(request, ItemsWritten(len(items)))
    written = 0
    try:
        with Body(request) as body:
            async for batch in _batches(request, body):
                await buckets.write_many(name, batch, write_id(request, b"%d" % written))
                written += len(batch)
    except RingError as error:
        raise type(error)(f"{error}; the first {written} items were written") from None
    await buckets.catalog.segment(name, create=True)
    return reply(request, ItemsWritten(written))
