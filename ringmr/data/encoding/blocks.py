"""The bytes of a block: spans of records, then a table that names their encoding and their files."""

from collections.abc import Iterator
from typing import Annotated, NamedTuple, Protocol, TypeVar

import msgspec
from xxhash import xxh3_64_intdigest

from ringmr.errors import BadInput
from ringmr.model.manifest import PLACEMENTS, Bounds

BLOCK_BYTES = 4 << 20  # A block ends at the first record boundary near this.
BLOCK_BYTES_MAX = 160 << 20  # MemoryBudget for the largest record.
BLOCKS_PER_PLACEMENT = 4  # Up to so many neighbours are stored on the same nodes, as a run.
NO_LINE = 0  # As the line of a table's span: its rows are a Dataset's elements, which have no key.

Bytes = bytes | bytearray | memoryview
checksum = xxh3_64_intdigest
_Count = Annotated[int, msgspec.Meta(ge=0, le=1 << 53)]


class Span(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """Records that follow one another in one file."""

    path: str
    line: _Count  # Of the first record, counted from 1.
    records: _Count
    size: _Count
    notes: bytes = b""  # What else its encoding needs to read it.


class _Table(msgspec.Struct, array_like=True):
    encoding: str
    spans: list[Span]


class Packed(NamedTuple):
    data: bytes
    records: int
    bounds: Bounds | None = None


T_co = TypeVar("T_co", covariant=True)


class SpanPacker(Protocol[T_co]):
    """What a format cuts a file into: a Packer or, for reading in place, one that packs nothing."""

    room: int  # The size that the next span should have.

    def add(
        self, data: Bytes, records: int, path: str = "", line: int = 1, notes: bytes = b"", rest: bytes = b""
    ) -> Iterator[T_co]: ...

    def flush(self) -> Iterator[T_co]: ...


class Packer:
    """Gathers spans into blocks, so that small files share one."""

    def __init__(self, encoding: str) -> None:
        self._encoding = encoding
        self._spans: list[Span] = []
        self._parts: list[Bytes] = []
        self.room = BLOCK_BYTES
        self.records = 0  # Added so far.

    def add(
        self, data: Bytes, records: int, path: str = "", line: int = 1, notes: bytes = b"", rest: bytes = b""
    ) -> Iterator[Packed]:
        """Add a span of `data` and then `rest`, and yield the blocks that this completes."""
        if (size := len(data) + len(rest)) > self.room + BLOCK_BYTES // 4:
            yield from self.flush()
        self._spans.append(Span(path, line, records, size, notes))
        self._parts += data, rest
        self.records += records
        self.room -= size + len(path) + len(notes)
        if self.room < BLOCK_BYTES // 16:
            yield from self.flush()

    def flush(self) -> Iterator[Packed]:
        if self._spans:
            table = msgspec.msgpack.encode(_Table(self._encoding, self._spans))
            data = b"".join([*self._parts, table, len(table).to_bytes(4)])
            records = sum(span.records for span in self._spans)
            self._spans, self._parts, self.room = [], [], BLOCK_BYTES
            yield Packed(data, records)


def unpack(data: Bytes) -> tuple[str, list[tuple[Span, memoryview]]]:
    """A block's encoding, and each span with its bytes."""
    view = memoryview(data)
    end = len(view) - 4 - int.from_bytes(view[-4:])
    try:
        table = msgspec.msgpack.decode(view[max(end, 0) : -4], type=_Table)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise BadInput(f"not a block: {error}") from None
    spans, at = [], 0
    for span in table.spans:
        spans.append((span, view[at : at + span.size]))
        at += span.size
    if at != end:
        raise BadInput("not a block: its spans do not fill it")
    return table.encoding, spans


def count_byte(data: bytes, byte: int) -> int:
    """Four times the speed of `bytes.count`, where numpy is loaded anyway."""
    import numpy as np

    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == byte))


def placement_hash(origin: str, run: int) -> int:
    """Where on the ring that run of an upload's or a task's blocks belongs."""
    return PLACEMENTS[checksum(f"{origin}/{run}".encode()) % len(PLACEMENTS)]
