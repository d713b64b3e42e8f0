"""The shell around each job's lifecycle: it turns news into events, and does what each phase calls for."""

import asyncio
import logging
from bisect import bisect_left
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, Protocol

from msgspec.structs import asdict, replace

from ringmr.errors import BadInput, Conflict, RingError
from ringmr.model.plan import JobSpec, Plan
from ringmr.model.reports import JobState, JobStatus, JobSummary
from ringmr_node.cluster.gossip import SMALL_RING
from ringmr_node.cluster.members import NodeId
from ringmr_node.cluster.ring import Ring
from ringmr_node.cluster.tasks import outcomes, quietly
from ringmr_node.engine.connectors import Connectors
from ringmr_node.engine.decisions.facts import Cancelled, Lost, Run
from ringmr_node.engine.decisions.validation import check_plan
from ringmr_node.engine.eviction import Eviction
from ringmr_node.engine.fact_gossip import Announce, DescribeJob, Ended, FactGossip
from ringmr_node.engine.job import Job, define_facts, delete_facts, jobs_with_facts
from ringmr_node.engine.job_store import SPACE, JobStore, Outcome, head_of, subjobs_of
from ringmr_node.engine.lifecycle import PLANNED, Event, Phase
from ringmr_node.engine.piece_repair import PieceRepair, may_be_kept
from ringmr_node.engine.pieces import Pieces
from ringmr_node.engine.queue import Queue
from ringmr_node.engine.reports.counters import JobCounters
from ringmr_node.engine.reports.outcome import if_small, outcome_of
from ringmr_node.engine.reports.results import result_blocks, state_of
from ringmr_node.engine.reports.unfinished import GetTraces
from ringmr_node.engine.reuse.cache import Cache
from ringmr_node.engine.reuse.keeping import keep
from ringmr_node.engine.runner import Runner
from ringmr_node.engine.tracked import Tracked
from ringmr_node.store.registers.storage import Entry
from ringmr_node.store.store import Store
from ringmr_node.worker.protocol import Workers

log = logging.getLogger(__name__)

STAGGER_SECONDS = 0.25  # Nodes wait this much longer each before they propose a Plan or an outcome.
_ENDED_KEPT = 10_000  # Ids remembered, so that late messages about them are ignored at no cost.
_RECHECK_SECONDS = 5.0  # A running job's register is read this often, in case news of its end was lost.
_FULL_RATE_JOBS = 100
_FULL_RATE_SPLITS = 1000  # The register holds the Plan, so a larger one is read more rarely.
_PROPOSERS = 8  # So many nodes try to store an outcome. Each try asks the result's replicas.
_RETRY_SECONDS = 0.5


class Planning(Protocol):
    async def wait(self, tracked: Tracked) -> None: ...

    async def plan(self, tracked: Tracked) -> None: ...


class Engine:
    planning: Planning

    def __init__(self, ring: Ring, store: Store, workers: Workers, connectors: Connectors) -> None:
        self.tracked: dict[str, Tracked] = {}
        self.jobs: dict[str, Job] = {}  # Of those, the ones that are planned.
        self.counters = JobCounters()
        self.cache = Cache(ring, store)
        self.job_store = JobStore(store, self.cache, connectors)
        self.pieces = Pieces(ring, store.disk, self._takes_no_pieces)
        self._queue = Queue(lambda: ring.view.workers)
        self.runner = Runner(self._queue.served, ring, store, self.pieces, workers, connectors)
        self.gossip = FactGossip(self.jobs, ring, self._has_ended, self._look_into, self.end)
        self.piece_repair = PieceRepair(self.jobs, ring, self.pieces, self._is_dropped)
        self._ring = ring
        self._store = store
        self._sinks = connectors.sinks
        self.secrets = workers.secrets
        self._ended: dict[str, bool] = {}  # With whether its pieces are sure to be of no more use.
        store.collector.stores.append(self.piece_repair)
        define_facts(ring.database)
        store.reclaimer.evict = Eviction(ring, store, self.job_store, self.cache, self.in_use).evict
        store.replica.storage.watchers[SPACE] = self._on_register
        ring.gossip.listeners.append(self._queue.refresh)
        ring.network.serve(Announce, self._on_announce)
        ring.network.serve(DescribeJob, self._on_describe)
        ring.network.serve(GetTraces, lambda request: workers.traces(request.job))

    def unfinished(self) -> list[JobSpec | Plan]:
        return [each.stored.job for each in self.tracked.values() if each.stored]

    def in_use(self) -> set[str]:
        """The segments that unfinished jobs read, and the jobs whose results they are yet to read."""
        return {each for job in self.unfinished() for each in (*job.segments, *job.awaited, *subjobs_of(job))}

    @property
    def last_ended(self) -> str | None:
        return next(reversed(self._ended), None)

    @property
    def poll_scale(self) -> float:
        """How much rarer than usual each job's periodic checks are, so that their sum has a bound."""
        return max(1.0, len(self.tracked) / _FULL_RATE_JOBS, len(self._ring.view.up) / SMALL_RING)

    def start(self) -> None:
        for job in jobs_with_facts(self._ring.database):
            self._track(job)
        for job, _, head in self._store.replica.heads(SPACE):
            self._on_register(job, None if head is None else Entry(head))
        for loop in (self.runner.run(), self.gossip.run(), self.piece_repair.run(), self.cache.run()):
            self._ring.supervisor.spawn(loop)

    def launch(self, summary: JobSummary, job: JobSpec | Plan) -> None:
        """Tell every node of what has just been stored."""
        self.gossip.announce(news := Announce(summary, job))
        self._take(news)

    def _on_announce(self, news: Announce) -> None:
        if self._take(news):
            self.gossip.relay(news)

    def _take(self, news: Announce) -> bool:
        """False if it was announced here before, or has ended."""
        name, kind = news.job.id, type(news.job)
        if name in self.tracked and kind in self.tracked[name].announced:
            return False
        self._adopt(news, fresh=True)
        if name in self.tracked:
            self.tracked[name].announced.add(kind)
        return name in self.tracked

    async def deliver_attempts(self) -> None:
        """Return once no attempt runs here, and the owners of the last ones know how they ended."""
        owners = set[NodeId]()
        while attempts := list(self.runner.attempts.values()):
            for attempt, _ in attempts:
                task = attempt.started.task
                owners.add(attempt.job.owners.owner(self._ring.view, task.stage, task.unit))
            await asyncio.wait([running for _, running in attempts])
        # The first comparison sends what they lack, and the second follows it on the link.
        for _ in range(2):
            await outcomes(map(self.gossip.compare, sorted(owners)))

    def handle(self, tracked: Tracked, event: Event) -> None:
        if tracked.life.handle(event):
            self._enter(tracked, event)

    def _enter(self, tracked: Tracked, event: Event | None) -> None:
        phase = tracked.life.phase
        assert (phase in PLANNED) == (tracked.id in self.jobs) or phase is Phase.ENDED
        tracked.changed.set()
        tracked.changed = asyncio.Event()
        if event in (Event.MAJORITY_LOST, Event.MAJORITY_BACK):
            return  # The same commit goes on.
        if tracked.activity:
            tracked.activity.cancel()
        activities: dict[Phase, Callable[[Tracked], Coroutine[Any, Any, None]]] = {
            Phase.UNKNOWN: self._look_up,
            Phase.WAITING: self.planning.wait,
            Phase.PLANNING: self.planning.plan,
            Phase.RECOVERING: self._catch_up,
            Phase.RUNNING: self._watch,
            Phase.COMMITTING: self._commit,
        }
        if phase in activities:
            tracked.activity = self._ring.supervisor.spawn(activities[phase](tracked))
        else:
            self._untrack(tracked)
        if tracked.job:  # Not at once, since the runner may be going through the jobs.
            asyncio.get_running_loop().call_soon(self._queue.refresh)
            self.runner.alarm.ring()

    def _track(self, name: str) -> Tracked | None:
        """None if it has ended."""
        if name not in self.tracked and name not in self._ended:
            self.tracked[name] = Tracked(name)
            self._enter(self.tracked[name], None)
        return self.tracked.get(name)

    def _untrack(self, tracked: Tracked) -> None:
        del self.tracked[tracked.id]
        if tracked.deadline:
            tracked.deadline.cancel()
        if tracked.job:
            del self.jobs[tracked.id]
            self._queue.remove(tracked.job)
        if not tracked.job or tracked.job.log.counts():
            delete_facts(self._ring.database, tracked.id)
        self._ring.supervisor.spawn(self._clear(tracked))

    async def _clear(self, tracked: Tracked) -> None:
        if job := tracked.job:
            await self.runner.drop(job)
        is_done = tracked.finished or (job and state_of(job.progress) == "done")
        stored, is_dropped = tracked.stored, self._is_dropped(tracked.id)
        if not (is_done and is_dropped) or (stored and (stored.summary.out or stored.job.segments)):
            self._store.leases.on_release()
        if is_dropped:
            await self.pieces.remove(tracked.id)
        if stored:
            target = stored.job.options.target
            await self._sinks[target.connector].clear(tracked.id, target)

    def _adopt(self, news: Announce, *, fresh: bool) -> None:
        job = news.job
        if isinstance(job, Plan):
            check_plan(job, self._ring.view.partitions)
        if (tracked := self._track(job.id)) is None:
            return
        if tracked.stored is None and job.options.timeout is not None:
            # Clocks differ, so the time is counted from now if the job is new.
            passed = 0.0 if fresh else self._ring.wall() - news.summary.submitted
            tracked.deadline = self._ring.supervisor.spawn(self._expire(tracked, job.options.timeout, passed))
        if isinstance(job, JobSpec):
            tracked.stored = tracked.stored or news
            return self.handle(tracked, Event.STORED)
        if tracked.job is None:
            log.info("job %s: running", job.id)
            tracked.stored = news
            tracked.job = self.jobs[job.id] = Job(news.summary, job, tracked.life, self._ring, self._on_news)
            self._queue.add(tracked.job)
            self.gossip.alarm.ring()
        assert tracked.job.plan.members == job.members, "a job has one Plan"
        self.handle(tracked, Event.PLANNED if fresh else Event.FOUND_RUNNING)

    def end(self, news: Ended) -> None:
        name = news.job
        if (tracked := self._track(name)) is None:
            return
        self._ended[name] = not may_be_kept(tracked.job, news.how)
        if len(self._ended) > _ENDED_KEPT:
            del self._ended[next(iter(self._ended))]
        tracked.finished = news.finished
        self.handle(tracked, Event.OUTCOME_STORED)
        if tracked.stored:
            log.info("job %s: %s", name, news.how)
            for subjob in filter(None, map(self.jobs.get, subjobs_of(tracked.stored.job))):
                subjob.state(Cancelled())

    def _on_news(self, job: Job, runs: list[Run]) -> None:
        self.handle(self.tracked[job.id], Event.DECIDED if job.progress.decided else Event.REOPENED)
        self.runner.alarm.ring()
        self.gossip.tell_soon(job, runs)
        for fact in (fact for run in runs if run.origin == job.origin for fact in run.facts):
            self.counters.stated(job, fact)

    def _on_register(self, job: str, entry: Entry | None) -> None:
        self.counters.deleted += entry is None
        # The accepting node may die between storing the job and announcing it.
        if entry and head_of(entry.head).summary.state == "running":
            self._track(job)

    def _on_describe(self, request: DescribeJob) -> Announce | None:
        return self.tracked[request.job].stored if request.job in self.jobs else None

    def _has_ended(self, job: str) -> bool:
        return job in self._ended

    def _is_dropped(self, job: str) -> bool:
        return self._ended.get(job, False)

    def _takes_no_pieces(self, job: str) -> bool:
        return self._track(job) is None and self._is_dropped(job)

    def _look_into(self, name: str, peer: NodeId) -> None:
        async def look() -> None:
            try:
                await self.follow_register(name)
                if name not in self.jobs:
                    self._ring.network.tell([peer], Ended(name))
            except RingError:  # With no majority, a peer that runs it is the best evidence there is.
                with suppress(RingError):
                    if found := await self._ring.network.call(peer, DescribeJob(name)):
                        self._adopt(found, fresh=False)
            if name in self.jobs:
                self.gossip.compare_soon(peer)

        if (tracked := self._track(name)) and (tracked.lookup is None or tracked.lookup.done()):
            tracked.lookup = self._ring.supervisor.spawn(look())

    async def follow_register(self, name: str) -> None:
        """Bring the job's phase up to what its register says."""
        was_stored = name in self.tracked and self.tracked[name].stored is not None
        found = await self.job_store.read(name)
        if found is None and not was_stored:
            if name in self.tracked:
                self.handle(self.tracked[name], Event.NOT_STORED)
        elif found is None or found.head.summary.state != "running":
            self.end(Ended(name))
        elif found.body.job is None:  # Its Plan is an earlier release's.
            error = "the ring was upgraded while this job ran; submit it again"
            await self.conclude(ended_as(found.head.summary, "failed", error))
        elif found.body.outcome:
            await self.job_store.conclude(name, None)
            self.end(Ended(name))
        else:
            self._adopt(Announce(found.head.summary, found.body.job), fresh=False)

    async def cancel(self, tracked: Tracked, reason: str = "") -> None:
        if tracked.job:
            tracked.job.state(Cancelled(reason=reason))
        elif tracked.stored:
            await self.conclude(ended_as(tracked.stored.summary, "cancelled", reason or None))

    async def conclude(self, outcome: Outcome, *, if_unplanned: bool = False) -> None:
        """Propose an outcome. Whichever stands, the job then ends."""
        name, tracked = outcome.status.id, self.tracked.get(outcome.status.id)
        outcome = replace(outcome, status=replace(outcome.status, ended=self._ring.wall(), stored=True))
        if tracked and (stored := tracked.stored):
            progress = tracked.job.progress if tracked.job else None
            status = await keep(self.cache, self.secrets, stored.job, progress, outcome.status)
            outcome = replace(outcome, status=status)
        if stands := await self.job_store.conclude(name, outcome, if_unplanned):
            self.counters.concluded(stands.status)
        elif if_unplanned:
            return await self.follow_register(name)
        news = Ended(name, stands.status.state, if_small(stands, self._ring.view)) if stands else Ended(name)
        self._ring.network.tell(self._ring.view.peers, news)
        self.end(news)
        if tracked and tracked.stored:
            self._ring.supervisor.spawn(quietly(self.job_store.delete_subjobs(tracked.stored.job)))

    async def _expire(self, tracked: Tracked, timeout: float, passed: float) -> None:
        await asyncio.sleep(timeout - passed)
        while not (tracked.job and tracked.job.progress.cancelled):
            await quietly(self.cancel(tracked, f"it ran past its time limit of {timeout:g} s"))
            await asyncio.sleep(_RETRY_SECONDS)

    async def _look_up(self, tracked: Tracked) -> None:
        while True:
            await asyncio.sleep(_RETRY_SECONDS)
            await quietly(self.follow_register(tracked.id))

    async def _catch_up(self, tracked: Tracked) -> None:
        await self.gossip.catch_up()
        self.handle(tracked, Event.CAUGHT_UP)

    async def _watch(self, tracked: Tracked) -> None:
        assert tracked.job
        if tracked.job.progress.decided:
            return self.handle(tracked, Event.DECIDED)
        splits = sum(len(stage.scan) for stage in tracked.job.plan.stages)
        while True:
            await asyncio.sleep(_RECHECK_SECONDS * self.poll_scale * max(1, splits / _FULL_RATE_SPLITS))
            self._ring.supervisor.spawn(quietly(self._recheck(tracked.job)))

    async def _recheck(self, job: Job) -> None:
        await self.follow_register(job.id)
        if await self.job_store.is_orphan(job.plan):
            job.state(Cancelled())

    async def _commit(self, tracked: Tracked) -> None:
        job = tracked.job
        assert job
        while tracked.life.phase in (Phase.COMMITTING, Phase.UNSTORED):
            view = self._ring.view
            rank = job.owners.of_slot(view, 0).index(view.me)
            if view.is_spot(view.me):  # They all come last there.
                rank += bisect_left(view.up, view.me)
            if rank >= _PROPOSERS and self._ring.agreement.has_majority:
                await asyncio.sleep(_RECHECK_SECONDS)
                if self._ring.random.random() * self.poll_scale < 1:  # In case news of its end was lost.
                    await quietly(self.follow_register(job.id))
                continue
            if rank:
                await asyncio.sleep(STAGGER_SECONDS * rank * self._ring.random.uniform(1, 1 + rank / 4))
            try:
                await self._propose(job)
            except RingError:
                can_wait = self._ring.agreement.has_majority or job.summary.out
                self.handle(tracked, Event.MAJORITY_BACK if can_wait else Event.MAJORITY_LOST)
                await asyncio.sleep(_RETRY_SECONDS)
                if self._ring.agreement.has_majority:  # A node that does reach the output may have ended it.
                    await quietly(self.follow_register(job.id))

    async def _propose(self, job: Job) -> None:
        if (outcome := await outcome_of(job, self._ring)) is None:
            return
        if outcome.result:
            # Reused blocks may be garbage in the eyes of a scan that began before this job was stored.
            lease = job.id if job.plan.reuse else ""
            if missing := set(await self._store.indirect.confirm(outcome.result.blocks, lease)):
                blocks = result_blocks(job.progress)
                lost = {receipt.attempt: receipt.task for receipt, block in blocks if block in missing}
                for attempt, task in lost.items():
                    job.state(Lost(attempt, task))
                return
            target = job.plan.options.target
            try:
                outcome = replace(
                    outcome,
                    result=await self._sinks[target.connector].prepare(job.id, target, outcome.result),
                )
            except (BadInput, Conflict) as error:
                outcome = outcome.failed(error)
        await self.conclude(outcome)
        if job.plan.reuse:
            self._store.leases.release(job.id)


def ended_as(summary: JobSummary, state: JobState, error: str | None, **details: Any) -> Outcome:
    """The outcome of a job that ran no task."""
    return Outcome(replace(JobStatus(**asdict(summary)), state=state, error=error, **details), None, "")
