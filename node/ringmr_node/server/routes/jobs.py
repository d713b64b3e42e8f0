"""Routes for jobs."""

from typing import Literal

from aiohttp import web

from ringmr.errors import BadInput, Conflict, NotFound
from ringmr.model.folders import Write
from ringmr.model.http import MSGPACK
from ringmr.model.manifest import Manifest, Segment
from ringmr.model.profiles import Profile
from ringmr.model.reports import JobStatus, JobSummary
from ringmr_node.connectors.folders.requests import submit_copy
from ringmr_node.web.description import (
    CANCEL_IF_GONE,
    IDEMPOTENCY_KEY,
    JSON,
    SUBMITTING,
    WAIT,
    Id,
    about,
    described,
)
from ringmr_node.web.requests import NODE, attending_if_asked, flag, parse, reply, request_id, seconds
from ringmr_node.web.streams import FILE, FORMAT, READING, stream

routes = web.RouteTableDef()


@routes.post("/jobs/delivered")
@described({204: None}, body=list[Segment])
async def drop_results(request: web.Request) -> web.Response:
    """Delete the unnamed results of these jobs, and keep their statuses, counters and logs."""
    await request.app[NODE].engine.job_store.drop_results(await parse(request, list[Segment]), "delivered")
    return web.Response(status=204)


@routes.get("/jobs")
@described(
    {200: list[JobSummary]}, query={"running": about(bool, "Only unfinished jobs. This needs no majority.")}
)
async def list_jobs(request: web.Request) -> web.Response:
    """List the jobs, newest first."""
    node = request.app[NODE]
    return reply(
        request, node.jobs.running() if flag(request, "running") else await node.engine.job_store.summaries()
    )


@routes.get("/jobs/{id}")
@described({200: JobStatus}, query=WAIT | CANCEL_IF_GONE, errors=[NotFound])
async def get_job(request: web.Request) -> web.Response:
    """The job's state, progress and error."""
    with attending_if_asked(request, job := request.match_info["id"]):
        outcome = await request.app[NODE].jobs.outcome(job, seconds(request, "wait") or 0)
    return reply(request, outcome.status)


@routes.get("/jobs/{id}/result")
@described({200: FILE}, query=WAIT | FORMAT, errors=[Conflict, *READING])
async def get_result(request: web.Request) -> web.StreamResponse:
    """Stream the job's result."""
    job = request.match_info["id"]
    manifest = await request.app[NODE].jobs.result(job, seconds(request, "wait") or 0)
    return await stream(request, manifest, f"the result of job {job}")


@routes.get("/jobs/{id}/manifest")
@described({200: Manifest}, query=WAIT, errors=[NotFound, Conflict])
async def get_manifest(request: web.Request) -> web.Response:
    """The blocks of the job's result."""
    job = request.match_info["id"]
    return reply(request, await request.app[NODE].jobs.result(job, seconds(request, "wait") or 0))


@routes.post("/jobs/{id}/write")
@described({202: Id}, body=Write, headers=[IDEMPOTENCY_KEY], errors=SUBMITTING)
async def write_result(request: web.Request) -> web.Response:
    """Submit a job that writes this one's result as a folder."""
    node, job, write = request.app[NODE], request_id(request), await parse(request, Write)
    await submit_copy(job, request.match_info["id"], write, node.jobs, node.store, node.secrets)
    return reply(request, Id(job), 202)


@routes.get("/jobs/{id}/logs")
@described({200: {"text/plain": str}}, errors=[NotFound])
async def get_logs(request: web.Request) -> web.Response:
    """What the job has printed."""
    return web.Response(text=await request.app[NODE].jobs.log(request.match_info["id"]))


@routes.get("/jobs/{id}/profile")
@described(
    {200: {JSON: Profile, MSGPACK: Profile, "text/plain": str}},
    query={"format": about(Literal["json", "folded"], "Folded stacks are what flame graph tools read.")},
    errors=[NotFound],
)
async def get_profile(request: web.Request) -> web.Response:
    """Where the job's own code has spent its time, from samples of its call stacks."""
    if (format := request.query.get("format", "json")) not in ("json", "folded"):
        raise BadInput(f"there is no format {format!r:.40}; choose from json folded")
    profile = await request.app[NODE].jobs.profile(request.match_info["id"])
    return web.Response(text=profile.folded()) if format == "folded" else reply(request, profile)


@routes.post("/jobs/{id}/cancel")
@described({200: JobStatus}, errors=[NotFound])
async def cancel_job(request: web.Request) -> web.Response:
    """Cancel the job if it runs."""
    return reply(request, await request.app[NODE].jobs.cancel(request.match_info["id"]))


@routes.delete("/jobs/{id}")
@described({200: JobStatus, 204: None}, errors=[NotFound])
async def delete_job(request: web.Request) -> web.Response:
    """Cancel a running job, or delete one that has ended."""
    node, job = request.app[NODE], request.match_info["id"]
    if (await node.jobs.outcome(job)).status.state == "running":
        return reply(request, await node.jobs.cancel(job))
    await node.engine.job_store.delete(job)
    return web.Response(status=204)
