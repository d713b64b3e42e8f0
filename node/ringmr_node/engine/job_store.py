"""Job registers: the Plan from before the submission is acknowledged, and then the one agreed outcome."""

from functools import partial
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ringmr.errors import Conflict, NotFound
from ringmr.model.manifest import Manifest
from ringmr.model.plan import Plan
from ringmr.model.reports import Dropped, JobStatus, JobSummary, Timeline
from ringmr_node.store.registers.storage import Entry, Register
from ringmr_node.store.registers.updates import Update
from ringmr_node.store.store import Store

SPACE = "job"


class JobHead(Struct, frozen=True):
    summary: JobSummary
    request: int  # A digest of the submission, so that an idempotency key cannot be reused for another.
    base: int | None = None  # If given, the only generation of the named dataset that the job may replace.

    def is_for(self, request: int) -> bool:
        if request != self.request:
            raise Conflict("the Idempotency-Key was already used for another job")
        return True


class Outcome(Struct, frozen=True):
    status: JobStatus
    result: Manifest | None
    log: str
    timeline: Timeline = msgspec.field(default_factory=Timeline)
    code: bytes = b""  # Kept if the job failed, to replay it.
    replay: bytes = b""  # The failing task, cut down to the failing register.


class Body(Struct, frozen=True):
    plan: Plan | None  # Dropped when the job ends, and with it the hold on its input.
    outcome: Outcome | None = None  # With both, the output's name is still to be published.
    generation: int = 0  # Of the named output.


class StoredJob(NamedTuple):
    head: JobHead
    body: Body


def head_of(data: bytes) -> JobHead:
    return msgspec.msgpack.decode(data, type=JobHead)


def _decoded(entry: Entry | None) -> StoredJob | None:
    return StoredJob(head_of(entry.head), msgspec.msgpack.decode(entry.body, type=Body)) if entry else None


def _encoded(head: JobHead, body: Body, segments: list[str]) -> Entry:
    return Entry(msgspec.msgpack.encode(head), msgspec.msgpack.encode(body), segments)


def result_in(entry: Entry) -> Manifest | None:
    """The result that the register keeps, if it keeps one."""
    outcome = msgspec.msgpack.decode(entry.body, type=Body).outcome
    return outcome.result if outcome and entry.segments else None


def check_kept(status: JobStatus) -> None:
    if status.result_dropped == "evicted":
        raise NotFound(
            f"the result of job {status.id} was evicted to make room on a full disk; run the job again, "
            "and give its output a name to keep it"
        )
    if status.result_dropped == "delivered":
        raise NotFound(
            f"the result of job {status.id} was deleted once it had been delivered; to keep a result, "
            "use `submit`, `cache` or `save`"
        )


def no_such_job(job: str) -> NotFound:
    return NotFound(f"there is no job {job!r:.80}")


class JobStore:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._registers = store.registers

    async def read(self, job: str) -> StoredJob | None:
        return _decoded(await self._registers.read(SPACE, job))

    async def summaries(self) -> list[JobSummary]:
        heads = map(head_of, (await self._registers.heads(SPACE)).values())
        return sorted((head.summary for head in heads), key=lambda summary: -summary.submitted)

    async def create(self, head: JobHead, plan: Plan) -> bool:
        """False if an earlier send of the same request came first."""
        entry = _encoded(head, Body(plan), [plan.id, *plan.input_segments])
        stored = await self._registers.update(
            SPACE, plan.id, lambda register: register.entry if register.version else entry
        )
        return stored is not None and head_of(stored.head).is_for(head.request) and stored == entry

    async def settle_plan(self, plan: Plan) -> bool:
        """Give a job that waits its stages. False if another node came first, or the job has ended."""

        def change(register: Register) -> Entry | None:
            found = _decoded(register.entry)
            if found and found.body.plan and found.body.plan.waits:
                return _encoded(found.head, Body(plan), [plan.id, *plan.input_segments])
            return register.entry

        stored = await self._registers.update(SPACE, plan.id, change)
        return stored is not None and stored.body == msgspec.msgpack.encode(Body(plan))

    async def conclude(self, job: str, outcome: Outcome | None) -> JobStatus | None:
        """The job's final status, if this outcome came first. Whoever finds one unpublished publishes it."""

        def decide(register: Register) -> Entry | None:
            found = _decoded(register.entry)
            if not (found and register.entry and outcome) or found.body.outcome:
                return register.entry
            if outcome.result and found.head.summary.out:
                return _encoded(found.head, replace(found.body, outcome=outcome), register.entry.segments)
            return _closed(found, outcome)

        def close(final: Outcome, register: Register) -> Entry | None:
            found = _decoded(register.entry)
            return _closed(found, final) if found and found.body.plan else register.entry

        decided = _decoded(await self._registers.update(SPACE, job, decide))
        if decided and decided.body.plan and decided.body.outcome:
            final = await self._publish(decided.body.plan, decided.head.base, decided.body.outcome)
            decided = _decoded(await self._registers.update(SPACE, job, partial(close, final)))
        stands = decided and decided.body.outcome
        return stands.status if outcome and stands and stands.status.ended == outcome.status.ended else None

    async def _publish(self, plan: Plan, base: int | None, outcome: Outcome) -> Outcome:
        """A job is done only if its output has been under its name. Otherwise it has failed."""
        assert outcome.result
        try:
            if plan.output:
                await self._store.datasets.publish(plan.id, plan.output, base, outcome.result)
            elif into := plan.bucket_output:
                parts = (unit.bucket for stage in plan.stages for unit in stage.scan if unit.bucket)
                read = next((part.segment for part in parts if part.name == into.name), None)
                await self._store.buckets.catalog.publish(plan.id, into, read)
        except Conflict as error:
            status = replace(outcome.status, state="failed", error=str(error))
            return replace(outcome, status=status, result=None)
        return outcome

    async def drop_results(self, jobs: list[str], why: Dropped) -> list[str]:
        """Delete the unnamed results of those that are done, and say which. The rest of each job stays."""
        write, change = self._registers.new_id(), partial(_without_result, why)
        updates = [Update(job, write, change=change) for job in dict.fromkeys(jobs)]
        await self._registers.settle(SPACE, updates)
        self._store.leases.release()
        entries = {update.key: update.result().entry for update in updates}
        return [job for job, entry in entries.items() if entry and head_of(entry.head).summary.result_dropped]

    async def delete(self, job: str) -> None:
        def change(register: Register) -> Entry | None:
            if register.entry is None:
                raise no_such_job(job)
            if head_of(register.entry.head).summary.state == "running":
                raise Conflict(f"job {job} is still running")
            return None

        await self._registers.update(SPACE, job, change)
        self._store.leases.release()


def _closed(register: StoredJob, outcome: Outcome) -> Entry:
    plan, summary = register.body.plan, register.head.summary
    # A named output is kept by its name alone, so that removing the name frees the disk.
    kept = outcome.result if outcome.result and not summary.out else Manifest("")
    status = replace(outcome.status, result_bytes=kept.size)
    summary = replace(summary, state=status.state, ended=status.ended, result_bytes=kept.size)
    body = Body(None, replace(outcome, status=status), plan.output.generation if plan and plan.output else 0)
    return _encoded(replace(register.head, summary=summary), body, kept.segments)


def _without_result(why: Dropped, register: Register) -> Entry | None:
    found = _decoded(register.entry)
    if not (found and found.body.outcome and found.body.outcome.result) or found.head.summary.out:
        return register.entry
    summary = replace(found.head.summary, result_bytes=0, result_dropped=why)
    status = replace(found.body.outcome.status, result_bytes=0, result_dropped=why)
    outcome = replace(found.body.outcome, status=status, result=None)
    return _encoded(replace(found.head, summary=summary), replace(found.body, outcome=outcome), [])
