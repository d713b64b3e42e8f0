"""The files of a data directory. Names are relative, and the node makes them all itself."""

import asyncio
import ctypes
import errno
import fcntl
import mmap
import os
import shutil
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Protocol

from ringmr.data.encoding.blocks import Bytes
from ringmr.disk import check_free_space
from ringmr.errors import BadInput, DiskFull, Unavailable
from ringmr_node.cluster.database import sync_folder

_OFFSET_MAX = 1 << 43  # File systems refuse more, which must not pass for a failing disk.

Writes = list[tuple[int, Bytes]]
Ranges = list[tuple[int, int]]


class Disk(Protocol):
    async def store(self, name: str, data: Bytes) -> None:
        """Write a whole file, which appears atomically and is synced."""

    async def write(self, name: str, parts: Writes) -> None:
        """Write at these offsets, without syncing."""

    async def read(self, name: str, ranges: Ranges | None = None) -> list[bytes]:
        """These offsets and sizes, or the whole file. What is missing comes back short or empty."""

    async def write_each(self, files: Mapping[str, Writes]) -> None:
        """As `write`. Handing each of many small files to a thread would take longer than writing it."""

    async def read_each(self, files: Mapping[str, Ranges | None]) -> list[list[bytes]]:
        """As `read`, for each file in turn."""

    async def remove(self, name: str) -> None:
        """A file or a folder, if it is there."""

    def names(self, folder: str) -> list[str]: ...

    def size(self, name: str) -> int | None: ...

    def free(self) -> int: ...

    def locate(self, name: str) -> str:
        """The path by which a worker opens it."""


class Folder:
    def __init__(self, root: Path, on_failure: Callable[[OSError], None]) -> None:
        self._root = str(root)
        self._on_failure = on_failure
        self._drafts = count()
        shutil.rmtree(root / "drafts", ignore_errors=True)
        for folder in ("drafts", "blocks", "pieces"):
            (root / folder).mkdir(exist_ok=True)
        sync_folder(root)

    def locate(self, name: str) -> str:
        return f"{self._root}/{name}"

    async def _change(self, work: Callable[[], None]) -> None:
        try:
            await asyncio.to_thread(work)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise DiskFull(f"the disk of {self._root} is full") from None
            if not isinstance(error, FileNotFoundError):  # Its folder was removed as garbage meanwhile.
                self._on_failure(error)  # After a failed sync, nobody knows what is on the disk.
            raise Unavailable(f"cannot write in {self._root}: {error}") from None

    async def store(self, name: str, data: Bytes) -> None:
        path, draft = self.locate(name), self.locate(f"drafts/{next(self._drafts)}")

        def work() -> None:
            check_free_space(self._root, len(data))
            folder = os.path.dirname(path)
            try:
                os.makedirs(folder, exist_ok=True)
                write_synced(draft, data)
                os.rename(draft, path)
            except OSError:
                Path(draft).unlink(missing_ok=True)
                raise
            sync_folder(folder)
            sync_folder(os.path.dirname(folder))

        await self._change(work)

    async def write(self, name: str, parts: Writes) -> None:
        await self.write_each({name: parts})

    async def write_each(self, files: Mapping[str, Writes]) -> None:
        for name, parts in files.items():
            if not all(0 <= offset < _OFFSET_MAX for offset, _ in parts):
                raise BadInput(f"an offset in {name} is out of range")

        def work() -> None:
            check_free_space(self._root, sum(len(data) for parts in files.values() for _, data in parts))
            for folder in {os.path.dirname(name) for name in files}:
                os.makedirs(self.locate(folder), exist_ok=True)
            for name, parts in files.items():
                descriptor = os.open(self.locate(name), os.O_WRONLY | os.O_CREAT, 0o600)
                with open(descriptor, "wb") as file:
                    for offset, data in parts:
                        file.seek(offset)
                        file.write(data)

        if files:
            await self._change(work)

    async def read(self, name: str, ranges: Ranges | None = None) -> list[bytes]:
        return (await self.read_each({name: ranges}))[0]

    async def read_each(self, files: Mapping[str, Ranges | None]) -> list[list[bytes]]:
        def read(name: str, ranges: Ranges | None) -> list[bytes]:
            with suppress(OSError), open(self.locate(name), "rb", buffering=0) as file:
                return [os.pread(file.fileno(), size, at) for at, size in ranges] if ranges else [file.read()]
            return [b""] * len(ranges or [0])

        return await asyncio.to_thread(list, map(read, files, files.values())) if files else []

    async def remove(self, name: str) -> None:
        path = self.locate(name)
        if os.path.isdir(path):
            await asyncio.to_thread(shutil.rmtree, path, ignore_errors=True)
        elif os.path.exists(path):
            await asyncio.to_thread(Path(path).unlink, missing_ok=True)

    def names(self, folder: str) -> list[str]:
        try:
            return sorted(os.listdir(self.locate(folder)))
        except FileNotFoundError:
            return []

    def size(self, name: str) -> int | None:
        try:
            return os.path.getsize(self.locate(name))
        except FileNotFoundError:
            return None

    def free(self) -> int:
        return shutil.disk_usage(self._root).free


_PAGE = 4096
_DIRECT_BYTES_MIN = 256 << 10
_STAGE_BYTES = 2 << 20  # One huge page.
_staging = threading.local()


def write_synced(path: str, data: Bytes) -> None:
    """Large files bypass the page cache: two of a block's three copies are never read, and filling
    the cache costs many times what the write does."""
    with open(path, "wb") as file:
        view, descriptor = memoryview(data), file.fileno()
        done = _write_direct(descriptor, view) if len(view) >= _DIRECT_BYTES_MIN else 0
        file.seek(done)
        file.write(view[done:])
        file.flush()
        os.fsync(descriptor)


def _huge_page() -> memoryview:
    """Direct writes need aligned memory, and memory in one piece goes to the disk as one request."""
    area = mmap.mmap(-1, 2 * _STAGE_BYTES, mmap.MAP_PRIVATE)
    with suppress(OSError):  # The kernel may have been built without them.
        area.madvise(mmap.MADV_HUGEPAGE)
    start = -ctypes.addressof(ctypes.c_char.from_buffer(area)) % _STAGE_BYTES
    return memoryview(area)[start : start + _STAGE_BYTES]


def _write_direct(descriptor: int, view: memoryview) -> int:
    """Write the whole pages, as far as the file system allows it, and say how far that was."""
    if not hasattr(_staging, "buffer"):
        _staging.buffer = _huge_page()
    done, end = 0, len(view) - len(view) % _PAGE
    with suppress(OSError):  # The ordinary write that follows meets any real error again.
        fcntl.fcntl(descriptor, fcntl.F_SETFL, os.O_DIRECT)
        while done < end:
            size = min(_STAGE_BYTES, end - done)
            _staging.buffer[:size] = view[done : done + size]
            done += os.write(descriptor, _staging.buffer[:size])
    fcntl.fcntl(descriptor, fcntl.F_SETFL, 0)
    return done
