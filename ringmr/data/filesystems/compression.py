"""Compressed files. Reading gives every stream of a file to its end, or raises EOFError or OSError."""

import bz2
import io
import lzma
import os
import re
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any

from ringmr.extras import require

_STEP_BYTES = 1 << 20
_CHUNK_BYTES_MAX = 64 << 20  # Of Hadoop's framing, which writes 256 KiB. A larger chunk is taken for damage.
_HADOOP_WRITE_BYTES = 128 << 10  # Compressed or not, this fits the buffer of Hadoop's reader.
_ANY_ZLIB_HEADER = zlib.MAX_WBITS | 32
_LZ4_FRAME = b"\x04\x22\x4d\x18"
_SNAPPY_FRAME = b"\xff\x06\x00\x00sNaPpY"
_ARROW_CODECS = {".zst": "zstd", ".lz4": "lz4", ".br": "brotli"}

# A compression is called by its usual extension.
COMPRESSIONS = {name: name for name in (".gz", ".bz2", ".xz", ".deflate", ".snappy", *_ARROW_CODECS)} | {
    ".gzip": ".gz",
    ".bgz": ".gz",
    ".bzip2": ".bz2",
    ".zlib": ".deflate",
    ".zstd": ".zst",
}
_SIGNATURES = {
    ".gz": re.compile(rb"\x1f\x8b"),
    ".bz2": re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)"),
    ".xz": re.compile(rb"\xfd7zXZ"),
    ".zst": re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"),
    ".deflate": re.compile(rb"\x78[\x01\x9c\xda]"),
    ".lz4": re.compile(re.escape(_LZ4_FRAME)),
    ".snappy": re.compile(re.escape(_SNAPPY_FRAME)),
}


def compression_of(path: str) -> str | None:
    suffix = os.path.splitext(path)[1].lower()
    return suffix if suffix in COMPRESSIONS else None


def compression_by_signature(head: bytes) -> str | None:
    return next((name for name, signature in _SIGNATURES.items() if signature.match(head)), None)


def compression_in(path: str, head: bytes) -> str | None:
    """By the extension or else, as for stdin, by the first bytes."""
    return COMPRESSIONS.get(os.path.splitext(path)[1].lower()) or compression_by_signature(head)


def decompressed(raw: IO[bytes], compression: str, head: bytes) -> Iterator[bytes]:
    """In pieces of bounded size, of which some may be empty. `head` is how `raw` begins."""
    if not head:
        raise EOFError
    if compression == ".gz":
        return _gunzipped(raw)
    if compression == ".bz2":
        return _streams(raw, bz2.BZ2Decompressor)
    if compression == ".xz":
        return _streams(raw, lzma.LZMADecompressor, padding=b"\0")
    if compression == ".deflate":
        return _streams(raw, partial(zlib.decompressobj, _ANY_ZLIB_HEADER))
    if compression == ".snappy" and head.startswith(_SNAPPY_FRAME):
        return _snappy_frames(raw)
    if compression == ".snappy" or (compression == ".lz4" and not head.startswith(_LZ4_FRAME)):
        return _hadoop_blocks(raw, compression)
    arrow = require("pyarrow", f"a {compression} file")
    return iter(partial(arrow.CompressedInputStream(raw, _ARROW_CODECS[compression]).read, _STEP_BYTES), b"")


def _gunzipped(raw: IO[bytes]) -> Iterator[bytes]:
    from zlib_ng import gzip_ng, zlib_ng

    try:
        yield from iter(partial(gzip_ng.GzipNGFile(fileobj=raw).read, _STEP_BYTES), b"")
    except zlib_ng.error as error:
        raise OSError(str(error)) from None


def _streams(raw: IO[bytes], new_decompressor: Callable[[], Any], padding: bytes = b"") -> Iterator[bytes]:
    """The readers of the bz2 and lzma modules end quietly at a later stream that they cannot decode."""
    data = b""
    while data := data or raw.read(io.DEFAULT_BUFFER_SIZE):
        if not (data := data.lstrip(padding)):
            continue
        decompressor = new_decompressor()
        while True:
            try:
                piece = decompressor.decompress(data, _STEP_BYTES)
            except (OSError, zlib.error, lzma.LZMAError) as error:
                raise OSError(f"it is damaged: {error}") from None
            yield piece
            if decompressor.eof:
                break
            data = getattr(decompressor, "unconsumed_tail", b"")  # Only zlib hands back what is left.
            if not (piece or data or (data := raw.read(_STEP_BYTES // 16))):
                raise EOFError
        data = decompressor.unused_data


def _exactly(raw: IO[bytes], size: int) -> bytes:
    if len(data := raw.read(size)) < size:
        raise EOFError
    return data


def _hadoop_blocks(raw: IO[bytes], compression: str) -> Iterator[bytes]:
    """A block is its length, then compressed chunks until that is reached, each after its own length."""
    cramjam = require("cramjam", f"a {compression} file")
    expand = (
        cramjam.snappy.decompress_raw_into if compression == ".snappy" else cramjam.lz4.decompress_block_into
    )
    foreign = OSError(f"it is damaged, or not in a framing of {compression} files that is known")
    buffer = bytearray()
    while first := raw.read(1):
        left = int.from_bytes(first + _exactly(raw, 3))
        while left:
            if not 0 < (size := int.from_bytes(_exactly(raw, 4))) <= _CHUNK_BYTES_MAX:
                raise foreign
            if len(buffer) < (needed := min(left, _CHUNK_BYTES_MAX)):
                buffer = bytearray(needed)
            try:
                size = expand(_exactly(raw, size), buffer)
            except cramjam.DecompressionError:
                raise foreign from None
            if (left := left - size) < 0:
                raise foreign
            yield bytes(memoryview(buffer)[:size])


def _snappy_frames(raw: IO[bytes]) -> Iterator[bytes]:
    """Each chunk is a kind, a length and content that stands alone."""
    cramjam = require("cramjam", "a .snappy file")
    while kind := raw.read(1):
        length = _exactly(raw, 3)
        chunk = kind + length + _exactly(raw, int.from_bytes(length, "little"))
        try:
            yield bytes(cramjam.snappy.decompress(_SNAPPY_FRAME + chunk))
        except cramjam.DecompressionError as error:
            raise OSError(f"it is damaged: {error}") from None


def compressing(file: IO[bytes], extension: str, is_for_hadoop: bool = False) -> Any:
    """A file to write to, and to close before `file`. Hadoop reads LZ4 only in a framing of its own."""
    compression = COMPRESSIONS[extension]
    if compression == ".gz":
        from zlib_ng import gzip_ng

        return gzip_ng.GzipNGFile("", "wb", 6, file, 0)
    if compression == ".bz2":
        return bz2.open(file, "wb")
    if compression == ".xz":
        return lzma.open(file, "wb")
    if compression == ".deflate":
        deflater = zlib.compressobj()
        return io.BufferedWriter(_Encoded(file, deflater.compress, deflater.flush))
    if compression == ".snappy" or (compression == ".lz4" and is_for_hadoop):
        cramjam = require("cramjam", f"a {compression} file")
        lz4 = partial(cramjam.lz4.compress_block, store_size=False)
        block = partial(_hadoop_block, cramjam.snappy.compress_raw if compression == ".snappy" else lz4)
        return io.BufferedWriter(_Encoded(file, block, partial(bytes, 4)), _HADOOP_WRITE_BYTES)
    return require("pyarrow", f"a {compression} file").CompressedOutputStream(
        file, _ARROW_CODECS[compression]
    )


def _hadoop_block(compress: Callable[[bytes], Any], data: bytes) -> bytes:
    chunk = bytes(compress(data))
    return len(data).to_bytes(4) + len(chunk).to_bytes(4) + chunk


class _Encoded(io.RawIOBase):
    def __init__(self, file: IO[bytes], encode: Callable[[bytes], bytes], end: Callable[[], bytes]) -> None:
        self._file = file
        self._encode = encode
        self._end = end

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        taken = bytes(data[:_HADOOP_WRITE_BYTES])
        self._file.write(self._encode(taken))
        return len(taken)

    def close(self) -> None:
        if not self.closed:
            super().close()
            self._file.write(self._end())
