"""Where the nodes' disk space goes."""

import asyncio
import os
from collections import Counter
from contextlib import suppress
from functools import partial

from aiohttp import web
from msgspec import Struct

from ringmr.errors import RingError
from ringmr_node.cluster.network import Request
from ringmr_node.cluster.tasks import outcomes
from ringmr_node.node import Node
from ringmr_node.web.description import described
from ringmr_node.web.requests import NODE, reply

routes = web.RouteTableDef()

# By the name in a data directory, up to its first dot. Blocks are many, and the node counts them already.
_USES = {
    "node": "database",
    "pieces": "shuffle",
    "workers": "scratch",
    "drafts": "scratch",
    "attachments": "attachments",
    "environments": "packages",
    "views": "views",
}


class DiskUse(Struct, frozen=True):
    used: dict[str, int]  # Bytes, by what they are for.
    free: int


class GetDiskUse(Request[DiskUse], frozen=True):
    seconds = 10.0


def _size(path: str) -> int:
    """Files come and go meanwhile."""
    size = 0
    with suppress(OSError):
        if os.path.islink(path) or not os.path.isdir(path):
            return os.lstat(path).st_size
        for name in os.listdir(path):
            size += _size(os.path.join(path, name))
    return size


def _sizes(directory: str) -> Counter[str]:
    used = Counter[str]()
    for name in set(os.listdir(directory)) - {"blocks"}:
        use = "other" if ".log" in name else _USES.get(name.partition(".")[0], "other")
        used[use] += _size(os.path.join(directory, name))
    return used


async def _measure(node: Node, _: GetDiskUse) -> DiskUse:
    load = await node.status_service.load(node.ring.view.up)
    used = await asyncio.to_thread(_sizes, node.store.disk.locate(""))
    return DiskUse({"blocks": load.block_bytes, **used}, load.disk_free)


def attach(app: web.Application) -> None:
    app[NODE].ring.network.serve(GetDiskUse, partial(_measure, app[NODE]))


@routes.get("/ring/disks")
@described({200: dict[str, DiskUse]})
async def get_disks(request: web.Request) -> web.Response:
    """What each node's data directory holds, by the node's id. One that does not answer is left out."""
    ring = request.app[NODE].ring
    nodes = ring.view.up
    found = zip(nodes, await outcomes(ring.network.call(node, GetDiskUse()) for node in nodes), strict=True)
    return reply(request, {node: use for node, use in found if not isinstance(use, RingError)})
