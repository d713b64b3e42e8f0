"""One version of a file on this machine's disks or mounts."""

import io
import os
from collections.abc import Iterable
from contextlib import suppress
from typing import IO
from urllib.parse import quote, unquote_to_bytes

from ringmr.data.filesystems.open_file import OpenFile, Range, Window
from ringmr.errors import AccessDenied, BadInput, FileChanged, ReadFailed
from ringmr.model.files import FileInfo

_BUFFER_BYTES = 64 << 10


def version_of(status: os.stat_result) -> str:
    """The same on every machine that mounts the file. It outlasts a move, but not a change or a copy."""
    return f"{status.st_ino:x}-{status.st_mtime_ns:x}"


def modified_at(info: FileInfo) -> float:
    """Of a local file that has ranges, in seconds since 1970."""
    return int(info.version.partition("-")[2], 16) / 1e9


def as_text(path: str) -> str:
    return path if path.isascii() else os.fsencode(path).decode(errors="backslashreplace")


def location_of(path: str) -> str:
    """A name that is not UTF-8 can travel only escaped."""
    return path if as_text(path) == path else f"file://{quote(os.fsencode(path))}"


def path_at(location: str) -> str:
    is_escaped = location.startswith("file://")
    return os.fsdecode(unquote_to_bytes(location.removeprefix("file://"))) if is_escaped else location


class LocalFile(OpenFile):
    def __init__(self, location: str, info: FileInfo) -> None:
        self.local_path = self._path = path_at(location)
        self._info = info
        if not info.has_ranges:
            raise BadInput(f"{info.path} is not a regular file, so it can only be uploaded")
        try:
            # It must not wait for a writer if a pipe has taken the file's place.
            self._descriptor = os.open(self._path, os.O_RDONLY | os.O_NONBLOCK)
        except OSError as error:
            raise self._error(error) from None
        try:
            self._compare(os.fstat(self._descriptor))
        except BaseException:
            self.close()
            raise

    def _error(self, error: OSError) -> BadInput:
        if isinstance(error, FileNotFoundError | NotADirectoryError):
            return FileChanged.of(as_text(self._path), "was deleted")
        kind = AccessDenied if isinstance(error, PermissionError) else ReadFailed
        return kind(f"cannot read {as_text(self._path)}: {error.strerror}")

    def _compare(self, status: os.stat_result) -> None:
        if (status.st_size, version_of(status)) != (self._info.size, self._info.version):
            raise FileChanged.of(as_text(self._path))

    @property
    def size(self) -> int:
        return self._info.size

    def read_at(self, offset: int, size: int) -> bytes:
        parts, stop = [], min(offset + size, self.size)
        while offset < stop:
            try:
                parts.append(os.pread(self._descriptor, stop - offset, offset))
            except OSError as error:
                raise self._error(error) from None
            if not parts[-1]:
                raise FileChanged.of(as_text(self._path))
            offset += len(parts[-1])
        return b"".join(parts)

    def stream(self, start: int = 0, stop: int | None = None) -> IO[bytes]:
        window = Window(self, start, self.size if stop is None else min(stop, self.size))
        return io.BufferedReader(window, _BUFFER_BYTES)

    def prefetch(self, ranges: Iterable[Range]) -> None:
        with suppress(OSError, AttributeError):  # It is only advice, and macOS takes none.
            for offset, size in ranges:
                if size:
                    os.posix_fadvise(self._descriptor, offset, size, os.POSIX_FADV_WILLNEED)

    def check(self) -> None:
        try:
            self._compare(os.stat(self._path))
        except OSError as error:
            raise self._error(error) from None

    def close(self) -> None:
        os.close(self._descriptor)
        self._descriptor = -1  # A stream that outlives the file must not read whichever gets the number next.
