"""Reading a job's result, counters, log and status off its facts. Only chosen receipts count. Pure."""

from collections import Counter
from collections.abc import Iterator
from statistics import median

from ringmr.data.encoding.blocks import placement_hash
from ringmr.model.manifest import Block, Manifest
from ringmr.model.reports import Failure, JobState, JobStatus, JobSummary, StageStatus
from ringmr_node.cluster.view import View
from ringmr_node.engine.decisions.facts import Receipt, TaskId
from ringmr_node.engine.decisions.next_tasks import attempts_by_task
from ringmr_node.engine.decisions.progress import Progress, place_of_bad
from ringmr_node.engine.decisions.resources import unmet
from ringmr_node.worker.protocol import Piece

LOG_LENGTH_MAX = 1 << 20  # The rest of a longer log is left out.
_HEAVIEST_KEYS = 5


def result_block(job: str, task: TaskId, index: int, piece: Piece, inline: bytes | None = None) -> Block:
    content = inline and inline[piece.offset : piece.offset + piece.size]
    return Block(
        job, placement_hash(f"{job}{tuple(task)}", index), piece.checksum, piece.size, piece.records, content
    )


def _chosen(progress: Progress) -> Iterator[Receipt]:
    for stage in filter(None, progress.stages):
        yield from (stage.chosen[task] for task in sorted(stage.chosen))


def result_blocks(progress: Progress) -> list[tuple[Receipt, Block]]:
    return [
        (receipt, result_block(progress.plan.id, receipt.task, index, piece, receipt.inline))
        for receipt in _chosen(progress)
        if not progress.plan.stages[receipt.task.stage].slots
        for index, piece in enumerate(receipt.pieces)
    ]


def result_of(progress: Progress) -> Manifest:
    return Manifest(progress.plan.format, [block for _, block in result_blocks(progress)])


def log_of(progress: Progress) -> str:
    text = "".join(receipt.log for receipt in _chosen(progress))
    if len(text) > LOG_LENGTH_MAX:
        text = text[:LOG_LENGTH_MAX] + "\n[... output left out ...]\n"
    return text + (progress.failure.log if progress.failure else "")


def state_of(progress: Progress) -> JobState:
    if progress.cancelled:
        return "cancelled"
    return "failed" if progress.failure else "done" if progress.complete else "running"


def _bad_records(progress: Progress) -> list[Failure]:
    found, damaged = list[Failure](), set[object]()
    for receipt in _chosen(progress):
        for bad in receipt.bad_records:
            place = place_of_bad(progress.plan, receipt.task, bad)
            if bad.raised or place not in damaged:
                found.append(bad)
            if place[1] < 0 and not bad.raised:
                damaged.add(place)
    return found


def status_of(progress: Progress, view: View, summary: JobSummary, state: JobState) -> JobStatus:
    counters: dict[str, int | float] = {}
    for receipt in _chosen(progress):
        for name, amount in receipt.counters.items():
            counters[name] = counters.get(name, 0) + amount
    bad_records, options = _bad_records(progress), progress.plan.options
    if bad_records:
        counters["bad_records"] = counters.get("bad_records", 0) + len(bad_records)
    failure = progress.failure if state == "failed" and progress.failure else Failure("")
    if state == "cancelled" and progress.cancelled:
        failure = Failure(progress.cancelled.reason)
    running = Counter(
        task.stage for task in attempts_by_task(progress, view).elements() if state == "running"
    )
    return JobStatus(
        summary.id,
        summary.name,
        state,
        summary.submitted,
        out=summary.out,
        error=failure.message or None,
        columns=progress.plan.columns,
        waits_for=_awaited_node(progress, view) if state == "running" else None,
        traceback=failure.traceback,
        file=failure.file,
        line=failure.line,
        record=failure.record,
        stages=[_stage_status(progress, index, running[index]) for index in range(len(progress.stages))],
        bad_records=bad_records[: options.max_bad_records + options.max_errors] if state != "running" else [],
        counters={name: n if abs(n) < 1 << 63 else float(n) for name, n in sorted(counters.items())},
    )


def _awaited_node(progress: Progress, view: View) -> str | None:
    stages = zip(progress.plan.stages, progress.stages, strict=True)
    return unmet(view, (planned.demand for planned, stage in stages if stage and stage.open))


def share_done(progress: Progress, index: int) -> float:
    """Of a stage's input. Unlike a count of tasks, it does not fall when one splits."""
    stage = progress.stages[index]
    if not stage or stage.output:
        return float(bool(stage))
    pairs = ((task, progress.whole(index, task.unit)) for task in stage.chosen)
    return sum((task.stop - task.start) / (whole.stop - whole.start) for task, whole in pairs) / len(
        stage.units
    )


def _stage_status(progress: Progress, index: int, running: int) -> StageStatus:
    stage = progress.stages[index]
    receipts = list(stage.chosen.values()) if stage else []
    heavy = Counter[str]()
    for receipt in receipts:
        heavy.update(receipt.heavy)
    return StageStatus(
        name=progress.plan.stages[index].name,
        tasks=len(stage.open) + len(receipts) if stage else progress.plan.width(index),
        done=len(receipts),
        running=running,
        reruns=progress.reruns[index],
        progress=share_done(progress, index),
        seconds=sum(receipt.seconds for receipt in receipts),
        longest_seconds=max((receipt.seconds for receipt in receipts), default=0.0),
        input_bytes=sum(receipt.input_bytes for receipt in receipts),
        local_bytes=sum(receipt.local_bytes for receipt in receipts),
        output_bytes=sum(piece.size for receipt in receipts for piece in receipt.pieces),
        nodes=dict(Counter(receipt.node for receipt in receipts)),
        median_seconds=median([receipt.seconds for receipt in receipts] or [0.0]),
        largest_input_bytes=max((receipt.input_bytes for receipt in receipts), default=0),
        heaviest_keys=heavy.most_common(_HEAVIEST_KEYS),
    )
