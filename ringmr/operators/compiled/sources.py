"""Reading a span as vectors, with only the fields that compiled steps use."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ringmr.data.encoding.blocks import Span
from ringmr.data.formats.lines import chunks_of, count_lines
from ringmr.operators.compiled.tree import Unsuited
from ringmr.operators.compiled.vectors import Buffer, Records, Strings, Vector

_CHUNK_BYTES = 192 << 10  # Enough to pay for each kernel's call, and few enough to stay in the cache.
_CHUNK_ROWS = 16 << 10
# A skipped member is checked for less. A line so short has no int or nesting that Python would refuse.
_JSON_LINE_BYTES_MAX = 1500


class Chunk(NamedTuple):
    start: int
    stop: int
    read: Callable[[], Vector]  # If it raises, the ordinary reader must read these records.


def can_read(encoding: str, fields: list[str] | None) -> bool:
    """Whole dicts cost more to make than any function that can be compiled, so nothing would be gained."""
    return encoding == "text" or (encoding in ("jsonl", "csv", "arrow") and fields is not None)


def chunks(
    encoding: str, span: Span, content: Any, start: int, stop: int, fields: list[str]
) -> Iterator[Chunk]:
    """They cover the records from `start` to `stop`."""
    if encoding in ("text", "jsonl"):
        read = _lines if encoding == "text" else partial(_json_records, tuple(fields))
        for data in chunks_of(span, content, start, stop, _CHUNK_BYTES):
            yield Chunk(start, start := start + count_lines(data), partial(read, data))
        return
    from ringmr.operators.compiled import tables

    table = lru_cache(1)(partial(tables.table_of, encoding, span, content, fields))
    stop = min(stop, span.records)
    for first in range(start, stop, _CHUNK_ROWS):
        end = min(stop, first + _CHUNK_ROWS)
        yield Chunk(first, end, partial(tables.records_of, table, first, end))


def _line_ends(data: bytes) -> Any:
    ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
    return ends if data.endswith(b"\n") else np.append(ends, len(data))


def _lines(data: bytes) -> Vector:
    data = data.replace(b"\r\n", b"\n") if b"\r" in data else data
    if b"\0" in data:
        return data.decode().removesuffix("\n").split("\n")
    ends = _line_ends(data)
    return Strings(Buffer(data), np.append(0, ends[:-1] + 1), ends)


@lru_cache(16)
def _decoder(fields: tuple[str, ...], may_lack: bool) -> Callable[[bytes], list[Any]]:
    names = {f"field{at}": name for at, name in enumerate(fields)}
    members: list[Any] = [(name, Any, msgspec.UNSET) if may_lack else (name, Any) for name in names]
    return msgspec.json.Decoder(msgspec.defstruct("Record", members, rename=names, gc=False)).decode_lines


def _json_records(fields: tuple[str, ...], data: bytes) -> Records:
    ends = _line_ends(data)
    if np.diff(ends, prepend=0).max() > _JSON_LINE_BYTES_MAX:
        raise Unsuited
    if not data.isascii():
        data.decode()
    try:
        records, may_lack = _decoder(fields, False)(data), False
    except msgspec.ValidationError:
        records, may_lack = _decoder(fields, True)(data), True
    if len(records) != len(ends):
        raise Unsuited
    return Records(
        {name: list(map(attrgetter(f"field{at}"), records)) for at, name in enumerate(fields)}, may_lack
    )
