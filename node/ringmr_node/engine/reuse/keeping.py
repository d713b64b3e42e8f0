"""Storing what a job leaves for later ones. It comes before the outcome, so whoever sees that finds it."""

from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from ringmr.errors import DiskFull
from ringmr.model.attachments import segments_attached
from ringmr.model.graph import Environment
from ringmr.model.plan import JobSpec, Plan, Stage
from ringmr.model.reports import JobStatus
from ringmr.model.sinks import ResultTarget
from ringmr.trust.sealing import Secrets
from ringmr_node.engine.decisions.progress import Progress
from ringmr_node.engine.reuse import changes
from ringmr_node.engine.reuse.cache import Cache, CacheHead, body_of, entry_of, leftover_key
from ringmr_node.engine.reuse.identity import (
    by_bytes,
    hashed,
    identified,
    obstacle_in,
    readings_of,
    surroundings_of,
)
from ringmr_node.engine.reuse.records import KeptStage, Leftover, LeftStage, kept_of, merged
from ringmr_node.store.registers.storage import Entry, Register
from ringmr_node.store.registers.updates import Change

_WORTH_RESUMING_SECONDS = 0.5  # Of finished tasks. With less, and no whole stage, an error does not offer it.


def stage_key(identity: str, stage: Stage, basis: int) -> str:
    """A scan's register must be found before its basis is known, since it says how to divide the input."""
    return f"stage/{identity}" if stage.scan else f"stage/{identity}/{basis:x}"


async def keep(
    cache: Cache, secrets: Secrets, job: JobSpec | Plan, progress: Progress | None, status: JobStatus
) -> JobStatus:
    """Gives the status with what it should say about resuming."""
    now, is_resumable = status.ended or 0.0, status.state != "done" and job.options.resubmission is not None
    writes = _for_reuse(progress, secrets, now) if progress and progress.plan.reuse else []
    if is_resumable:
        status = replace(status, advice=_advice(progress) if progress else "")
        writes += _for_resuming(job, progress, secrets, now)
    if writes:
        with suppress(DiskFull):
            await cache.change(writes)
    return status


def _kept(progress: Progress, index: int, readings: dict[int, int], now: float) -> KeptStage:
    plan = progress.plan
    classes = own = plan.reuse.classes if plan.reuse else {}
    if plan.stages[index].slots:  # Pieces may be handed on unopened, but a result is written anew.
        classes = own | {old: own[id] for old, id in plan.environment.aliases if id in own}
    return kept_of(progress, index, readings, classes, now)


def _for_reuse(progress: Progress, secrets: Secrets, now: float) -> list[tuple[str, Change]]:
    plan, writes = progress.plan, list[tuple[str, Change]]()
    assert plan.reuse
    readings, has_lost = readings_of(plan, secrets), bool(progress.lost)
    for index, (reuse, stage) in enumerate(zip(plan.reuse.stages, progress.stages, strict=True)):
        if stage and stage.chosen and reuse.identity and (has_lost or not reuse.is_current):
            key = stage_key(reuse.identity, plan.stages[index], stage.basis)
            writes.append((key, partial(_with_stage, _kept(progress, index, readings, now), now)))
    if writes and plan.reuse.outline:
        writes.append((plan.reuse.outline[0], partial(_with_outline, plan.reuse.outline[1], now)))
    return writes


def _with_stage(new: KeptStage, now: float, register: Register) -> Entry:
    kept = merged(new, body_of(register.entry, KeptStage) or KeptStage(), now)
    return entry_of(kept, CacheHead(now, kept.size, kept.segments))


def _with_outline(sealed: bytes, now: float, register: Register) -> Entry:
    return entry_of(
        changes.with_run(sealed, body_of(register.entry, list[bytes]) or []), CacheHead(now, 0, [])
    )


def _for_resuming(
    job: JobSpec | Plan, progress: Progress | None, secrets: Secrets, now: float
) -> list[tuple[str, Change]]:
    assert job.options.resubmission
    graph = job if isinstance(job, Plan) else job.graph
    environment = replace(graph.environment, variables=b"") if graph else Environment()
    surroundings = surroundings_of(progress.plan, secrets) if progress else {}
    stages = _left_stages(progress, surroundings, secrets, now) if progress else []
    segments = {*job.options.resubmission.segments, *segments_attached(environment.attachments)}
    if not (stages or segments):
        return []
    segments.update(*(each.kept.segments for each in stages))
    size = sum(each.kept.size for each in stages if not each.is_cached) + job.options.resubmission.size
    entry = entry_of(Leftover(stages, environment, surroundings), CacheHead(now, size, sorted(segments)))
    return [(leftover_key(job.id), lambda register: entry)]


def _left_stages(
    progress: Progress, surroundings: dict[str, str], secrets: Secrets, now: float
) -> list[LeftStage]:
    """Empty if none has any output."""
    plan, found = progress.plan, []
    readings, code = readings_of(plan, secrets), hashed(plan.code)
    for index, stage in enumerate(plan.stages):
        is_cached = bool(plan.reuse and plan.reuse.stages[index].identity)
        kept = _kept(progress, index, readings, now) if _can_keep(progress, index) else KeptStage()
        # Without code, operators say all by themselves, and may hold sealed credentials.
        bare = replace(stage, scan=[], bands=[], output=stage.output._replace(target=ResultTarget()))
        identity = identified(stage, by_bytes(code, stage), surroundings).digest
        found.append(LeftStage(identity, bare if plan.code else None, kept, is_cached))
    return found if any(each.kept.units for each in found) else []


def _can_keep(progress: Progress, index: int) -> bool:
    stage = progress.stages[index]
    return bool(stage and stage.chosen) and not obstacle_in(progress.plan.stages[index])


def _advice(progress: Progress) -> str:
    plan, seconds, tasks, has_whole_stage = progress.plan, 0.0, 0, False
    blocked = set[int]()
    for index, stage in enumerate(progress.stages):
        if not (stage and _can_keep(progress, index) and blocked.isdisjoint(plan.stages[index].upstream)):
            blocked.add(index)
            continue
        seconds += sum(receipt.seconds for receipt in stage.chosen.values())
        tasks += len(stage.chosen)
        has_whole_stage |= stage.output is not None
    if not has_whole_stage and seconds < _WORTH_RESUMING_SECONDS:
        return ""
    kept = "1 finished task is" if tasks == 1 else f"{tasks:,} finished tasks are"
    return (
        f"{kept} kept. To run only the rest: `ringmr resume {plan.id}`, or "
        f"`ring.job({plan.id!r}).resume()`. Either can be given mended Python or SQL."
    )
