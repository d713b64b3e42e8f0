"""Routes about the ring and its nodes."""

from typing import Annotated

from aiohttp import web
from msgspec import Meta, Struct
from msgspec.structs import replace

from ringmr.errors import Conflict, NotFound, Unavailable
from ringmr.model.health import Losses, RingStatus
from ringmr_node.web.description import Id, about, described
from ringmr_node.web.requests import NODE, body_of, decoded, flag, reply

routes = web.RouteTableDef()


class Nodes(Struct, frozen=True, forbid_unknown_fields=True):
    nodes: Annotated[list[str], Meta(min_length=1, max_length=10_000)]


@routes.get("/health")
@described({200: dict[str, str]}, public=True)
async def health(request: web.Request) -> web.Response:
    """Whether this node has joined and serves."""
    view = request.app[NODE].ring.view
    if view.is_spot(view.me) and not view.staying:
        raise Unavailable("this spot node has no ordinary node in reach")
    return reply(request, {"status": "ok"})


@routes.get("/ring")
@described({200: RingStatus}, query={"brief": about(bool, "Ask no other node, and so leave out loads.")})
async def status(request: web.Request) -> web.Response:
    """The nodes, their loads and the ring's problems."""
    return reply(request, await request.app[NODE].status(brief=flag(request, "brief")))


@routes.post("/ring/nodes/{node}/leave")
@described({202: Id}, errors=[NotFound, Conflict])
async def leave(request: web.Request) -> web.Response:
    """Have a node hand its data over and exit."""
    (leaving,) = await request.app[NODE].have_leave([request.match_info["node"]])
    return reply(request, Id(leaving), 202)


@routes.post("/ring/leave")
@described({202: Nodes}, body=Nodes, errors=[NotFound, Conflict])
async def leave_together(request: web.Request) -> web.Response:
    """Have several nodes hand their data over and exit. If one is unknown or down, none does."""
    names = decoded(request, await body_of(request), Nodes).nodes
    return reply(request, Nodes(await request.app[NODE].have_leave(names)), 202)


@routes.get("/ring/losses")
@described({200: Losses})
async def ring_losses(request: web.Request) -> web.Response:
    """What is lost, or is only on nodes that are down."""
    return reply(request, await request.app[NODE].losses.survey())


@routes.post("/ring/losses/accept")
@described({204: None})
async def accept_losses(request: web.Request) -> web.Response:
    """End the status's warning of lost names and keys."""
    await request.app[NODE].losses.accept()
    return web.Response(status=204)


@routes.get("/ring/nodes/{node}/losses")
@described({200: Losses}, errors=[NotFound, Conflict])
async def losses(request: web.Request) -> web.Response:
    """What would be lost if this dead node were forgotten."""
    node = request.app[NODE]
    member = node.find_member(request.match_info["node"], prefer_up=False)
    if member.up:
        raise Conflict(f"node {member.id} is up; use `ringmr leave` to remove it")
    return reply(request, replace(await node.losses.survey(), node=member.id))


@routes.delete("/ring/nodes/{node}")
@described({204: None}, errors=[NotFound, Conflict])
async def forget(request: web.Request) -> web.Response:
    """Give up on a dead node for good."""
    node, name = request.app[NODE], request.match_info["node"]
    if name not in node.ring.layout.barred:
        await node.ring.agreement.forget(node.find_member(name, prefer_up=False).id)
    return web.Response(status=204)
