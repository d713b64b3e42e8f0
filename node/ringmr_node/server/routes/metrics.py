"""The route for Prometheus, and the middleware that counts every request."""

import logging
from time import monotonic

from aiohttp import web
from aiohttp.typedefs import Handler

from ringmr_node.cluster.sockets import LINK_PATH
from ringmr_node.monitoring.requests import Requests
from ringmr_node.web.description import described
from ringmr_node.web.requests import NODE

log = logging.getLogger(__name__)

routes = web.RouteTableDef()

REQUESTS = web.AppKey("requests", Requests)
_HUNG_UP = 499  # As nginx has it: the client left before the reply.


@web.middleware
async def measure(request: web.Request, handler: Handler) -> web.StreamResponse:
    began, response = monotonic(), None
    try:
        response = await handler(request)
        return response
    finally:
        matched, now = request.match_info.route, monotonic()
        key = matched.method, matched.resource.canonical if matched.resource else "unknown"
        status = _HUNG_UP if response is None else response.status
        if key[1] != LINK_PATH or status not in (200, _HUNG_UP):  # A peer's link is no request.
            route = request.app[REQUESTS][key]
            route.count(status, now - began)
            if route.deserves_line(status, now) and key[1] != "/health":
                _log_refusal(request, " ".join(key), response, route.statuses[status])


def _log_refusal(request: web.Request, route: str, response: web.StreamResponse | None, count: int) -> None:
    """The path and the query stay out, since a client may put a secret there."""
    if isinstance(response, web.Response):
        about_job = route.partition(" ")[2].startswith("/jobs/{id}") and response.status != 401
        job = f"job {request.match_info['id']:.32}: " if about_job else ""
        message = "%srefused %s from %s with %d (%d so far): %.300s"
        log.warning(message, job, route, request.remote, response.status, count, str(response.text).rstrip())


@routes.get("/metrics")
@described({200: {"text/plain": str}})
async def metrics(request: web.Request) -> web.Response:
    """This node's metrics, for Prometheus."""
    from ringmr_node.monitoring.metrics import Scrape  # A node that nobody scrapes is spared the library.

    node = request.app[NODE]
    load = await node.status_service.load(node.ring.view.up)
    text = Scrape(
        node.status_service.outline(), load, node.status_service.shuffled, node.engine, request.app[REQUESTS]
    ).text()
    return web.Response(body=text, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"})
