"""Where a task's pairs go: into slots by hash, into one slot until they can be sorted, or into the result."""

from collections.abc import Iterable
from functools import partial
from sys import getsizeof
from time import monotonic

import msgspec

from ringmr.compute.columns.building import column_of, column_of_keys
from ringmr.compute.columns.pairs import PairColumns, ResultColumns
from ringmr.compute.failures import describe
from ringmr.compute.reducing.reduction import Reduction
from ringmr.compute.shuffle.collectors import Pairs, Rows
from ringmr.compute.shuffle.shuffling import Shuffler
from ringmr.compute.shuffle.sorting import Sample
from ringmr.compute.shuffle.spill import resident
from ringmr.encoding import frames
from ringmr.encoding.blocks import Packed, Packer
from ringmr.encoding.frames import Columns, Encodable
from ringmr.errors import JobFailed
from ringmr.formats.cutting import SPAN_BYTES
from ringmr_node.worker.task import Task

_STEP_MAX = 4096  # Pairs handed on at a time: few enough to be still in the processor's cache.
_STEP_BYTES = 2 << 20  # Steps shrink while each takes more memory than this.
_TAKE_MAX = 1024  # Between two looks at the memory, when only the keys can be large.
_LOOK_SECONDS = 0.002


def write_pieces(task: Task, parts: Iterable[tuple[int, Encodable]]) -> None:
    for slot, part in parts:
        for frame, records in frames.encode_bounded(part):
            task.write(slot, frame, records)


class Sink:
    takes_pickles = False

    def write(self, columns: Columns) -> None:
        """The keys are as the job gave them."""
        raise NotImplementedError

    def write_sound(self, pairs: PairColumns) -> None:
        """The keys need no more checking."""
        for columns in pairs.lists():
            self.write(columns)

    def close(self) -> None:
        raise NotImplementedError


class HashSink(Sink):
    takes_pickles = True

    def __init__(self, task: Task, reduction: Reduction | None, stages: int) -> None:
        """So many `stages` feed the reduction."""
        self._task = task
        self._is_only_stage = reduction is not None and stages == 1
        self._shuffler = Shuffler(reduction, task.order.slots)

    def write(self, columns: Columns) -> None:
        write_pieces(self._task, self._shuffler.add(columns))
        if self._task.scratch.is_tight(self._shuffler.working_bytes):
            write_pieces(self._task, self._shuffler.flush())
            self._task.scratch.note_spilled()

    def close(self) -> None:
        write_pieces(self._task, self._shuffler.flush(self._is_only_stage and self._task.is_whole_scan))
        self._task.heavy = self._shuffler.heavy


class Sampled(msgspec.Struct, array_like=True):
    origin: int
    stride: int
    keys: memoryview


class HoldSink(Sink):
    """Neighbouring tasks share a slot, which keeps the order. The note carries a sample of the keys."""

    takes_pickles = True

    def __init__(self, task: Task, share: tuple[int, int] = (0, 1)) -> None:
        """`share` says which of how many stages this is that feed the sort."""
        order, (stage, stages) = task.order, share
        self._task = task
        self._slot = (stage * order.width + order.unit) * order.slots // (stages * order.width)
        self._sample = Sample()

    def write(self, columns: Columns) -> None:
        self.write_sound(PairColumns(column_of_keys(columns.keys), column_of(columns.values, columns.shared)))

    def write_sound(self, pairs: PairColumns) -> None:
        self._sample.add(pairs.keys)
        write_pieces(self._task, [(self._slot, pairs)])

    def close(self) -> None:
        sampled = Sampled(self._slot, self._sample.stride, frames.pickled(self._sample.keys))
        self._task.note = msgspec.msgpack.encode(sampled)


class ResultSink(Sink):
    takes_pickles = True

    def __init__(self, task: Task, checks_keys: bool = True) -> None:
        self._task = task
        self._packer = Packer("pairs")
        self._keys_of = partial(column_of_keys if checks_keys else column_of, by_field=False)

    def write(self, columns: Columns) -> None:
        values = column_of(columns.values, columns.shared, by_field=False)
        self.write_sound(PairColumns(self._keys_of(columns.keys), values))

    def write_sound(self, pairs: PairColumns) -> None:
        for frame, records in frames.encode_bounded(ResultColumns(pairs.keys, pairs.values), SPAN_BYTES):
            self._store(self._packer.add(frame, records))

    def close(self) -> None:
        self._store(self._packer.flush())

    def _store(self, blocks: Iterable[Packed]) -> None:
        for block in blocks:
            self._task.write(0, block.data, block.records)


class Pump:
    """Moves pairs into a sink, in steps that suit their size."""

    def __init__(self, rows: Rows, sink: Sink) -> None:
        self._rows = rows
        self._sink = sink
        self._step = 1
        self._grown = 0
        self._next_look = 0.0
        self._resident = resident()

    def feed(self, pairs: Pairs) -> None:
        rows, has_more = self._rows, True
        while has_more:  # Never asked again after its end: `map` goes on after the job's own StopIteration.
            wanted = min(_TAKE_MAX, self._step - len(rows.keys))
            has_more = rows.take(pairs, wanted, self._is_full) == wanted or rows.ended_early
            if (count := len(rows.keys)) == self._step or (count and self._is_full()):
                # Growth misses what reuses freed memory, and the last pair's size misses what is nested.
                last = getsizeof(rows.keys[-1]) + getsizeof(rows.values[-1])
                grown = max(resident() - self._resident, count * last)
                self._flush()
                self._resident, self._grown = resident(), 0
                self._step = max(1, min(_STEP_MAX, count * 4, count * _STEP_BYTES // grown))

    def _is_full(self) -> bool:
        """Whether pairs have turned large within a step. Large ones take time to make, so few looks do."""
        if monotonic() > self._next_look:
            self._grown, self._next_look = resident() - self._resident, monotonic() + _LOOK_SECONDS
        return self._grown > 4 * _STEP_BYTES

    def write(self, pairs: PairColumns) -> None:
        self._flush()
        self._sink.write_sound(pairs)

    def _flush(self) -> None:
        try:
            if self._rows.keys:
                self._sink.write(self._rows.drain())
        except Exception as error:
            # Only in a step of one pair, as the first is, is the current record surely the cause.
            if self._step == 1 or isinstance(error, OSError | JobFailed):
                raise
            raise JobFailed(*describe(error)) from None

    def close(self) -> None:
        self._flush()
        self._sink.close()
