"""A worker's stdout and stderr are one file, so that C code and child programs are heard too."""

import os

LOG_FILE_BYTES_MAX = 4 << 20  # Past this, the middle is dropped while the task runs.


def read_log(path: str, limit: int) -> str:
    """Its start and its end, if it holds more than `limit` bytes."""
    size = os.path.getsize(path)
    if not size:
        return ""
    with open(path, "rb") as file:
        text = file.read(size if size <= limit else limit // 2)
        if size > limit:
            file.seek(size - limit // 2)
            text += b"\n[... output left out ...]\n" + file.read(limit // 2)
    return text.decode(errors="replace")


def take_log(path: str, limit: int) -> str:
    """Read the file, and empty it."""
    if text := read_log(path, limit):
        os.truncate(path, 0)
    return text
