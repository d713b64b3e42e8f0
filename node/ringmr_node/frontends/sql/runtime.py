"""One task of a query."""

import errno
import re
import sys
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain, repeat

import duckdb
import msgspec
import pyarrow as pa
from msgspec.structs import replace

from ringmr.errors import JobFailed
from ringmr.operators.exchange.arrow_batch import ArrowBatch
from ringmr.operators.exchange.sorting import SortedRuns
from ringmr.operators.exchange.spill import Scratch
from ringmr_node.frontends.sql.files.native import NativeScan
from ringmr_node.frontends.sql.files.native_json import json_view
from ringmr_node.frontends.sql.files.reading import UNSEEN
from ringmr_node.frontends.sql.hashing import check_agreement
from ringmr_node.frontends.sql.inputs import ArrowStream, files_of, scanned_columns, stream_of
from ringmr_node.frontends.sql.memory import give_back
from ringmr_node.frontends.sql.model import Operator
from ringmr_node.frontends.sql.outputs import tables_of, write_rows
from ringmr_node.frontends.sql.session import Connection, for_tasks, no_rows, with_views
from ringmr_node.worker.protocol import Unseen
from ringmr_node.worker.task import Task

_BATCH_ROWS_MAX = 16384
_BATCH_SHARE = 32  # A batch of output has about this part of the budget.
_RUN_SHARE = 8  # And a sorted run on disk this part.
_ROW_BYTES_MIN = 1024  # Assumed, since a query can make wide rows out of narrow ones.
_IDLE_BYTES_MAX = 200 << 20  # After a query, a larger worker gives back its free memory.


class _OutOfMemory(JobFailed):
    pass


def run(task: Task) -> None:
    operator = msgspec.msgpack.decode(task.spec.operators[0].payload, type=Operator)
    if not operator.sql:
        return task.write(0, msgspec.msgpack.encode(scanned_columns(task)), 1)
    check_agreement(operator.fingerprints, operator.version)
    if __name__ not in task.job.cache:
        task.job.cache[__name__] = weakref.finalize(task.job, give_back, _IDLE_BYTES_MAX)
    ways = [(operator, False), (operator, True)]  # Each is tried if the one before it runs out of memory.
    if operator.flips:
        ways.insert(2 if operator.sorting else 1, (_flipped(operator), True))
    while ways:
        way, sparing = ways.pop(0)
        try:
            return _attempt_by_either_reader(task, way, sparing)
        except UNSEEN as error:
            raise Unseen(str(error)) from None
        except _OutOfMemory:
            if not ways:
                raise
            task.pieces.clear()
        finally:
            if sparing:
                for_tasks.cache_clear()
            give_back(task.scratch.budget)


def _flipped(operator: Operator) -> Operator:
    def flip(sql: str) -> str:
        for join, flipped in operator.flips:
            sql = sql.replace(join, flipped)
        return sql

    sorting = operator.sorting and replace(
        operator.sorting, sql=flip(operator.sorting.sql), keyed=flip(operator.sorting.keyed)
    )
    return replace(operator, sql=flip(operator.sql), sorting=sorting)


def _attempt_by_either_reader(task: Task, operator: Operator, sparing: bool) -> None:
    """If a reader of DuckDB's fails, ours either reads the file or says what is wrong with it."""
    with ExitStack() as stack:
        views = _native_views(stack, task, operator)
        try:
            return _attempt(task, operator, sparing, views)
        except JobFailed as error:
            if not views or (isinstance(error, _OutOfMemory) and not sparing):
                raise
            print(f"reading the files again, since DuckDB's reader failed: {error.message}", file=sys.stderr)
    task.pieces.clear()
    _attempt(task, operator, sparing, {})


def _native_views(stack: ExitStack, task: Task, operator: Operator) -> dict[str, str]:
    """A query for each input that DuckDB reads by itself."""
    views, own = {}, None
    for given in operator.inputs:
        if (files := files_of(task, given)) and (
            scan := NativeScan.open(stack, given, files, task.scratch.budget)
        ):
            own = scan if given.kind == "scan" else own
            within = {id: ends for id, key in given.within.items() if own and (ends := own.ends(key))}
            views[given.name] = scan.view(stack, within)
        elif files and (view := json_view(stack, given, files)):
            views[given.name] = view
    return views


def _attempt(task: Task, operator: Operator, sparing: bool, native: dict[str, str]) -> None:
    sides = chain(task.spec.operators[0].sides, repeat(None))
    reads = [pair for pair in zip(operator.inputs, sides, strict=False) if pair[0].name not in native]
    streams = {each.name: stream for each, side in reads if (stream := stream_of(task, each, side))}
    views = {each.name: no_rows(each.types) for each, _ in reads if each.name not in streams} | native
    # DuckDB takes any Arrow stream for tiny, which is true only of those that travel with the stage.
    are_known = all(each.blocks for each, _ in reads if each.name in streams)
    orders_joins = bool(native) and len(operator.inputs) > 1 and are_known and not sparing
    row_bytes = max(_ROW_BYTES_MIN, sum(stream.row_bytes for stream in streams.values()))
    rows = max(1, min(_BATCH_ROWS_MAX, task.scratch.budget // _BATCH_SHARE // row_bytes))
    sql, sorting = operator.sql, operator.sorting
    if task.spec.quota is not None:
        sql = f"SELECT * FROM ({sql}) LIMIT {task.spec.quota}"
    if sparing and sorting and sorting.sql in sql:
        with (
            _connected(task, streams, True, sparing) as connection,
            connection.sql(with_views(views, sorting.keyed)).to_arrow_reader(rows) as reader,
        ):
            streams[sorting.name] = _sorted_on_disk(reader, task.scratch)
        sql = sql.replace(sorting.sql, sorting.instead)
    with (
        _connected(task, streams, not operator.names, sparing, orders_joins) as connection,
        connection.sql(with_views(views, sql)).to_arrow_reader(rows) as reader,
    ):
        write_rows(task, reader, operator)


def _sorted_on_disk(reader: pa.RecordBatchReader, scratch: Scratch) -> ArrowStream:
    """DuckDB's own sort keeps thousands of rows of every run in memory, which is too much for wide rows."""
    runs = SortedRuns(ArrowBatch, scratch)
    for table in tables_of(reader, scratch.budget // _RUN_SHARE, scratch.budget):
        runs.add(ArrowBatch(table).in_key_order())
    return ArrowStream(reader.schema, lambda: (batch.table for batch in runs.merged()), scratch.budget)


@contextmanager
def _connected(
    task: Task, streams: dict[str, ArrowStream], lossless: bool, sparing: bool, orders_joins: bool = False
) -> Iterator[Connection]:
    connection = for_tasks(task.scratch.folder, task.scratch.budget, lossless, sparing, orders_joins)
    names = list(streams)
    try:
        for name in names:
            connection.register(name, streams[name])
        yield connection
    except (duckdb.Error, OSError) as error:
        cause = next((stream.error for stream in streams.values() if stream.error), None)
        for_tasks.cache_clear()  # Its state is in doubt.
        connection.close()
        raise cause or _explained(error) from None
    for name in names:
        connection.unregister(name)


def _explained(error: Exception) -> Exception:
    """DuckDB's errors come as OSError while its result is being streamed."""
    if getattr(error, "errno", None):
        return error
    # The rest quotes the stage's SQL, or suggests settings that a query cannot change.
    message = str(error).partition("\n\n")[0]
    message = re.sub(r"(from source column \w+)__\d+$", r"\1", message)  # The number is the compiler's.
    if "No space left on device" in message:
        return OSError(errno.ENOSPC, "the disk is full")
    return (
        _OutOfMemory(f"{message}; raise --memory")
        if message.startswith("Out of Memory")
        else JobFailed(message)
    )
