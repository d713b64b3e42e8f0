"""What a node does for a job that is stored but not planned: it waits for the inputs, and then plans.

Every node does, one after another, and one conditional write decides whose Plan stands. Planning that must
read data starts subjobs, whose ids follow from the job's, so that all nodes wait for the same ones.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple, NoReturn

from msgspec.structs import replace

from ringmr.errors import BadInput, Conflict, DataLost, NotFound, RingError, TooLarge
from ringmr.model.graph import Graph
from ringmr.model.manifest import Manifest
from ringmr.model.plan import JobOptions, JobSpec, Plan
from ringmr.model.reports import JobStatus, JobSummary
from ringmr.model.sources import JobInput
from ringmr_node.cluster.network import fault_text
from ringmr_node.cluster.ring import Ring
from ringmr_node.cluster.tasks import all_of, quietly
from ringmr_node.engine.engine import STAGGER_SECONDS, Engine, ended_as
from ringmr_node.engine.job_store import Outcome, chain_of, subjob_of, subjobs_of
from ringmr_node.engine.lifecycle import Event
from ringmr_node.engine.service import JobService
from ringmr_node.engine.tracked import Tracked
from ringmr_node.store.store import Store
from ringmr_node.worker.protocol import Workers

log = logging.getLogger(__name__)

_POLL_SECONDS = 2.0  # One job is waited for so long. Then the others and the register are read again.
_RETRY_SECONDS = 0.5

Compiler = Callable[[JobSpec], Awaitable[JobSpec]]  # It gives the job a graph, and may add inputs.


class Subjob(NamedTuple):
    name: str
    graph: Graph
    input: JobInput


class _MustWait(Exception):
    pass


class _Failed(Exception):
    """A job that the planning needs has failed or was cancelled."""

    def __init__(self, cause: JobStatus) -> None:
        self.cause = cause


def _stored(tracked: Tracked) -> tuple[JobSummary, JobSpec]:
    assert tracked.stored and isinstance(tracked.stored.job, JobSpec)
    return tracked.stored.summary, tracked.stored.job


def _for_subjob(spec: JobSpec) -> JobOptions:
    return JobOptions(parent=spec.id, reuse=spec.options.reuse)


def _check_done(statuses: list[JobStatus]) -> None:
    for status in statuses:
        if status.stored and status.state != "done":
            raise _Failed(status)
    if not all(status.stored for status in statuses):
        raise _MustWait


def _failed_by(cause: JobStatus, summary: JobSummary, spec: JobSpec) -> Outcome:
    if is_subjob := cause.id not in spec.awaited:
        error = cause.error or f"job {cause.id}, {cause.name}, was cancelled"
    elif cause.state == "failed":
        error = f"its input, job {cause.id}, failed: {cause.error}"
    else:
        error = f"its input, job {cause.id}, was cancelled"
    where = {"traceback": cause.traceback, "file": cause.file, "line": cause.line, "record": cause.record}
    return ended_as(summary, "failed", error, refused=is_subjob, is_null=cause.is_null, **where)


class Planning:
    def __init__(
        self,
        ring: Ring,
        store: Store,
        engine: Engine,
        jobs: JobService,
        workers: Workers,
        output_of: Callable[[Outcome], Awaitable[JobInput]],
        prepared: Callable[[JobInput, JobSpec, int], Awaitable[JobInput]],
    ) -> None:
        self.compilers: dict[str, Compiler] = {}  # By front end, for the jobs that are stored with no graph.
        self._ring = ring
        self._store = store
        self._engine = engine
        self._jobs = jobs
        self._workers = workers
        self._output_of = output_of
        self._prepared = prepared

    async def wait(self, tracked: Tracked) -> None:
        _, spec = _stored(tracked)
        if awaited := spec.awaited + [job for job in subjobs_of(spec) if job in self._engine.tracked]:
            log.info("job %s: waits for %s", tracked.id, ", ".join(awaited))
        while True:
            try:
                if await self._poll(awaited):
                    return self._engine.handle(tracked, Event.INPUTS_READY)
                await self._engine.follow_register(tracked.id)
            except RingError:
                await asyncio.sleep(_RETRY_SECONDS)

    async def _poll(self, jobs: list[str]) -> bool:
        """True once all are done, or one never will be."""
        try:
            statuses = [(await self._jobs.outcome(job)).status for job in jobs]
            unfinished = [each.id for each in statuses if not each.stored]
            if not unfinished or any(each.stored and each.state != "done" for each in statuses):
                return True
            status = (await self._jobs.outcome(unfinished[0], _POLL_SECONDS * self._engine.poll_scale)).status
        except NotFound:
            return True
        if status.state != "running" and not status.stored:  # With no majority it answers at once.
            await asyncio.sleep(_RETRY_SECONDS)
        return len(unfinished) == 1 and status.stored

    async def plan(self, tracked: Tracked) -> None:
        summary, spec = _stored(tracked)
        view = self._ring.view
        planners = dict.fromkeys([*filter(view.is_staying, spec.planners), *view.staying, *view.up, view.me])
        await asyncio.sleep(STAGGER_SECONDS * list(planners).index(view.me))
        try:
            settling = self._settle(summary, spec, await self._plan_or_failure(summary, spec))
            # Ending the phase cancels this task, so the rest has one of its own.
            await asyncio.shield(self._ring.supervisor.spawn(quietly(settling)))
            await asyncio.sleep(_RETRY_SECONDS)
        except _MustWait:
            pass
        except RingError:
            await asyncio.sleep(_RETRY_SECONDS)
        self._engine.handle(tracked, Event.MUST_WAIT)

    async def _settle(self, summary: JobSummary, spec: JobSpec, planned: Plan | Outcome) -> None:
        if isinstance(planned, Outcome):
            return await self._engine.conclude(planned, if_unplanned=True)
        with self._store.leases.holding(planned.segments):
            if await self._engine.job_store.settle_plan(planned):
                self._engine.launch(summary, planned)
            else:
                await self._engine.follow_register(planned.id)
        await self._engine.job_store.delete_subjobs(spec)

    async def _plan_or_failure(self, summary: JobSummary, spec: JobSpec) -> Plan | Outcome:
        try:
            try:
                ended = {job: await self._jobs.outcome(job) for job in spec.awaited}
                _check_done([each.status for each in ended.values()])
                inputs = [
                    await self._output_of(ended[each.job]) if each.job else each for each in spec.inputs
                ]
            except (NotFound, Conflict) as error:
                return ended_as(summary, "failed", f"its input cannot be read: {error}")
            inputs = [await self._prepared(each, spec, at) for at, each in enumerate(inputs)]
            ready = replace(spec, inputs=inputs)
            assert ready.is_ready, "a Plan never rests on a guess"
            if not ready.graph:
                ready = await self.compilers[spec.frontend](ready)
            graph = ready.graph
            assert graph
            # Once for the job, or nodes that install packages on different days would differ.
            graph = replace(graph, environment=await self._workers.resolve(graph.environment))
            return await self._jobs.with_kept(self._jobs.planned(ready, graph), ready, graph)
        except _Failed as failed:
            return _failed_by(failed.cause, summary, spec)
        except (BadInput, TooLarge, NotFound, Conflict, DataLost) as error:
            return ended_as(summary, "failed", str(error), refused=not isinstance(error, DataLost))
        except (RingError, _MustWait):
            raise
        except Exception as error:  # Every node would try to plan it, and stop.
            self._ring.network.on_fault(error)
            return ended_as(summary, "failed", fault_text(self._ring.me, error))

    async def results_of(
        self, spec: JobSpec, subjobs: dict[int, Subjob], round: int = 0
    ) -> dict[int, Manifest]:
        """For a compiler: run these, each under the index of an input. It is called again when they end."""
        ids = {at: subjob_of(spec, at, round) for at in subjobs}
        _check_done(await all_of(self._started(spec, ids[at], subjob) for at, subjob in subjobs.items()))
        return {at: await self._jobs.result(ids[at]) for at in subjobs}

    async def chained_result(self, spec: JobSpec, at: int) -> tuple[str, Manifest] | None:
        """For a compiler: the name and the result of that subjob of its chain, if any node has started it."""
        if at >= len(chain := chain_of(spec)):
            return None
        try:
            status = (await self._jobs.outcome(chain[at])).status
        except NotFound:
            return None
        _check_done([status])
        return status.name, await self._jobs.result(chain[at])

    async def extend_chain(
        self, spec: JobSpec, at: int, name: str, inputs: list[JobInput], graph: Graph
    ) -> NoReturn:
        """For a compiler, which is called again when it ends. Another node's subjob may have come first."""
        if at >= len(chain := chain_of(spec)):
            raise BadInput(f"the job would need over {len(chain)} subjobs, which is the limit, for {name}")
        await self._jobs.submit(JobSpec(chain[at], inputs, graph, _for_subjob(spec)), name, 0)
        await self._jobs.outcome(chain[at])  # NotFound if a user has deleted it, since an id is used once.
        raise _MustWait

    async def _started(self, spec: JobSpec, job: str, subjob: Subjob) -> JobStatus:
        with suppress(NotFound):
            return (await self._jobs.outcome(job)).status
        options = _for_subjob(spec)
        await self._jobs.submit(JobSpec(job, [subjob.input], subjob.graph, options), subjob.name, 0)
        return (await self._jobs.outcome(job)).status
