"""Whether an output could go to a place. That is better said before a job runs than after."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ringmr.data.filesystems.access import StorageOptions, access_for, kind_of
from ringmr.errors import AccessDenied, BadInput


def check_unprotected(path: str, protected: Iterable[tuple[str, str]]) -> None:
    """`protected` has folders, each with what it is. The folder at `path` must not hold any."""
    for folder, what in protected:
        if Path(os.path.realpath(folder)).is_relative_to(path):
            raise BadInput(f"{path} is or holds {what}, so it is no folder for a job's output")


def nearest_existing(path: str) -> str:
    """The folder in which that one would be made, or that one itself. Raises unless it can be written."""
    nearest = next(str(each) for each in (Path(path), *Path(path).parents) if os.path.lexists(each))
    if not os.path.isdir(nearest):
        raise BadInput(f"cannot write into {path}: {nearest} is not a folder")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise BadInput(f"cannot write into {path}: there is no permission to write in {nearest}")
    return nearest


def check_savable(
    path: str | os.PathLike[str],
    format: str | None,
    overwrite: bool,
    storage_options: StorageOptions | None = None,
) -> None:
    """For `save`, which writes one file from the client."""
    from ringmr.data.filesystems.destinations import destination
    from ringmr.data.formats.saving import check_format

    check_format(to := destination(path, overwrite, storage_options), format)
    if kind_of(to.path) == "s3":
        _try_upload(to.path, storage_options)
    elif "://" not in to.path:
        if Path(to.path).is_char_device() or Path(to.path).is_fifo():
            raise BadInput(f"{to.path} is not a regular file; use `ringmr cat`")
        nearest_existing(os.path.abspath(to.path if to.is_folder() else os.path.dirname(to.path)))
    if not to.is_folder():
        to.check(to.path)


def _try_upload(url: str, storage_options: StorageOptions | None) -> None:
    """One that is begun and given up shows nothing to readers."""
    from ringmr.data.filesystems.s3 import Bucket, split_url

    name, key = split_url(url)
    bucket = Bucket(name, access_for(url, storage_options)[1], is_first_contact=True)
    upload = bucket.create_upload(key or "part")
    with suppress(AccessDenied):
        bucket.abort_upload(upload)
