"""Asking for a job's output to be written as a folder."""

import os
import re
import secrets
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ringmr.client.loop_runner import off_loop
from ringmr.data.filesystems.access import access_for
from ringmr.data.folders.options import checked_write
from ringmr.data.folders.places import check_unprotected, nearest_existing
from ringmr.errors import BadInput
from ringmr.model.folders import PROOF_PREFIX, FolderMode, Write
from ringmr.urls import is_url, shown


@dataclass(frozen=True)
class Folder:
    """Where a job's tasks write its output, and how. The arguments are those of `Dataset.write`."""

    path: str | os.PathLike[str]
    format: str | None = None
    partition_by: str | Sequence[str] | None = None
    mode: FolderMode = "error"
    compression: str | None = None
    storage_options: Mapping[str, Any] | None = None

    def __repr__(self) -> str:
        return "<ringmr folder>"  # Its path and its options may hold secrets.


FolderLike = Folder | str | os.PathLike[str]


@asynccontextmanager
async def requested(given: FolderLike | None) -> AsyncIterator[Write | None]:
    """The request for it. While this lasts, a file lies near a local folder for the nodes to look for."""
    if given is None:
        yield None
        return
    write = await off_loop(partial(_request, given if isinstance(given, Folder) else Folder(given)))
    try:
        yield write
    finally:
        if write.proof:
            Path(write.proof).unlink(missing_ok=True)


def _request(folder: Folder) -> Write:
    if not isinstance(folder.path, str | os.PathLike) or not (path := os.fspath(folder.path)):
        raise BadInput(f"a folder is a path or an s3:// URL, not {folder.path!r:.80}")
    if path.startswith(("bucket:", "dataset:", "job:")):
        raise BadInput(f"`write` makes a folder of files; for {path!r:.80}, use `save` or `out`")
    if re.match(r"(?i)s3a?:/[^/]", path):  # It would become a local folder, and nobody would notice.
        raise BadInput(f"{shown(path)} lacks a slash; give the URL as text that begins with s3://")
    names = [folder.partition_by] if isinstance(folder.partition_by, str) else list(folder.partition_by or ())
    whole = path if is_url(path) else os.path.abspath(os.path.expanduser(path))
    write = checked_write(Write(whole, folder.format, names, folder.mode, folder.compression))
    if is_url(path):
        return replace(write, access=access_for([write.path], folder.storage_options)[1])
    if folder.storage_options:
        raise BadInput(f"`storage_options` are for s3:// URLs, and {path} is a local folder")
    path = os.path.realpath(write.path)
    if write.mode != "error":
        check_unprotected(path, [(os.path.expanduser("~"), "your home"), (".", "the working directory")])
    proof = Path(nearest_existing(path), PROOF_PREFIX + secrets.token_hex(8))
    try:
        proof.touch()
    except OSError as error:
        raise BadInput(f"cannot write into {path}: {error.strerror}") from None
    return replace(write, path=path, proof=str(proof))
