"""Where a task's records go. A runtime hands them to `writer_for(task)`, whatever its stage's output is."""

from collections.abc import Iterable
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import msgspec

from ringmr.data.columns.building import column_of, column_of_keys
from ringmr.data.columns.column import Column, Indexes
from ringmr.data.columns.pairs import ResultColumns
from ringmr.data.encoding import frames
from ringmr.data.encoding.blocks import NO_LINE, Packed, Packer
from ringmr.data.encoding.frames import FRAME_BYTES, Columns, Encodable
from ringmr.data.formats.cutting import SPAN_BYTES
from ringmr.model.sinks import BucketTarget, DatasetTarget, FolderTarget, ResultTarget, Target
from ringmr.operators.exchange.batches import KeyedBatch, PairBatch
from ringmr.operators.exchange.key_column import KeyColumn
from ringmr.operators.exchange.key_numbers import Keys
from ringmr.operators.exchange.partitioning import Sample, boundaries, divided
from ringmr.operators.exchange.running_totals import RunningTotals
from ringmr.operators.exchange.shuffling import Shuffler
from ringmr.operators.exchange.stepping import Stepper
from ringmr.operators.reducing.reduction import Reduction
from ringmr_node.worker.task import Task

if TYPE_CHECKING:
    from ringmr.data.formats.tables import TablePacker
    from ringmr.operators.exchange.arrow_batch import ArrowBatch

# By name, so that a worker imports only the one that it needs.
_TARGET_WRITERS: dict[type[Target], str] = {
    ResultTarget: f"{__name__}:BlockWriter",
    DatasetTarget: f"{__name__}:BlockWriter",
    BucketTarget: "ringmr_node.connectors.buckets.writer:BucketWriter",
    FolderTarget: "ringmr_node.connectors.folders.writer:FolderWriter",
}
_WHOLE_BYTES_MAX = 2 << 20  # A larger batch is hashed in parts, with a look at the memory after each.
_HELD_SHARE = 12  # At most this part of the budget is divided among slots at a time.


class JsonText(NamedTuple):
    """A value for a target that is encoded already."""

    text: bytes
    fold_state: str = ""  # What the job's fold needs to join it with a stored value.


class OutputWriter:
    takes_pickles = True  # Whether values may come as a Collector pickled them.
    takes_elements = False  # Whether records need no keys.

    def __init__(self, task: Task) -> None:
        self._task = task
        self.budget = task.scratch.budget

    def write(self, batch: KeyedBatch) -> None:
        raise NotImplementedError

    def write_pairs(self, columns: Columns, checks_keys: bool = True) -> None:
        """With `checks_keys`, they are as a user's code gave them."""
        keys = (column_of_keys if checks_keys else column_of)(columns.keys)
        self.write(PairBatch(keys, column_of(columns.values, columns.shared)))

    def write_lines(self, lines: bytes, count: int, path: str = "", first: int = 1) -> None:
        """For a job's result, if its format is one of lines."""
        raise NotImplementedError

    def running_totals(self, stepper: Stepper) -> RunningTotals | None:
        """What folds pairs before they are collected, if they may be."""
        return None

    def close(self) -> None:
        pass

    def _send(self, parts: Iterable[tuple[int, Encodable]], piece_bytes: int = FRAME_BYTES) -> None:
        for slot, part in parts:
            for frame, records in frames.encode_bounded(part, piece_bytes):
                self._task.write(slot, frame, records)


def writer_for(task: Task, reduction: Reduction | None = None) -> OutputWriter:
    """Hashed pairs are combined as the `reduction` allows."""
    match task.spec.output.kind:
        case "hash":
            return _HashWriter(task, reduction)
        case "fixed":
            return _PartitionWriter(task)
        case "range":
            return _RangeWriter(task)
        case "forward":
            return _ForwardWriter(task)
        case "sample":
            return _SampleWriter(task)
    return cast(OutputWriter, resolve_name(_TARGET_WRITERS[type(task.spec.output.target)])(task))


class _PartitionWriter(OutputWriter):
    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self._held: list[KeyedBatch] = []
        self._size = 0

    def write(self, batch: KeyedBatch) -> None:
        scratch = self._task.scratch
        self._held.append(batch)
        self._size += batch.nbytes
        is_enough = self._size >= min(
            self._task.spec.slots * batch.piece_bytes, scratch.budget // _HELD_SHARE
        )
        # Python objects can take many times their encoded size.
        if is_enough or (isinstance(batch, PairBatch) and scratch.is_tight(4 * self._size)):
            self._flush()

    def _slots_of(self, batch: KeyedBatch) -> Indexes:
        return batch.partitions(self._task.spec.slots)

    def _flush(self) -> None:
        if self._held:
            batch = self._held[0].joined(self._held)
            self._held, self._size = [], 0
            self._send(divided(batch, self._slots_of(batch)), batch.piece_bytes)

    def close(self) -> None:
        self._flush()


class _HashWriter(_PartitionWriter):
    """Pairs are grouped by key on the way, and combined."""

    def __init__(self, task: Task, reduction: Reduction | None) -> None:
        super().__init__(task)
        self._is_only_stage = reduction is not None and task.spec.output.share[1] == 1
        self._shuffler = Shuffler(reduction, task.spec.slots)
        self._reduction = reduction
        self._totals: RunningTotals | None = None

    def running_totals(self, stepper: Stepper) -> RunningTotals | None:
        if self._reduction:
            self._totals = RunningTotals.of(self._reduction, stepper, self._task.scratch)
        return self._totals

    def write(self, batch: KeyedBatch) -> None:
        if not isinstance(batch, PairBatch):
            return super().write(batch)
        step = max(1, len(batch) * _WHOLE_BYTES_MAX // max(1, batch.nbytes))
        for at in range(0, len(batch), step):
            part = batch if step >= len(batch) else batch[at : at + step]
            self._add(part.keys, part.values)

    def write_pairs(self, columns: Columns, checks_keys: bool = True) -> None:
        self._add(KeyColumn.of(columns.keys), column_of(columns.values, columns.shared))

    def _add(self, keys: Keys, values: Column) -> None:
        self._send(self._shuffler.add(keys, values))
        if self._task.scratch.is_tight(self._shuffler.working_bytes):
            self._send(self._shuffler.flush())
            self._task.scratch.note_spilled()

    def close(self) -> None:
        super().close()
        self._send(self._shuffler.flush(self._is_only_stage and self._task.is_whole_stage))
        self._shuffler.weigh(self._totals.heavy() if self._totals else ())
        self._task.heavy = self._shuffler.heavy


class _ForwardWriter(OutputWriter):
    """Neighbouring tasks share a slot, which keeps the order."""

    @property
    def _slot(self) -> int:
        spec = self._task.spec
        return spec.output.band(spec.unit, spec.width, spec.slots) if spec.band is None else spec.band

    def write(self, batch: KeyedBatch) -> None:
        self._send([(self._slot, batch)], batch.piece_bytes)


class _Sampled(msgspec.Struct, array_like=True):
    origin: int
    stride: int
    keys: memoryview


class _SampleWriter(_ForwardWriter):
    """The note carries a sample of the keys."""

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self._sample = Sample()

    def write(self, batch: KeyedBatch) -> None:
        self._sample.add(batch)
        super().write(batch.as_sent())

    def close(self) -> None:
        sampled = _Sampled(self._slot, self._sample.stride, frames.pickled(self._sample.keys))
        self._task.note = msgspec.msgpack.encode(sampled)


class _RangeWriter(_PartitionWriter):
    """All tasks get the same samples, and so the same boundaries. The note has each range's records."""

    def _slots_of(self, batch: KeyedBatch) -> Indexes:
        task = self._task
        if (notes := tuple(task.spec.notes)) not in task.job.cache:
            samples = [msgspec.msgpack.decode(note, type=_Sampled) for note in notes]
            points = ((each.origin, each.stride, frames.decode_column(each.keys)) for each in samples)
            task.job.cache[notes] = boundaries(points, task.spec.slots)
        return batch.ranges(task.job.cache[notes], task.spec.unit)

    def close(self) -> None:
        super().close()
        sizes = [0] * self._task.spec.slots
        for piece in self._task.pieces:
            sizes[piece.slot] += piece.records
        self._task.note = msgspec.msgpack.encode(sizes)


class BlockWriter(OutputWriter):
    """The blocks of a result, which a dataset may then name."""

    takes_elements = True

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self._packer = Packer(task.spec.output.format)
        self._tables: TablePacker | None = None

    def write(self, batch: KeyedBatch) -> None:
        if not isinstance(batch, PairBatch):
            return self._write_table(cast("ArrowBatch", batch).table)
        self._flush_tables()
        for frame, records in frames.encode_bounded(ResultColumns(batch.keys, batch.values), SPAN_BYTES):
            self._store(self._packer.add(frame, records))

    def _write_table(self, table: Any) -> None:
        """Among a Python job's pairs, a table has blocks of its own."""
        from ringmr.data.formats.tables import TablePacker

        self._store(self._packer.flush())
        self._tables = self._tables or TablePacker()
        self._store(self._tables.add(table, row=1 if self._task.spec.output.format == "arrow" else NO_LINE))

    def _flush_tables(self) -> None:
        if self._tables:
            self._store(self._tables.flush())

    def write_pairs(self, columns: Columns, checks_keys: bool = True) -> None:
        keys = (column_of_keys if checks_keys else column_of)(columns.keys, by_field=False)
        self.write(PairBatch(keys, column_of(columns.values, columns.shared, by_field=False)))

    def write_lines(self, lines: bytes, count: int, path: str = "", first: int = 1) -> None:
        self._store(self._packer.add(lines, count, path, first))

    def close(self) -> None:
        self._flush_tables()
        self._store(self._packer.flush())

    def _store(self, blocks: Iterable[Packed]) -> None:
        for block in blocks:
            self._task.write(0, block.data, block.records)
