"""Riak's HTTP interface to buckets and objects, as its clients use it.

These are Riak's routes below `/riak`. It has others below `/buckets`, but in those a `+` is a space, which in
ringmr's own routes it is not. Clients use what `/` lists.
"""

import base64
import json
from collections.abc import AsyncGenerator
from typing import Any, Literal
from urllib.parse import quote_plus, unquote_plus

from aiohttp import web
from msgspec import Struct

from ringmr.data.encoding.items import BINARY, head_for, read_head
from ringmr.errors import BadInput, Changed, Conflict, DiskFull, NotFound
from ringmr.model.buckets import VALUE_BYTES_MAX, Item, Selection, check_bucket
from ringmr.model.manifest import COPIES
from ringmr_node.frontends.riak.objects import headers_in, link_for
from ringmr_node.store.buckets.buckets import Condition
from ringmr_node.web.chunks import stream_chunks
from ringmr_node.web.decoding import from_json
from ringmr_node.web.description import ANY_MEDIA, JSON, about, described
from ringmr_node.web.requests import NODE, body_of, flag, held_body, json_reply

routes = web.RouteTableDef()
RESOURCES = {
    "riak_kv_wm_mapred": "/mapred",
    "riak_kv_wm_ping": "/ping",
    "riak_kv_wm_raw": "/riak",
    "riak_kv_wm_stats": "/stats",
}
_VERSION = "1.4.12"  # Clients choose features by it. Later ones have bucket types.
_BUCKET = "/riak/{name:[^/]+}"
_OBJECT = _BUCKET + "/{key:[^/]+}"
_QUORUMS = "r", "pr", "w", "dw", "pw", "rw"
_TUNING = dict.fromkeys(
    (*_QUORUMS, "basic_quorum", "notfound_ok", "timeout"), about(str, "It changes nothing.")
)
_LISTING = about(Literal["true", "false", "stream"], "Whether to list them, and in one object or several.")
_FIXED_PROPERTIES = {"n_val": COPIES, "allow_mult": False, "precommit": [], "postcommit": [], "search": False}
_PROPERTIES = {
    **dict.fromkeys(_QUORUMS, "all"),
    "basic_quorum": False,
    "notfound_ok": False,
    "last_write_wins": True,
    **_FIXED_PROPERTIES,
}
_writing = described(
    {200: {ANY_MEDIA: bytes}, 201: {ANY_MEDIA: bytes}, 204: None},
    body={ANY_MEDIA: bytes},
    needs_body=False,
    query=_TUNING | {"returnbody": about(bool, "Reply with the stored object.")},
    headers=["If-Match", "If-None-Match", "Link"],
    errors=[Conflict, Changed, DiskFull],
)


class Properties(Struct, frozen=True):
    props: dict[str, Any]


def _names(request: web.Request) -> list[str]:
    """The bucket, and the key if the path has one."""
    try:
        return [unquote_plus(part, errors="strict") for part in request.rel_url.raw_parts[2:]]
    except UnicodeError:
        raise BadInput("the bucket or the key is not UTF-8 text") from None


def _listing(request: web.Request, name: str) -> str:
    if (given := request.query.get(name, "false")) not in ("true", "false", "stream"):
        raise BadInput(f"`{name}` is true, false or stream, not {given!r:.40}")
    return given


def _names_text(names: list[str]) -> bytes:
    """Riak's Python client decodes a stream piece by piece, and takes any `}` for the end of an object."""
    return json.dumps(names)[1:-1].replace("}", "\\u007d").encode()


@routes.get("/ping")
@described({200: {"text/plain": str}})
async def ping(request: web.Request) -> web.Response:
    """For Riak's clients: `OK`."""
    return web.Response(text="OK")


@routes.get("/stats")
@described({200: {JSON: dict[str, Any]}})
async def get_stats(request: web.Request) -> web.Response:
    """For Riak's clients: the version of Riak whose interface this is, and the nodes."""
    ring = request.app[NODE].ring
    return json_reply({"riak_kv_version": _VERSION, "nodename": ring.me, "connected_nodes": ring.view.peers})


@routes.get("/riak")
@described({200: {JSON: dict[str, list[str]]}}, query=_TUNING | {"buckets": _LISTING})
async def list_riak_buckets(request: web.Request) -> web.Response:
    """The buckets that have keys."""
    _listing(request, "buckets")
    names = [each.name for each in await request.app[NODE].store.buckets.all() if each.keys]
    return web.Response(body=b'{"buckets":[%b]}' % _names_text(names), content_type=JSON)


async def _keys(request: web.Request, name: str) -> AsyncGenerator[bytes, None]:
    buckets = request.app[NODE].store.buckets
    if await buckets.catalog.segment(name):
        async for page in buckets.scan(name, Selection(), with_values=False):
            if page:
                yield _names_text([item.key for item in page])


@routes.get(_BUCKET)
@described(
    {200: {JSON: dict[str, Any]}},
    query=_TUNING | {"keys": _LISTING, "props": about(bool, "With the properties, which is the default.")},
)
async def get_riak_bucket(request: web.Request) -> web.StreamResponse:
    """The bucket's properties, its keys, or both. In Riak every bucket exists."""
    name, listing = check_bucket(*_names(request)), _listing(request, "keys")
    has_properties = "props" not in request.query or flag(request, "props")
    members = {"props": {"name": name, **_PROPERTIES}} if has_properties else {}
    if listing == "false":
        return json_reply(members)

    async def chunks() -> AsyncGenerator[bytes, None]:
        yield json.dumps(members | {"keys": []}).encode().removesuffix(b"]}")
        separator = b""
        async for keys in _keys(request, name):
            yield separator + keys
            separator = b']}{"keys":[' if listing == "stream" else b","
        yield b"]}"

    return await stream_chunks(request, chunks(), {"Content-Type": JSON})


@routes.put(_BUCKET)
@described({204: None}, body={JSON: Properties}, query=dict.fromkeys(("keys", "props"), str))
async def set_riak_properties(request: web.Request) -> web.Response:
    """Accept properties that a bucket meets anyway, and refuse any others."""
    for name, value in from_json(await body_of(request), Properties, "the properties").props.items():
        if name not in _PROPERTIES:
            raise BadInput(f"the property {name!r:.40} is not supported")
        if _FIXED_PROPERTIES.get(name, value) != value:
            raise BadInput(f"the property `{name}` is always {json.dumps(_FIXED_PROPERTIES[name])}")
    return web.Response(status=204)


def _object_reply(item: Item, status: int = 200) -> web.Response:
    """Clients send a vector clock back as it is. With one value for each key, nothing depends on it."""
    headers = {"ETag": item.etag, "X-Riak-Vclock": base64.b64encode(item.etag.encode()).decode()}
    headers |= {"Content-Type": read_head(item.head).content_type, **headers_in(item.head)}
    return web.Response(body=item.body, status=status, headers=headers)


async def _store(request: web.Request, name: str, key: str, status: int) -> web.Response:
    returns_body, headers = flag(request, "returnbody"), request.headers
    head = head_for(headers.get("Content-Type") or BINARY, link_for(list(headers.items())))
    condition = Condition(headers.get("If-Match"), headers.get("If-None-Match"))
    async with held_body(request, VALUE_BYTES_MAX) as body:
        item = Item(key, head, body)
        item.etag = await request.app[NODE].store.buckets.write(name, item, condition)
    if returns_body:
        return _object_reply(item, status)
    return web.Response(status=204 if status == 200 else status, content_type=BINARY)


@routes.post(_BUCKET)
@_writing
async def add_riak_object(request: web.Request) -> web.Response:
    """Store the body under a new key, which `Location` names."""
    (name,), key = _names(request), request.app[NODE].ring.new_id(16)
    response = await _store(request, name, key, 201)
    response.headers["Location"] = f"/riak/{quote_plus(name)}/{key}"
    return response


@routes.put(_OBJECT)
@routes.post(_OBJECT)
@_writing
async def put_riak_object(request: web.Request) -> web.Response:
    """Store the body with its content type, links, metadata and index entries."""
    name, key = _names(request)
    return await _store(request, name, key, 200)


@routes.get(_OBJECT)
@described({200: {ANY_MEDIA: bytes}}, query=_TUNING, errors=[NotFound])
async def get_riak_object(request: web.Request) -> web.Response:
    """The object, with the headers that it was stored with."""
    name, key = _names(request)
    if (item := await request.app[NODE].store.buckets.get(name, key)).body is None:
        raise NotFound(f"there is no key {key!r:.200} in the bucket {name!r}")
    return _object_reply(item)


@routes.delete(_OBJECT)
@described({204: None}, query=_TUNING, errors=[Conflict])
async def delete_riak_object(request: web.Request) -> web.Response:
    """Delete the object, if it exists."""
    name, key = _names(request)
    await request.app[NODE].store.buckets.write(name, Item(key, b"", None))
    return web.Response(status=204)
