"""What clients do with jobs, on any node: submit, watch, read, cancel and delete."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from msgspec.structs import asdict, replace

from ringmr.errors import Busy, Conflict, NotFound, Unavailable
from ringmr.model.buckets import PREFIX
from ringmr.model.limits import BODY_BYTES_MAX, UNFINISHED_JOBS_MAX, UNFINISHED_MEMORY_SHARE
from ringmr.model.manifest import Manifest
from ringmr.model.plan import Plan
from ringmr.model.reports import JobState, JobStatus, JobSummary, Timeline
from ringmr_node.cluster.ring import Ring
from ringmr_node.cluster.tasks import now
from ringmr_node.engine.decisions.facts import Cancelled
from ringmr_node.engine.decisions.validation import check_plan
from ringmr_node.engine.engine import Engine
from ringmr_node.engine.job import Job
from ringmr_node.engine.job_store import Body, JobHead, Outcome, check_kept, no_such_job
from ringmr_node.engine.reports.results import log_of, result_of, state_of, status_of
from ringmr_node.engine.reports.timeline import timeline_of
from ringmr_node.planner.sizing import Capacity
from ringmr_node.store.store import Store

_CANCEL_SECONDS = 15.0
# A running job's status or timeline is reused for so many times as long as it took to build, up to a limit.
_REUSE_FACTOR = 20
_REUSE_SECONDS_MAX = 15.0


class JobService:
    def __init__(self, ring: Ring, store: Store, engine: Engine, memory: int) -> None:
        self.memory = memory  # This node's budget.
        self._ring = ring
        self._store = store
        self._engine = engine
        self._code_bytes_max = max(2 * BODY_BYTES_MAX, int(memory * UNFINISHED_MEMORY_SHARE))
        self._accepting: dict[object, Plan] = {}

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

    def placed(self, plan: Plan) -> Plan:
        """With the nodes that are live now as its members."""
        view = self._ring.view
        near = view.clockwise(view.partition_of(plan.id))
        members = list(dict.fromkeys(near + view.staying)) or [view.me]
        plan = replace(plan, members=members, zones=list(map(view.zone_of, members)))
        check_plan(plan, view.partitions)
        return plan

    async def submit(
        self,
        plan: Plan,
        name: str,
        request: int,
        out: str | None = None,
        overwrite: bool = False,
        base: int | None = None,
    ) -> None:
        """Returns once the job can outlive this node. A resend of the same request changes nothing.

        If the job reads the dataset `out`, `base` is the generation that it had before it was read.
        """
        if refusal := self._refusal(plan):
            if await self._was_submitted(plan.id, request):
                return
            raise Busy(f"{refusal}; wait for some to end, or cancel some")
        self._accepting[key := object()] = plan
        try:
            await self._accept(self.placed(plan), name, request, out, overwrite, base)
        finally:
            del self._accepting[key]

    def _refusal(self, plan: Plan) -> str | None:
        """Every node keeps every unfinished job's code in memory."""
        plans = {each.id: each for each in (*self._engine.plans(), *self._accepting.values(), plan)}
        if len(plans) > UNFINISHED_JOBS_MAX:
            return f"the ring has {UNFINISHED_JOBS_MAX:,} unfinished jobs, which is its limit"
        if sum(len(each.code) for each in plans.values()) > self._code_bytes_max:
            return (
                f"the code and files of the unfinished jobs would exceed {self._code_bytes_max >> 20} MiB, "
                "which is the limit for this node's --memory"
            )
        return None

    async def _accept(
        self, plan: Plan, name: str, request: int, out: str | None, overwrite: bool, base: int | None
    ) -> None:
        with self._store.leases.holding(plan.input_segments):
            if out is not None and not plan.bucket_output:
                head = await self._store.datasets.head(out)
                writer, base = head.writer, base if overwrite else head.generation
                if not overwrite and writer not in (None, plan.id):
                    earlier = await self._engine.job_store.read(writer or "")
                    if earlier and earlier.body.plan:
                        raise Conflict(f"job {writer} is still writing the dataset {out!r}")
                plan = replace(
                    plan, output=await self._store.datasets.reserve(out, plan.id, overwrite, writer)
                )
            summary = JobSummary(plan.id, name, "running", self._ring.wall(), out=out)
            if await self._engine.job_store.create(JobHead(summary, request, base), plan):
                self._engine.tally.accepted(summary)
                self._engine.launch(summary, plan)

    async def _find(self, name: str, wait: float = 0) -> Job | Body:
        """The job if it is still running here after `wait` seconds, else its register's body."""
        deadline = now() + wait
        for _ in range(4):
            if job := self._engine.jobs.get(name):
                if job.unstored and not self._serves_unstored(job):
                    job.unstored = False  # Or the wait would end at once, with no answer to give.
                    job.answerable.clear()
                if wait:
                    with suppress(TimeoutError):
                        async with asyncio.timeout_at(deadline):
                            await job.answerable.wait()
                if not job.ended:
                    return job
            register = await self._engine.job_store.read(name)
            if register is None:
                raise no_such_job(name)
            if register.body.plan is None:
                return register.body
            await self._engine.follow_record(name)
            if waiter := self._engine.waiting.get(name):
                await asyncio.wait([waiter.watch], timeout=max(0, deadline - now()))
                if name in self._engine.waiting:
                    return Body(None, Outcome(JobStatus(**asdict(register.head.summary)), None, ""))
        raise Unavailable(f"job {name} is just ending; ask again")

    def _serves_unstored(self, job: Job) -> bool:
        """Once the majority is back, it may turn out to have stored another result."""
        return job.unstored and not self._ring.agreement.has_majority

    def _outcome(self, found: Job | Body) -> Outcome:
        if isinstance(found, Body):
            assert found.outcome
            return found.outcome
        if self._serves_unstored(found):
            return self._from_facts(found, state_of(found.progress))
        if found.so_far is None:
            began = self._ring.wall()
            found.so_far = self._from_facts(found, "running")
            self._expire(found, "so_far", began)
        return found.so_far

    def _from_facts(self, job: Job, state: JobState) -> Outcome:
        status = status_of(job.progress, self._ring.view, job.summary, state)
        return Outcome(status, result_of(job.progress) if state == "done" else None, log_of(job.progress))

    def _expire(self, job: Job, report: str, began: float) -> None:
        """By the wall clock, since the loop's own stands still within a turn."""
        seconds = min(_REUSE_SECONDS_MAX, _REUSE_FACTOR * (self._ring.wall() - began))
        asyncio.get_running_loop().call_later(seconds, setattr, job, report, None)

    async def outcome(self, name: str, wait: float = 0) -> Outcome:
        """Or, for a job that is running, how far it has come."""
        return self._outcome(await self._find(name, wait))

    async def timeline(self, name: str) -> Timeline:
        if isinstance(job := await self._find(name), Body):
            return self._outcome(job).timeline
        job.timeline = job.timeline or self._ring.supervisor.spawn(self._build_timeline(job))
        return await asyncio.shield(job.timeline)

    async def _build_timeline(self, job: Job) -> Timeline:
        began = self._ring.wall()
        timeline = await timeline_of(job, self._ring.view, began)
        self._expire(job, "timeline", began)
        return timeline

    async def result(self, name: str, wait: float = 0) -> Manifest:
        found = await self._find(name, wait)
        if isinstance(found, Job) and not self._serves_unstored(found):
            # The caller may have heard of its end from another node, before this one did.
            await self._engine.follow_record(name)
            found = await self._find(name)
        outcome = self._outcome(found)
        status = outcome.status
        check_kept(status)
        if outcome.result is None:
            detail = f": {status.error}" if status.error else ""
            raise Conflict(f"job {name} has no result, since it is {status.state}{detail}")
        if status.out and status.out.startswith(PREFIX):
            raise Conflict(f"job {name} keeps no result of its own: it wrote to {status.out}")
        if status.out and isinstance(found, Body):
            head = await self._store.datasets.head(status.out)
            if head.info is None or head.generation != found.generation:
                kept = head.info and await self._store.datasets.manifest(status.out)
                if not kept or kept.blocks[: len(outcome.result.blocks)] != outcome.result.blocks:
                    raise NotFound(
                        f"the result of job {name}, the dataset {status.out!r}, was removed or replaced"
                    )
        return outcome.result

    async def cancel(self, name: str) -> JobStatus:
        """A job that has already ended stays as it is."""
        if isinstance(found := await self._find(name), Job):
            found.state(Cancelled())
        elif (status := self._outcome(found).status).state == "running":
            await self._engine.end_unplanned(replace(status, state="cancelled"))
        return (await self.outcome(name, _CANCEL_SECONDS)).status
