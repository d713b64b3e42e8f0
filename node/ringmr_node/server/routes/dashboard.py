"""The dashboard's files, which hold no data and so are public, and the routes that let it follow jobs."""

from functools import cache
from pathlib import Path

from aiohttp import web
from msgspec import Struct

from ringmr.errors import NotFound, Unauthorized
from ringmr.model.reports import Timeline
from ringmr_node.web.description import ANY_MEDIA, JSON, described
from ringmr_node.web.requests import DIRECTORY, NODE, TOKEN, has_token, json_reply, reply

routes = web.RouteTableDef()

_FOLDER = Path(__file__).parents[1] / "dashboard"
_CONTENT_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
# With no trusted types to be had, the browser refuses every way of turning text into markup or code.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_PAGE_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Activity(Struct, frozen=True):
    node: str
    time: float
    running: dict[str, float]  # How far each job has come, from 0 to 1.
    waiting: dict[str, list[str]]  # Of those, the ones that wait for other jobs, with the ids of these.
    last_ended: str | None


@cache
def _files() -> dict[str, Path]:
    """Looked up by name, so that no request's text is ever joined to a path."""
    found = (path for path in _FOLDER.rglob("*") if path.suffix in _CONTENT_TYPES)
    return {path.relative_to(_FOLDER).as_posix(): path for path in found}


@routes.get("/")
@described({200: {"text/html": str, JSON: dict[str, str]}}, errors=[Unauthorized], public=True)
async def get_page(request: web.Request) -> web.Response:
    """The dashboard. A browser gets it without the token, and is then asked to sign in.

    A client that accepts JSON and not HTML gets the paths by which Riak's clients find their routes.
    """
    page, accepted = (_FOLDER / "index.html").read_bytes(), request.headers.get("Accept", "")
    if has_token(request, request.app[TOKEN]):  # As from a proxy, which adds it to the page's requests too.
        if JSON in accepted and "text/html" not in accepted:
            return json_reply(request.app[DIRECTORY])
        page = page.replace(b"<body>", b"<body data-admitted>")
    elif "text/html" not in accepted:
        raise Unauthorized("the ring's token is missing or wrong; open this address in a browser to sign in")
    return web.Response(body=page, content_type="text/html", charset="utf-8", headers=_PAGE_HEADERS)


@routes.get("/dashboard/{file:.+}")
@described({200: {ANY_MEDIA: bytes}}, errors=[NotFound], public=True)
async def get_file(request: web.Request) -> web.Response:
    """A script, style sheet or picture of the dashboard."""
    name = request.match_info["file"]
    if (path := _files().get(name)) is None:
        raise NotFound(f"the dashboard has no file {name!r:.80}")
    headers = {"Content-Type": f"{_CONTENT_TYPES[path.suffix]}; charset=utf-8", "Cache-Control": "no-cache"}
    return web.Response(body=path.read_bytes(), headers=headers)


@routes.get("/activity")
@described({200: Activity})
async def get_activity(request: web.Request) -> web.Response:
    """The running jobs and the last to end, as this node knows them. It asks no other node."""
    node = request.app[NODE]
    unfinished, last_ended = node.engine.unfinished(), node.engine.last_ended
    awaited = {job.id: [each.id for each in node.jobs.awaited_by(job)] for job in unfinished}
    running = dict.fromkeys(awaited, 0.0)
    for job in list(node.engine.jobs.values()):
        running[job.id] = await node.jobs.progress(job)
    waiting = {job: others for job, others in awaited.items() if others}
    return reply(request, Activity(node.ring.me, node.ring.wall(), running, waiting, last_ended))


@routes.get("/jobs/{id}/timeline")
@described({200: Timeline}, errors=[NotFound])
async def get_timeline(request: web.Request) -> web.Response:
    """When and where each attempt at a task ran. In a job with very many, neighbours are merged."""
    return reply(request, await request.app[NODE].jobs.timeline(request.match_info["id"]))
