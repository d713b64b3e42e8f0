"""A file to read, wherever it is."""

import io
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from functools import partial
from typing import IO, Any, NamedTuple


class SourceFile(NamedTuple):
    path: str  # Below the input's root: the key that the mapper sees.
    size: int  # 0 if it is not known.
    open: Callable[[], AbstractContextManager[IO[bytes]]]
    is_stream: bool = False  # It cannot seek, and a second reading is costly or impossible.
    check_size: Callable[[int], None] = lambda size: None  # Hears how much has been decompressed so far.
    place: str = ""  # Its whole path, of which `path` is the end. Empty for a pipe, as are the next two.
    origin: str = ""  # The same by whatever link or root it is reached, and free of secrets.
    stamp: str = ""  # Of a local file: it outlasts a move, but not a change or a copy.
    table: bytes = b""  # As in its Listing and its FileInfo.
    notes: bytes = b""


class Pulled(io.RawIOBase):
    """A file whose bytes come from a function, which returns none at the end."""

    def __init__(self, pull: Callable[[], bytes]) -> None:
        self._pull = pull
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(self._pull())
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


def is_plain_path(path: str) -> bool:
    """Whether it stays inside the folder that it is joined to."""
    return "\0" not in path and not {"", ".", ".."} & set(path.split("/"))


def file_of(pieces: Iterable[bytes]) -> io.BufferedReader:
    return io.BufferedReader(Pulled(partial(next, filter(None, pieces), b"")))
