"""One task of a query."""

import errno
import re

import duckdb
import msgspec

from ringmr.errors import JobFailed
from ringmr_node.worker.sql import writing
from ringmr_node.worker.sql.hashing import check_agreement
from ringmr_node.worker.sql.orders import Operator
from ringmr_node.worker.sql.reading import stream_of, survey
from ringmr_node.worker.sql.session import Connection, for_tasks, no_rows, with_views
from ringmr_node.worker.task import Task

_BATCH_ROWS = 16384


def run(task: Task) -> None:
    operator = msgspec.msgpack.decode(task.order.operator, type=Operator)
    if operator.output == "survey":
        return task.write(0, msgspec.msgpack.encode(survey(task)), 1)
    check_agreement(operator.fingerprints, operator.version)
    connection = for_tasks(task.scratch.folder, task.scratch.budget, operator.output != "result")
    streams = {each.name: stream for each in operator.inputs if (stream := stream_of(task, each))}
    empty = {each.name: no_rows(each.types) for each in operator.inputs if each.name not in streams}
    try:
        for name, stream in streams.items():
            connection.register(name, stream)
        _execute(task, connection, operator, with_views(empty, operator.sql))
    except (duckdb.Error, OSError) as error:
        cause = next((stream.error for stream in streams.values() if stream.error), None)
        for_tasks.cache_clear()  # Its state is in doubt.
        connection.close()
        raise cause or _explained(error) from None
    for name in streams:
        connection.unregister(name)


def _execute(task: Task, connection: Connection, operator: Operator, sql: str) -> None:
    if operator.output in ("hash", "range"):
        slot = (
            f"__key % {task.order.slots}" if operator.output == "hash" else writing.range_slot(task, "__key")
        )
        sql = f"SELECT * REPLACE (CAST({slot} AS USMALLINT) AS __key) FROM ({sql})"
    with connection.sql(sql).to_arrow_reader(_BATCH_ROWS) as reader:
        match operator.output:
            case "result":
                writing.store(task, reader, operator)
            case "keep":
                writing.keep(task, reader)
            case "sample":
                writing.keep_and_sample(task, reader)
            case _:
                writing.scatter(task, reader)


def _explained(error: Exception) -> Exception:
    """DuckDB's errors come as OSError while its result is being streamed."""
    if getattr(error, "errno", None):
        return error
    # The rest quotes the stage's SQL, or suggests settings that a query cannot change.
    message = str(error).partition("\n\n")[0]
    message = re.sub(r"(from source column \w+)__\d+$", r"\1", message)  # The number is the compiler's.
    if "No space left on device" in message:
        return OSError(errno.ENOSPC, "the disk is full")
    return JobFailed(message + "; raise --memory" * message.startswith("Out of Memory"))
