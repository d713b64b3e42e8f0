"""The runtime of a job that only writes another job's result to a folder, with no change of its form."""

from ringmr.data.encoding import frames
from ringmr.data.encoding.blocks import Bytes, unpack
from ringmr.data.encoding.frames import NO_KEY, Columns
from ringmr.data.formats.block_reader import read_span
from ringmr.model.sinks import FolderTarget
from ringmr_node.worker.task import Task
from ringmr_node.worker.writers import OutputWriter, writer_for


def run(task: Task) -> None:
    """A result with no records gives no task a block, so the one with its columns comes as the job's code."""
    target, writer = task.spec.output.target, writer_for(task)
    assert isinstance(target, FolderTarget)
    if task.job.code:
        _copy(task.job.code, writer, target)
    for block in task.spec.blocks:
        if block.records:
            _copy(block.read(), writer, target)
    writer.close()


def _copy(block: Bytes, writer: OutputWriter, target: FolderTarget) -> None:
    encoding, spans = unpack(block)
    for span, content in spans:
        if encoding == "arrow":
            from ringmr.data.formats import arrow
            from ringmr.operators.exchange.arrow_batch import ArrowBatch

            writer.write(ArrowBatch(arrow.decode(content)))
        elif encoding == "pairs":
            writer.write_pairs(frames.decode(content), checks_keys=False)
        elif encoding == target.format == "text" and not target.partition_by:
            writer.write_lines(bytes(content), span.records)
        else:
            for batch in read_span(encoding, span, content):
                writer.write_pairs(Columns([NO_KEY] * len(batch.values), batch.values), checks_keys=False)
