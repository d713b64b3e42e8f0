"""These formats' readers, in the forms that the registry asks for."""

import io
import os
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from typing import IO

import pyarrow as pa

from ringmr.data.filesystems.open_file import OpenFile, Window
from ringmr.data.formats.containers.reading import refusing_damage
from ringmr.data.formats.opening import Content, has_plain_ranges, on_disk
from ringmr.data.formats.parts import Choose, Part, Spanned, table_span
from ringmr.model.file_inputs import UNCOUNTED, FileRange, Reading


class _OnDisk(OpenFile):
    def __init__(self, file: IO[bytes]) -> None:
        self._descriptor = file.fileno()

    @property
    def size(self) -> int:
        return os.fstat(self._descriptor).st_size

    def read_at(self, offset: int, size: int) -> bytes:
        return os.pread(self._descriptor, size, offset)

    def stream(self, start: int = 0, stop: int | None = None) -> IO[bytes]:
        return io.BufferedReader(Window(self, start, self.size))


class _Container:
    def __init__(self, title: str, module: str) -> None:
        self._title = title
        self._module = f"{__package__}.{module}"

    def _read(self, path: str, file: OpenFile, start: int, stop: int, choose: Choose) -> Iterator[pa.Table]:
        read: Callable[..., Iterator[pa.Table]] = import_module(self._module).read
        with refusing_damage(path, self._title):
            yield from read(path, file, start, stop, choose)

    def cut(self, content: Content, choose: Choose) -> Iterator[pa.Table]:
        with on_disk(content) as file:
            yield from self._read(content.path, _OnDisk(file), 0, content.size, choose)

    def names(self, path: str, file: OpenFile, choose: Choose) -> None:
        next(self._read(path, file, 0, 0, choose), None)

    def parts(self, file: OpenFile, given: FileRange, reading: Reading, choose: Choose) -> list[Part] | None:
        if not has_plain_ranges(file, given.file):
            return None
        return [Part(given.size, partial(self._spans, file, given, choose))]

    def _spans(self, file: OpenFile, given: FileRange, choose: Choose) -> Iterator[Spanned]:
        path, row = given.file.path, UNCOUNTED + given.start if given.start else 1
        for table in self._read(path, file, given.start, given.stop, choose):
            yield table_span(table, path, row)
            row += len(table)


arrow = _Container("Arrow", "ipc")
orc = _Container("ORC", "orc")
avro = _Container("Avro", "avro")
