"""Avro files, which split at the sync marker after each block. fastavro decodes the records."""

import io
import zlib
from collections.abc import Iterator
from typing import IO, Any

import fastavro
import pyarrow as pa
from fastavro.read import HEADER_SCHEMA

from ringmr.data.filesystems.open_file import OpenFile, Window
from ringmr.data.formats.containers.avro_types import AvroColumns
from ringmr.data.formats.parts import Choose
from ringmr.extras import require

_SYNC_BYTES = 16
_GROUP_BYTES = 256 << 10  # So much of the file becomes one table, and is searched at a time.
_CODEC_MODULES = {b"snappy": "cramjam", b"lz4": "lz4"}


def read(path: str, file: OpenFile, start: int, stop: int, choose: Choose) -> Iterator[pa.Table]:
    if file.read_at(0, 4) != b"Obj\x01":
        raise ValueError("it does not begin as one")
    with io.BufferedReader(Window(file, 0, file.size)) as stream:
        header: Any = fastavro.schemaless_reader(stream, HEADER_SCHEMA)
        head = file.read_at(0, stream.tell())
    if not head.endswith(header["sync"]) or len(header["sync"]) < _SYNC_BYTES:
        raise EOFError
    codec = header["meta"].get("avro.codec")
    if codec in _CODEC_MODULES:
        require(_CODEC_MODULES[codec], f"Avro's {codec.decode()} codec")
    columns = AvroColumns(path, fastavro.reader(io.BytesIO(head)).writer_schema, choose)
    first = len(head) if start <= len(head) else _after_sync(file, header["sync"], start, stop)
    is_empty = True
    with file.stream(first) as stream:
        for blocks in _groups(stream, file.size - first, min(stop, file.size) - first):
            if records := _records(head, blocks, codec):
                is_empty = False
                yield columns.table(records)
    if is_empty and not start:
        yield columns.table([])


def _after_sync(file: OpenFile, sync: bytes, start: int, stop: int) -> int:
    """Where the first block begins that does so in the range, or else its stop."""
    for offset in range(start - _SYNC_BYTES, min(stop, file.size), _GROUP_BYTES):
        if (at := file.read_at(offset, _GROUP_BYTES + _SYNC_BYTES).find(sync)) >= 0:
            return offset + at + _SYNC_BYTES
    return min(stop, file.size)


def _groups(stream: IO[bytes], left: int, wanted: int) -> Iterator[list[bytes]]:
    """The blocks that begin in the first `wanted` of the bytes that are `left`, each with its marker."""
    blocks, position, grouped = [], 0, 0
    while position < wanted:
        count_and_size = _varint(stream), _varint(stream)
        size: Any = fastavro.schemaless_reader(io.BytesIO(count_and_size[1]), "long")
        position += sum(map(len, count_and_size)) + size + _SYNC_BYTES
        if size < 0 or position > left:
            raise EOFError
        blocks.append(b"".join([*count_and_size, stream.read(size + _SYNC_BYTES)]))
        if position >= min(wanted, grouped + _GROUP_BYTES):
            yield blocks
            blocks, grouped = [], position


def _varint(stream: IO[bytes]) -> bytes:
    found = b""
    while len(found) < 10 and (byte := stream.read(1)):
        found += byte
        if byte < b"\x80":
            return found
    raise EOFError


def _records(head: bytes, blocks: list[bytes], codec: bytes | None) -> list[Any]:
    """fastavro checks the markers, but neither Snappy's checksum nor that the records fill their block."""
    records: list[Any] = []
    decoded: Any = fastavro.block_reader(io.BytesIO(b"".join([head, *blocks])))
    for raw, block in zip(blocks, decoded, strict=True):
        content = block.bytes_
        checksum = int.from_bytes(raw[-_SYNC_BYTES - 4 : -_SYNC_BYTES])
        if codec == b"snappy" and zlib.crc32(content.getvalue()) != checksum:
            raise ValueError("a block does not match its checksum")
        records += block
        if content.read(1):
            raise ValueError("a block has more bytes than its records")
    return records
