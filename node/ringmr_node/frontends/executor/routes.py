"""The route by which an executor learns how far a slow batch of calls has come."""

import asyncio
from typing import Annotated

from aiohttp import web
from msgspec import Meta

from ringmr.errors import NotFound
from ringmr.shipping.journal import read_overdue
from ringmr_node.cluster.network import Request
from ringmr_node.web.description import ANY_MEDIA, described
from ringmr_node.web.requests import NODE

routes = web.RouteTableDef()


class ReadJournal(Request[bytes | None], frozen=True):
    lane = "bulk"
    name: Annotated[str, Meta(pattern=r"\A[0-9a-f]{16}\Z")]


@routes.get("/jobs/{id}/journals/{segment:[0-9a-f]{16}}")
@described({200: {ANY_MEDIA: bytes}}, errors=[NotFound])
async def get_journal(request: web.Request) -> web.Response:
    """For the Python client's executor: the outcomes so far of a batch that is past its deadline."""
    node, asked = request.app[NODE], ReadJournal(request.match_info["segment"])
    job = node.engine.jobs.get(request.match_info["id"])
    # An attempt on a node that has died stays among the running ones.
    for runner in {started.node for started in job.progress.running.by_id.values()} if job else ():
        if runner in node.ring.view.up and (data := await node.ring.network.call(runner, asked)) is not None:
            return web.Response(body=data)
    raise NotFound("no running task of the job has such a journal that is overdue")


def attach(app: web.Application) -> None:
    node = app[NODE]

    async def read(request: ReadJournal) -> bytes | None:
        return await asyncio.to_thread(read_overdue, node.store.disk.locate("workers"), request.name)

    node.ring.network.serve(ReadJournal, read)
