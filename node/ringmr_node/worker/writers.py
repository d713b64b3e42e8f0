"""Where a task's pairs go: into slots by hash, into one slot until they can be sorted, or into the result."""

from collections.abc import Iterable
from functools import partial

import msgspec

from ringmr.data.columns.building import column_of, column_of_keys
from ringmr.data.columns.pairs import PairColumns, ResultColumns
from ringmr.data.encoding import frames
from ringmr.data.encoding.blocks import Packed, Packer
from ringmr.data.encoding.collectors import Collector, Pairs
from ringmr.data.encoding.frames import Columns, Encodable
from ringmr.data.formats.cutting import SPAN_BYTES
from ringmr.errors import JobFailed
from ringmr.operators.exchange.shuffling import Shuffler
from ringmr.operators.exchange.sorting import Sample
from ringmr.operators.exchange.stepping import Stepper
from ringmr.operators.failures import describe
from ringmr.operators.reducing.reduction import Reduction
from ringmr_node.worker.task import Task


def write_pieces(task: Task, parts: Iterable[tuple[int, Encodable]]) -> None:
    for slot, part in parts:
        for frame, records in frames.encode_bounded(part):
            task.write(slot, frame, records)


def note_sizes(task: Task) -> None:
    """Tell the next stage how many records the task wrote for each slot."""
    sizes = [0] * task.spec.slots
    for piece in task.pieces:
        sizes[piece.slot] += piece.records
    task.note = msgspec.msgpack.encode(sizes)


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
        self._shuffler = Shuffler(reduction, task.spec.slots)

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
        spec, (stage, stages) = task.spec, share
        self._task = task
        self._slot = (stage * spec.width + spec.unit) * spec.slots // (stages * spec.width)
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

    def __init__(self, rows: Collector, sink: Sink) -> None:
        self._rows = rows
        self._sink = sink
        self._stepper = Stepper(rows)

    def feed(self, pairs: Pairs) -> None:
        for columns in self._stepper.steps(pairs):
            self._write(columns)
            del columns  # It may be large, and so may the next.

    def write(self, pairs: PairColumns) -> None:
        self._flush()
        self._sink.write_sound(pairs)

    def _flush(self) -> None:
        if self._rows.keys:
            self._write(self._rows.drain())

    def _write(self, columns: Columns) -> None:
        try:
            self._sink.write(columns)
        except Exception as error:
            # Only in a step of one pair, as the first is, is the current record surely the cause.
            if self._stepper.step == 1 or isinstance(error, OSError | JobFailed):
                raise
            raise JobFailed(*describe(error)) from None

    def close(self) -> None:
        self._stepper.close()
        self._flush()
        self._sink.close()
