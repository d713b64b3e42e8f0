"""Lending open files to DuckDB's readers. DuckDB itself may open no path, so it reads only these."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime
from itertools import chain, count
from typing import Any, ClassVar

from fsspec import AbstractFileSystem

from ringmr.data.filesystems.open_file import OpenFile, Range, Window
from ringmr_node.frontends.sql.page_checksums import are_intact, has_checksum

LENT = "lent://"
_HEADER_BYTES = 32  # Of a page's header, enough to show whether it has a checksum.
_numbers = count()


class _Checked(OpenFile):
    """Checks a column chunk's pages when it is first read."""

    def __init__(self, file: OpenFile, groups: Iterator[list[Range]]) -> None:
        self._file = file
        first = next(groups)
        has_any = any(has_checksum(file.read_at(offset, _HEADER_BYTES)) for offset, _ in first)
        self._unchecked = sorted(chain(first, *groups)) if has_any else []

    @property
    def size(self) -> int:
        return self._file.size

    def read_at(self, offset: int, size: int) -> bytes:
        chunks = self._unchecked
        reached = slice(bisect_right(chunks, offset, key=sum), bisect_left(chunks, (offset + size, 0)))
        if not all(are_intact(self._file.read_at(*each)) for each in chunks[reached]):
            raise OSError("a page differs from its checksum")
        del chunks[reached]
        return self._file.read_at(offset, size)


class LentFiles(AbstractFileSystem):  # type: ignore[misc]
    protocol = LENT.removesuffix("://")
    files: ClassVar[dict[str, tuple[OpenFile, int, int]]] = {}

    def _file(self, path: str) -> tuple[OpenFile, int, int]:
        try:
            return self.files[path.removeprefix(LENT)]
        except KeyError:
            raise FileNotFoundError(path) from None

    def _open(self, path: str, *_: Any, **__: Any) -> Window:
        return Window(*self._file(path))

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        _file, start, stop = self._file(path)
        return {"name": path, "size": stop - start, "type": "file"}

    def glob(self, path: str, **_: Any) -> list[str]:
        return [path]

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(0, UTC)  # No name is used twice.


def lent_parquet(file: OpenFile, groups: Iterator[list[Range]]) -> AbstractContextManager[str]:
    """The file's name for DuckDB, which will use only these column chunks of its row groups."""
    return lent_range(_Checked(file, groups), 0, file.size)


@contextmanager
def lent_range(file: OpenFile, start: int, stop: int) -> Iterator[str]:
    """A name under which DuckDB finds these bytes as a file."""
    name = str(next(_numbers))
    LentFiles.files[name] = file, start, stop
    try:
        yield LENT + name
    finally:
        del LentFiles.files[name]
