"""Where a task's rows go: into slots, or into the result."""

from collections.abc import Iterable, Iterator

import msgspec
import numpy as np
import pyarrow as pa

from ringmr.data.formats import arrow
from ringmr.data.formats.tables import TablePacker
from ringmr.data.formats.values import FORM
from ringmr.model.sql import Form
from ringmr_node.frontends.sql.forms import to_store
from ringmr_node.frontends.sql.model import DECLARED, Operator
from ringmr_node.worker.task import Task

_PIECE_BYTES = 4 << 20  # Before compression.
_SAMPLE_KEYS = 256  # A task's sample has up to twice as many.
_KEY_BYTES = 96  # Of a sampled sort key. Any prefix of one is a valid boundary.


class _Sample(msgspec.Struct, array_like=True):
    stride: int
    keys: list[bytes]


def tables_of(batches: Iterable[pa.RecordBatch], size: int) -> Iterator[pa.Table]:
    held, total = [], 0
    for batch in batches:
        held.append(batch)
        if (total := total + batch.nbytes) >= size:
            yield pa.Table.from_batches(held)
            held, total = [], 0
    if held:
        yield pa.Table.from_batches(held)


def slices(table: pa.Table, size: int) -> Iterator[pa.Table]:
    """Of about `size` bytes, if the rows are alike."""
    step = max(1, size * len(table) // max(1, table.nbytes))
    return (table.slice(at, step) for at in range(0, len(table), step))


def _write(task: Task, slot: int, table: pa.Table) -> None:
    for piece in slices(table, 2 * _PIECE_BYTES):
        task.write(slot, arrow.encode(piece), len(piece))


def keep(task: Task, batches: Iterable[pa.RecordBatch]) -> None:
    """Neighbouring tasks share a slot, which keeps the order."""
    spec = task.spec
    for table in tables_of(batches, _PIECE_BYTES):
        _write(task, spec.unit * spec.slots // spec.width, table)


def scatter(task: Task, batches: Iterable[pa.RecordBatch]) -> None:
    """The last column is the slot. Within a slot, rows keep their order."""
    for table in tables_of(batches, min(task.spec.slots * _PIECE_BYTES, task.scratch.budget // 12)):
        last = table.num_columns - 1
        slots = np.concatenate([np.from_dlpack(chunk) for chunk in table.column(last).chunks])
        places = np.argsort(slots, kind="stable")
        indices = pa.Array.from_buffers(pa.int64(), len(places), [None, pa.py_buffer(places)])
        table, at = table.remove_column(last).take(indices), 0
        for slot, count in enumerate(np.bincount(slots).tolist()):
            _write(task, slot, table.slice(at, count))
            at += count


def keep_and_sample(task: Task, batches: Iterable[pa.RecordBatch]) -> None:
    """The last column is the sort key, of which the note gets every so many."""
    sample = _Sample(1, [])

    def without_keys() -> Iterator[pa.RecordBatch]:
        skip = 0
        for batch in batches:
            while len(sample.keys) + len(batch) // sample.stride > 2 * _SAMPLE_KEYS:
                sample.stride, sample.keys = 2 * sample.stride, sample.keys[::2]
            keys = batch.column(batch.num_columns - 1)
            sample.keys += [keys[at].as_py()[:_KEY_BYTES] for at in range(skip, len(batch), sample.stride)]
            skip = (skip - len(batch)) % sample.stride if skip < len(batch) else skip - len(batch)
            yield batch.remove_column(batch.num_columns - 1)

    keep(task, without_keys())
    task.note = msgspec.msgpack.encode(sample)


def range_slot(task: Task, key: str) -> str:
    """SQL for the slot of a sort key. Every task gets the same notes, and so the same boundaries."""
    samples = [msgspec.msgpack.decode(note, type=_Sample) for note in task.spec.notes]
    points = sorted((each, sample.stride) for sample in samples for each in sample.keys) or [(b"", 1)]
    ranks = np.cumsum([weight for _, weight in points])

    def among(first: int, end: int) -> str:
        if end - first == 1:
            return str(first)
        middle = (first + end) // 2
        boundary = points[np.searchsorted(ranks, ranks[-1] * middle / task.spec.slots)][0].hex()
        return (
            f"CASE WHEN {key} < unhex('{boundary}') THEN {among(first, middle)} ELSE {among(middle, end)} END"
        )

    return among(0, task.spec.slots)


def store(task: Task, batches: Iterable[pa.RecordBatch], schema: pa.Schema, operator: Operator) -> None:
    packer = TablePacker()
    for table in tables_of(batches, _PIECE_BYTES):
        for block in packer.add(_stored(table, operator)):
            task.write(0, block.data, block.records)
    if not packer.schema and not task.spec.unit:  # A result with no rows still has columns.
        for block in packer.add(_stored(pa.Table.from_batches([], schema), operator)):
            task.write(0, block.data, block.records)
    for block in packer.flush():
        task.write(0, block.data, block.records)


def _stored(table: pa.Table, operator: Operator) -> pa.Table:
    columns, fields = [], []
    for name, column in zip(operator.names, table.columns, strict=True):
        form, notes = operator.forms.get(name, Form()), None
        if name in operator.declared:
            notes = {DECLARED: operator.declared[name], FORM: msgspec.json.encode(form)}
        columns.append(to_store(column, form))
        fields.append(pa.field(name, columns[-1].type, metadata=notes))
    return pa.Table.from_arrays(columns, schema=pa.schema(fields))
