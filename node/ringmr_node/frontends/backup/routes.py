"""The routes that submit a backup and a restore."""

from aiohttp import web

from ringmr.model.backups import BackupRequest, RestoreRequest
from ringmr.model.sinks import BackupTarget, RestoreTarget
from ringmr_node.frontends.backup.restoring import Restoring
from ringmr_node.frontends.backup.saving import Saving
from ringmr_node.web.description import IDEMPOTENCY_KEY, SUBMITTING, Id, described
from ringmr_node.web.requests import NODE, body_of, decoded, reply, request_id

routes = web.RouteTableDef()

_SAVING, _RESTORING = web.AppKey("saving", Saving), web.AppKey("restoring", Restoring)


def _accepted(request: web.Request, job: str) -> web.Response:
    response = reply(request, Id(job), 202)
    response.headers["Location"] = f"/jobs/{job}"
    return response


@routes.post("/backup")
@described({202: Id}, body=BackupRequest, headers=[IDEMPOTENCY_KEY], errors=SUBMITTING)
async def backup(request: web.Request) -> web.Response:
    """Submit a job that copies all datasets and buckets to a folder, or what has changed since its backup."""
    job = request_id(request)
    await request.app[_SAVING].submit(job, decoded(request, await body_of(request), BackupRequest))
    return _accepted(request, job)


@routes.post("/restore")
@described({202: Id}, body=RestoreRequest, headers=[IDEMPOTENCY_KEY], errors=SUBMITTING)
async def restore(request: web.Request) -> web.Response:
    """Submit a job that stores the datasets and buckets of a folder's backup."""
    job = request_id(request)
    await request.app[_RESTORING].submit(job, decoded(request, await body_of(request), RestoreRequest))
    return _accepted(request, job)


def attach(app: web.Application) -> None:
    node = app[NODE]
    node.connectors.sinks[BackupTarget.connector] = app[_SAVING] = Saving(node)
    node.connectors.sinks[RestoreTarget.connector] = app[_RESTORING] = Restoring(node)
