"""Routes for one key of a bucket."""

from urllib.parse import parse_qsl, unquote

from aiohttp import web
from xxhash import xxh3_64

from ringmr.data.encoding.items import BINARY, head_for, read_head
from ringmr.errors import BadInput, Changed, Conflict, DiskFull, NotFound
from ringmr.model.buckets import VALUE_BYTES_MAX, Item, Write, Written
from ringmr_node.store.buckets.buckets import Condition, matches
from ringmr_node.store.registers.updates import Overtaken
from ringmr_node.web.bodies import Body
from ringmr_node.web.description import ANY_MEDIA, IDEMPOTENCY_KEY, about, described
from ringmr_node.web.requests import BUCKET, NODE, decoded, held_body, reply

routes = web.RouteTableDef()
_IN_PATH = BUCKET + r"/keys/{key:[\s\S]+}"
_KEY = {"key": about(str, "The key, where the path has none.")}
_CONDITIONS = ("If-Match", "If-None-Match")
_IN_QUERY = BUCKET + "/key"  # For '.', '..' and the empty key, which clients cannot put in a path.


def _key(request: web.Request) -> str:
    url = request.rel_url
    try:
        if "key" in request.match_info:
            if url.raw_query_string and "key" in request.query:
                raise BadInput("name the key in the path or in the query, not both")
            return unquote(url.raw_path.split("/", 4)[4], errors="strict")
        return dict(parse_qsl(url.raw_query_string, keep_blank_values=True, errors="strict"))["key"]
    except UnicodeError:
        raise BadInput("the key is not UTF-8 text") from None
    except KeyError:
        raise BadInput("name the key, as in ?key=KEY") from None


def write_id(request: web.Request, *parts: bytes) -> bytes:
    """The same for every send of the same content with the same Idempotency-Key. Empty without one."""
    if (key := request.headers.get(IDEMPOTENCY_KEY)) is None:
        return b""
    digest = xxh3_64(f"{request.method} {key}".encode(errors="replace"))
    for part in parts:
        digest.update(part)
    return digest.digest()


@described({200: {ANY_MEDIA: bytes}, 304: None}, query=_KEY, headers=_CONDITIONS, errors=[NotFound, Changed])
async def get_key(request: web.Request) -> web.Response:
    """The value, with its Content-Type, ETag and Link."""
    name = request.match_info["name"]
    item = await request.app[NODE].store.buckets.get(name, _key(request))
    if item.body is None:
        raise NotFound(f"there is no key {item.key!r:.200} in the bucket {name!r}")
    if "If-Match" in request.headers:
        Condition(request.headers["If-Match"]).check(item)
    if "If-None-Match" in request.headers and matches(request.headers["If-None-Match"], item, weakly=True):
        return web.Response(status=304, headers={"ETag": item.etag})
    head = read_head(item.head)
    headers = {"ETag": item.etag, "Content-Type": head.content_type}
    return web.Response(body=item.body, headers=headers | {"Link": head.link} if head.link else headers)


async def _write(request: web.Request, item: Item) -> str:
    condition = Condition(request.headers.get("If-Match"), request.headers.get("If-None-Match"))
    id = write_id(request, item.head, item.body or b"")
    return await request.app[NODE].store.buckets.write(request.match_info["name"], item, condition, id)


@described(
    {204: None},
    body={ANY_MEDIA: bytes},
    needs_body=False,
    query=_KEY,
    headers=[*_CONDITIONS, "Link", IDEMPOTENCY_KEY],
    errors=[Conflict, Changed, DiskFull],
)
async def put_key(request: web.Request) -> web.Response:
    """Store the body with its Content-Type and Link. If-Match and If-None-Match make it conditional."""
    head = head_for(
        request.headers.get("Content-Type") or BINARY, ", ".join(request.headers.getall("Link", ()))
    )
    with Body(request, VALUE_BYTES_MAX) as body:
        etag = await _write(request, Item(_key(request), head, await body.read()))
    return web.Response(status=204, headers={"ETag": etag})


@described({204: None}, query=_KEY, headers=[*_CONDITIONS, IDEMPOTENCY_KEY], errors=[Conflict, Changed])
async def delete_key(request: web.Request) -> web.Response:
    """Delete the key, if it exists."""
    await _write(request, Item(_key(request), b"", None))
    return web.Response(status=204)


for _path in (_IN_PATH, _IN_QUERY):  # Routes that follow one another share the matching of their path.
    routes.put(_path)(put_key)
    routes.get(_path)(get_key)
    routes.delete(_path)(delete_key)


@routes.post(BUCKET + "/write")
@described({200: Written}, body=Write, errors=[Conflict, Changed, DiskFull])
async def write_once(request: web.Request) -> web.Response:
    """The Python client's write, which it can send to another node without any risk of applying it twice."""
    buckets, name = request.app[NODE].store.buckets, request.match_info["name"]
    async with held_body(request) as body:
        write = decoded(request, body, Write)
        condition, id = Condition(write.if_match, write.if_none_match), xxh3_64(write.id.encode()).digest()
        try:
            written = Written(await buckets.write(name, write.item, condition, id, write.since))
        except Overtaken as error:
            written = Written(too_late=error.version)
    return reply(request, written)
