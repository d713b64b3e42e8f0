"""Calling a batch step's function, in a stream that stays columnar until a step asks for its rows."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from ringmr import context
from ringmr.data.encoding.values import snapshot
from ringmr.data.formats.arrow import batches_of, records_of
from ringmr.errors import JobFailed
from ringmr.operators.batches.conversions import as_format, tables_in
from ringmr.operators.batches.known_types import KnownTypes, warm_up
from ringmr.operators.batches.pieces import Origin, Piece, resized, spanning
from ringmr.operators.calls.caller import current
from ringmr.operators.calls.each import Results
from ringmr.operators.calls.paced import paced
from ringmr.operators.calls.results import awaited, completed_async, is_async
from ringmr.operators.calls.sizes import size_of
from ringmr.operators.failures import describe
from ringmr.operators.flow.batch_step import BYTES_DEFAULT, ROWS_DEFAULT, EachBatch
from ringmr.operators.flow.elements import Items, as_records
from ringmr.operators.flow.narrow import Place, Stream, Transform

_FIRST_ROWS = 16  # Elements are gathered before their size is known.
_GATHERED_ROWS_MAX = 8192
_WEIGHED_ROWS = 32  # One element in so many is weighed.


class BatchFailed(JobFailed):
    """`step` raised, or a later one did, on what came of `table`."""

    step: EachBatch
    table: pa.Table


class TableStream(Stream):
    """Either its `items` are read, or its `pieces`."""

    def __init__(self, place: Callable[[Transform], Place]) -> None:
        super().__init__(self._rows(), place)
        self.seen: KnownTypes | None = None  # If later steps need them: the types of its tables so far.
        self._own_items = self.items

    def pieces(self, size: int) -> Iterator[Piece]:
        """The reader wants `size` rows at a time, and reading ahead would keep rows from other tasks."""
        raise NotImplementedError

    def give(self, items: Items) -> None:
        """Something else that is made of its pieces, in place of their rows."""
        self.items = chain.from_iterable(self._to_the_end([items]))

    def _rows(self) -> Iterator[list[Any]]:
        for table in (piece.table for piece in self.pieces(ROWS_DEFAULT)):
            for batch in batches_of(table, table.nbytes, 0, None, 0, fine=self.seen is not None):
                yield batch.values


def columnar(stream: Stream) -> TableStream | None:
    """None once a step has taken its rows."""
    return stream if isinstance(stream, TableStream) and stream.items is stream._own_items else None


class Gatherer:
    """Makes tables of elements."""

    def __init__(self, size: int, known: KnownTypes | None) -> None:
        self.rows = 0  # So far.
        self._size = size
        self._known = known or KnownTypes()
        self._step = _FIRST_ROWS

    @property
    def wanted(self) -> int:
        """How many rows the present batch lacks."""
        return self._size - self.rows % self._size

    def pieces(self, items: Items) -> Iterator[Piece]:
        warm_up()
        records = as_records(map(snapshot, items))  # A step may yield one dict again and again.
        while True:
            held, origins = self._taken(records, min(self._step, self.wanted))
            if not held:
                return
            keys = [None if type(key) is list else key for key, _ in held]
            table = self._known.table_of(keys, [value for _, value in held])
            self.rows += len(held)
            self._step = min(_GATHERED_ROWS_MAX, 1 + BYTES_DEFAULT * len(held) // (1 + 2 * table.nbytes))
            yield Piece(table, origins)

    def _taken(self, records: Items, count: int) -> tuple[list[Any], list[Origin]]:
        """Fewer if they are large, since the rows so far say nothing sure of the next."""
        held, origins, size = list[Any](), list[Origin](), 0
        # Only a row that may be set aside is worth an origin of its own.
        step = 1 if current().max_errors else _WEIGHED_ROWS
        while size < BYTES_DEFAULT and (
            some := list(islice(records, min(step if held else 1, count - len(held))))
        ):
            if step == 1 or not held:
                origins.append(_here())
            held += some
            size += size_of(some[-1]) * len(some)
        if len(origins) < len(held):
            origins = [spanning(len(held), origins[0], _here())]
        return held, origins


def _here() -> Origin:
    failure = current().tracker.blame("")
    return Origin(1, failure.file, failure.line, failure.line)


class MappedBatches(TableStream):
    def __init__(self, step: EachBatch, source: Stream) -> None:
        super().__init__(source.place)
        self.working_on: Piece | None = None  # The batch that later steps are reading the results of.
        self._step = step
        self._source = source
        self._source_types = source.known
        self._function, self._args, self._kwargs = step.prepared()

    def pieces(self, size: int) -> Iterator[Piece]:
        caller, step = current(), self._step
        needs_care = caller.guards or step.rate or step.concurrency
        for batch, tables in (
            self._with_care() if needs_care else ((b, self._tables(b)) for b in self._batches())
        ):
            self.working_on = batch
            for table in self._blaming(batch, tables):
                if self.seen is not None:
                    self.seen.add(table)
                yield batch.derived(table)
            self.working_on = None

    def _batches(self) -> Iterator[Piece]:
        size, source = self._step.size or ROWS_DEFAULT, self._source
        if tables := columnar(source):
            pieces = tables.pieces(size)
        else:
            pieces = Gatherer(size, self._source_types).pieces(source.checked())
        return resized(pieces, size, None if self._step.size else BYTES_DEFAULT)

    def _call(self, batch: Piece) -> Any:
        return self._function(as_format(batch.table, self._step.format), *self._args, **self._kwargs)

    def _tables(self, batch: Piece) -> Iterator[pa.Table]:
        yield from tables_in(awaited(self._call(batch)), batch.table, self._step.format)

    def _blaming(self, batch: Piece, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
        tracker, each = current().tracker, iter(tables)
        while True:
            # The time limit also covers a last batch, whose input has all been read.
            shown, tracker.shown = tracker.shown, tracker.mark()
            try:
                with self._failing_as(batch):
                    table = next(each, None)
            finally:
                tracker.shown = shown
            if table is None:
                return
            current().beat()
            yield table

    @contextmanager
    def _failing_as(self, batch: Piece) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise self.failure(error, batch) from error

    def failure(self, error: Exception, batch: Piece) -> BatchFailed:
        (message, traceback), origin = describe(error), batch.origins[0]
        record = _first_row(batch) if len(batch) == 1 else None
        failed = BatchFailed(f"{message} ({batch.label})", traceback, origin.path, origin.first, record)
        failed.step, failed.table = self._step, batch.table
        return failed

    def _with_care(self) -> Iterator[tuple[Piece, list[pa.Table]]]:
        """A call's results are all made before any is given, so that a retry doubles none."""

        def call(batch: Piece) -> list[pa.Table]:
            with _counts_kept_on_success():
                return list(self._tables(batch))

        async def call_async(batch: Piece) -> list[pa.Table]:
            with _counts_kept_on_success():
                result = await completed_async(self._call(batch), is_iterated=False)
                return list(tables_in(result, batch.table, self._step.format))

        step, failed = self._step, deque[tuple[Piece, Exception]]()

        def on_error(error: BaseException, batch: Piece) -> None:
            if not isinstance(error, Exception):
                raise error
            if not current().may_set_aside(error):
                raise self.failure(error, batch) from error
            failed.append((batch, error))

        function = paced(call_async if is_async(self._function) else call, step.concurrency, step.rate)
        results = Results(
            current(), step, function, lambda batch: (batch,), is_iterated=False, on_error=on_error
        )
        for outcome in chain(results.of(self._batches()), [None]):
            while failed:  # These came before it.
                yield from self._without_bad_rows(*failed.popleft(), call)
            if outcome:
                yield outcome

    def _without_bad_rows(
        self, batch: Piece, error: Exception, call: Callable[[Piece], list[pa.Table]]
    ) -> Iterator[tuple[Piece, list[pa.Table]]]:
        """Halves a batch that raised, down to the rows that raise on their own."""
        caller = current()
        if len(batch) == 1 or not caller.may_set_aside(error):
            origin = batch.origins[0]
            with self._failing_as(batch):
                caller.set_aside(error, _first_row(batch), (origin.path, origin.first))
            return
        for half in (batch.part(0, len(batch) // 2), batch.part(len(batch) // 2, len(batch))):
            pacer = caller.pacer(self._step, self._step.rate)
            try:
                # Halving is itself a further try, so only a single row is retried.
                tables = caller.retried(partial(call, half), pacer, retry=len(half) == 1)
            except Exception as again:
                error = again
            else:
                yield half, tables
                continue
            # Outside the handler, or a row's traceback would begin with those of all the larger batches.
            yield from self._without_bad_rows(half, error, call)


@contextmanager
def _counts_kept_on_success() -> Iterator[None]:
    """The rows of a call that raised may be given to another, which counts them again."""
    counts: context.Counts = {}
    with context.counting_into(counts):
        yield
    context.add_counts(counts)


def _first_row(batch: Piece) -> dict[str, Any]:
    return records_of(batch.table.slice(0, 1))[0]
