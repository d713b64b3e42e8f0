"""Watching a worker's memory, and the scratch file that takes what does not fit."""

import ctypes
import mmap
import os
import tempfile
from collections.abc import Iterable, Iterator
from functools import cache
from typing import IO, NamedTuple

from ringmr.allocator import return_freed_memory
from ringmr.data.encoding import frames
from ringmr.data.encoding.frames import Encodable
from ringmr.disk import check_free_space

_SLACK_BYTES = 24 << 20
# Unlike os.pread it keeps the GIL, for which a thread that watches busy code would wait 5 ms again.
_pread = ctypes.PyDLL(None).pread
_pread.argtypes = ctypes.c_int, ctypes.c_char_p, ctypes.c_size_t, ctypes.c_int64


def resident() -> int:
    """This process's memory in bytes, less mapped files. It is asked for often, so it is one system call."""
    text = ctypes.create_string_buffer(64)
    _pread(_statm(), text, len(text), 0)
    _, pages, shared, *_ = text.raw.split()
    return (int(pages) - int(shared)) * mmap.PAGESIZE


@cache
def _statm() -> int:
    return os.open("/proc/self/statm", os.O_RDONLY)


os.register_at_fork(after_in_child=_statm.cache_clear)  # The descriptor still tells of the parent.


class Stored(NamedTuple):
    offset: int
    size: int
    records: int


class Scratch:
    def __init__(self, folder: str, budget: int) -> None:
        self.budget = budget
        self.folder = folder
        self._limit = budget
        self._file: IO[bytes] | None = None
        self._size = 0

    def is_tight(self, needed: int = 0) -> bool:
        return resident() + needed > self._limit

    def note_spilled(self) -> None:
        """What is still held belongs to the job's own code or the allocator; spilling cannot free it."""
        return_freed_memory()
        self._limit = max(self.budget, resident() + min(_SLACK_BYTES, self.budget // 4))

    def write(self, pairs: Encodable, frame_bytes: int = frames.FRAME_BYTES) -> list[Stored]:
        if self._file is None:
            self._file = tempfile.TemporaryFile(dir=self.folder)  # noqa: SIM115
        stored = []
        for frame, records in frames.encode_bounded(pairs, frame_bytes):
            check_free_space(self.folder, len(frame))
            self._file.write(frame)
            stored.append(Stored(self._size, len(frame), records))
            self._size += len(frame)
        self._file.flush()
        return stored

    def read(self, stored: Iterable[Stored]) -> Iterator[bytes]:
        for offset, size, _ in stored:
            assert self._file is not None
            yield os.pread(self._file.fileno(), size, offset)

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
