"""What a node does for a job that is stored but not planned: it waits for the inputs, and then plans.

Every node does, one after another, and one conditional write decides whose Plan stands. Planning that must
read data starts subjobs, whose ids follow from the job's, so that all nodes wait for the same ones.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from ringmr.data.encoding.blocks import checksum
from ringmr.errors import BadInput, Conflict, NotFound, RingError
from ringmr.model.graph import Graph
from ringmr.model.manifest import Manifest
from ringmr.model.plan import JobOptions, JobSpec, Plan
from ringmr.model.reports import JobStatus, JobSummary
from ringmr.model.sources import JobInput
from ringmr_node.cluster.network import fault_text
from ringmr_node.cluster.ring import Ring
from ringmr_node.cluster.tasks import all_of, quietly
from ringmr_node.engine.engine import STAGGER_SECONDS, Engine, Tracked, ended_as
from ringmr_node.engine.job_store import Outcome
from ringmr_node.engine.lifecycle import Event
from ringmr_node.engine.service import JobService
from ringmr_node.store.store import Store
from ringmr_node.worker.protocol import Workers

log = logging.getLogger(__name__)

_LOOK_SECONDS = 2.0  # One job is waited for so long. Then the others and the register are read again.
_RETRY_SECONDS = 0.5

Compiler = Callable[[JobSpec], Awaitable[Graph]]


class Subjob(NamedTuple):
    name: str
    graph: Graph
    input: JobInput


class _MustWait(Exception):
    pass


class _Failed(Exception):
    def __init__(self, error: str, cause: JobStatus) -> None:
        self.error = error
        self.cause = cause


def _stored(tracked: Tracked) -> tuple[JobSummary, JobSpec]:
    assert tracked.stored and isinstance(tracked.stored.job, JobSpec)
    return tracked.stored.summary, tracked.stored.job


def _is_done(status: JobStatus) -> bool:
    return status.state == "done" and status.stored


class Planning:
    def __init__(
        self,
        ring: Ring,
        store: Store,
        engine: Engine,
        jobs: JobService,
        workers: Workers,
        resolve: Callable[[str], Awaitable[JobInput]],
    ) -> None:
        self.compilers: dict[str, Compiler] = {}  # By front end, for the jobs that are stored with no graph.
        self._ring = ring
        self._store = store
        self._engine = engine
        self._jobs = jobs
        self._workers = workers
        self._resolve = resolve

    async def wait(self, tracked: Tracked) -> None:
        if awaited := _stored(tracked)[1].awaited + tracked.subjobs:
            log.info("job %s: waits for %s", tracked.id, ", ".join(awaited))
        while True:
            try:
                if await self._need_no_waiting(awaited):
                    return self._engine.handle(tracked, Event.INPUTS_READY)
                await self._engine.follow_register(tracked.id)
            except RingError:
                await asyncio.sleep(_RETRY_SECONDS)

    async def _need_no_waiting(self, jobs: list[str]) -> bool:
        """True once all are done, or one never will be."""
        try:
            unfinished = [
                each for job in jobs if not _is_done(each := (await self._jobs.outcome(job)).status)
            ]
            if not unfinished or any(each.stored for each in unfinished):
                return True
            status = (
                await self._jobs.outcome(unfinished[0].id, _LOOK_SECONDS * self._engine.crowding)
            ).status
        except NotFound:
            return True
        if status.state != "running" and not status.stored:  # With no majority it answers at once.
            await asyncio.sleep(_RETRY_SECONDS)
        return len(unfinished) == 1 and status.stored

    async def plan(self, tracked: Tracked) -> None:
        summary, spec = _stored(tracked)
        view = self._ring.view
        order = dict.fromkeys([*filter(view.is_staying, spec.planners), *view.staying, view.me])
        await asyncio.sleep(STAGGER_SECONDS * list(order).index(view.me))
        try:
            planned = await self._plan_or_failure(summary, spec)
            # Ending the phase cancels this task, so the rest has one of its own.
            await asyncio.shield(
                self._ring.supervisor.spawn(quietly(self._settle(tracked, summary, planned)))
            )
            await asyncio.sleep(_RETRY_SECONDS)
        except _MustWait:
            pass
        except RingError:
            await asyncio.sleep(_RETRY_SECONDS)
        self._engine.handle(tracked, Event.MUST_WAIT)

    async def _settle(self, tracked: Tracked, summary: JobSummary, planned: Plan | Outcome) -> None:
        if isinstance(planned, Outcome):
            await self._engine.conclude(planned, if_unplanned=True)
        else:
            with self._store.leases.holding(planned.segments):
                if await self._engine.job_store.settle_plan(planned):
                    self._engine.launch(summary, planned)
                else:
                    await self._engine.follow_register(planned.id)
        for subjob in tracked.subjobs:
            await quietly(self._engine.job_store.delete(subjob))

    async def _plan_or_failure(self, summary: JobSummary, spec: JobSpec) -> Plan | Outcome:
        try:
            try:
                spec = replace(spec, inputs=[await self._present(given) for given in spec.inputs])
            except (NotFound, Conflict) as error:
                return ended_as(summary, "failed", f"its input cannot be read: {error}")
            graph = spec.graph or await self.compilers[spec.frontend](spec)
            # Once for the job, or nodes that install packages on different days would differ.
            graph = replace(graph, environment=await self._workers.resolve(graph.environment))
            return self._jobs.planned(spec, graph)
        except _Failed as failed:
            cause = failed.cause
            place = {"traceback": cause.traceback, "file": cause.file, "line": cause.line}
            refused = cause.id not in spec.awaited and cause.id in self._engine.tracked[spec.id].subjobs
            return ended_as(summary, "failed", failed.error, record=cause.record, refused=refused, **place)
        except (BadInput, NotFound, Conflict) as error:
            return ended_as(summary, "failed", str(error), refused=True)
        except (RingError, _MustWait):
            raise
        except Exception as error:  # Every node would try to plan it, and stop.
            self._ring.network.on_fault(error)
            return ended_as(summary, "failed", fault_text(self._ring.me, error))

    async def _present(self, given: JobInput) -> JobInput:
        if given.job is None:
            return given
        status = (await self._jobs.outcome(given.job)).status
        if status.stored and status.state != "done":
            cause = f"failed: {status.error}" if status.state == "failed" else "was cancelled"
            raise _Failed(f"its input, job {status.id}, {cause}", status)
        found = await self._resolve(f"job:{given.job}")
        return found

    async def results_of(self, spec: JobSpec, subjobs: dict[int, Subjob]) -> dict[int, Manifest]:
        """For a compiler: run these, each under a number of its choice. It is called again when they end."""
        ids = {number: f"{checksum(f'{spec.id}/{number}'.encode()):016x}" for number in subjobs}
        tracked = self._engine.tracked[spec.id]
        tracked.subjobs = list(dict.fromkeys([*tracked.subjobs, *ids.values()]))
        statuses = await all_of(self._started(spec, ids[number], subjobs[number]) for number in subjobs)
        for status in statuses:
            if status.stored and status.state != "done":
                raise _Failed(status.error or f"job {status.id}, {status.name}, was cancelled", status)
        if not all(map(_is_done, statuses)):
            raise _MustWait
        return {number: await self._jobs.result(job) for number, job in ids.items()}

    async def _started(self, spec: JobSpec, job: str, subjob: Subjob) -> JobStatus:
        with suppress(NotFound):
            return (await self._jobs.outcome(job)).status
        options = JobOptions(parent=spec.id)
        await self._jobs.submit(JobSpec(job, [subjob.input], subjob.graph, options), subjob.name, 0)
        return (await self._jobs.outcome(job)).status
