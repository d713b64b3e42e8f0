"""Cutting a failed task down to the record or key that failed, so that it can run again anywhere.

The record is read anew from the task's input, since the job's code may have changed its own copy.
"""

import pickle
import zlib
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ringmr.data.encoding import frames
from ringmr.data.encoding.blocks import checksum
from ringmr.model.file_inputs import FileScan
from ringmr.model.files import Access
from ringmr.model.plan import Output
from ringmr.model.reports import Failure
from ringmr.model.variables import Mask
from ringmr.operators.exchange.key_column import KeyColumn
from ringmr.operators.exchange.table import PairTable
from ringmr_node.worker.cursor import Cursor
from ringmr_node.worker.protocol import Extent, TaskSpec
from ringmr_node.worker.task import Task

CASE_BYTES_MAX = 4 << 20  # Compressed. It travels to every node, so a larger case is not kept.
_RAW_BYTES_MAX = 32 << 20


class Case(NamedTuple):
    spec: TaskSpec
    record: bytes = b""  # In place of blocks: a Batch's fields, unpickled once the job's classes are there.


class _NotKept(Exception):
    pass


def capture(task: Task, failure: Failure, mask: Mask) -> bytes:
    """Empty if it cannot be kept. Where no one record is to blame, it is the whole task."""
    if not task.spec.operators:  # It is a sink's own, and runs none of the job's code.
        return b""
    narrowings = [_to_key] if task.spec.shuffles else [_to_record, _to_position]
    for narrow in [_as_narrowed, *narrowings * (failure.has_record and not task.narrowed), _whole]:
        try:
            spec, record = narrow(task)
            spec = replace(spec, code=None, broadcasts=list(map(_inlined, spec.broadcasts)))
            if _reads_files(spec) and not record:  # Whoever replays it brings their own secrets.
                spec = replace(spec, scan=replace(spec.scan, access=Access()))
            else:
                spec = replace(spec, reader="", scan=None)
            if spec.output.target.is_outside:  # A replay must not write there, nor keep its secrets.
                spec = replace(spec, output=Output(format=spec.output.format), target_access=None)
            spec = replace(spec, environment=replace(spec.environment, variables=b""))
            if mask.finds(whole := pickle.dumps(Case(spec, record), 5)):
                return b""  # An earlier step has put a secret into the records.
            case = zlib.compress(whole, 1)
        except Exception:  # Whatever broke the task may break this too, and must not hide its failure.
            continue
        if len(case) <= CASE_BYTES_MAX:
            return case
    return b""


def _reads_files(spec: TaskSpec) -> bool:
    return isinstance(spec.scan, FileScan)


def _extent(data: bytes, records: int) -> Extent:
    return Extent("", 0, len(data), checksum(data), records, data)


def _inlined(extents: Sequence[Extent]) -> list[Extent]:
    if sum(extent.size for extent in extents) > _RAW_BYTES_MAX:
        raise _NotKept
    return [_extent(extent.read(), extent.records) if extent.size else extent for extent in extents]


def _as_narrowed(task: Task) -> Case:
    if task.narrowed is None:
        raise _NotKept
    return Case(task.narrowed)


def _whole(task: Task) -> Case:
    spec = task.spec
    if _reads_files(spec):
        return Case(replace(spec, stop=task.cursor.stop))
    if not (spec.blocks or spec.shuffles):
        raise _NotKept  # A bucket is read where it is stored.
    return Case(replace(spec, blocks=_inlined(spec.blocks), shuffles=list(map(_inlined, spec.shuffles))))


def _position(task: Task) -> int:
    batch, at = task.cursor.mark()
    if batch is None or at < 0:
        raise _NotKept
    return batch.position + at * batch.stride


def _to_position(task: Task) -> Case:
    """For a record that cannot be pickled, such as an open file: the blocks that hold it."""
    at, start, needed, blocks = _position(task), 0, False, []
    for block in task.spec.blocks:
        needed = start <= at < start + block.records if block.records else needed
        blocks.append(block if needed else Extent("", 0, 0, 0, block.records))
        start += block.records
    if not (blocks or _reads_files(task.spec)):
        raise _NotKept
    return Case(replace(task.spec, blocks=_inlined(blocks), start=at, stop=at + 1))


def _to_record(task: Task) -> Case:
    if task.spec.blocks or _reads_files(task.spec):
        at = _position(task)
        batch = next(Task(task.spec, task.job, Cursor(at, at + 1, None), task.scratch).batches())
        keys = batch.keys[:1] if isinstance(batch.keys, range) else [next(iter(batch.keys))]
        fields = [at, keys, batch.values[:1], batch.path, batch.line, None, 1, batch.number]
    else:
        at, (key, value) = 0, task.cursor.current()
        fields = [at, [key], [value]]
    return Case(replace(task.spec, blocks=[], start=at, stop=at + 1), bytes(frames.pickled(fields)))


def _to_key(task: Task) -> Case:
    wanted = KeyColumn.of([task.cursor.current()[1]]).hashes[0]
    shuffles, size = list[list[Extent]](), 0
    for pieces in task.spec.shuffles:
        shuffles.append([])
        for table in (PairTable.decode(piece.read()) for piece in pieces):
            if len(part := table.take((table.keys.hashes == wanted).nonzero()[0])):
                shuffles[-1].append(_extent(part.encode(), len(part)))
                if (size := size + shuffles[-1][-1].size) > _RAW_BYTES_MAX:
                    raise _NotKept
    return Case(replace(task.spec, shuffles=shuffles))
