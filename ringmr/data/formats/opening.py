"""Opening a source as the bytes that are stored: decompressed, and in UTF-8."""

import codecs
import io
import os
import shutil
import tempfile
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain
from typing import IO, Any

from xxhash import xxh3_64

from ringmr.data.filesystems.compression import compression_by_signature, compression_in, decompressed
from ringmr.data.filesystems.files import SourceFile, file_of
from ringmr.data.filesystems.open_file import OpenFile
from ringmr.data.filesystems.read_ahead import ReadAhead
from ringmr.data.formats.binary import HEAD_BYTES, refuse_binary
from ringmr.data.formats.registry import FORMATS
from ringmr.errors import BadInput
from ringmr.model.files import FileInfo
from ringmr.model.manifest import StoredFile

_STEP_BYTES = 1 << 20
_AHEAD_BYTES_MIN = 1 << 20  # A smaller file is not worth a thread.
_BY_MARK = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


class Content:
    """Counts and hashes what is read."""

    def __init__(self, path: str, file: IO[bytes], encoding: str) -> None:
        self.path = path
        self.size = 0
        self.file = file
        self._encoding = encoding
        self._digest = xxh3_64()

    def read(self, size: int = _STEP_BYTES) -> bytes:
        return self._noted(self.file.read(size))

    def readline(self, size: int) -> bytes:
        return self._noted(self.file.readline(size))

    def _noted(self, data: bytes) -> bytes:
        self._digest.update(data)
        self.size += len(data)
        return data

    @property
    def checksum(self) -> int:
        return self._digest.intdigest()

    def finish(self, records: int = 0) -> StoredFile:
        while self.read():
            pass
        return StoredFile(self.path, self.size, self.checksum, self._encoding, records)


@contextmanager
def _blaming(path: str) -> Iterator[None]:
    try:
        yield
    except EOFError:
        raise BadInput(f"cannot read {path}: it is truncated") from None
    except (OSError, zlib.error) as error:
        raise BadInput(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


@contextmanager
def opened(
    source: SourceFile, format: str, encoding: str | None, may_read_ahead: bool = False
) -> Iterator[Content]:
    """With `may_read_ahead`, another thread may read the source."""
    with _blaming(source.path), source.open() as raw, ExitStack() as threads:
        file: Any = raw
        is_binary = FORMATS[format].encoding == "arrow"
        if format != "file":
            file, head = _with_head(file)
            name = source.path
            if compression := compression_in(name, head):
                pieces = _limited(decompressed(file, compression, head), source.check_size)
                # Not the slow codecs: a task must see their time, or it would split and repeat their work.
                if may_read_ahead and compression == ".gz" and source.size >= _AHEAD_BYTES_MIN:
                    file = io.BufferedReader(threads.enter_context(ReadAhead(pieces)))
                else:
                    file = file_of(pieces)
                file, head = _with_head(file)
                name = os.path.splitext(name)[0]
                if compression_by_signature(head):
                    raise BadInput(f"{source.path} is compressed twice; decompress it first")
            if not is_binary:
                refuse_binary(source.path, os.path.splitext(name)[1], head, encoding is not None)
        if is_binary or format == "file":
            encoding = None
        elif encoding in (None, "utf-16"):
            encoding = _BY_MARK.get(file.peek(2)[:2], encoding)
        if encoding and encoding != "utf-8":
            file = file_of(_recoded(source.path, file, encoding))
        yield Content(source.path, file, encoding or "utf-8")


def has_plain_ranges(file: OpenFile, info: FileInfo) -> bool:
    """Whether it can be read from the middle."""
    return info.has_ranges and not compression_in(info.path, file.read_at(0, HEAD_BYTES))


def has_plain_lines(file: OpenFile, info: FileInfo, encoding: str | None) -> bool:
    """Whether its text can be read from the middle. A binary file is refused."""
    if encoding not in (None, "utf-8") or not info.has_ranges:
        return False
    head = file.read_at(0, HEAD_BYTES)
    if (encoding is None and head[:2] in _BY_MARK) or compression_in(info.path, head):
        return False
    refuse_binary(info.path, os.path.splitext(info.path)[1], head, encoding is not None)
    return True


def _with_head(file: io.BufferedReader) -> tuple[io.BufferedReader, bytes]:
    """The same bytes, and the first of them. A pipe may give a `peek` only a few."""
    if len(head := file.peek(HEAD_BYTES)[:HEAD_BYTES]) == HEAD_BYTES or file.seekable():
        return file, head
    head = file.read(HEAD_BYTES)
    return file_of(chain([head], iter(partial(file.read1, _STEP_BYTES), b""))), head


def _limited(pieces: Iterator[bytes], check_size: Callable[[int], None]) -> Generator[bytes, None, None]:
    size = 0
    for piece in filter(None, pieces):
        check_size(size := size + len(piece))
        yield piece


def _recoded(path: str, file: IO[bytes], encoding: str) -> Iterator[bytes]:
    try:
        yield from map(str.encode, codecs.iterdecode(iter(partial(file.read, _STEP_BYTES), b""), encoding))
    except UnicodeError as error:
        raise BadInput(f"{path} is not {encoding} text: {getattr(error, 'reason', error)}") from None


@contextmanager
def rereadable(source: SourceFile) -> Iterator[SourceFile]:
    """The source itself or, for a stream, a temporary copy."""
    if not source.is_stream:
        yield source
        return
    descriptor, copy = tempfile.mkstemp(prefix="ringmr-")
    try:
        # The copy is closed while it waits, since an upload may have more files than a process may open.
        with _blaming(source.path), open(descriptor, "wb") as written, source.open() as file:
            shutil.copyfileobj(file, written, _STEP_BYTES)
        yield source._replace(size=os.path.getsize(copy), open=lambda: open(copy, "rb"), is_stream=False)  # noqa: SIM115
    finally:
        os.unlink(copy)


@contextmanager
def on_disk(content: Content) -> Iterator[IO[bytes]]:
    """All of the content, in a file that can seek and be mapped."""
    file = content.file
    if isinstance(getattr(file, "raw", None), io.FileIO) and file.seekable() and file.tell() == 0:
        content.finish()
        yield file
        file.seek(content.size)  # Or the content would count a part of the file twice.
        return
    with tempfile.TemporaryFile() as copy:
        while data := content.read():
            copy.write(data)
        copy.flush()
        yield copy
