"""The route that gives `ringmr replay` a failed job's code and failing task."""

from aiohttp import web

from ringmr.errors import Conflict, NotFound
from ringmr_node.web.description import described
from ringmr_node.web.requests import NODE, reply

routes = web.RouteTableDef()


@routes.get("/jobs/{id}/replay")
@described({200: tuple[bytes, bytes]}, errors=[NotFound, Conflict])
async def get_replay(request: web.Request) -> web.Response:
    """A failed job's code and failing task, for `ringmr replay`."""
    job = request.match_info["id"]
    outcome = await request.app[NODE].jobs.outcome(job)
    if outcome.status.state != "failed":
        raise Conflict(f"job {job} is {outcome.status.state}; only a failed job can be replayed")
    if not outcome.replay:
        raise Conflict(
            f"job {job} has nothing to replay: its code raised no error, or the input was too large to keep; "
            "try `ringmr run --inline`"
        )
    return reply(request, (outcome.code, outcome.replay))
