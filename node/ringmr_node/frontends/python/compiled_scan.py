"""A large scan whose steps are compiled. Each chunk of records goes through those, or else the real ones."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from ringmr.data.encoding.blocks import Span
from ringmr.data.encoding.collectors import Collector
from ringmr.data.formats.block_reader import Batch, SpanReader
from ringmr.model.sinks import DatasetTarget, ResultTarget
from ringmr.operators.compiled.running import Runner
from ringmr.operators.compiled.sources import Chunk, can_read, chunks
from ringmr.operators.compiled.steps import Compiled, adds, compile_stage
from ringmr.operators.compiled.tree import NotCompiled
from ringmr.operators.flow.elements import Items, as_records
from ringmr.operators.flow.narrow import Stream
from ringmr.operators.flow.steps import Flow
from ringmr.operators.reducing.reduction import Reduction, TwoAtATime
from ringmr_node.frontends.python.graph import decode_operator
from ringmr_node.frontends.python.pump import Pump
from ringmr_node.worker.task import Task
from ringmr_node.worker.writers import OutputWriter

INPUT_BYTES_MIN = 1 << 20  # A smaller task would not gain what compiling and checking cost.
_TRIAL_LINES = 32  # A task's first chunk of text is small, since it may show that compiling does not gain.


class _Unread(list[None]):
    """Stands for a chunk's records, so that the cursor can count them."""

    def __init__(self, chunk: Chunk) -> None:
        super().__init__([None] * (chunk.stop - chunk.start))
        self.chunk = chunk
        self.is_done = False


def _cache_key(task: Task) -> tuple[object, ...]:
    return "compiled", *(each.payload for each in task.spec.operators)


def compiled_for(task: Task, flow: Flow) -> Compiled | None:
    spec, operators = task.spec, [decode_operator(each.payload) for each in task.spec.operators]
    size = sum(each.size for each in getattr(spec.scan, "ranges", spec.blocks))
    is_watched = spec.timeout is not None or spec.careful or task.is_replayed  # Record by record.
    if (
        size < INPUT_BYTES_MIN
        or is_watched
        or not isinstance(spec.output.target, ResultTarget | DatasetTarget)
    ):
        return None
    if [each.kind for each in operators] != ["scan", *["narrow"] * (len(operators) - 1)]:
        return None
    if (name := _cache_key(task)) not in task.job.cache:
        try:
            task.job.cache[name] = compile_stage([flow.actions[each.step] for each in operators])
        except NotCompiled:
            task.job.cache[name] = None
    return task.job.cache[name]  # type: ignore[no-any-return]


def run_compiled(
    task: Task,
    compiled: Compiled,
    flow: Flow,
    writer: OutputWriter,
    reduction: Reduction | None,
    fuse: Callable[[Stream], Stream],
) -> None:
    any_elements = flow.any_elements and writer.takes_elements
    if reduction and isinstance(reduction.reducer, TwoAtATime) and adds(reduction.reducer.function):
        reduction.is_plus = True
    rows = (reduction.rows if reduction else Collector)(pickles=writer.takes_pickles)
    pump = Pump(rows, writer, checks_keys=not any_elements)
    runner = Runner(compiled, any_elements, adds=bool(reduction and reduction.needs_numbers))
    task.wrap_reader, cursor, read = partial(_in_chunks, runner), task.cursor, compiled.actions[0]
    batches = task.batches()
    batch = next(batches, None)

    def pour(items: Items) -> None:
        pump.feed(as_records(items) if any_elements else items)

    def interpret(runs: Iterator[Items]) -> None:
        if len(task.spec.operators) == 1:  # A stream would cost a little for each item.
            for run in runs:
                pour(run)
            return
        stream = fuse(Stream(runs, lambda _: ((), cursor.number)))
        pour(stream.items)
        stream.check_ended()

    def until_a_chunk() -> Iterator[Items]:
        nonlocal batch
        while batch and not isinstance(batch.values, _Unread):
            yield read(batch, cursor.walk(batch))
            cursor.rest()
            batch = next(batches, None)

    while batch:
        if not isinstance(unread := batch.values, _Unread):
            interpret(until_a_chunk())
            continue
        # If the task has been split within the chunk, the interpreter takes what is left of it.
        is_own = len(list(cursor.walk(batch))) == unread.chunk.stop - unread.chunk.start
        output = runner.run(unread.chunk, str(batch.path)) if is_own else None
        cursor.rest()
        if output is not None:
            unread.is_done = True
            pour(iter(output)) if isinstance(output, list) else pump.write_whole(output)
        batch = next(batches, None)
    pump.close()
    if runner.is_slower:
        task.job.cache[_cache_key(task)] = None


def _in_chunks(runner: Runner, encoding: str, ordinary: SpanReader) -> SpanReader:
    def read(span: Span, content: Any, start: int, stop: int) -> Iterator[Batch]:
        if encoding == "text" and not runner.has_run and start + _TRIAL_LINES < min(stop, span.records):
            yield from read_range(span, content, start, start := start + _TRIAL_LINES)
        yield from read_range(span, content, start, stop)

    def read_range(span: Span, content: Any, start: int, stop: int) -> Iterator[Batch]:
        if span.path and span.records and not runner.has_given_up:
            for chunk in chunks(encoding, span, content, start, stop, runner.compiled.fields or []):
                yield Batch(chunk.start, (), unread := _Unread(chunk), span.path, span.line + chunk.start)
                if not unread.is_done:
                    if runner.has_given_up or encoding == "csv":  # CSV is parsed a whole span at a time.
                        start = chunk.start
                        break
                    yield from ordinary(span, content, chunk.start, chunk.stop)
            else:
                return
        yield from ordinary(span, content, start, stop)

    return read if can_read(encoding, runner.compiled.fields) else ordinary
