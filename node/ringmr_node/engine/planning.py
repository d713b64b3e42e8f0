"""Jobs that read other jobs' results: they wait in their record, and any node plans them when those end.

Every node watches every waiting job, and one conditional write decides whose Plan stands.
"""

import asyncio

from msgspec.structs import replace

from ringmr.errors import BadInput, Conflict, NotFound, RingError
from ringmr.model.plan import Awaited, Plan, Source
from ringmr.model.reports import JobStatus, JobSummary
from ringmr_node.cluster.network import fault_text
from ringmr_node.cluster.ring import Ring
from ringmr_node.engine.engine import Engine
from ringmr_node.engine.service import JobService
from ringmr_node.frontends.python.graph import compile_stages
from ringmr_node.store.store import Store
from ringmr_node.worker.protocol import Workers

_LOOK_SECONDS = 2.0  # One input is waited for so long. Then the others and the record are read again.
_TURN_SECONDS = 0.25  # Nodes wait this much longer each before they propose.
_RETRY_SECONDS = 0.5


class Waiting:
    def __init__(self, ring: Ring, store: Store, engine: Engine, jobs: JobService, workers: Workers) -> None:
        self._workers = workers
        self._ring = ring
        self._store = store
        self._engine = engine
        self._jobs = jobs

    async def watch(self, summary: JobSummary, plan: Plan) -> None:
        """The engine cancels this when the job starts or ends."""
        while True:
            try:
                await self._advance(summary, plan)
                await self._engine.follow_record(plan.id)
            except RingError:
                await asyncio.sleep(_RETRY_SECONDS)

    async def _advance(self, summary: JobSummary, plan: Plan) -> None:
        assert plan.waits
        failed = JobStatus(summary.id, summary.name, "failed", summary.submitted, out=summary.out)
        try:
            inputs = await self._statuses(plan.waits.jobs)
            broken = next((each for each in inputs if each.state in ("failed", "cancelled")), None)
            if not broken and not all(each.stored for each in inputs):
                return
            await self._take_turn(plan)
            if not broken:
                return await self._start(summary, plan)
            cause = f"failed: {broken.error}" if broken.error else "was cancelled"
            failed = replace(
                failed,
                error=f"its input, job {broken.id}, {cause}",
                traceback=broken.traceback,
                file=broken.file,
                line=broken.line,
                record=broken.record,
            )
        except (NotFound, Conflict, BadInput) as error:
            failed = replace(failed, error=f"its input cannot be read: {error}")
        except RingError:
            raise
        except Exception as error:  # Every node would try to plan it, and stop.
            self._ring.network.on_fault(error)
            failed = replace(failed, error=fault_text(self._ring.me, error))
        await self._engine.end_unplanned(failed)

    async def _statuses(self, jobs: list[str]) -> list[JobStatus]:
        statuses = [(await self._jobs.outcome(job)).status for job in jobs]
        unfinished = [at for at, each in enumerate(statuses) if not (each.state == "done" and each.stored)]
        if unfinished and not any(statuses[at].stored for at in unfinished):
            at = unfinished[0]
            seconds = _LOOK_SECONDS * self._engine.crowding
            statuses[at] = status = (await self._jobs.outcome(jobs[at], seconds)).status
            if status.state != "running" and not status.stored:  # With no majority it answers at once.
                await asyncio.sleep(_RETRY_SECONDS)
        return statuses

    async def _take_turn(self, plan: Plan) -> None:
        view = self._ring.view
        order = dict.fromkeys([*filter(view.is_staying, plan.members), *view.staying, view.me])
        await asyncio.sleep(_TURN_SECONDS * list(order).index(view.me))

    async def _start(self, summary: JobSummary, plan: Plan) -> None:
        assert plan.waits
        sources = dict(plan.sources)

        async def blocks_of(given: Awaited) -> list[Source]:
            if given.job is None:
                return [*given.blocks, *given.parts]
            result = await self._jobs.result(given.job)
            sources.update(dict.fromkeys(result.segments, f"the result of job {given.job}"))
            return [*result.blocks]

        try:  # Once for the job, or nodes that install on different days would differ.
            environment = await self._workers.resolve(plan.environment)
        except BadInput as error:
            failed = JobStatus(summary.id, summary.name, "failed", summary.submitted, out=summary.out)
            return await self._engine.end_unplanned(replace(failed, error=str(error)))
        inputs = [await blocks_of(given) for given in plan.waits.inputs]
        stages = compile_stages(plan.waits.shape, inputs, self._jobs.capacity, plan.waits.into)
        plan = self._jobs.placed(
            replace(plan, stages=stages, sources=sources, waits=None, environment=environment)
        )
        with self._store.leases.holding(plan.input_segments):
            if await self._engine.job_store.settle_plan(plan):
                self._engine.launch(summary, plan)
