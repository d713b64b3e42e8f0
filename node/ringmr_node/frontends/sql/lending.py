"""Lending open files to DuckDB's Parquet reader. DuckDB itself may open no path, so it reads only these."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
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
    files: ClassVar[dict[str, OpenFile]] = {}

    def _file(self, path: str) -> OpenFile:
        try:
            return self.files[path.removeprefix(LENT)]
        except KeyError:
            raise FileNotFoundError(path) from None

    def _open(self, path: str, *_: Any, **__: Any) -> Window:
        file = self._file(path)
        return Window(file, 0, file.size)

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        return {"name": path, "size": self._file(path).size, "type": "file"}

    def glob(self, path: str, **_: Any) -> list[str]:
        return [path]

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(0, UTC)  # No name is used twice.


@contextmanager
def lent(file: OpenFile, groups: Iterator[list[Range]]) -> Iterator[str]:
    """The file's name for DuckDB, which will use only these column chunks of its row groups."""
    name = str(next(_numbers))
    LentFiles.files[name] = _Checked(file, groups)
    try:
        yield LENT + name
    finally:
        del LentFiles.files[name]
