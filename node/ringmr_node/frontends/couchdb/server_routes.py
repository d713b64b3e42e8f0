"""CouchDB's routes for the server, its sessions and whole databases."""

import hmac
import time
from email.utils import formatdate
from typing import Any
from urllib.parse import parse_qsl

from aiohttp import web
from aiohttp.typedefs import Handler
from msgspec import Struct, to_builtins

from ringmr.errors import BadInput, Changed, Conflict, DiskFull, Forbidden, Unauthorized
from ringmr.model.limits import PUBLIC_BODY_BYTES_MAX
from ringmr.trust.signin import SECONDS, issue
from ringmr_node.frontends.couchdb.routing import (
    BUCKETS,
    DATABASE,
    ROOT,
    Routes,
    couch_described,
    database_of,
    in_couchdbs_shape,
    is_couchdbs_client,
)
from ringmr_node.web.decoding import from_json
from ringmr_node.web.description import JSON, about
from ringmr_node.web.requests import (
    COOKIE,
    NODE,
    TOKEN,
    body_of,
    flag,
    is_from_browser,
    json_reply,
    request_id,
)

routes = Routes()
_VERSION = "3.3.3"  # Of the interface. Clients choose features by it.
_SESSION_ROOTS = ROOT, BUCKETS, ""  # The `cloudant` package drops the path of the server's URL to sign in.
_UUIDS_MAX = 1000
_FORM = "application/x-www-form-urlencoded"
_OBJECT = {200: {JSON: dict[str, Any]}}
_ADMIN = {"name": "ringmr", "roles": ["_admin"]}  # Whoever has the token may do anything.
_NO_EFFECT = about(str, "It changes nothing.")


class Login(Struct, frozen=True):
    password: str
    name: str = ""


@routes("GET", "", (ROOT,))
@routes("GET", "/")
@couch_described(_OBJECT)
async def welcome(request: web.Request) -> web.Response:
    """For CouchDB's clients, which take this path for the server's URL."""
    server = {"version": _VERSION, "uuid": request.app[NODE].ring.identity.ring, "vendor": {"name": "ringmr"}}
    return json_reply({"couchdb": "Welcome", **server, "features": []})


def _set_cookie(request: web.Request, value: str, end: float) -> dict[str, str]:
    secure = "; Secure" if request.secure else ""
    place = f"Path={request.path.rpartition('/')[0] or '/'}; Expires={formatdate(end, usegmt=True)}"
    return {"Set-Cookie": f"{COOKIE}={value}; {place}; HttpOnly; SameSite=Strict{secure}"}


@routes("POST", "/_session", _SESSION_ROOTS)
@couch_described(_OBJECT, body={JSON: Login, _FORM: Login}, errors=[Unauthorized, Forbidden], public=True)
async def log_in(request: web.Request) -> web.Response:
    """Trade the token, as the password, for a cookie that is good on CouchDB's routes for a day."""
    if is_from_browser(request):  # It would send the cookie to every port of the host.
        raise Forbidden("a browser cannot sign in here")
    token, body = request.app[TOKEN], await body_of(request, PUBLIC_BODY_BYTES_MAX)
    if body.lstrip().startswith(b"{"):
        password = from_json(body, Login, "the request's body").password
    else:
        password = dict(parse_qsl(body.decode(errors="replace"))).get("password", "")
    if not hmac.compare_digest(password.encode(errors="replace"), token.encode()):
        raise Unauthorized(
            "the password is not this ring's token; `ringmr token` prints it on a node's machine"
        )
    cookie = _set_cookie(request, issue(token, "cookie", now := time.time()), now + SECONDS["cookie"])
    return json_reply({"ok": True, **_ADMIN}, headers=cookie)


@routes("GET", "/_session", _SESSION_ROOTS)
@couch_described(_OBJECT, query={"basic": _NO_EFFECT})
async def get_session(request: web.Request) -> web.Response:
    """Who is signed in, which is always an administrator."""
    info = {"authentication_handlers": ["cookie", "default"]}
    return json_reply({"ok": True, "userCtx": _ADMIN, "info": info})


@routes("DELETE", "/_session", _SESSION_ROOTS)
@couch_described(_OBJECT)
async def log_out(request: web.Request) -> web.Response:
    """Have the client forget its cookie."""
    return json_reply({"ok": True}, headers=_set_cookie(request, "", 0))


@routes("GET", "/_up")
@couch_described(_OBJECT)
async def get_up(request: web.Request) -> web.Response:
    """Whether the node serves."""
    return json_reply({"status": "ok"})


@routes("GET", "/_uuids")
@couch_described(_OBJECT, query={"count": about(int, "How many.", ge=0, le=_UUIDS_MAX)})
async def get_uuids(request: web.Request) -> web.Response:
    """New ids for documents."""
    count = from_json(request.query.get("count", "1").encode(errors="replace"), int, "`count`")
    if not 0 <= count <= _UUIDS_MAX:
        raise BadInput(f"`count` is from 0 to {_UUIDS_MAX}")
    return json_reply({"uuids": [request.app[NODE].ring.new_id(16) for _ in range(count)]})


@routes("GET", "/_all_dbs")
@couch_described({200: {JSON: list[str]}})
async def list_databases(request: web.Request) -> web.Response:
    """The names of the buckets."""
    return json_reply(sorted(await request.app[NODE].store.buckets.catalog.segments()))


@routes("GET", DATABASE + "/")
@routes("GET", DATABASE, (ROOT,))
@couch_described(_OBJECT)
async def get_database(request: web.Request) -> web.Response:
    """The number of documents, with the design documents, and their size."""
    database = database_of(request)
    info = await database.buckets.info(database.name)
    counts = {"doc_count": info.keys + len(await database.design_ids()), "doc_del_count": 0}
    sizes = dict.fromkeys(("active", "external", "file"), info.size)
    return json_reply({"db_name": info.name, **counts, "sizes": sizes, "props": {}, **to_builtins(info)})


@routes("PUT", DATABASE, (ROOT,))
@couch_described(
    {201: {JSON: dict[str, bool]}},
    query={"partitioned": about(bool, "Only false."), "q": _NO_EFFECT, "n": _NO_EFFECT},
    errors=[Changed, Conflict, DiskFull],
)
async def create_database(request: web.Request) -> web.Response:
    """Make an empty bucket. It must not exist."""
    catalog, name = request.app[NODE].store.buckets.catalog, request.match_info["name"]
    if flag(request, "partitioned"):
        raise BadInput("`partitioned` databases are not supported")
    if name.startswith("_"):
        raise BadInput(f"{name!r:.80} is not supported, and no database's name can begin with _")
    if not await catalog.create(name):
        raise Changed(f"the database {name!r} exists")
    return json_reply({"ok": True}, 201)


@routes("DELETE", DATABASE, (ROOT,))
@couch_described({200: {JSON: dict[str, bool]}})
async def drop_database(request: web.Request) -> web.Response:
    """Remove the bucket, with its documents and views."""
    await request.app[NODE].drop_bucket(request.match_info["name"], request_id(request))
    return json_reply({"ok": True})


_OF_DATABASE = {
    method: in_couchdbs_shape(handler)
    for method, handler in {"GET": get_database, "PUT": create_database, "DELETE": drop_database}.items()
}


@web.middleware
async def divert_databases(request: web.Request, handler: Handler) -> web.StreamResponse:
    """`/buckets/B` is a route of ringmr's own, whose replies CouchDB's clients would not understand."""
    resource = request.match_info.route.resource
    if resource and resource.canonical == BUCKETS + "/{name}" and is_couchdbs_client(request):
        handler = _OF_DATABASE.get(request.method, handler)
    return await handler(request)
