"""Claiming a data directory: one node at a time, and only in a format that this release reads."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ringmr.errors import BadInput
from ringmr_node.ring.database import sync_folder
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
    "workers",
    "environments",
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
        _check_format(folder)
        yield
    finally:
        os.close(lock)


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
