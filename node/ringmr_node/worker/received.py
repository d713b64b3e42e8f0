"""The pairs that an exchange brought to a task."""

from collections.abc import Iterator
from itertools import chain

from ringmr.data.encoding.frames import Columns
from ringmr.operators.exchange.batches import PairBatch
from ringmr.operators.exchange.grouping import InMemory, OnDisk, group
from ringmr.operators.exchange.sorting import sort_batches
from ringmr.operators.exchange.table import PairTable
from ringmr_node.worker.task import Task
from ringmr_node.worker.writers import writer_for


def received_pairs(task: Task) -> Iterator[PairBatch]:
    """What any exchange but a hash brought to the task, in input order."""
    return (PairBatch.decode(piece.read()) for pieces in task.spec.shuffles for piece in pieces)


def received_groups(task: Task) -> Iterator[InMemory | OnDisk]:
    """What a hash brought to a task that does not split."""
    return group((PairTable.decode(piece.read()) for piece in task.spec.shuffles[0]), task.scratch)


def received_in_order(task: Task) -> Iterator[Columns]:
    ordered = sort_batches(PairBatch, received_pairs(task), task.scratch)
    return chain.from_iterable(batch.lists() for batch in ordered)


def pass_on(task: Task) -> None:
    """All the work of a task that only cuts sampled pairs into ranges."""
    writer = writer_for(task)
    for batch in received_pairs(task):
        writer.write(batch)
    writer.close()
