"""Whole files as records. One that does not fit a block goes on in blocks that have no records."""

import io
import os
import tempfile
from collections.abc import Iterator
from itertools import count
from typing import TypeVar

from ringmr.data.encoding.blocks import BLOCK_BYTES, Span, SpanPacker
from ringmr.data.formats.batches import BATCH_BYTES, Batch
from ringmr.data.formats.opening import Content
from ringmr.disk import check_free_space

_GOES_ON = b"more"  # The notes of every part but the last.
_NAME_BYTES_MAX = 200

T = TypeVar("T")


def cut_whole(content: Content, packer: SpanPacker[T], expected: int) -> Iterator[T]:
    data = content.read(BATCH_BYTES)  # Spares each small file a large buffer.
    if len(data) == BATCH_BYTES:
        data += content.read(BLOCK_BYTES - BATCH_BYTES)
    for part in count(1):
        following = content.read(BLOCK_BYTES) if len(data) == BLOCK_BYTES else b""
        if following:
            yield from packer.flush()
        yield from packer.add(data, int(part == 1), content.path, part, _GOES_ON if following else b"")
        if following or part > 1:
            yield from packer.flush()
        if not following:
            return
        data = following


class WholeFile(io.BufferedReader):
    """A binary file. `path` is where other programs find it, until the next record is taken."""

    def __init__(self, path: str) -> None:
        super().__init__(io.FileIO(path))
        self.path = path

    def __repr__(self) -> str:
        return f"<file {os.path.basename(self.path)}>"


class Assembly:
    """Puts a file together from its parts, in a folder that lasts while the file is being read."""

    def __init__(self, parent: str | None) -> None:
        self._parent = parent
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._position = 0

    @property
    def unfinished(self) -> bool:
        return self._folder is not None

    def add(self, span: Span, content: memoryview, position: int) -> Iterator[Batch]:
        if self._folder is None:
            self._folder = tempfile.TemporaryDirectory(prefix="ringmr-", dir=self._parent)
            self._position = position
        # Programs tell a file's kind by its extension.
        name = os.path.basename(span.path).encode()[-_NAME_BYTES_MAX:].decode(errors="ignore")
        path = os.path.join(self._folder.name, name)
        check_free_space(self._folder.name, len(content))
        with open(path, "ab") as file:
            file.write(content)
        if span.notes != _GOES_ON:
            folder, self._folder = self._folder, None
            with folder:
                yield Batch(self._position, (span.path,), [WholeFile(path)], span.path)
