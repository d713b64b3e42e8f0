"""A job's status, counters and log, from its chosen receipts. A large job's are added up in turns."""

from collections import Counter
from operator import attrgetter
from statistics import median

from msgspec.structs import replace

from ringmr.model.plan import Plan
from ringmr.model.reports import Failure, JobState, JobStatus, JobSummary, StageStatus
from ringmr_node.cluster.view import View
from ringmr_node.engine.decisions.facts import Receipt
from ringmr_node.engine.decisions.progress import Progress, place_of_bad
from ringmr_node.engine.decisions.resources import unmet
from ringmr_node.engine.job_store import Outcome
from ringmr_node.engine.reports.results import result_of, share_done
from ringmr_node.engine.reports.turns import in_turns, sorted_in_turns

LOG_LENGTH_MAX = 1 << 20  # The rest of a longer log is left out.
_HEAVIEST_KEYS = 5
_HEAVY_KEYS_MAX = 5000  # Past this many in a stage, all but the heaviest tenth are dropped.
_MEDIAN_SAMPLE = 5000  # Of more tasks than this, the median is that of a sample.


class _Totals:
    """What a job's tasks counted, printed and set aside. It takes their receipts in input order."""

    def __init__(self, plan: Plan) -> None:
        self.counters: dict[str, int | float] = {}
        self.bad_records: list[Failure] = []
        self.updates: list[bytes] = []
        self._plan = plan
        self._damaged: set[object] = set()
        self._logs: list[str] = []
        self._log_length = 0

    def add(self, receipt: Receipt) -> None:
        for name, amount in receipt.counters.items():
            self.counters[name] = self.counters.get(name, 0) + amount
        if receipt.log and self._log_length <= LOG_LENGTH_MAX:
            self._logs.append(receipt.log)
            self._log_length += len(receipt.log)
        if receipt.updates:
            self.updates.append(receipt.updates)
        for bad in receipt.bad_records:
            place = place_of_bad(self._plan, receipt.task, bad)
            if bad.raised or place not in self._damaged:
                self.bad_records.append(bad)
            if place[1] < 0 and not bad.raised:
                self._damaged.add(place)

    @property
    def log(self) -> str:
        text = "".join(self._logs)
        return text[:LOG_LENGTH_MAX] + "\n[... output left out ...]\n" if len(text) > LOG_LENGTH_MAX else text


async def report_of(
    progress: Progress, view: View, summary: JobSummary, state: JobState, unfinished_log: str = ""
) -> Outcome:
    """Of the facts known when it begins."""
    chosen = [list(stage.chosen.values()) if stage else [] for stage in progress.stages]
    attempts = list(progress.running.by_id.values()) if state == "running" else []
    status, failure = _outline(progress, view, summary, state), progress.failure
    result = result_of(progress) if state == "done" else None

    running, totals, stages = Counter[int](), _Totals(progress.plan), []
    async for starts in in_turns(attempts):
        running.update(each.task.stage for each in starts if view.is_running(each.node, each.boot))
    for index, receipts in enumerate(chosen):
        stages.append(await _with_totals(replace(status.stages[index], running=running[index]), receipts))
        async for batch in sorted_in_turns(receipts, attrgetter("task")):
            for receipt in batch:
                totals.add(receipt)
    counters, bad_records, options = totals.counters, totals.bad_records, progress.plan.options
    if bad_records:
        counters["bad_records"] = counters.get("bad_records", 0) + len(bad_records)
    status = replace(
        status,
        stages=stages,
        updates=totals.updates if state == "done" else [],
        bad_records=bad_records[: options.max_bad_records + options.max_errors] if state != "running" else [],
        counters={name: n if abs(n) < 1 << 63 else float(n) for name, n in sorted(counters.items())},
    )
    return Outcome(status, result, totals.log + unfinished_log + (failure.log if failure else ""))


def _outline(progress: Progress, view: View, summary: JobSummary, state: JobState) -> JobStatus:
    """All that needs no look at each task."""
    failure = progress.failure if state == "failed" and progress.failure else Failure("")
    if state == "cancelled" and progress.cancelled:
        failure = Failure(progress.cancelled.reason)
    return JobStatus(
        summary.id,
        summary.name,
        state,
        summary.submitted,
        out=summary.out,
        error=failure.message or None,
        columns=progress.plan.columns,
        resumes=progress.plan.options.resumes,
        waits_for=_awaited_node(progress, view) if state == "running" else None,
        traceback=failure.traceback,
        file=failure.file,
        line=failure.line,
        record=failure.record,
        is_null=failure.is_null,
        replayable=bool(failure.replay) and not progress.plan.environment.shared,
        stages=[_stage_outline(progress, index) for index in range(len(progress.stages))],
    )


def _awaited_node(progress: Progress, view: View) -> str | None:
    stages = zip(progress.plan.stages, progress.stages, strict=True)
    return unmet(view, (planned.demand for planned, stage in stages if stage and stage.open))


def _changed(progress: Progress, index: int) -> list[str]:
    if (reuse := progress.plan.reuse) is None:
        return []
    stage, changed = progress.stages[index], reuse.stages[index].changed
    if changed or not stage or not (stage.open or not all(each.made_by for each in stage.chosen.values())):
        return changed
    return ["some output that it was to reuse is gone, or came from such output"]


def _stage_outline(progress: Progress, index: int) -> StageStatus:
    stage = progress.stages[index]
    return StageStatus(
        name=progress.plan.stages[index].name,
        tasks=len(stage.open) + len(stage.chosen) if stage else progress.plan.width(index),
        done=len(stage.chosen) if stage else 0,
        running=0,
        reruns=progress.reruns[index],
        progress=share_done(progress, index),
        seconds=0.0,
        longest_seconds=0.0,
        input_bytes=0,
        local_bytes=0,
        output_bytes=0,
        nodes={},
        changed=_changed(progress, index),
    )


async def _with_totals(stage: StageStatus, receipts: list[Receipt]) -> StageStatus:
    heavy, nodes = Counter[str](), Counter[str]()
    async for batch in in_turns(receipts):
        stage = _plus(stage, batch)
        nodes.update(receipt.node for receipt in batch if not receipt.made_by)
        for keys in filter(None, (receipt.heavy for receipt in batch)):
            heavy.update(keys)
        if len(heavy) > _HEAVY_KEYS_MAX:
            heavy = Counter(dict(heavy.most_common(_HEAVY_KEYS_MAX // 10)))
    sample = [each for each in receipts[:: 1 + len(receipts) // _MEDIAN_SAMPLE] if not each.made_by]
    return replace(
        stage,
        nodes=dict(nodes),
        median_seconds=median([receipt.seconds for receipt in sample] or [0.0]),
        heaviest_keys=heavy.most_common(_HEAVIEST_KEYS),
    )


def _plus(stage: StageStatus, receipts: list[Receipt]) -> StageStatus:
    seconds = [each.seconds for each in receipts if not each.made_by]
    return replace(
        stage,
        seconds=stage.seconds + sum(seconds),
        longest_seconds=max([stage.longest_seconds, *seconds]),
        reused=stage.reused + len(receipts) - len(seconds),
        saved_seconds=stage.saved_seconds + sum(each.seconds for each in receipts if each.made_by),
        input_bytes=stage.input_bytes + sum(each.input_bytes for each in receipts),
        local_bytes=stage.local_bytes + sum(each.local_bytes for each in receipts),
        output_bytes=stage.output_bytes + sum(each.output_bytes for each in receipts),
        largest_input_bytes=max(stage.largest_input_bytes, *(each.input_bytes for each in receipts)),
    )
