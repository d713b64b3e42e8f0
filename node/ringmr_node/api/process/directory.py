"""Claiming a data directory: one node at a time, and only in a format that this release reads."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ringmr.errors import BadInput
from ringmr_node.store.disk import write_synced

FORMAT = "ringmr 1"  # The version of everything in the directory.
_CONTENTS = (
    "format",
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
    if found := stamp.exists() and stamp.read_text(errors="replace").strip():
        if found != FORMAT:
            raise BadInput(f"{folder} holds data of format {found!r:.40}, and this release reads {FORMAT!r}")
    elif clash := [name for name in _CONTENTS[1:] if (folder / name).exists()]:
        raise BadInput(f"{folder} has a {clash[0]!r} that is not a node's; choose an empty directory")
    else:
        write_synced(str(stamp), f"{FORMAT}\n".encode())


def wipe(folder: Path) -> None:
    """Remove what a node keeps there, and nothing else."""
    for path in (folder / name for name in reversed(_CONTENTS)):
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)
