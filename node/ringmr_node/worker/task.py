"""One task as a runtime sees it: its inputs, and where its output goes."""

import io
import os
from collections.abc import Callable, Iterator
from importlib import import_module
from itertools import repeat
from typing import IO, Any

from ringmr.data.encoding.blocks import Bytes, checksum
from ringmr.data.formats.block_reader import Batch, Reader, TableReader, Wrapper
from ringmr.disk import check_free_space
from ringmr.errors import JobFailed
from ringmr.model.calls import Permits
from ringmr.model.ranges import RANGE_MARK
from ringmr.model.reports import BAD_RECORD_LENGTH_MAX, Failure, too_many_bad
from ringmr.operators.exchange.spill import Scratch
from ringmr_node.worker.cursor import Cursor
from ringmr_node.worker.protocol import Piece, TaskSpec

_NUMBERS_AT_A_TIME = 8192


class JobState:
    """What a worker keeps between the tasks of one job."""

    def __init__(self, code: bytes) -> None:
        self.code = code
        self.cache: dict[Any, Any] = {}


class Task:
    is_replayed = False

    def __init__(self, spec: TaskSpec, job: JobState, cursor: Cursor, scratch: Scratch) -> None:
        self.spec = spec
        self.job = job
        self.cursor = cursor
        self.scratch = scratch
        self.pieces: list[Piece] = []
        self.note = b""
        self.updates = b""
        self.bad_records: list[Failure] = []
        self.counters: dict[str, int | float] = {}
        self.heavy: dict[str, int] = {}
        self.drawn: dict[int, str] = {}
        self.carries_classes = False
        self.ask_permits: Callable[[int, float, int], Permits] | None = None
        self.read_table: TableReader | None = None  # How a scan reads tables, if not simply as rows.
        self.wrap_reader: Wrapper | None = None
        self.narrowed: TaskSpec | None = None  # After a failure: a smaller task that fails alike.
        self._output: IO[bytes] = io.BytesIO()
        self._size = 0

    @property
    def is_whole_stage(self) -> bool:
        """Whether its stage has no other task. Final once the cursor rests."""
        return self.spec.is_whole_stage and not self.cursor.has_split

    def batches(self) -> Iterator[Batch]:
        """The records of a scan. Walk each batch with `cursor.walk`."""
        if self.spec.reader:
            yield from import_module(self.spec.reader).batches(self)
        position, cursor = 0, self.cursor
        has_no_records = not any(block.records for block in self.spec.blocks)
        reader = Reader(self.scratch.folder, self.read_table, self.wrap_reader)
        for index, block in enumerate(self.spec.blocks):
            is_in_range = block.records and position < cursor.stop and cursor.start < position + block.records
            if block.inline == RANGE_MARK:
                yield from self._numbers(position, block.records)
            elif is_in_range or reader.unfinished or has_no_records:
                data = block.read()
                for following in self.spec.blocks[index + 1 : index + 2]:
                    following.read_ahead()
                for batch in reader.read(data, position, cursor.start, cursor.stop):
                    if batch.position >= cursor.stop:
                        break
                    if batch.bad:
                        self.set_aside(batch.bad)
                        continue
                    is_bare = block.is_mixed and batch.path is None and isinstance(batch.keys, repeat)
                    yield batch._replace(path="") if is_bare else batch
                    cursor.rest()
            position += block.records

    def _numbers(self, first: int, count: int) -> Iterator[Batch]:
        cursor = self.cursor
        for position in range(max(first, cursor.start), first + count, _NUMBERS_AT_A_TIME):
            if position >= cursor.stop:
                return
            numbers = range(position - first, min(position - first + _NUMBERS_AT_A_TIME, count))
            yield Batch(position, numbers, list(numbers))
            cursor.rest()

    def set_aside(self, bad: JobFailed) -> None:
        if len(self.bad_records) >= self.spec.max_bad_records:
            message = too_many_bad(self.spec.max_bad_records, bad.message)
            raise JobFailed(message, "", bad.file, bad.line, bad.record)
        record = bad.record and bad.record[:BAD_RECORD_LENGTH_MAX]  # A damaged file has none.
        self.bad_records.append(Failure(bad.message, "", bad.file, bad.line, record))

    def write(self, slot: int, data: Bytes, records: int) -> None:
        """Add a piece for `slot` or, in the result's stage, a block."""
        if isinstance(self._output, io.BytesIO) and self._size + len(data) > self.spec.inline_bytes_max:
            held = self._output.getvalue()
            os.makedirs(os.path.dirname(self.spec.path), exist_ok=True)
            self._output = open(self.spec.path, "wb")  # noqa: SIM115
            self._output.write(held)
        if not isinstance(self._output, io.BytesIO):
            check_free_space(self.scratch.folder, len(data))
        self._output.write(data)
        self.pieces.append(Piece(slot, self._size, len(data), checksum(data), records))
        self._size += len(data)

    def close(self) -> bytes | None:
        """The output, if it was small enough to need no file."""
        with self._output as output:
            return output.getvalue() if isinstance(output, io.BytesIO) else None
