"""Reading a job's state and result off its facts. Only chosen receipts count. Pure."""

from ringmr.data.encoding.blocks import BLOCKS_PER_PLACEMENT, placement_hash
from ringmr.model.manifest import Block, Manifest
from ringmr.model.reports import JobState
from ringmr_node.engine.decisions.facts import Receipt, TaskId
from ringmr_node.engine.decisions.progress import Progress
from ringmr_node.worker.protocol import Piece


def blocks_of(
    job: str, task: TaskId, pieces: list[Piece], inline: bytes | None = None, runs: int | None = None
) -> list[Block]:
    """A task's part of the result. With `runs`, it is on so many placements, however long it is."""
    blocks, origin = [], f"{job}{tuple(task)}"
    for index, piece in enumerate(pieces):
        run = index * runs // len(pieces) if runs else index // BLOCKS_PER_PLACEMENT
        content = inline and inline[piece.offset : piece.offset + piece.size]
        blocks.append(
            Block(job, placement_hash(origin, run), piece.checksum, piece.size, piece.records, content)
        )
    return blocks


def result_blocks(progress: Progress) -> list[tuple[Receipt, Block]]:
    job = progress.plan.id
    return [
        (receipt, block)
        for stage in progress.stages
        if stage and stage.output and not stage.slots
        for receipt in stage.output.receipts
        for block in receipt.blocks or blocks_of(*receipt.maker(job), receipt.pieces, receipt.inline)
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
