"""Routes that resume a job, and that clear the cache of tasks' output."""

from typing import Any

import msgspec
from aiohttp import web
from msgspec.structs import replace

from ringmr.errors import BadInput, Conflict, NotFound
from ringmr.model.http import MSGPACK
from ringmr.model.reuse import Resumable
from ringmr_node.connectors.resubmitting import Granted
from ringmr_node.engine.reuse.cache import leftover_key
from ringmr_node.web.description import IDEMPOTENCY_KEY, JSON, SUBMITTING, Id, described
from ringmr_node.web.requests import NODE, decoded, held_body, reply, request_id
from ringmr_node.web.resuming import resumers_of

routes = web.RouteTableDef()

_INPUTS = "input", "tables"


@routes.get("/jobs/{id}/resume")
@described({200: Resumable}, errors=[NotFound, Conflict])
async def describe_resuming(request: web.Request) -> web.Response:
    """What a job that failed or was cancelled must be given again, to be resumed."""
    outcome = await request.app[NODE].jobs.resumable(request.match_info["id"])
    kept = outcome.resubmission
    assert kept
    found = resumers_of(request.app)[kept.frontend].describe(kept.request)
    return reply(request, replace(found, out=outcome.status.out))


def _fields(request: web.Request, body: bytes) -> dict[str, Any]:
    if request.content_type not in ("text/x-python", "application/x-python", "application/sql"):
        return decoded(request, body, dict[str, Any]) if body else {}
    try:
        return {"query" if request.content_type == "application/sql" else "source": body.decode("utf-8-sig")}
    except UnicodeError as error:
        raise BadInput(f"the mended code is not UTF-8 text: {error}") from None


def _granted(fields: dict[str, Any]) -> Granted:
    try:
        return msgspec.convert([fields.pop("accesses", None), fields.pop("storage_options", {})], Granted)
    except msgspec.ValidationError as error:
        raise BadInput(f"`accesses` or `storage_options` is not valid: {error}") from None


@routes.post("/jobs/{id}/resume")
@described(
    {202: Id},
    body={JSON: dict[str, Any], MSGPACK: dict[str, Any], "text/x-python": str, "application/sql": str},
    headers=[IDEMPOTENCY_KEY],
    errors=SUBMITTING,
)
async def resume_job(request: web.Request) -> web.Response:
    """Submit a job that runs only what this one did not finish.

    The body may be empty. Otherwise it is mended code, or fields of a submission or a query that replace
    the job's own, with `storage_options` for its URLs.
    """
    node, job, old = request.app[NODE], request_id(request), request.match_info["id"]
    async with held_body(request) as body:
        fields, outcome = _fields(request, body), await node.jobs.resumable(old)
        kept = outcome.resubmission
        assert kept
        needs_uploads = kept.segments and fields.keys().isdisjoint(_INPUTS)
        if needs_uploads and not await node.engine.cache.has(leftover_key(old)):
            raise NotFound(f"the files that were uploaded for job {old} have left the cache; submit it again")
        granted, resumer = _granted(fields), resumers_of(request.app)[kept.frontend]
        await resumer.resume(job, old, kept.request, outcome.code, fields, granted)
    response = reply(request, Id(job), 202)
    response.headers["Location"] = f"/jobs/{job}"
    return response


@routes.delete("/cache")
@described({204: None})
async def clear_cache(request: web.Request) -> web.Response:
    """Forget all output that is kept for `reuse` and `resume`."""
    await request.app[NODE].engine.cache.clear()
    return web.Response(status=204)
