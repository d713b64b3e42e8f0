"""The application: the `routes` of every module here, and the gate that every request passes."""

import asyncio
import logging
import pkgutil
from contextlib import suppress
from importlib import import_module

from aiohttp import web
from aiohttp.typedefs import Handler

from ringmr.errors import RingError, Unauthorized, Unavailable
from ringmr.protocol import MISDIRECTED, RING_HEADER
from ringmr_node import api
from ringmr_node.api import metrics, signin
from ringmr_node.api.description import description_of
from ringmr_node.api.exchange import NODE, has_token
from ringmr_node.monitoring.requests import Requests, Route
from ringmr_node.node import Node
from ringmr_node.ring.sockets import LINK_PATH

log = logging.getLogger(__name__)


def _error(status: int, message: str) -> web.Response:
    headers = {"WWW-Authenticate": 'Basic realm="ringmr"'} if status == Unauthorized.status else None
    return web.json_response({"error": message}, status=status, headers=headers)


def build_app(node: Node, token: str, started: asyncio.Event) -> web.Application:
    async def admit(request: web.Request, handler: Handler) -> web.StreamResponse:
        description = description_of(request.match_info.handler)
        if request.path != "/health" and not (description and description.public):
            if not (has_token(request, token) or (request.path != LINK_PATH and signin.has_session(request))):
                raise Unauthorized(
                    "the ring's token is missing or wrong; `ringmr token` prints it on a node's machine"
                )
            # A browser adds remembered credentials to what other sites make it send.
            if request.headers.get("Origin", f"//{request.host}").partition("//")[2] != request.host:
                return _error(403, "requests from other sites are refused")
        if request.path != LINK_PATH:
            if not started.is_set() and request.path != "/health":
                with suppress(TimeoutError):
                    await asyncio.wait_for(started.wait(), 1)
            if not node.serving:
                raise Unavailable(
                    "this node is stopping" if started.is_set() else "this node has not joined yet"
                )
            if request.headers.get(RING_HEADER, node.ring.identity.ring) != node.ring.identity.ring:
                return _error(MISDIRECTED, "this node belongs to another ring")
        return await handler(request)

    @web.middleware
    async def gate(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            return await admit(request, handler)
        except RingError as error:
            return _error(error.status, str(error))
        except web.HTTPException as error:
            return _error(error.status, f"{error.reason.lower()}: {request.method} {request.path[:200]}")
        except ConnectionError:
            return _error(400, "the connection broke")
        except Exception as error:
            log.exception("%s %s failed", request.method, request.path)
            return _error(500, f"a fault in ringmr: {error!r}; the node's log has the traceback")

    async def stamp(request: web.Request, response: web.StreamResponse) -> None:
        response.headers[RING_HEADER] = node.ring.identity.ring
        response.headers["X-Content-Type-Options"] = "nosniff"
        response.headers["X-Frame-Options"] = "DENY"
        response.headers["Referrer-Policy"] = "no-referrer"
        response.headers.setdefault("Content-Security-Policy", "sandbox")

    app = web.Application(middlewares=[metrics.measure, gate])
    app[metrics.REQUESTS] = Requests(Route)
    app[NODE] = node
    app[signin.TOKEN] = token
    app.on_response_prepare.append(stamp)
    for module in pkgutil.iter_modules(api.__path__, f"{api.__name__}."):
        app.add_routes(getattr(import_module(module.name), "routes", ()))
    return app
