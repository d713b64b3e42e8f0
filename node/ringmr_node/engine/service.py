"""What clients do with jobs, on any node: submit, watch, read, cancel and delete."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from msgspec.structs import asdict, replace

from ringmr.errors import BadInput, Busy, Conflict, NotFound, Unavailable
from ringmr.model.graph import Graph
from ringmr.model.limits import BODY_BYTES_MAX, UNFINISHED_JOBS_MAX, UNFINISHED_MEMORY_SHARE
from ringmr.model.manifest import Manifest
from ringmr.model.plan import JobSpec, Plan
from ringmr.model.profiles import Profile
from ringmr.model.reports import Finished, JobStatus, JobSummary, Timeline
from ringmr.model.sinks import connector_for
from ringmr_node.cluster.ring import Ring
from ringmr_node.cluster.tasks import now
from ringmr_node.engine.attachments import check_stored
from ringmr_node.engine.connectors import Connectors
from ringmr_node.engine.decisions.resources import unmet
from ringmr_node.engine.decisions.validation import check_plan
from ringmr_node.engine.engine import Engine
from ringmr_node.engine.job import Job
from ringmr_node.engine.job_store import Body, JobHead, Outcome, check_kept, no_such_job, subjobs_of
from ringmr_node.engine.lifecycle import UNPLANNED, Event, Phase
from ringmr_node.engine.reports.estimate import share_of_work
from ringmr_node.engine.reports.profile import profile_of
from ringmr_node.engine.reports.results import state_of
from ringmr_node.engine.reports.status import report_of
from ringmr_node.engine.reports.timeline import timeline_of
from ringmr_node.engine.reports.unfinished import log_of, traces_of
from ringmr_node.engine.reuse.identity import Fingerprinter
from ringmr_node.engine.reuse.lookup import Lookup
from ringmr_node.engine.tracked import Tracked
from ringmr_node.planner.planner import Draft, plan_of
from ringmr_node.planner.sizing import Capacity
from ringmr_node.store.store import Store
from ringmr_node.worker.protocol import Trace

_SOON_SECONDS = 0.1  # For so long, a client that waits for a job does not have the id to cancel it by.
_CANCEL_SECONDS = 15.0
# A running job's status or timeline is reused for so many times as long as it took to build, up to a limit.
_REUSE_FACTOR = 20
_REUSE_SECONDS_MAX = 15.0


class JobService:
    def __init__(self, ring: Ring, store: Store, engine: Engine, connectors: Connectors, memory: int) -> None:
        self._ring = ring
        self.memory = memory  # This node's budget.
        self._sinks = connectors.sinks
        self._store = store
        self._engine = engine
        self._code_bytes_max = max(2 * BODY_BYTES_MAX, int(memory * UNFINISHED_MEMORY_SHARE))
        self._accepting: dict[object, JobSpec] = {}
        self.fingerprinters: dict[str, Fingerprinter] = {}  # By runtime. Other jobs reuse nothing.

    @property
    def capacity(self) -> Capacity:
        return Capacity(max(1, len(self._ring.view.staying)), self._ring.view.workers)

    @asynccontextmanager
    async def unless_resent(self, job: str, request: int) -> AsyncIterator[None]:
        """Since a job was first sent, its input may have been removed or its output's name taken."""
        try:
            yield
        except (NotFound, Conflict):
            if not await self._was_submitted(job, request):
                raise

    async def _was_submitted(self, job: str, request: int) -> bool:
        register = await self._engine.job_store.read(job)
        return register is not None and register.head.is_for(request)

    def planned(self, spec: JobSpec, graph: Graph) -> Plan:
        """For the nodes that are live now."""
        view = self._ring.view
        members = list(dict.fromkeys(view.clockwise(view.partition_of(spec.id)) + view.staying)) or [view.me]
        plan = plan_of(spec, graph, self.capacity)
        plan = replace(plan, members=members, zones=list(map(view.zone_of, members)))
        check_plan(plan, view.partitions)
        return plan

    async def with_kept(self, plan: Plan, spec: JobSpec, graph: Graph) -> Plan:
        """With the output of earlier jobs that fits it, if it asks for that."""
        resumed, fingerprinter = spec.options.resumes, self.fingerprinters.get(graph.runtime)
        if not (fingerprinter and (resumed or spec.options.reuse)):
            return plan
        old_code = (await self.resumable(resumed)).code if resumed else b""
        lookup = Lookup(
            self._engine.cache, self._engine.secrets, fingerprinter, spec, plan, self._ring.wall()
        )
        plan = await lookup.plan(Draft(spec, graph, self.capacity), old_code)
        check_plan(plan, self._ring.view.partitions)
        return plan

    async def resumable(self, name: str) -> Outcome:
        """The outcome of a job that can be resumed."""
        outcome = await self.outcome(name)
        if outcome.status.state == "running":  # The caller may have heard of its end from another node.
            await self._engine.follow_register(name)
            outcome = await self.outcome(name)
        if (state := outcome.status.state) in ("running", "done"):
            raise Conflict(f"job {name} is {state}; only a job that failed or was cancelled can be resumed")
        if not outcome.status.stored:
            raise Unavailable(f"the end of job {name} is not stored yet, since the ring has no majority")
        if outcome.resubmission is None:
            raise Conflict(f"job {name} cannot be resumed: only Python, SQL and streaming jobs can")
        return outcome

    async def submit(self, spec: JobSpec, name: str, request: int) -> None:
        """Returns once the job can outlive this node. A resend of the same `request` changes nothing."""
        if not spec.options.parent and (refusal := self._refusal(spec)):
            if await self._was_submitted(spec.id, request):
                return
            raise Busy(f"{refusal}; wait for some to end, or cancel some")
        self._accepting[key := object()] = spec
        try:
            with self._store.leases.holding(spec.segments):
                await self._accept(spec, name, request)
        finally:
            del self._accepting[key]

    def _refusal(self, spec: JobSpec) -> str | None:
        """Every node keeps every unfinished job's code in memory."""
        unfinished: list[JobSpec | Plan] = [*self._engine.unfinished(), *self._accepting.values(), spec]
        jobs = {each.id: each for each in unfinished}
        if len(jobs) > UNFINISHED_JOBS_MAX:
            return f"the ring has {UNFINISHED_JOBS_MAX:,} unfinished jobs, which is its limit"
        if sum(len(each.code) for each in jobs.values()) > self._code_bytes_max:
            return (
                f"the code and files of the unfinished jobs would exceed {self._code_bytes_max >> 20} MiB, "
                "which is the limit for this node's --memory"
            )
        return None

    async def _accept(self, spec: JobSpec, name: str, request: int) -> None:
        # Even if the job must wait, so that what is wrong with it is refused now.
        plan = spec.graph and self.planned(spec, spec.graph)
        if plan:
            if lacking := unmet(self._ring.view, (stage.demand for stage in plan.stages)):
                raise BadInput(
                    f"the job needs {lacking}. A node has a CPU for each of its --workers, and its --gpus"
                )
            await check_stored(plan.environment.attachments, self._store)
        is_final = plan and plan.environment.is_resolved and spec.is_ready
        if plan and spec.graph and is_final:
            plan = await self.with_kept(plan, spec, spec.graph)
        target = await self._sinks[spec.options.target.connector].reserve(spec.id, spec.options.target)
        job: JobSpec | Plan = replace(spec, planners=[self._ring.me])
        if plan and is_final:
            job = plan  # One write then does for both.
        job = replace(job, options=replace(spec.options, target=target))
        summary = JobSummary(spec.id, name, "running", self._ring.wall(), out=target.out)
        if await self._engine.job_store.create(JobHead(summary, request), job):
            self._engine.counters.accepted(summary)
            self._engine.launch(summary, job)

    async def finished_soon(self, name: str) -> Finished | None:
        """If the job ends in a moment, and the news of its stored outcome has its result."""
        if (tracked := self._engine.tracked.get(name)) is None:
            return None
        await self._until_answerable(tracked, now() + _SOON_SECONDS)
        return tracked.finished

    async def _find(self, name: str, wait: float = 0) -> Job | Body:
        """The job if it still runs here after `wait` seconds, else what is stored of it."""
        deadline = now() + wait
        for _ in range(4):
            if (tracked := self._engine.tracked.get(name)) and tracked.stored:
                await self._until_answerable(tracked, deadline)
                if tracked.life.phase in UNPLANNED:
                    return Body(None, self._waiting(tracked.stored.summary, tracked.stored.job))
                if tracked.job and tracked.life.phase is not Phase.ENDED:
                    return tracked.job
            if (found := await self._engine.job_store.read(name)) is None:
                raise no_such_job(name)
            if found.head.summary.state != "running":
                return found.body
            await self._engine.follow_register(name)
        raise Unavailable(f"job {name} is just ending; ask again")

    def awaited_by(self, job: JobSpec | Plan) -> list[JobSummary]:
        """The unfinished jobs that must end before this one can be planned."""
        found = map(self._engine.tracked.get, [*job.awaited, *subjobs_of(job)])
        return [each.stored.summary for each in found if each and each.stored]

    def _waiting(self, summary: JobSummary, job: JobSpec | Plan) -> Outcome:
        awaited = self.awaited_by(job)
        status = JobStatus(
            **asdict(summary),
            progress=0.0,
            waits_for=", ".join(f"job {each.id} ({each.name})" for each in awaited) or None,
            awaited=[each.id for each in awaited],
        )
        return Outcome(status, None, "", Timeline(max(0.0, self._ring.wall() - summary.submitted)))

    def running(self) -> list[JobSummary]:
        """Newest first. Every node knows them, so this needs no majority."""
        summaries = [each.stored.summary for each in self._engine.tracked.values() if each.stored]
        return sorted(summaries, key=lambda summary: -summary.submitted)

    async def progress(self, job: Job) -> float:
        """From 0 to 1."""
        share = (await self._outcome(job)).status.progress if job.progress.receipts else 0.0
        return 1.0 if share is None else share

    async def _until_answerable(self, tracked: Tracked, deadline: float) -> None:
        if self._ring.agreement.has_majority:
            self._engine.handle(tracked, Event.MAJORITY_BACK)
        with suppress(TimeoutError):
            async with asyncio.timeout_at(deadline):
                while tracked.life.phase not in (Phase.UNSTORED, Phase.ENDED) and now() < deadline:
                    await tracked.changed.wait()

    def _serves_unstored(self, job: Job) -> bool:
        """Once the majority is back, it may turn out to have stored another result."""
        return job.life.phase is Phase.UNSTORED and not self._ring.agreement.has_majority

    async def _outcome(self, found: Job | Body) -> Outcome:
        if isinstance(found, Body):
            assert found.outcome
            return found.outcome
        if self._serves_unstored(found):
            return await report_of(found.progress, self._ring.view, found.summary, state_of(found.progress))
        found.so_far = found.so_far or self._ring.supervisor.spawn(self._build_so_far(found))
        return await asyncio.shield(found.so_far)

    async def _build_so_far(self, job: Job) -> Outcome:
        began = self._ring.wall()
        so_far = await report_of(job.progress, self._ring.view, job.summary, "running")
        busy = [0.0] * len(job.plan.stages)
        for each in job.progress.running.by_id.values():
            if self._ring.view.is_running(each.node, each.boot):
                busy[each.task.stage] += max(0.0, began - each.at)
        share = share_of_work(job.plan.stages, so_far.status.stages, busy)
        self._expire(job, "so_far", began)
        return replace(so_far, status=replace(so_far.status, progress=round(share, 4)))

    def _expire(self, job: Job, report: str, began: float) -> None:
        """By the wall clock, since the loop's own stands still within an iteration."""
        seconds = min(_REUSE_SECONDS_MAX, _REUSE_FACTOR * (self._ring.wall() - began))
        asyncio.get_running_loop().call_later(seconds, setattr, job, report, None)

    async def outcome(self, name: str, wait: float = 0) -> Outcome:
        """Or, for a job that is running, how far it has come."""
        return await self._outcome(await self._find(name, wait))

    async def _traces(self, job: Job) -> list[Trace]:
        nodes = sorted({each.node for each in job.progress.running.by_id.values()})
        return await traces_of(
            job.progress, self._ring.network, self._ring.view.up if job.progress.decided else nodes
        )

    async def log(self, name: str) -> str:
        """That of the finished tasks, and then what the others have printed so far."""
        found = await self._find(name)
        finished = (await self._outcome(found)).log
        if isinstance(found, Body) or found.progress.complete:
            return finished
        return finished + log_of(await self._traces(found))

    async def profile(self, name: str) -> Profile:
        if isinstance(job := await self._find(name), Body):
            return Profile.of((await self._outcome(job)).profile)
        return Profile.of(await profile_of(job.progress, await self._traces(job)))

    async def version(self, name: str) -> int:
        """What the sink gave the output of a job that is done."""
        found = await self._find(name)
        return found.generation if isinstance(found, Body) else 0

    async def timeline(self, name: str) -> Timeline:
        if isinstance(job := await self._find(name), Body):
            return (await self._outcome(job)).timeline
        job.timeline = job.timeline or self._ring.supervisor.spawn(self._build_timeline(job))
        return await asyncio.shield(job.timeline)

    async def _build_timeline(self, job: Job) -> Timeline:
        began = self._ring.wall()
        timeline = await timeline_of(job, self._ring.view, began)
        self._expire(job, "timeline", began)
        return timeline

    async def result(self, name: str, wait: float = 0, *, compact: bool = False) -> Manifest:
        """A `compact` one may have indirect blocks."""
        found = await self._find(name, wait)
        if (await self._outcome(found)).status.state == "running":
            # The caller may have heard of its end from another node, before this one did.
            await self._engine.follow_register(name)
            found = await self._find(name)
        outcome = await self._outcome(found)
        status = outcome.status
        check_kept(status)
        if outcome.result is None:
            detail = f": {status.error}" if status.error else ""
            detail += f"\n{status.advice}" if status.advice else ""
            raise Conflict(f"job {name} has no result, since it is {status.state}{detail}")
        if isinstance(found, Body):
            sink = self._sinks[connector_for(status.out)]
            await sink.check_readable(status, found.generation, outcome.result)
        return outcome.result if compact else await self._store.indirect.expanded(outcome.result)

    async def cancel(self, name: str) -> JobStatus:
        """A job that has already ended stays as it is."""
        await self._find(name)
        if tracked := self._engine.tracked.get(name):
            await self._engine.cancel(tracked)
        return (await self.outcome(name, _CANCEL_SECONDS)).status
