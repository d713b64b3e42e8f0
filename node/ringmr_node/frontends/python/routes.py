"""The routes that submit and explain a Python job."""

from functools import partial
from typing import Any

import msgspec
from aiohttp import web

from ringmr.errors import BadInput, Conflict, NotFound
from ringmr.model.buckets import OutMode
from ringmr.model.calls import CONCURRENCY_MAX, ERRORS_MAX, RETRIES_MAX
from ringmr.model.demand import AMOUNT_MAX
from ringmr.model.folders import FolderMode
from ringmr.model.http import MSGPACK, PREFER
from ringmr.model.reports import Submitted
from ringmr.model.submission import BAD_RECORDS_MAX, Submission
from ringmr_node.frontends.python.frontend import FRONTEND, explain, submit
from ringmr_node.frontends.python.graph import RUNTIME
from ringmr_node.frontends.python.resuming import PythonResumer
from ringmr_node.frontends.python.reusing import fingerprints_of
from ringmr_node.web.description import IDEMPOTENCY_KEY, JSON, SUBMITTING, about, described
from ringmr_node.web.requests import NODE, decoded, finished_if_preferred, held_body, parse, reply, request_id
from ringmr_node.web.resuming import resumers_of

routes = web.RouteTableDef()
_JOB_FILE_QUERY = {
    "input": about(list[str], "With a job file as the body, the query has the submission's other fields."),
    "param": about(list[str], "A parameter, as NAME=VALUE."),
    "name": about(str, "What lists call the job.", max_length=200),
    "sort": about(bool, "Give the result in key order."),
    "out": about(str, "The dataset, or bucket:NAME, that gets the result."),
    "out_mode": about(OutMode, "For a bucket that exists."),
    "overwrite": about(bool, "Replace `out` if it exists."),
    "write": about(str, "In place of `out`: the folder that the tasks write."),
    "write_format": about(str, "parquet, jsonl, csv, tsv or text."),
    "write_mode": about(FolderMode, "For a folder that has files."),
    "write_compression": about(str, "Such as gzip or zstd."),
    "partition_by": about(list[str], "A column whose values name subfolders."),
    "task_timeout": about(float, "Seconds that one task may take.", gt=0, le=1e9),
    "cpus": about(float, "How many of a node's workers each task takes.", ge=0, le=AMOUNT_MAX),
    "gpus": about(float, "How many GPUs each task takes, or what share of one.", ge=0, le=AMOUNT_MAX),
    "speculate": about(bool, "Run slow tasks a second time elsewhere."),
    "reuse": about(bool, "Take earlier tasks' output from the cache, and leave this job's there."),
    "compile": about(bool, "Run simple functions as column operations. The default is true."),
    "max_bad_records": about(int, "How many records may be set aside.", ge=0, le=BAD_RECORDS_MAX),
    "concurrency": about(int, "Calls of the mapper at a time in each worker.", ge=1, le=CONCURRENCY_MAX),
    "rate": about(float, "Calls of the mapper a second, over the whole ring.", gt=0, le=1e9),
    "retries": about(int, "How often a call that raised is repeated.", ge=0, le=RETRIES_MAX),
    "max_errors": about(int, "How many records may raise, and be set aside.", ge=0, le=ERRORS_MAX),
    "env": about(list[str], "A secret environment variable, as NAME=VALUE."),
}


def attach(app: web.Application) -> None:
    node = app[NODE]
    node.jobs.fingerprinters[RUNTIME] = partial(fingerprints_of, node.workers)
    resumers_of(app)[FRONTEND] = PythonResumer(node)


def _job_file(request: web.Request, body: bytes) -> Submission:
    """The body is the job file, and the query has the other fields."""
    query = request.query
    if "input" not in query:
        raise BadInput("a query goes with a job file as the body, and names the input, as in ?input=NAME")
    if not all("=" in each for each in query.getall("env", [])):
        raise BadInput("each `env` in the query is NAME=VALUE")
    try:
        fields: dict[str, Any] = {
            **{name: value for name, value in query.items() if name != "param"},
            "input": query.getall("input"),
            "params": dict(each.partition("=")[::2] for each in query.getall("param", [])),
            "env": dict(each.partition("=")[::2] for each in query.getall("env", [])),
            "source": body.decode("utf-8-sig"),
        }
        write = {name[6:]: fields.pop(name) for name in list(fields) if name.startswith("write_")}
        if fields.pop("partition_by", None) is not None:
            write["partition_by"] = query.getall("partition_by")
        if "write" in fields:
            write["path"] = fields["write"]
        return msgspec.convert(fields | {"write": write or None}, Submission, strict=False)
    except UnicodeError as error:
        raise BadInput(f"the job file is not UTF-8 text: {error}") from None
    except msgspec.ValidationError as error:
        raise BadInput(f"the query is not valid: {error}") from None


@routes.post("/jobs")
@described(
    {202: Submitted},
    body={JSON: Submission, MSGPACK: Submission, "text/x-python": str},
    query=_JOB_FILE_QUERY,
    headers=[IDEMPOTENCY_KEY, PREFER],
    errors=SUBMITTING,
)
async def submit_job(request: web.Request) -> web.Response:
    """Submit a job. The reply comes once the job can outlive this node."""
    is_file = request.content_type in ("text/x-python", "application/x-python") or bool(request.query)
    job, node = request_id(request), request.app[NODE]
    async with held_body(request) as body:
        submission = _job_file(request, body) if is_file else decoded(request, body, Submission)
        await submit(job, submission, node)
    response = reply(request, Submitted(job, await finished_if_preferred(request, job)), 202)
    response.headers["Location"] = f"/jobs/{job}"
    return response


@routes.post("/jobs/explain")
@described({200: str}, body=Submission, errors=[NotFound, Conflict])
async def explain_job(request: web.Request) -> web.Response:
    """The stages that a job would have."""
    node = request.app[NODE]
    return reply(request, await explain(await parse(request, Submission), node))
