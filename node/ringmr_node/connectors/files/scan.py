"""In a worker: the spans and the records of a task's ranges."""

from collections.abc import Collection, Iterator
from functools import partial
from typing import Any

from msgspec.structs import replace

from ringmr.data.formats.block_reader import Batch, has_only_columns, span_reader
from ringmr.data.formats.in_place import NOT_DAMAGE, Placed, RangeReader
from ringmr.data.formats.whole import Assembly
from ringmr.errors import JobFailed
from ringmr.model.file_inputs import FileScan
from ringmr_node.worker.protocol import Unseen
from ringmr_node.worker.task import Task


def spans(task: Task, columns: Collection[str] | None = None) -> Iterator[Placed]:
    """In a stage whose tasks do not split, these hold exactly the task's records."""
    scan: FileScan = task.spec.scan
    if columns is not None:
        scan = replace(scan, reading=replace(scan.reading, columns=list(columns)))
    cursor, set_aside = task.cursor, partial(_set_aside_file, task) if task.spec.max_bad_records else None
    may_stop_early = task.spec.quota is not None
    reader = RangeReader(scan, cursor.start, lambda: cursor.stop, set_aside, may_stop_early, cursor.fields)
    try:
        for placed in reader:
            cursor.reread_seconds = reader.reread_seconds
            cursor.read_whole = partial(_whole_record, scan) if reader.is_narrowed else None
            yield placed
    except NOT_DAMAGE as error:
        root, files = scan.reading.root, (given.file for given in scan.ranges)
        named = [info.path for info in files if info.location_in(root) in str(error)]
        raise Unseen(str(error), file=max(named, key=len, default=None)) from None


def _whole_record(scan: FileScan, position: int) -> Any:
    for placed in RangeReader(scan, position, lambda: position + 1, may_stop_early=True):
        if (at := placed.records_before(position)) < placed.span.records:
            return next(span_reader(placed.encoding)(placed.span, placed.content, at, at + 1)).values[0]
    raise IndexError(position)


def _set_aside_file(task: Task, damage: JobFailed) -> None:
    if not any(bad.file == damage.file and bad.line is None for bad in task.bad_records):
        task.set_aside(damage)


def batches(task: Task) -> Iterator[Batch]:
    cursor, assembly = task.cursor, Assembly(task.scratch.folder)
    for placed in spans(task):
        encoding, span, content, position, stride, number = placed
        first, end = placed.records_before(cursor.start), placed.records_before(cursor.stop)
        if encoding == "file" and (first < end or assembly.unfinished):
            read = assembly.add(span, content, 0)
            if span.records:
                whole = position, stride, number  # Its record comes with its last span.
            position, stride, number = whole
        elif first < end or has_only_columns(encoding, span):
            reader = span_reader(encoding, read_table=task.read_table)
            reader = task.wrap_reader(encoding, reader) if task.wrap_reader else reader
            read = reader(span, content, first, end)
        else:
            continue
        for index, keys, values, path, line, bad, *_ in read:
            if (at := position + index * stride) >= cursor.stop:
                break
            if bad:
                task.set_aside(bad)
                continue
            yield Batch(at, keys, values, path, line, None, stride, number + index)
            cursor.rest()
