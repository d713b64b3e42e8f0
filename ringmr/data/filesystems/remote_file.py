"""A file behind a URL: reading ahead, and fetching ranges side by side."""

import io
import os
import tempfile
import threading
from bisect import bisect_right
from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import IO, NamedTuple, Protocol
from weakref import WeakSet

from ringmr.data.filesystems.files import file_of
from ringmr.data.filesystems.open_file import OpenFile, Range
from ringmr.data.filesystems.read_ahead import ReadAhead
from ringmr.data.filesystems.transport import REQUESTS_MAX
from ringmr.model.files import FileInfo

_GAP_BYTES_MAX = 32 << 10  # Ranges that are nearer than this share a request,
_PIECE_BYTES_MAX = 8 << 20  # and one that is longer than this has several.
_BUFFER_BYTES = 64 << 10


class Download(Protocol):
    def chunks(self, start: int, stop: int | None) -> Generator[bytes, None, None]:
        """All of that range, none of them empty. With no `stop`, to the end."""

    def check(self) -> None:
        """As `OpenFile.check`."""


class _Piece(NamedTuple):
    start: int
    stop: int
    data: Future[bytes]


class RemoteFile(OpenFile):
    def __init__(self, info: FileInfo, download: Download) -> None:
        self._info = info
        self._download = download
        self._threads = ThreadPoolExecutor(REQUESTS_MAX)  # It starts none until it is used.
        self._prefetched: deque[list[_Piece]] = deque(maxlen=2)
        self._streams: WeakSet[IO[bytes]] = WeakSet()
        self._copy: IO[bytes] | None = None
        self._copying = threading.Lock()

    @property
    def size(self) -> int:
        if self._info.has_ranges or self._info.size:
            return self._info.size
        return os.fstat(self._copied()).st_size

    def _copied(self) -> int:
        """The descriptor of a temporary copy, for a file that has no ranges."""
        with self._copying:
            if self._copy is None:
                copy = tempfile.TemporaryFile()  # noqa: SIM115
                copy.writelines(self._download.chunks(0, None))
                copy.flush()
                self._copy = copy
        return self._copy.fileno()

    def _fetch(self, start: int, stop: int) -> bytes:
        return b"".join(self._download.chunks(start, stop))

    def _pieces(self, ranges: Iterable[Range]) -> list[_Piece]:
        spans: list[list[int]] = []
        for offset, size in sorted(ranges):
            if (stop := min(offset + size, self.size)) <= offset:
                continue
            if spans and offset <= spans[-1][1] + _GAP_BYTES_MAX:
                spans[-1][1] = max(spans[-1][1], stop)
            else:
                spans.append([offset, stop])
        bounds = [
            (at, min(at + _PIECE_BYTES_MAX, stop))
            for start, stop in spans
            for at in range(start, stop, _PIECE_BYTES_MAX)
        ]
        return [_Piece(start, stop, self._threads.submit(self._fetch, start, stop)) for start, stop in bounds]

    def prefetch(self, ranges: Iterable[Range]) -> None:
        if self._info.has_ranges:
            self._prefetched.append(self._pieces(ranges))

    def _piece_at(self, offset: int) -> _Piece | None:
        for pieces in list(self._prefetched):
            index = bisect_right(pieces, offset, key=lambda piece: piece.start) - 1
            if index >= 0 and offset < pieces[index].stop:
                return pieces[index]
        return None

    def read_at(self, offset: int, size: int) -> bytes:
        if not self._info.has_ranges:
            return os.pread(self._copied(), size, offset)
        parts, stop = [], min(offset + size, self.size)
        while offset < stop and (piece := self._piece_at(offset)):
            parts.append(piece.data.result()[offset - piece.start : stop - piece.start])
            offset = piece.stop
        if stop - offset > _PIECE_BYTES_MAX:
            parts += [piece.data.result() for piece in self._pieces([(offset, stop - offset)])]
        elif offset < stop:
            parts.append(self._fetch(offset, stop))
        return b"".join(parts)

    def stream(self, start: int = 0, stop: int | None = None) -> IO[bytes]:
        if self._info.has_ranges:
            stop = self.size if stop is None else min(stop, self.size)
        piece = self._piece_at(start)
        if stop is not None and (stop <= start or (piece and stop <= piece.stop)):
            return file_of([self.read_at(start, stop - start)] if start < stop else [])
        stream = io.BufferedReader(ReadAhead(self._download.chunks(start, stop)), _BUFFER_BYTES)
        self._streams.add(stream)
        return stream

    def check(self) -> None:
        self._download.check()

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._prefetched.clear()
        for stream in list(self._streams):
            stream.close()
        if self._copy:
            self._copy.close()
