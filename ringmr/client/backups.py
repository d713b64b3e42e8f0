"""Asking the nodes to copy the ring's data to a folder, and back."""

import os
from collections.abc import Sequence
from functools import partial

from ringmr.client.actions import action, started
from ringmr.client.folders import Folder, requested
from ringmr.client.job import Job
from ringmr.client.loop_runner import off_loop
from ringmr.client.submitting import Submitter
from ringmr.data.filesystems.access import StorageOptions, access_for
from ringmr.errors import BadInput
from ringmr.model.backups import BackupPlace, BackupRequest, RestoreRequest
from ringmr.urls import is_url


async def _submit(ring: Submitter, name: str, request: BackupPlace) -> Job:
    reply = await ring.connection.call("POST", f"/{name}", dict[str, str], send=request, once=True)
    ring.last_job = job = Job(ring.connection, reply["id"], name)
    return job


async def backup(
    self: Submitter,
    path: str | os.PathLike[str],
    *,
    overwrite: bool = False,
    wait: bool = True,
    storage_options: StorageOptions | None = None,
) -> Job:
    """Have the nodes copy all datasets and buckets to a folder or an s3:// URL, or what has changed there.

    The folder's backup is replaced once the new one is whole. With `overwrite` everything is
    copied anew, also over a backup that is damaged or another ring's.
    """
    async with action():
        async with requested(Folder(path, "text", storage_options=storage_options)) as write:
            assert write
            request = BackupRequest(write.path, overwrite, access=write.access, proof=write.proof)
            job = await started(_submit(self, "backup", request))
        if wait:
            await job.wait()
    return job


async def restore(
    self: Submitter,
    path: str | os.PathLike[str],
    names: str | Sequence[str] | None = None,
    *,
    overwrite: bool = False,
    wait: bool = True,
    storage_options: StorageOptions | None = None,
) -> Job:
    """Have the nodes store what a backup holds, or only these `names`, each NAME or bucket:NAME.

    Names that the ring has already are replaced only with `overwrite`.
    """
    if not isinstance(path, str | os.PathLike) or not (given := os.fspath(path)):
        raise BadInput(f"a backup is at a path or an s3:// URL, not {path!r:.80}")
    chosen = [names] if isinstance(names, str) else list(names or ())
    if names is not None and not chosen:
        raise BadInput("`names` is empty; leave it out to restore everything")
    if is_url(given):
        _, access = await off_loop(partial(access_for, [given], storage_options))
        request = RestoreRequest(given, overwrite, access=access, names=chosen)
    else:
        whole = os.path.abspath(os.path.expanduser(given))
        request = RestoreRequest(whole, overwrite, dict(storage_options or {}), names=chosen)
    async with action():
        job = await started(_submit(self, "restore", request))
        if wait:
            await job.wait()
    return job
