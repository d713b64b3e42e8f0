"""One task as a runtime sees it: its inputs, and where its output goes."""

import io
import os
from collections.abc import Iterator
from typing import IO, Any

from ringmr.compute.flow.ranges import RANGE_MARK
from ringmr.compute.shuffle.spill import Scratch
from ringmr.disk import check_room
from ringmr.encoding.blocks import Bytes, checksum
from ringmr.errors import JobFailed
from ringmr.formats.reading import Batch, Reader
from ringmr.protocol.reports import BAD_RECORD_LENGTH_MAX, Failure, too_many_bad
from ringmr_node.worker.buckets import scan as bucket_scan
from ringmr_node.worker.buckets.orders import BucketOrder
from ringmr_node.worker.cursor import Cursor
from ringmr_node.worker.orders import Piece, TaskOrder

_NUMBERS_AT_A_TIME = 8192


class JobState:
    """What a worker keeps between the tasks of one job."""

    def __init__(self, code: bytes) -> None:
        self.code = code
        self.cache: dict[Any, Any] = {}


class Task:
    def __init__(self, order: TaskOrder, job: JobState, cursor: Cursor, scratch: Scratch) -> None:
        self.order = order
        self.job = job
        self.cursor = cursor
        self.scratch = scratch
        self.pieces: list[Piece] = []
        self.note = b""
        self.bad_records: list[Failure] = []
        self.counters: dict[str, int | float] = {}
        self.heavy: dict[str, int] = {}
        self.drawn: dict[int, str] = {}
        self._output: IO[bytes] = io.BytesIO()
        self._size = 0

    @property
    def is_whole_scan(self) -> bool:
        """Whether its stage has no other task. Final once the cursor rests."""
        records = sum(block.records for block in self.order.blocks)
        return self.order.width == 1 and records > 0 and (self.order.start, self.cursor.stop) == (0, records)

    def batches(self) -> Iterator[Batch]:
        """The records of a scan. Walk each batch with `cursor.walk`."""
        if isinstance(self.order, BucketOrder):
            yield from bucket_scan.batches(self)
        position, cursor, reader = 0, self.cursor, Reader(self.scratch.folder)
        for index, block in enumerate(self.order.blocks):
            is_in_range = block.records and position < cursor.stop and cursor.start < position + block.records
            if block.inline == RANGE_MARK:
                yield from self._numbers(position, block.records)
            elif is_in_range or reader.unfinished:
                data = block.read()
                for following in self.order.blocks[index + 1 : index + 2]:
                    following.read_ahead()
                for batch in reader.read(data, position, cursor.start, cursor.stop):
                    if batch.position >= cursor.stop:
                        break
                    if batch.bad:
                        self._set_aside(batch.bad)
                        continue
                    yield batch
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

    def _set_aside(self, bad: JobFailed) -> None:
        if len(self.bad_records) >= self.order.max_bad_records:
            message = too_many_bad(self.order.max_bad_records, bad.message)
            raise JobFailed(message, "", bad.file, bad.line, bad.record)
        self.bad_records.append(
            Failure(bad.message, "", bad.file, bad.line, bad.record[:BAD_RECORD_LENGTH_MAX])
        )

    def write(self, slot: int, data: Bytes, records: int) -> None:
        """Add a piece for `slot` or, in the result's stage, a block."""
        if isinstance(self._output, io.BytesIO) and self._size + len(data) > self.order.inline_bytes_max:
            held = self._output.getvalue()
            os.makedirs(os.path.dirname(self.order.output), exist_ok=True)
            self._output = open(self.order.output, "wb")  # noqa: SIM115
            self._output.write(held)
        if not isinstance(self._output, io.BytesIO):
            check_room(self.scratch.folder, len(data))
        self._output.write(data)
        self.pieces.append(Piece(slot, self._size, len(data), checksum(data), records))
        self._size += len(data)

    def close(self) -> bytes | None:
        """The output, if it was small enough to need no file."""
        with self._output as output:
            return output.getvalue() if isinstance(output, io.BytesIO) else None
