"""Routes for whole buckets, and for many keys at once."""

from codecs import BOM_UTF8
from collections.abc import AsyncGenerator

import msgspec
from aiohttp import web

from ringmr.buckets import BATCH_BYTES, BATCH_KEYS, VALUE_BYTES_MAX, Item, Selection, check_bucket, check_key
from ringmr.encoding.item_lines import line_reader, lines_for
from ringmr.encoding.items import check_item
from ringmr.errors import BadInput, RingError, TooLarge
from ringmr.protocol import MSGPACK
from ringmr_node.api.bucket_keys import BUCKET, write_id
from ringmr_node.api.chunks import stream_chunks
from ringmr_node.api.exchange import NODE, flag, next_chunk, parse, reply, request_id

routes = web.RouteTableDef()
_LINE_BYTES_MAX = 2 * VALUE_BYTES_MAX  # Room for the largest value in base64.
_LINES = {"Content-Type": "application/x-ndjson"}
_encode_lines = msgspec.json.Encoder().encode_lines


class Keys(msgspec.Struct, forbid_unknown_fields=True):
    keys: list[str]


@routes.get("/buckets")
async def list_buckets(request: web.Request) -> web.Response:
    return reply(request, await request.app[NODE].store.buckets.all())


@routes.get(BUCKET)
async def get_bucket(request: web.Request) -> web.Response:
    return reply(request, await request.app[NODE].store.buckets.info(request.match_info["name"]))


@routes.put(BUCKET)
async def create_bucket(request: web.Request) -> web.Response:
    """Make an empty bucket, unless there is one. A first write does the same."""
    await request.app[NODE].store.buckets.catalog.segment(request.match_info["name"], create=True)
    return web.Response(status=204)


@routes.delete(BUCKET)
async def drop_bucket(request: web.Request) -> web.Response:
    await request.app[NODE].store.buckets.catalog.drop(request.match_info["name"], request_id(request))
    await request.app[NODE].views.drop(request.match_info["name"])
    return web.Response(status=204)


def _range(request: web.Request, *others: str) -> tuple[Selection, int]:
    query = request.query
    if unknown := set(query) - {"prefix", "start", "end", "limit", *others}:
        raise BadInput(f"there is no parameter {min(unknown)!r:.40}")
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
async def list_keys(request: web.Request) -> web.StreamResponse:
    """The keys in order, one JSON string a line. Takes `prefix`, `start`, `end` and `limit`."""
    return await _listing(request, with_values=False)


@routes.get(BUCKET + "/items")
async def export_items(request: web.Request) -> web.StreamResponse:
    """The keys in order with their values, one JSON object a line."""
    return await _listing(request, with_values=True)


@routes.get(BUCKET + "/page")
async def get_page(request: web.Request) -> web.Response:
    """The Python client's listing, which can go on at another node."""
    buckets, name = request.app[NODE].store.buckets, request.match_info["name"]
    return reply(request, await buckets.page(name, *_range(request, "values"), flag(request, "values")))


@routes.post(BUCKET + "/get")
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


async def _batches(request: web.Request) -> AsyncGenerator[list[Item], None]:
    read, number, size = line_reader(request.query.get("key")), 0, 0
    batch: list[Item] = []
    rest = bytearray()
    while (chunk := await next_chunk(request)) or rest:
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
                    batch.append(read(line.removeprefix(BOM_UTF8)))
                except RingError as error:
                    raise type(error)(f"line {number}: {error}") from None
            if len(batch) >= BATCH_KEYS or size > BATCH_BYTES:
                yield batch
                batch, size = [], 0
    yield batch


@routes.post(BUCKET + "/items")
async def load_items(request: web.Request) -> web.Response:
    """Store JSON Lines: exported items, `[key, value]` pairs or, with `?key=FIELD`, documents."""
    buckets, name = request.app[NODE].store.buckets, check_bucket(request.match_info["name"])
    if unknown := set(request.query) - {"key"}:
        raise BadInput(f"there is no parameter {min(unknown)!r:.40}")
    if request.content_type == MSGPACK:
        items = list(map(check_item, await parse(request, list[Item])))
        await buckets.write_many(name, items, write_id(request))
        return reply(request, {"written": len(items)})
    written = 0
    try:
        async for batch in _batches(request):
            await buckets.write_many(name, batch)
            written += len(batch)
    except RingError as error:
        raise type(error)(f"{error}; the first {written} items were written") from None
    await buckets.catalog.segment(name, create=True)
    return reply(request, {"written": written})
