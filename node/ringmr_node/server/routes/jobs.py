"""Routes for jobs."""

import msgspec
from aiohttp import web

from ringmr.errors import BadInput, Conflict, NotFound
from ringmr.model.buckets import OutMode
from ringmr.model.http import MSGPACK
from ringmr.model.manifest import Manifest, Segment
from ringmr.model.reports import JobStatus, JobSummary
from ringmr.model.submission import BAD_RECORDS_MAX, Submission
from ringmr_node.frontends.python.frontend import explain, submit
from ringmr_node.web.description import IDEMPOTENCY_KEY, JSON, SUBMITTING, WAIT, Id, about, described
from ringmr_node.web.requests import NODE, decoded, held_body, parse, reply, request_id, seconds
from ringmr_node.web.streams import FILE, FORMAT, READING, stream

routes = web.RouteTableDef()
_JOB_FILE_QUERY = {
    "input": about(list[str], "With a job file as the body, the query has the submission's other fields."),
    "param": about(list[str], "A parameter, as NAME=VALUE."),
    "name": about(str, "What lists call the job.", max_length=200),
    "sort": about(bool, "Give the result in key order."),
    "out": about(str, "The dataset, or bucket:NAME, that gets the result."),
    "out_mode": about(OutMode, "For a bucket that exists."),
    "overwrite": about(bool, "Replace `out` if it exists."),
    "task_timeout": about(float, "Seconds that one task may take.", gt=0, le=1e9),
    "speculate": about(bool, "Run slow tasks a second time elsewhere."),
    "max_bad_records": about(int, "How many records may be set aside.", ge=0, le=BAD_RECORDS_MAX),
}


def _job_file(request: web.Request, body: bytes) -> Submission:
    """The body is the job file, and the query has the other fields."""
    query = request.query
    if "input" not in query:
        raise BadInput("a query goes with a job file as the body, and names the input, as in ?input=NAME")
    try:
        fields = {
            **{name: value for name, value in query.items() if name != "param"},
            "input": query.getall("input"),
            "params": dict(each.partition("=")[::2] for each in query.getall("param", [])),
            "source": body.decode("utf-8-sig"),
        }
        return msgspec.convert(fields, Submission, strict=False)
    except UnicodeError as error:
        raise BadInput(f"the job file is not UTF-8 text: {error}") from None
    except msgspec.ValidationError as error:
        raise BadInput(f"the query is not valid: {error}") from None


@routes.post("/jobs")
@described(
    {202: Id},
    body={JSON: Submission, MSGPACK: Submission, "text/x-python": str},
    query=_JOB_FILE_QUERY,
    headers=[IDEMPOTENCY_KEY],
    errors=SUBMITTING,
)
async def submit_job(request: web.Request) -> web.Response:
    """Submit a job. The reply comes once the job can outlive this node."""
    is_file = request.content_type in ("text/x-python", "application/x-python") or bool(request.query)
    job, node = request_id(request), request.app[NODE]
    async with held_body(request) as body:
        submission = _job_file(request, body) if is_file else decoded(request, body, Submission)
        await submit(job, submission, node.jobs, node.store, node.workers)
    response = reply(request, Id(job), 202)
    response.headers["Location"] = f"/jobs/{job}"
    return response


@routes.post("/jobs/explain")
@described({200: str}, body=Submission, errors=[NotFound, Conflict])
async def explain_job(request: web.Request) -> web.Response:
    """The stages that a job would have."""
    node = request.app[NODE]
    return reply(request, await explain(await parse(request, Submission), node.jobs, node.store))


@routes.post("/jobs/delivered")
@described({204: None}, body=list[Segment])
async def drop_results(request: web.Request) -> web.Response:
    """Delete the unnamed results of these jobs, and keep their statuses, counters and logs."""
    await request.app[NODE].engine.job_store.drop_results(await parse(request, list[Segment]), "delivered")
    return web.Response(status=204)


@routes.get("/jobs")
@described({200: list[JobSummary]})
async def list_jobs(request: web.Request) -> web.Response:
    """List the jobs, newest first."""
    return reply(request, await request.app[NODE].engine.job_store.summaries())


@routes.get("/jobs/{id}")
@described({200: JobStatus}, query=WAIT, errors=[NotFound])
async def get_job(request: web.Request) -> web.Response:
    """The job's state, progress and error."""
    outcome = await request.app[NODE].jobs.outcome(request.match_info["id"], seconds(request, "wait") or 0)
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


@routes.get("/jobs/{id}/logs")
@described({200: {"text/plain": str}}, errors=[NotFound])
async def get_logs(request: web.Request) -> web.Response:
    """What the job printed."""
    return web.Response(text=(await request.app[NODE].jobs.outcome(request.match_info["id"])).log)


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
