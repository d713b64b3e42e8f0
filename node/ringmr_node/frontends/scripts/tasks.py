"""What the runtimes that run scripts share: their input, their scripts' logs, and a result of JSON Lines."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from ringmr.data.encoding.frames import FRAME_BYTES
from ringmr.data.formats.block_reader import Batch
from ringmr_node.connectors.buckets import scan as bucket_scan
from ringmr_node.frontends.scripts.script import Function, Script, load
from ringmr_node.frontends.scripts.texts import in_batches
from ringmr_node.worker.task import Task
from ringmr_node.worker.writers import OutputWriter


def stored(task: Task) -> Iterator[bucket_scan.StoredItems]:
    for rows in bucket_scan.rows(task):
        task.cursor.walk(Batch(rows.position, rows.keys, rows.keys))  # Only so that the task can split.
        yield rows
        task.cursor.rest()


@contextmanager
def running(task: Task, function: Function) -> Iterator[Script]:
    """What it logs goes to the job's log."""
    if function not in task.job.cache:
        task.job.cache[function] = load(function)
    script: Script = task.job.cache[function]
    try:
        yield script
        script.check_scope()
    finally:
        for line in script.take_log():
            print(line)


def write_lines(writer: OutputWriter, lines: Iterable[bytes], label: str = "") -> None:
    for some in in_batches(lines, len, FRAME_BYTES):
        writer.write_lines(b"\n".join(some) + b"\n", len(some), label)
