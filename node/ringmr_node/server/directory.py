"""Claiming a data directory: one node at a time, on a local disk, in a format that this release reads."""

import fcntl
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from ringmr.errors import BadInput
from ringmr_node.cluster.database import sync_folder
from ringmr_node.store.disk import write_synced

FORMAT = "ringmr 2"  # The version of everything in the directory.
_EARLIER_FORMAT = "ringmr 1"  # It lacks only fields that have defaults, so a new stamp migrates it.
_CONTENTS = (
    "format",
    "format.new",
    "node.sqlite",
    "node.sqlite-wal",
    "node.sqlite-shm",
    "blocks",
    "pieces",
    "drafts",
    "views",
    "workers",
    "environments",
)
# 9p and virtiofs are left out, since sandboxes and virtual machines show local disks as those.
_NETWORK_FILE_SYSTEMS = re.compile(
    r"(fuse\.)?(nfs4?|cifs|smb3|davfs|afs|ceph|ceph-fuse|glusterfs|lustre|gpfs|beegfs|panfs"
    r"|wekafs|pvfs2|gfs2|ocfs2|mfs|juicefs|sshfs|s3fs|gcsfuse|goofys|rclone|blobfuse2?|mountpoint-s3)"
)


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise BadInput(f"cannot use {folder} as the data directory: {error.strerror}") from None
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BadInput(f"the data directory {folder} is locked: another node is using it") from None
        _check_local(folder)
        _check_format(folder)
        if not (database := folder / "node.sqlite").exists() or not database.stat().st_size:
            shutil.rmtree(folder / "views", ignore_errors=True)  # They follow the rows of the last database.
        yield
    finally:
        os.close(lock)


def _check_local(folder: Path) -> None:
    mounts = {Path(each.mountpoint): each.fstype for each in psutil.disk_partitions(all=True)}
    path = folder.resolve()
    kind = next((mounts[each] for each in (path, *path.parents) if each in mounts), "")
    if _NETWORK_FILE_SYSTEMS.fullmatch(kind):
        raise BadInput(
            f"the data directory {folder} is on a network file system ({kind}), where its lock and its "
            "database are not safe; choose a local disk with --data, or with RINGMR_HOME for `ringmr up` "
            "and TMPDIR for `ringmr.local()`"
        )


def _check_format(folder: Path) -> None:
    stamp = folder / "format"
    found = stamp.read_text(errors="replace").strip() if stamp.exists() else ""
    if found == FORMAT:
        return
    if found and found != _EARLIER_FORMAT:
        raise BadInput(f"{folder} holds data of format {found!r:.40}, and this release reads {FORMAT!r}")
    if not found and (clash := [name for name in _CONTENTS[2:] if (folder / name).exists()]):
        raise BadInput(f"{folder} has a {clash[0]!r} that is not a node's; choose an empty directory")
    # By a rename, so that a crash leaves the old stamp or the new one, and never an empty one.
    write_synced(str(draft := folder / "format.new"), f"{FORMAT}\n".encode())
    draft.replace(stamp)
    sync_folder(folder)


def wipe(folder: Path) -> None:
    """Remove what a node keeps there, and nothing else."""
    for path in (folder / name for name in reversed(_CONTENTS)):
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)
