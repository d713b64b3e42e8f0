"""One version of a file, open for reading by ranges or as a stream."""

import io
from collections.abc import Iterable, Sequence
from typing import IO, Any

Range = tuple[int, int]  # An offset and a size.


class OpenFile:
    """Whatever it gives is of the version that was listed, or else FileChanged is raised, at the latest by
    `check`. A range ends early at the end of the file."""

    local_path: str | None = None  # For a library that is faster when it opens the file itself.

    @property
    def size(self) -> int:
        """A file that has no ranges and no known size is downloaded to find it."""
        raise NotImplementedError

    def read_at(self, offset: int, size: int) -> bytes:
        raise NotImplementedError

    def stream(self, start: int = 0, stop: int | None = None) -> IO[bytes]:
        """It is buffered, reads ahead, and resumes after a broken connection."""
        raise NotImplementedError

    def prefetch(self, ranges: Iterable[Range]) -> None:
        """Begin to fetch these side by side, for `read_at` and `seekable` to find. They are kept until the
        next call but one, so a reader can ask for the next row group before it decodes the present one."""

    def read_ranges(self, ranges: Sequence[Range]) -> list[bytes]:
        self.prefetch(ranges)
        return [self.read_at(offset, size) for offset, size in ranges]

    def seekable(self) -> IO[bytes]:
        """Unbuffered: each read that was not prefetched is a request."""
        return Window(self, 0, self.size)  # type: ignore[return-value]

    def check(self) -> None:
        """Raise FileChanged if what has been read may not be of the listed version."""

    def close(self) -> None:
        pass


class Window(io.RawIOBase):
    """A range of a file, as a file with its own position."""

    def __init__(self, file: OpenFile, start: int, stop: int) -> None:
        self._file = file
        self._start = start
        self._size = max(0, stop - start)
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError("the position is before the start of the file")
        self._position = position
        return position

    def read(self, size: int | None = -1) -> bytes:
        left = max(0, self._size - self._position)
        data = self._file.read_at(
            self._start + self._position, left if size is None or size < 0 else min(size, left)
        )
        self._position += len(data)
        return data

    def readall(self) -> bytes:
        return self.read()

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)
