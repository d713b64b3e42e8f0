"""Opening a source as the bytes that are stored: decompressed, and in UTF-8."""

import bz2
import codecs
import gzip
import io
import lzma
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any

from xxhash import xxh3_64

from ringmr.errors import BadInput
from ringmr.formats.extras import require
from ringmr.formats.options import compression_of
from ringmr.formats.sources import Source
from ringmr.protocol.manifest import StoredFile

_STEP_BYTES = 1 << 20
# For input with no name, such as stdin. None of these can begin UTF-8 text.
_MAGIC = {b"\x1f\x8b": ".gz", b"\xfd7zXZ": ".xz", b"\x28\xb5\x2f\xfd": ".zst"}
_BY_MARK = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


def compression_in(path: str, head: bytes) -> str | None:
    return compression_of(path) or next(
        (name for magic, name in _MAGIC.items() if head.startswith(magic)), None
    )


def compressed(file: IO[bytes], compression: str, mode: str) -> Any:
    if compression == ".zst":
        arrow = require("pyarrow", "a .zst file")
        return (arrow.CompressedInputStream if mode == "rb" else arrow.CompressedOutputStream)(file, "zstd")
    if compression == ".gz":
        return gzip.GzipFile("", mode, 6, file, 0)
    return bz2.open(file, mode) if compression == ".bz2" else lzma.open(file, mode)


class Pulled(io.RawIOBase):
    """A file whose bytes come from a function, which returns none at the end."""

    def __init__(self, pull: Callable[[], bytes]) -> None:
        self._pull = pull
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(self._pull())
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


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

    def finish(self, records: int = 0) -> StoredFile:
        while self.read():
            pass
        return StoredFile(self.path, self.size, self._digest.intdigest(), self._encoding, records)


@contextmanager
def _blaming(path: str) -> Iterator[None]:
    try:
        yield
    except EOFError:
        raise BadInput(f"cannot read {path}: it is truncated") from None
    except (OSError, zlib.error, lzma.LZMAError) as error:
        raise BadInput(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


@contextmanager
def opened(source: Source, format: str, encoding: str | None) -> Iterator[Content]:
    with _blaming(source.path), source.open() as raw:
        file: Any = raw
        if format != "file" and (compression := compression_in(source.path, file.peek(8))):
            file = _decompressed(file, compression, source.check_size)
        if format in ("file", "parquet"):
            encoding = None
        elif encoding in (None, "utf-16"):
            encoding = _BY_MARK.get(file.peek(2)[:2], encoding)
        if encoding not in (None, "utf-8"):
            file = _recoded(source.path, file, encoding or "")
        yield Content(source.path, file, encoding or "utf-8")


def _decompressed(raw: io.BufferedReader, compression: str, check_size: Callable[[int], None]) -> IO[bytes]:
    if not raw.peek(1):
        raise EOFError
    file, size = compressed(raw, compression, "rb"), 0

    def pull() -> bytes:
        nonlocal size
        data: bytes = file.read(_STEP_BYTES)
        check_size(size := size + len(data))
        if not data and raw.read(1):  # The bz2 and lzma modules stop silently at a damaged member.
            raise OSError("it is damaged")
        return data

    return io.BufferedReader(Pulled(pull))


def _recoded(path: str, file: IO[bytes], encoding: str) -> IO[bytes]:
    text = io.TextIOWrapper(file, encoding, newline="")

    def pull() -> bytes:
        try:
            return text.read(_STEP_BYTES).encode()
        except UnicodeError as error:
            raise BadInput(f"{path} is not {encoding} text: {getattr(error, 'reason', error)}") from None

    return io.BufferedReader(Pulled(pull))


@contextmanager
def rereadable(source: Source) -> Iterator[Source]:
    """The source itself or, for a stream, a temporary copy."""
    if not source.is_stream:
        yield source
        return
    with tempfile.NamedTemporaryFile(prefix="ringmr-") as copy:
        with _blaming(source.path), source.open() as file:
            shutil.copyfileobj(file, copy, _STEP_BYTES)
            copy.flush()
        yield Source(source.path, copy.tell(), lambda: open(copy.name, "rb"))  # noqa: SIM115


@contextmanager
def on_disk(content: Content) -> Iterator[IO[bytes]]:
    """All of the content, in a file that can seek and be mapped."""
    file = content.file
    if isinstance(getattr(file, "raw", None), io.FileIO) and file.seekable() and file.tell() == 0:
        content.finish()
        yield file
        return
    with tempfile.TemporaryFile() as copy:
        while data := content.read():
            copy.write(data)
        copy.flush()
        yield copy
