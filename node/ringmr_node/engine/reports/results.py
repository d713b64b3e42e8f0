"""Reading a job's state and result off its facts. Only chosen receipts count. Pure."""

from ringmr.data.encoding.blocks import placement_hash
from ringmr.model.manifest import Block, Manifest
from ringmr.model.reports import JobState
from ringmr_node.engine.decisions.facts import Receipt, TaskId
from ringmr_node.engine.decisions.progress import Progress
from ringmr_node.worker.protocol import Piece


def result_block(job: str, task: TaskId, index: int, piece: Piece, inline: bytes | None = None) -> Block:
    content = inline and inline[piece.offset : piece.offset + piece.size]
    return Block(
        job, placement_hash(f"{job}{tuple(task)}", index), piece.checksum, piece.size, piece.records, content
    )


def result_blocks(progress: Progress) -> list[tuple[Receipt, Block]]:
    return [
        (receipt, result_block(*receipt.maker(progress.plan.id), index, piece, receipt.inline))
        for stage in progress.stages
        if stage and stage.output and not stage.slots
        for receipt in stage.output.receipts
        for index, piece in enumerate(receipt.pieces)
    ]


def result_of(progress: Progress) -> Manifest:
    assert progress.complete
    return Manifest(progress.plan.format, [block for _, block in result_blocks(progress)])


def state_of(progress: Progress) -> JobState:
    if progress.cancelled:
        return "cancelled"
    return "failed" if progress.failure else "done" if progress.complete else "running"


def share_done(progress: Progress, index: int) -> float:
    """Of a stage's input. Unlike a count of tasks, it does not fall when one splits."""
    stage = progress.stages[index]
    if not stage or stage.output:
        return float(bool(stage))
    return stage.units_done / len(stage.units)
