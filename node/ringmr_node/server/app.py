"""The application, and the gate that every request passes."""

import asyncio
import logging
from contextlib import suppress
from typing import cast

from aiohttp import web
from aiohttp.typedefs import Handler

from ringmr.errors import Forbidden, RingError, Stalled, Stranded, Unauthorized, Unavailable
from ringmr.model.http import MISDIRECTED, RING_HEADER, STRANDED_HEADER
from ringmr.trust.signin import metrics_token
from ringmr_node.cluster.sockets import LINK_PATH
from ringmr_node.monitoring.requests import Requests, Route
from ringmr_node.node import Node
from ringmr_node.server.connections import Connection
from ringmr_node.server.routes import all_routes, metrics, route_modules, signin
from ringmr_node.web.description import description_of
from ringmr_node.web.memory_budget import MEMORY_BUDGET, MemoryBudget
from ringmr_node.web.requests import DIRECTORY, NODE, TOKEN, error_reply, has_token

log = logging.getLogger(__name__)


def _is_from_another_site(request: web.Request) -> bool:
    """A browser adds remembered credentials to what other sites make it send, and a proxy adds its own.

    Behind a proxy that changes `Host`, the browser's own word counts, or a session, which no other site has.
    """
    if "Origin" not in request.headers or request.headers["Origin"].partition("//")[2] == request.host:
        return False
    return request.headers.get("Sec-Fetch-Site") != "same-origin" and not signin.has_session(request)


def _check_credentials(request: web.Request, connection: Connection) -> None:
    if _is_from_another_site(request):
        raise Forbidden("requests from other sites are refused")
    is_link, token = request.path == LINK_PATH, request.app[TOKEN]
    if (
        has_token(request, token)
        or (not is_link and signin.has_session(request))
        or signin.has_cookie(request)
    ):
        connection.listener.trust(connection, is_link)
    elif not has_token(request, metrics_token(token)):
        raise Unauthorized(
            "the ring's token is missing or wrong; `ringmr token` prints it on a node's machine"
        )
    elif request.match_info.handler is not metrics.metrics:
        raise Unauthorized("the metrics token is good only for GET /metrics")


async def _check_node(request: web.Request, node: Node, started: asyncio.Event) -> None:
    if not started.is_set() and request.path != "/health":
        with suppress(TimeoutError):
            await asyncio.wait_for(started.wait(), 1)
    if node.serving:
        return
    if started.is_set():
        raise Unavailable("this node is stopping")
    # The reason names other nodes, and /health needs no token.
    reason = node.ring.waits_because if has_token(request, request.app[TOKEN]) else ""
    raise Unavailable("this node has not joined yet" + (reason and f": {reason}"))


def _no_route(request: web.Request, error: web.HTTPException) -> web.Response:
    allowed = error.headers.get("Allow")
    advice = f"it takes {allowed}" if allowed else "GET /openapi.json lists the routes"
    response = error_reply(
        error.status, f"{error.reason.lower()}: {request.method} {request.path[:200]}; {advice}"
    )
    if allowed:
        response.headers["Allow"] = allowed
    return response


def build_app(node: Node, token: str, started: asyncio.Event, memory: int) -> web.Application:
    async def admit(request: web.Request, handler: Handler) -> web.StreamResponse:
        description = description_of(request.match_info.handler)
        if not (description and description.public):
            _check_credentials(request, cast(Connection, request.protocol))
        if request.path != LINK_PATH:
            if not (started.is_set() and node.serving):
                await _check_node(request, node, started)
            if request.headers.get(RING_HEADER, node.ring.identity.ring) != node.ring.identity.ring:
                return error_reply(MISDIRECTED, "this node belongs to another ring")
        return await handler(request)

    @web.middleware
    async def gate(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            response = await admit(request, handler)
        except RingError as error:
            response = error_reply(error.status, str(error))
            if isinstance(error, Stranded):
                response.headers[STRANDED_HEADER] = "true"
        except web.HTTPException as error:
            response = _no_route(request, error)
        except ConnectionError:
            response = error_reply(400, "the connection broke")
        except Exception as error:
            log.exception("%s %r failed", request.method, request.path)
            response = error_reply(
                500, f"a fault in ringmr: {error!r:.500}; the node's log has the traceback"
            )
        connection = cast(Connection, request.protocol)
        if connection.listener.is_stranger(connection) or response.status == Stalled.status:
            response.force_close()
        return response

    async def stamp(request: web.Request, response: web.StreamResponse) -> None:
        response.headers[RING_HEADER] = node.ring.identity.ring
        response.headers["X-Content-Type-Options"] = "nosniff"
        response.headers["X-Frame-Options"] = "DENY"
        response.headers["Referrer-Policy"] = "no-referrer"
        # A browser is to ask for a password only where its user typed the address.
        if response.status == Unauthorized.status and request.headers.get("Sec-Fetch-Site", "none") == "none":
            response.headers["WWW-Authenticate"] = 'Basic realm="ringmr"'
        # A stored page must not run scripts as the ring's own site.
        response.headers.setdefault("Content-Security-Policy", "sandbox")

    app = web.Application(middlewares=[metrics.measure, gate])
    app[metrics.REQUESTS] = Requests(Route)
    app[NODE] = node
    app[DIRECTORY] = {"openapi": "/openapi.json"}
    app[MEMORY_BUDGET] = MemoryBudget(memory, node.workers.count, node.store.disk.locate("workers"))
    app[TOKEN] = token
    app.on_response_prepare.append(stamp)
    app.add_routes(all_routes())
    for module in route_modules():
        if hasattr(module, "attach"):
            module.attach(app)
    return app
