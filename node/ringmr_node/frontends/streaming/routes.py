"""The route that submits a Hadoop Streaming job."""

from aiohttp import web

from ringmr.streaming.request import StreamingJob
from ringmr_node.frontends.streaming.frontend import FRONTEND, RUNTIME, submit
from ringmr_node.frontends.streaming.resuming import StreamingResumer, fingerprints_of
from ringmr_node.web.description import IDEMPOTENCY_KEY, SUBMITTING, Id, described
from ringmr_node.web.requests import NODE, decoded, held_body, reply, request_id
from ringmr_node.web.resuming import resumers_of

routes = web.RouteTableDef()


def attach(app: web.Application) -> None:
    app[NODE].jobs.fingerprinters[RUNTIME] = fingerprints_of
    resumers_of(app)[FRONTEND] = StreamingResumer(app[NODE])


@routes.post("/streaming")
@described({202: Id}, body=StreamingJob, headers=[IDEMPOTENCY_KEY], errors=SUBMITTING)
async def submit_streaming_job(request: web.Request) -> web.Response:
    """Submit a Hadoop Streaming job."""
    job, node = request_id(request), request.app[NODE]
    async with held_body(request) as body:
        await submit(job, decoded(request, body, StreamingJob), node)
    response = reply(request, Id(job), 202)
    response.headers["Location"] = f"/jobs/{job}"
    return response
