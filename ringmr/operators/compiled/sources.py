"""Reading a span as vectors, with only the fields that compiled steps use."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ringmr.data.columns.column import Indexes
from ringmr.data.columns.ragged import gather
from ringmr.data.encoding.blocks import Span
from ringmr.data.formats.lines import chunks_of, count_lines
from ringmr.operators.compiled.buffer import Buffer
from ringmr.operators.compiled.json_fields import records_in
from ringmr.operators.compiled.rewrites import Reads
from ringmr.operators.compiled.tree import Unsuited
from ringmr.operators.compiled.vectors import Records, Strings, Vector

CHUNK_BYTES = 256 << 10  # Enough to pay for each kernel's call, and few enough to stay in the cache.
_CHUNK_ROWS = 16 << 10
_FEW_ROWS = 16

Cuts = Callable[[int], Iterable[tuple[int, int]]]  # Ranges of records, of at most this size.


class Chunk(NamedTuple):
    start: int
    stop: int
    read: Callable[[], Vector]  # If it raises, the ordinary reader must read these records.
    lines: bytes = b""  # Of text or JSON Lines.


def can_read(encoding: str, reads: Reads) -> bool:
    """Whole dicts cost more to make than any function that can be compiled, so they must be few."""
    if encoding in ("csv", "arrow"):
        return reads.whole == "none"
    return encoding == "text" or (encoding == "jsonl" and reads.whole != "all")


def chunks(encoding: str, span: Span, content: Any, cuts: Cuts, reads: Reads) -> Iterator[Chunk]:
    if encoding in ("text", "jsonl"):
        for start, stop in cuts(span.records):
            for data in chunks_of(span, content, start, stop, CHUNK_BYTES):
                count = count_lines(data)
                read = partial(vector_of_lines, encoding, data, count, reads)
                yield Chunk(start, start := start + count, read, data)
        return
    from ringmr.operators.compiled import tables

    table = lru_cache(1)(partial(tables.table_of, encoding, span, content, reads.fields))
    for start, stop in cuts(_CHUNK_ROWS):
        yield Chunk(start, stop, partial(tables.records_of, table, reads.fields, start, stop))


def vector_of_lines(encoding: str, data: bytes, count: int, reads: Reads) -> Vector:
    return _lines(data) if encoding == "text" else _json_records(data, count, reads)


def _ranges_of_lines(data: bytes) -> Strings:
    buffer = Buffer(data)
    ends = np.flatnonzero(buffer.array[: -1 if data.endswith(b"\n") else None] == ord("\n"))
    return Strings(buffer, np.append(0, ends[:-1] + 1), ends)


def _lines(data: bytes) -> Vector:
    data = data.replace(b"\r\n", b"\n") if b"\r" in data else data
    if b"\0" in data:
        return data.decode().removesuffix("\n").split("\n")
    if not (lines := _ranges_of_lines(data)).buffer.is_ascii:
        data.decode()
    return lines


def _json_records(data: bytes, count: int, reads: Reads) -> Records:
    def read_whole(rows: Indexes) -> list[Any]:
        if len(rows) > count // 2 + _FEW_ROWS:  # Decoding them twice would cost more than it saves.
            raise Unsuited
        lines = _ranges_of_lines(data)
        chosen = gather(lines.buffer.data, lines.starts.take(rows), lines.sizes.take(rows) + 1)
        if len(found := msgspec.json.Decoder().decode_lines(bytes(chosen))) != len(rows):
            raise Unsuited
        return found

    records = records_in(data, count, tuple(reads.fields))
    return records if reads.whole == "none" else replace(records, read_whole=read_whole)
