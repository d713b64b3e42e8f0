"""The outcomes of a batch of calls so far, in a file by which a worker's node can tell them to the client.

A worker adds each outcome first, and only then looks whether the deadline lets it begin another call. So
whoever reads the file after the deadline knows that at most one more call can run.
"""

import os
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from time import monotonic

_DEADLINE = struct.Struct("<d")  # By the monotonic clock, which all processes of a machine share.


@contextmanager
def journal(folder: str, name: str, deadline: float) -> Iterator[Callable[[bytes], object]]:
    """Gives the function that adds to it."""
    os.makedirs(folder, exist_ok=True)
    path = Path(folder, f"{name}.journal")
    try:
        with path.open("wb") as file:

            def add(data: bytes) -> None:
                file.write(data)
                file.flush()

            add(_DEADLINE.pack(deadline))
            yield add
    finally:
        path.unlink(missing_ok=True)


def read_overdue(workers: str, name: str) -> bytes | None:
    """What was added to the journal, if one of the workers in that folder has it and its deadline is past."""
    for path in Path(workers).glob(f"*/{name}.journal"):
        with suppress(OSError, struct.error), path.open("rb", buffering=0) as file:
            if _DEADLINE.unpack(file.read(_DEADLINE.size))[0] < monotonic():
                return file.readall()
    return None
