"""What CouchDB's routes share. They are served below two paths.

Below `/couchdb` there is nothing else. Below `/buckets`, ringmr's own routes come first.
"""

import re
from collections.abc import Callable
from functools import partial, wraps

from aiohttp import web
from aiohttp.typedefs import Handler
from msgspec import Struct

from ringmr.errors import Conflict, DiskFull, JobFailed, NotFound, RingError
from ringmr.model.http import MSGPACK
from ringmr_node.frontends.couchdb.documents import Database
from ringmr_node.frontends.couchdb.errors import CouchError, named
from ringmr_node.frontends.couchdb.frontend import Views
from ringmr_node.web.description import UnknownParameter, described
from ringmr_node.web.requests import COOKIE, NODE, json_reply

VIEWS = web.AppKey("views", Views)
ROOT, BUCKETS = "/couchdb", "/buckets"
DATABASE = "/{name:[^/]+}"
_CLIENTS = re.compile(r"(CouchDB-Python|python-cloudant|nano)/")  # As their `User-Agent` begins.

couch_described = partial(
    described, errors=[NotFound, Conflict, JobFailed, DiskFull], error_shape=CouchError, takes_cookie=True
)


class Saved(Struct, frozen=True):
    ok: bool
    id: str
    rev: str


def in_couchdbs_shape(handler: Handler) -> Handler:
    @wraps(handler)
    async def handle(request: web.Request) -> web.StreamResponse:
        try:
            return await handler(request)
        except RingError as error:
            if request.headers.get("Accept") == MSGPACK:  # The Python client has one shape for all errors.
                raise
            shown = named("query_parse_error", error) if isinstance(error, UnknownParameter) else error
            return json_reply(CouchError.of(shown), error.status)

    return handle


class Routes(list[web.RouteDef]):
    def __call__(
        self, methods: str, path: str, roots: tuple[str, ...] = (ROOT, BUCKETS)
    ) -> Callable[[Handler], Handler]:
        """A decorator. `methods` has spaces between them."""

        def add(handler: Handler) -> Handler:
            shaped = in_couchdbs_shape(handler)
            self.extend(web.route(each, root + path, shaped) for root in roots for each in methods.split())
            return handler

        return add


def is_couchdbs_client(request: web.Request) -> bool:
    """Where a path below `/buckets` has two meanings, only a client that is surely CouchDB's gets CouchDB's.

    Any program may send a password and `Accept`, whereas a cookie comes only from `_session`.
    """
    has_session = COOKIE in request.cookies and "Authorization" not in request.headers
    names_itself = _CLIENTS.match(request.headers.get("User-Agent", "")) is not None
    return request.path.startswith(ROOT) or has_session or names_itself


def database_of(request: web.Request) -> Database:
    return Database(request.app[NODE], request.app[VIEWS], request.match_info["name"])


def rev_in(request: web.Request) -> str | None:
    return request.query.get("rev") or request.headers.get("If-Match", "").strip('"') or None


def saved(id: str, rev: str, status: int) -> web.Response:
    return json_reply(Saved(True, id, rev), status, {"ETag": f'"{rev}"'})
