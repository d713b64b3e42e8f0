"""Each job's register: its JobSpec or Plan from before the submission is acknowledged, then its outcome."""

from functools import partial
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ringmr.data.encoding.blocks import checksum
from ringmr.errors import Conflict, NotFound
from ringmr.model.manifest import Manifest
from ringmr.model.plan import JobSpec, Plan, pieces_segment
from ringmr.model.reports import Dropped, JobStatus, JobSummary, Timeline
from ringmr.model.reuse import Resubmission
from ringmr.model.sinks import Target
from ringmr_node.cluster.tasks import quietly
from ringmr_node.engine.connectors import Connectors
from ringmr_node.engine.reuse.cache import Cache, leftover_key
from ringmr_node.store.registers.storage import Entry, Register
from ringmr_node.store.registers.updates import Update
from ringmr_node.store.store import Store

SPACE = "job"
_SUBJOB_ROUNDS = 8
CHAIN_LENGTH_MAX = 500  # Of the subjobs that a compiler runs one after another. A longer job fails.


class JobHead(Struct, frozen=True):
    summary: JobSummary
    request: int  # A digest of the submission, so that an idempotency key cannot be reused for another.
    reused: list[str] = []  # The segments of other jobs in which its unnamed result has blocks.

    def is_for(self, request: int) -> bool:
        if request != self.request:
            raise Conflict("the Idempotency-Key was already used for another job")
        return True


class Outcome(Struct, frozen=True):
    status: JobStatus
    result: Manifest | None
    log: str
    timeline: Timeline = msgspec.field(default_factory=Timeline)
    code: bytes = b""  # Kept if the job did not finish, to replay or resume it.
    replay: bytes = b""  # The failing task, cut down to the failing record.
    attached: list[str] = []  # The segments of the attachments that a replay needs.
    resubmission: Resubmission | None = None
    profile: str = ""  # Folded.

    def of(self, job: JobSpec | Plan | None) -> "Outcome":
        """With what `resume` needs, if the job did not finish."""
        if self.result or not (job and job.options.resubmission):
            return self
        status = replace(self.status, resumable=True)
        return replace(self, status=status, code=job.code, resubmission=job.options.resubmission)

    def failed(self, error: Exception) -> "Outcome":
        """For a job whose tasks are done, but whose output cannot be committed."""
        return replace(self, status=replace(self.status, state="failed", error=str(error)), result=None)


class Body(Struct, frozen=True):
    job: JobSpec | Plan | None = None  # Dropped when the job ends, and with it the hold on its input.
    outcome: Outcome | None = None  # With both, the sink is still to commit or to abort.
    generation: int = 0  # The version that the sink gave the output.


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


def subjobs_of(job: JobSpec | Plan) -> list[str]:
    """The ids under which its planning may run a subjob."""
    return _input_subjobs_of(job) + chain_of(job)


def chain_of(job: JobSpec | Plan) -> list[str]:
    """The ids of the subjobs that its compiler may run, each once the one before it is done."""
    if isinstance(job, Plan) or job.graph:
        return []
    return [f"{checksum(f'{job.id}/chain/{at}'.encode()):016x}" for at in range(CHAIN_LENGTH_MAX)]


def _input_subjobs_of(job: JobSpec | Plan) -> list[str]:
    """One for each input, and several for files."""
    if isinstance(job, Plan):
        return []
    return [
        subjob_of(job, at, round)
        for at, given in enumerate(job.inputs)
        if not job.graph or (given.files and given.files.pending)
        for round in range(_SUBJOB_ROUNDS if given.files else 1)
    ]


def subjob_of(job: JobSpec, input: int, round: int) -> str:
    assert round < _SUBJOB_ROUNDS
    name = f"{job.id}/{input}/{round}" if round else f"{job.id}/{input}"
    return f"{checksum(name.encode()):016x}"


def _unfinished(head: JobHead, job: JobSpec | Plan) -> Entry:
    """A result's segment has its job's id, so this also keeps the results that are yet to come."""
    assert head.summary.state == "running" and head.summary.id == job.id
    return _encoded(head, Body(job), [job.id, pieces_segment(job.id), *job.awaited, *job.segments])


async def is_running(store: Store, job: str) -> bool:
    entry = await store.registers.read(SPACE, job)
    return entry is not None and head_of(entry.head).summary.state == "running"


class JobStore:
    def __init__(self, store: Store, cache: Cache, connectors: Connectors) -> None:
        self._cache = cache
        self._sinks = connectors.sinks
        self._store = store
        self._registers = store.registers

    async def read(self, job: str) -> StoredJob | None:
        return _decoded(await self._registers.read(SPACE, job))

    async def heads(self) -> list[JobHead]:
        return list(map(head_of, (await self._registers.heads(SPACE)).values()))

    async def summaries(self) -> list[JobSummary]:
        return sorted((head.summary for head in await self.heads()), key=lambda summary: -summary.submitted)

    async def create(self, head: JobHead, job: JobSpec | Plan) -> bool:
        """False if an earlier send of the same request came first."""
        entry = _unfinished(head, job)
        stored = await self._registers.update(
            SPACE, job.id, lambda register: register.entry if register.version else entry
        )
        return stored is not None and head_of(stored.head).is_for(head.request) and stored == entry

    async def settle_plan(self, plan: Plan) -> bool:
        """Put a Plan in the place of its JobSpec. False if another node came first, or the job has ended."""

        def change(register: Register) -> Entry | None:
            found = _decoded(register.entry)
            if found and isinstance(found.body.job, JobSpec) and not found.body.outcome:
                return _unfinished(found.head, plan)
            return register.entry

        stored = await self._registers.update(SPACE, plan.id, change)
        return stored is not None and stored.body == msgspec.msgpack.encode(Body(plan))

    async def is_orphan(self, job: JobSpec | Plan) -> bool:
        """Whether it is a subjob whose parent has been planned, or has ended."""
        if job.options.parent is None:
            return False
        parent = await self.read(job.options.parent)
        return not (parent and isinstance(parent.body.job, JobSpec))

    async def delete_subjobs(self, job: JobSpec | Plan) -> None:
        """Once `job` is planned or has ended. A subjob that still runs then is deleted at its own end."""
        for subjob in [job.id] if await self.is_orphan(job) else _input_subjobs_of(job):
            await quietly(self.delete(subjob))
        for subjob in chain_of(job):
            if await self.read(subjob) is None:
                break
            await quietly(self.delete(subjob))

    async def conclude(self, job: str, outcome: Outcome | None, if_unplanned: bool = False) -> Outcome | None:
        """The outcome as it was stored, if it came first. Whoever finds one uncommitted commits it."""

        def decide(register: Register) -> Entry | None:
            found = _decoded(register.entry)
            if not (found and register.entry and outcome) or found.head.summary.state != "running":
                return register.entry
            if found.body.outcome or (isinstance(found.body.job, Plan) and if_unplanned):
                return register.entry
            is_outside = found.body.job and found.body.job.options.target.is_outside
            if is_outside or (outcome.result and found.head.summary.out):
                return _encoded(found.head, replace(found.body, outcome=outcome), register.entry.segments)
            return _closed(found.head, Body(None, outcome.of(found.body.job)))

        def close(final: Body, register: Register) -> Entry | None:
            found = _decoded(register.entry)
            if not (found and found.body.job and final.outcome):
                return register.entry
            return _closed(found.head, replace(final, outcome=final.outcome.of(found.body.job)))

        decided = _decoded(await self._registers.update(SPACE, job, decide))
        if decided and decided.body.job and decided.body.outcome:
            final = await self._commit(job, decided.body.job.options.target, decided.body.outcome)
            decided = _decoded(await self._registers.update(SPACE, job, partial(close, final)))
        stands = decided and decided.body.outcome
        return stands if outcome and stands and stands.status.ended == outcome.status.ended else None

    async def _commit(self, job: str, target: Target, outcome: Outcome) -> Body:
        """A job is done only if its output has been under its name. Otherwise it has failed."""
        assert target.out
        if outcome.result is None:
            await self._sinks[target.connector].abort(job, target)
            return Body(None, outcome)
        try:
            version = await self._sinks[target.connector].commit(job, target, outcome.result)
            # What was committed outside the ring is of no more use to it.
            return Body(
                None, replace(outcome, result=Manifest("")) if target.is_outside else outcome, version
            )
        except Conflict as error:
            return Body(None, outcome.failed(error))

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
            if (state := head_of(register.entry.head).summary.state) == "running":
                raise Conflict(f"job {job} is still running")
            states.add(state)
            return None

        states = set[str]()
        await self._registers.update(SPACE, job, change)
        if states != {"done"}:
            await quietly(self._cache.delete([leftover_key(job)]))
        self._store.leases.release()


def _closed(head: JobHead, body: Body) -> Entry:
    outcome = body.outcome
    assert outcome and outcome.status.state != "running" and body.job is None
    assert (outcome.result is not None) == (outcome.status.state == "done")
    # A named output is kept by its name alone, so that removing the name frees the disk.
    kept = outcome.result if outcome.result and not head.summary.out else Manifest("")
    status = replace(outcome.status, result_bytes=kept.size)
    summary = replace(head.summary, state=status.state, ended=status.ended, result_bytes=kept.size)
    body = replace(body, outcome=replace(outcome, status=status))
    reused = [segment for segment in kept.segments if segment != summary.id]
    return _encoded(replace(head, summary=summary, reused=reused), body, kept.segments + outcome.attached)


def _without_result(why: Dropped, register: Register) -> Entry | None:
    found = _decoded(register.entry)
    if not (found and found.body.outcome and found.body.outcome.result) or found.head.summary.out:
        return register.entry
    summary = replace(found.head.summary, result_bytes=0, result_dropped=why)
    status = replace(found.body.outcome.status, result_bytes=0, result_dropped=why)
    outcome = replace(found.body.outcome, status=status, result=None)
    return _encoded(replace(found.head, summary=summary), replace(found.body, outcome=outcome), [])
