"""Knowing which record a task is at, and ending its range early, at no cost per record.

Job code walks an ordinary list iterator. Its length hint tells the position, and another thread can
stop the walk by draining it, which is one atomic step under the GIL.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from operator import length_hint
from time import monotonic
from typing import Any

import msgspec

from ringmr.data.formats.block_reader import Batch
from ringmr.model.reports import Failure
from ringmr.operators.failures import plain_record
from ringmr_node.worker.work_clock import WorkClock

_OVERLAP_SLICE_SECONDS = 3.0  # As a task ends, its calls thin out. In shorter tasks that would cost too much.
_SLOW_BATCH_SECONDS = 0.4  # A batch that takes so long is worth a task of its own.
# A slice has at least so much work, however long that takes on busy cores. Or an overloaded machine's tasks
# would split, and their overhead would make them split again.
_SLICE_WORK_SECONDS_MIN = 0.35
_LOOK_WORK_SECONDS_MIN = 0.04  # Between two looks at the pace. After less, it is not known.

Mark = tuple[Batch | None, int]  # A record, by its batch and its place there.


class TableRows(bytearray):
    """Stands in for a batch's values, with a byte for each row of a table. `Cursor.advance` walks it."""

    def __init__(self, table: Any) -> None:
        super().__init__(len(table))
        self.table = table


def _blaming(
    record: Any, message: str, traceback: str, file: str | None = None, line: int | None = None
) -> Failure:
    plain = plain_record(record)
    return Failure(message, traceback, file, line, plain, is_null=plain is None)


class Cursor:
    def __init__(self, start: int, stop: int, trail: int | None) -> None:
        """With a `trail` descriptor, each record is written there first, to be found after a crash."""
        self.start = start
        self.stop = stop
        self.has_split = False
        self.reread_seconds = 0.0  # What a task that takes over a part of the range must spend to get there.
        self.shown: Mark | None = None  # The record being worked on, if reading has run ahead of it.
        self.beats = 0  # Grows while the task waits for something that its time limit does not cover.
        self.batch_rows = 0  # If a step takes so many records at a time.
        self.fields: list[str] | None = None  # If given, the job can see no others of a record.
        self.read_whole: Callable[[int], Any] | None = None  # By position, while records lack the others.
        self._advanced = range(0)
        self._overlaps = False
        self._trail = trail
        self._lock = threading.Lock()
        self._batch: Batch | None = None
        self._iterator: Iterator[Any] = iter(())
        self._drained = 0
        self._clock: WorkClock | None = None  # From the first record on.
        self._load_seconds = monotonic()
        self._ranks: Sequence[int] | None = None
        self._walks_keys = False
        self._claimed: int | None = None
        self._looks: deque[tuple[float, int]] = deque(maxlen=5)  # The latest times and positions.

    def claim(self, position: int) -> int:
        """Where positions do not count records: take on all before `position` that is still this task's."""
        with self._lock:
            self._claimed = min(position, self.stop)
            return self._claimed

    def walk(self, batch: Batch) -> Iterator[Any]:
        """The batch's values, as far as the range goes."""
        with self._lock:
            if self._claimed is None:
                del batch.values[max(0, -((batch.position - self.stop) // batch.stride)) :]
            if not self._clock:
                self._clock = WorkClock()
                self._load_seconds = monotonic() - self._load_seconds
            self._batch, self._iterator, self._drained = batch, iter(batch.values), 0
        return self._iterator if self._trail is None else self._walk_with_trail(self._trail)

    def advance(self, count: int) -> range:
        """The next rows of the TableRows being walked, as far as the range goes."""
        with self._lock:
            assert self._batch is not None
            start, left = self._taken(self._batch), length_hint(self._iterator)
            if self._claimed is None:
                left = min(left, max(0, -((self._next(self._batch) - self.stop) // self._batch.stride)))
            rows = range(start, start + min(count, left))
            if rows:
                self._advanced = rows
                self._iterator.__setstate__(rows.stop)  # type: ignore[attr-defined]
        if rows and self._trail is not None:
            self._leave_trail(self._trail)
        return rows

    def walk_keys(self, keys: list[Any], ranks: Any = None) -> Iterator[Any]:
        """Keys to reduce. If they are all that the task has, their `ranks` let it split."""
        self._walks_keys = True
        # A cut must fall between two ranks, and very rarely two keys share one.
        self._ranks = ranks if ranks is not None and (ranks[1:] != ranks[:-1]).all() else None
        self.start, self.stop = 0, len(keys)
        return self.walk(Batch(0, (), keys))

    def _walk_with_trail(self, trail: int) -> Iterator[Any]:
        for value in self._iterator:
            self._leave_trail(trail)
            yield value

    def _leave_trail(self, trail: int) -> None:
        if not self._overlaps:  # Of several records at once, any could be the cause.
            mark = msgspec.msgpack.encode(self.blame(""))
            os.pwrite(trail, len(mark).to_bytes(4) + mark, 0)

    def expect_overlap(self) -> None:
        """Several records will be worked on at once."""
        self._overlaps = True

    def abandon(self) -> None:
        """In a forked child, which has no other thread: walk no further."""
        self._lock = threading.Lock()
        deque(self._iterator, maxlen=0)

    def rest(self) -> None:
        """No record is being worked on."""
        with self._lock:
            self._batch = None
        if self._trail is not None:
            os.ftruncate(self._trail, 0)

    def _taken(self, batch: Batch) -> int:
        return len(batch.values) - length_hint(self._iterator) - self._drained

    def _next(self, batch: Batch) -> int:
        return batch.position + self._taken(batch) * batch.stride

    @property
    def position(self) -> int | None:
        """One past the latest record that was read."""
        with self._lock:
            return None if self._batch is None else self._next(self._batch) - self._batch.stride + 1

    @property
    def number(self) -> int:
        """How many of the task's records come before the one being worked on."""
        with self._lock:
            if (batch := self._batch) is None:
                return -1
            return (batch.position if batch.number is None else batch.number) + self._taken(batch) - 1

    @property
    def progress(self) -> object:
        """Changes as long as the task is not stuck. None while no record is being worked on."""
        position = self.position
        return None if position is None and self.shown is None else (position, self.beats)

    def mark(self) -> Mark:
        """The record being worked on."""
        with self._lock:
            return self.shown or (self._batch, -1 if self._batch is None else self._taken(self._batch) - 1)

    def current(self) -> tuple[Any, Any]:
        """The key and value being worked on. While keys are walked, the key is the value."""
        batch, at = self.mark()
        assert batch is not None
        return next(islice(batch.keys, at, None), None), batch.values[at]

    def blame(self, message: str, traceback: str = "") -> Failure:
        batch, at = self.mark()
        if batch is None or at < 0:
            return Failure(message, traceback)
        if isinstance(batch.values, TableRows):
            return Failure(
                message, traceback, batch.path, batch.line + self._advanced.start if batch.path else None
            )
        if batch.path is not None:
            return _blaming(self._whole(batch, at), message, traceback, batch.path, batch.line + at)
        if self._walks_keys:
            key = batch.values[at]
            return _blaming(key, f"{message} (reducing key {key!r:.200})", traceback)
        key = next(islice(batch.keys, at, None))
        stands_alone = isinstance(batch.keys, range) or type(key) is list  # A list is NO_KEY.
        record = batch.values[at] if stands_alone else (key, batch.values[at])
        return _blaming(record, message, traceback)

    def _whole(self, batch: Batch, at: int) -> Any:
        if self.read_whole:
            with suppress(Exception):  # The file may be damaged or gone, which must not hide the failure.
                return self.read_whole(batch.position + at * batch.stride)
        return batch.values[at]

    def _seconds_each(self, position: int, now: float) -> float:
        self._looks.append((now, position))
        # Slow records may follow quick ones, so the recent pace counts too.
        since = [(0.0, self.start), *[self._looks[0]] * (len(self._looks) == self._looks.maxlen)]
        return max((now - then) / max(1, position - was) for then, was in since)

    def split(
        self, slice_seconds: float, most: int, announce: Callable[[list[int]], None], at_once: bool = False
    ) -> None:
        """If much work is left, keep little of it and announce cuts that divide the rest.

        With `at_once`, keep only what has been begun, however little is left.
        """
        with self._lock:
            batch = self._batch
            if batch is None or (self._walks_keys and self._ranks is None):
                return
            assert self._clock
            worked, slowdown = self._clock.read()
            if worked - (self._looks[-1][0] if self._looks else 0) < _LOOK_WORK_SECONDS_MIN and not at_once:
                return
            position = self._next(batch) if self._claimed is None else self._claimed
            each = slowdown * self._seconds_each(position, worked)
            slice_seconds = max(slice_seconds, slowdown * _SLICE_WORK_SECONDS_MIN)
            if self._walks_keys:  # Every part of a slot must load all of it.
                slice_seconds = max(slice_seconds, 8 * self._load_seconds)
            slice_seconds = max(slice_seconds, 4 * self.reread_seconds)
            if self._overlaps:
                slice_seconds = max(slice_seconds, _OVERLAP_SLICE_SECONDS)
            grain = self.batch_rows * batch.stride or 1
            has_slow_batches = (
                self.batch_rows > 0
                and not (self._overlaps or self._walks_keys)
                and min(position - self.start, grain) * each
                > max(slowdown * _SLOW_BATCH_SECONDS, 4 * self.reread_seconds)
            )
            if has_slow_batches:  # The one under way may take any time longer.
                slice_seconds = min(slice_seconds, grain * each)
            if position == self.start or (not at_once and (self.stop - position) * each < slice_seconds):
                return
            keep = 0 if has_slow_batches or at_once else int(slice_seconds / 2 / each)
            if not self._walks_keys:  # The rest of the last batch, unless that takes long.
                keep += min(-(position + keep - self.start) % grain, int(_SLOW_BATCH_SECONDS * 5 / each))
            if (
                self._claimed is not None
                or isinstance(batch.values, TableRows)  # `advance` looks at the range's end each time.
                or position + keep >= batch.position + len(batch.values) * batch.stride
            ):
                position += keep
            else:
                self._drained += len(list(self._iterator))
                position = self._next(batch)
            left, stop = self.stop - position, self.stop
            if left <= 0:
                return
            self.stop, self.has_split = position, True
            parts = max(1, min(most, -(-left // batch.stride), int(left * each / (0.6 * slice_seconds)) + 1))
            cuts = [position + (stop - position) * part // parts for part in range(parts)]
            if 1 < grain < left and not self._walks_keys:  # Only the last part then ends in a short batch.
                cuts = sorted({cut - (cut - position) % grain for cut in cuts})
            # Under the lock, so that the task cannot report its end before this is sent.
            announce(cuts if self._ranks is None else [int(self._ranks[cut]) for cut in cuts])
