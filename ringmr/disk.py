"""Whether the disk has room for more."""

import errno
import shutil

RESERVE_BYTES = 32 << 20  # Of the disk: kept free, so that a full node can still record deletes and layouts.


def check_free_space(folder: str, size: int) -> None:
    if shutil.disk_usage(folder).free < RESERVE_BYTES + size:
        raise OSError(errno.ENOSPC, "the disk is full")
