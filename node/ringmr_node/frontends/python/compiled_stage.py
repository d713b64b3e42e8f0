"""A task whose steps are compiled. Each chunk of records goes through those, or else the real ones."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, repeat
from typing import Any, NamedTuple, cast

import numpy as np

from ringmr.data.columns.column import Array
from ringmr.data.encoding.blocks import Span
from ringmr.data.encoding.collectors import Collector
from ringmr.data.formats.block_reader import Batch, SpanReader, Wrapper
from ringmr.data.formats.export import keyed
from ringmr.operators.compiled.running import Rows, Runner
from ringmr.operators.compiled.sources import CHUNK_BYTES, Chunk, can_read, chunks, vector_of_lines
from ringmr.operators.compiled.tree import Constant, Display, Unsuited
from ringmr.operators.compiled.vectors import Stored, vector_of
from ringmr.operators.flow.elements import Items, as_records, elements_of
from ringmr.operators.flow.narrow import Stream
from ringmr.operators.reducing.reduction import Reduction
from ringmr_node.frontends.python.feeds import Feed
from ringmr_node.frontends.python.graph import decode_operator
from ringmr_node.frontends.python.pump import Pump
from ringmr_node.frontends.python.ready import Ready
from ringmr_node.worker.cursor import Cursor
from ringmr_node.worker.task import Task
from ringmr_node.worker.writers import OutputWriter

_STORED_AT_A_TIME = 2048
_SMALL_BYTES = CHUNK_BYTES // 4


class _Lines(NamedTuple):
    """A small chunk of text or JSON Lines."""

    encoding: str
    chunk: Chunk
    batches: Callable[[], Iterator[Batch]]  # For the interpreter. Their positions are within the span.


class _Unread(list[None]):
    """Stands for a chunk's records, so that the cursor can count them.

    Whatever yields it goes on to yield the same records for the interpreter, unless it `is_done` by then.
    """

    def __init__(self, size: int, read: Callable[[], Rows], lines: _Lines | None = None) -> None:
        super().__init__([None] * size)
        self.size = size
        self.read = read
        self.lines = lines
        self.is_done = False


Parts = Iterator[Batch | Iterable[Any]]  # A batch whose values are _Unread, or a run of items.


def run_compiled(
    task: Task,
    runner: Runner,
    feed: Feed,
    writer: OutputWriter,
    reduction: Reduction | None,
    fuse: Callable[[Stream], Stream],
) -> None:
    cursor, is_scan = task.cursor, decode_operator(task.spec.operators[0].payload).kind == "scan"
    rows = (reduction.rows if reduction else Collector)(pickles=writer.takes_pickles)
    pump = Pump(rows, writer, checks_keys=not runner.any_elements)
    parts = _scanned(task, runner) if is_scan else _shuffled(feed, cursor, runner)
    part = next(parts, None)

    def pour(items: Items) -> None:
        pump.feed(as_records(items) if runner.any_elements else items)

    def interpret(runs: Iterator[Iterable[Any]]) -> None:
        if len(task.spec.operators) == 1:  # A stream would cost a little for each item.
            for run in runs:
                pour(iter(run))
            return
        stream = fuse(Stream(runs, lambda _: ((), cursor.number)))
        pour(stream.items)
        stream.check_ended()

    def until_a_chunk() -> Iterator[Iterable[Any]]:
        nonlocal part
        while part is not None and not isinstance(part, Batch):
            yield part
            cursor.rest()
            part = next(parts, None)

    while part is not None:
        if not isinstance(part, Batch):
            interpret(until_a_chunk())
            continue
        unread = cast(_Unread, part.values)
        # If the task has been split within the chunk, the interpreter takes what is left of it.
        is_own = len(list(cursor.walk(part))) == unread.size
        output = runner.run(unread.read) if is_own else None
        cursor.rest()
        if output is not None:
            unread.is_done = True
            pour(iter(output)) if isinstance(output, list) else pump.write_whole(output)
        part = next(parts, None)
    pump.close()


def _scanned(task: Task, runner: Runner) -> Parts:
    cursor, read = task.cursor, runner.compiled.actions[0]
    task.wrap_reader = partial(_in_chunks, runner, task.wrap_reader)
    # Under a limit, or with records set aside, it would show that a later file has been read early.
    may_join = task.spec.quota is None and not task.spec.max_bad_records
    for batch in _with_small_joined(task, runner) if may_join else task.batches():
        if isinstance(batch.values, _Unread):
            yield batch
        elif batch.path is not None or task.spec.reader or not isinstance(batch.keys, list | range):
            yield read(batch, cursor.walk(batch))
        else:
            for start, stop in runner.cuts(0, len(batch.values), _STORED_AT_A_TIME):
                own = Batch(batch.position + start, batch.keys[start:stop], batch.values[start:stop])
                unread = _Unread(stop - start, partial(_of_stored, own, read is elements_of))
                if not runner.has_given_up:
                    yield own._replace(values=unread)
                if not unread.is_done:
                    yield read(own, cursor.walk(own))


def _with_small_joined(task: Task, runner: Runner) -> Iterator[Batch]:
    """Chunks of small files wait for one another, since each kernel's call has a fixed cost."""
    held, size = list[tuple[Batch, _Lines]](), 0
    for batch in task.batches():
        unread = batch.values if isinstance(batch.values, _Unread) and not runner.is_on_trial else None
        lines = unread.lines if unread is not None else None
        if held and (not lines or lines.encoding != held[0][1].encoding or size >= CHUNK_BYTES):
            yield from _joined(held, runner, task.cursor)
            held, size = [], 0
        if unread is not None and lines:
            unread.is_done = True
            held.append((batch, lines))
            size += len(lines.chunk.lines)
        else:
            yield batch
    yield from _joined(held, runner, task.cursor) if held else ()


def _joined(held: list[tuple[Batch, _Lines]], runner: Runner, cursor: Cursor) -> Iterator[Batch]:
    def read() -> Rows:
        texts = (lines.chunk.lines for _, lines in held)
        data = b"".join(text if text.endswith(b"\n") else text + b"\n" for text in texts)
        paths = list(chain.from_iterable(repeat(batch.path, len(batch.values)) for batch, _ in held))
        return Rows(
            paths, vector_of_lines(last.encoding, data, len(paths), runner.compiled.reads), len(paths)
        )

    # The last stands for all: if it is still within the task's range, so are those before it.
    batch, last = held[-1]
    unread = _Unread(len(batch.values), read)
    if not runner.has_given_up:
        yield batch._replace(values=unread)
    for batch, lines in () if unread.is_done else held:
        for own in lines.batches():
            skipped = own.position - lines.chunk.start
            if (position := batch.position + skipped * batch.stride) >= cursor.stop:
                return
            if own.bad:
                raise own.bad
            number = None if batch.number is None else batch.number + skipped
            yield own._replace(position=position, stride=batch.stride, number=number)


def _of_stored(batch: Batch, are_elements: bool) -> Rows:
    """Of a range's numbers, or of pairs that a job has stored."""
    size = len(batch.values)
    if isinstance(batch.keys, range):
        numbers = np.arange(batch.keys.start, batch.keys.stop)
        return Rows(numbers, numbers, size)
    keys, values = (Stored(Array.of_objects(list(each))) for each in (keyed(batch), batch.values))
    if not are_elements or (kinds := set(map(type, batch.keys))) == {list}:
        return Rows(keys, values, size)
    if list in kinds:  # Only some are pairs.
        raise Unsuited
    return Rows(Constant(None), Display(tuple, (keys, values)), size)


def _in_chunks(runner: Runner, wrap: Wrapper | None, encoding: str, whole: SpanReader) -> SpanReader:
    ordinary, reads = wrap(encoding, whole) if wrap else whole, runner.compiled.reads

    def read(span: Span, content: Any, start: int, stop: int) -> Iterator[Batch]:
        if span.path and span.records and not runner.has_given_up:
            for chunk in chunks(
                encoding, span, content, partial(runner.cuts, start, min(stop, span.records)), reads
            ):
                batches = partial(whole, span, content, chunk.start, chunk.stop)
                lines = _Lines(encoding, chunk, batches) if 0 < len(chunk.lines) < _SMALL_BYTES else None
                unread = _Unread(chunk.stop - chunk.start, partial(_of_file, span.path, chunk), lines)
                yield Batch(chunk.start, (), unread, span.path, span.line + chunk.start)
                start = chunk.stop if unread.is_done else chunk.start
                if runner.has_given_up or (encoding == "csv" and not unread.is_done):
                    break  # CSV is parsed a whole span at a time.
                if not unread.is_done:
                    yield from batches()
            else:
                return
        yield from ordinary(span, content, start, stop)

    return read if can_read(encoding, reads) else ordinary


def _of_file(path: str, chunk: Chunk) -> Rows:
    return Rows(Constant(path), chunk.read(), chunk.stop - chunk.start)


def _shuffled(feed: Feed, cursor: Cursor, runner: Runner) -> Parts:
    for found in feed.ready_or_runs():
        if not isinstance(found, Ready):
            yield found
            continue
        for start, stop in runner.cuts(
            max(found.positions.start, cursor.start), found.positions.stop, found.step
        ):
            if start >= cursor.stop:
                break
            unread = _Unread(stop - start, partial(_of_slot, found, start, stop))
            if not runner.has_given_up:
                yield Batch(start, (), unread)
            if not unread.is_done:
                yield found.items(start, stop, cursor.walk)


def _of_slot(ready: Ready, start: int, stop: int) -> Rows:
    pairs = ready.columns(start, stop)
    return Rows(Constant(None), Display(tuple, (vector_of(pairs.keys), vector_of(pairs.values))), len(pairs))
