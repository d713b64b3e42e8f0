"""A job's life on this node: adopting it, proposing its outcome, and clearing up when it has ended."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, NamedTuple

from msgspec.structs import replace

from ringmr.errors import RingError
from ringmr.model.plan import Plan
from ringmr.model.reports import JobStatus, JobSummary
from ringmr_node.cluster.gossip import SMALL_RING
from ringmr_node.cluster.members import NodeId
from ringmr_node.cluster.ring import Ring
from ringmr_node.cluster.tasks import Alarm, quietly
from ringmr_node.engine.decisions.facts import Lost, Run
from ringmr_node.engine.decisions.validation import check_plan
from ringmr_node.engine.eviction import Eviction
from ringmr_node.engine.fact_gossip import Announce, DescribeJob, Ended, FactGossip
from ringmr_node.engine.job import Job, define_facts, delete_facts, jobs_with_facts
from ringmr_node.engine.job_store import SPACE, JobStore, Outcome, head_of
from ringmr_node.engine.piece_repair import PieceRepair
from ringmr_node.engine.pieces import Pieces
from ringmr_node.engine.queue import Queue
from ringmr_node.engine.reports.counters import JobCounters
from ringmr_node.engine.reports.outcome import outcome_of
from ringmr_node.engine.reports.results import result_blocks, state_of
from ringmr_node.engine.runner import Runner
from ringmr_node.store.registers.storage import Entry
from ringmr_node.store.store import Store
from ringmr_node.worker.protocol import Workers

log = logging.getLogger(__name__)

_ENDED_KEPT = 10_000  # Ids remembered, so that late messages about them are ignored at no cost.
_TURN_SECONDS = 0.25  # Nodes wait this much longer each before they propose an outcome.
_RECHECK_SECONDS = 5.0  # A running job's register is read this often, in case news of its end was lost.
_UNCROWDED_JOBS = 100
_DOUBT_SECONDS = 0.5


class Waiter(NamedTuple):
    """A job that has no stages yet."""

    watch: asyncio.Task[None]
    plan: Plan


class Engine:
    def __init__(self, ring: Ring, store: Store, workers: Workers) -> None:
        self.jobs: dict[str, Job] = {}
        self.waiting: dict[str, Waiter] = {}
        self.last_ended: str | None = None
        self.watch: Callable[[JobSummary, Plan], Coroutine[Any, Any, None]]
        self.tally = JobCounters()
        self.job_store = JobStore(store)
        self.pieces = Pieces(ring, store.disk, self._is_over)
        self._queue = Queue(lambda: ring.view.workers)
        self.runner = Runner(self._queue.served, ring, store, self.pieces, workers)
        self.spread = FactGossip(self.jobs, ring, self._has_ended, self._look_into, self.end)
        self.piece_repair = PieceRepair(self.jobs, ring, self.pieces, self._is_over)
        self._ring = ring
        self._store = store
        self._ended: dict[str, None] = {}
        self._doubted: dict[str, None] = {}  # Jobs that left a trace here, but are neither running nor ended.
        self._looking: set[str] = set()
        self._doubt_alarm = Alarm()
        define_facts(ring.database)
        store.space.evict = Eviction(ring, store, self.job_store, self.plans).evict
        store.replica.storage.watchers[SPACE] = self._on_record
        ring.gossip.listeners.append(self._queue.refresh)
        ring.network.serve(Announce, self._on_announce)
        ring.network.serve(DescribeJob, self._on_describe)

    @property
    def unfinished(self) -> int:
        return len(self.jobs) + len(self.waiting)

    def plans(self) -> list[Plan]:
        """Of the unfinished jobs."""
        return [job.plan for job in self.jobs.values()] + [waiter.plan for waiter in self.waiting.values()]

    @property
    def crowding(self) -> float:
        """How much rarer than usual each job's periodic checks are, so that their sum has a bound."""
        return max(1.0, self.unfinished / _UNCROWDED_JOBS, len(self._ring.view.up) / SMALL_RING)

    def start(self) -> None:
        for job in jobs_with_facts(self._ring.database):
            self._doubt(job)
        for job, _, head in self._store.replica.heads(SPACE):
            self._on_record(job, None if head is None else Entry(head))
        for loop in (self.runner.run(), self.spread.run(), self._settle_doubts(), self.piece_repair.run()):
            self._ring.supervisor.spawn(loop)

    def launch(self, summary: JobSummary, plan: Plan) -> None:
        """Start a job whose register has just been stored."""
        self._ring.network.tell(self._ring.view.peers, Announce(summary, plan))
        self._adopt(summary, plan, fresh=True)

    def _has_ended(self, job: str) -> bool:
        return job in self._ended

    def _is_over(self, job: str) -> bool:
        self._doubt(job)
        return job in self._ended

    def _on_announce(self, request: Announce, *, fresh: bool = True) -> None:
        check_plan(request.plan, self._ring.view.partitions)
        self._adopt(request.summary, request.plan, fresh=fresh)

    def _on_describe(self, request: DescribeJob) -> Announce | None:
        job = self.jobs.get(request.job)
        return Announce(job.summary, job.plan) if job else None

    def _adopt(self, summary: JobSummary, plan: Plan, *, fresh: bool) -> None:
        if plan.waits:
            if not any(plan.id in known for known in (self.jobs, self.waiting, self._ended)):
                log.info("job %s: waits for %s", plan.id, ", ".join(plan.waits.jobs))
                watch = self._ring.supervisor.spawn(self.watch(summary, plan))
                self.waiting[plan.id] = Waiter(watch, plan)
            return
        self._stop_watching(plan.id)
        if plan.id not in self.jobs and plan.id not in self._ended:
            log.info("job %s: running", plan.id)
            job = self.jobs[plan.id] = Job(summary, plan, self._ring, self._on_news)
            self._queue.add(job)
            job.overseer = self._ring.supervisor.spawn(self._see_through(job, fresh))
            self.spread.alarm.ring()
        if fresh and plan.id in self.jobs:
            self.jobs[plan.id].caught_up = True
            self.runner.alarm.ring()

    def _on_news(self, job: Job, runs: list[Run]) -> None:
        if job.progress.decided:  # Not at once, since the runner may be going through the jobs.
            asyncio.get_running_loop().call_soon(self._on_decided)
        self.runner.alarm.ring()
        self.spread.tell_soon(job, runs)
        for fact in (fact for run in runs if run.origin == job.origin for fact in run.facts):
            self.tally.stated(job, fact)

    def _on_decided(self) -> None:
        self._queue.refresh()
        self.runner.alarm.ring()

    def _stop_watching(self, name: str) -> None:
        if waiter := self.waiting.pop(name, None):
            waiter.watch.cancel()

    async def end_unplanned(self, status: JobStatus) -> None:
        """Fail or cancel a job that waits."""
        await self._conclude(Outcome(replace(status, ended=self._ring.wall(), stored=True), None, ""))
        self._store.leases.on_release()

    async def _conclude(self, outcome: Outcome) -> None:
        news = Ended(outcome.status.id)
        if status := await self.job_store.conclude(news.job, outcome):
            self.tally.concluded(status)
            news = Ended(news.job, status.state)
        self._ring.network.tell(self._ring.view.peers, news)
        self.end(news.job, news.how)

    def end(self, name: str, how: str = "ended") -> None:
        self._stop_watching(name)
        if name in self._ended:
            return
        self._ended[name] = None
        self.last_ended = name
        if len(self._ended) > _ENDED_KEPT:
            del self._ended[next(iter(self._ended))]
        if job := self.jobs.pop(name, None):
            log.info("job %s: %s", name, how)
            self._queue.remove(job)
            self.runner.alarm.ring()
            job.ended = True
            job.answerable.set()
            if job.overseer:
                job.overseer.cancel()
        self._ring.supervisor.spawn(self._clear(name, job))

    async def _clear(self, name: str, job: Job | None) -> None:
        delete_facts(self._ring.database, name)
        if job:
            await self.runner.drop(job)
            if job.plan.input_segments or state_of(job.progress) != "done" or job.summary.out:
                self._store.leases.on_release()
        await self.pieces.files.remove(name)

    def _on_record(self, job: str, entry: Entry | None) -> None:
        # The accepting node may die between storing the Plan and announcing it.
        if entry and head_of(entry.head).summary.state == "running":
            self._doubt(job)

    def _doubt(self, job: str) -> None:
        if job not in self.jobs and job not in self._ended:
            self._doubted[job] = None
            self._doubt_alarm.ring()

    async def _settle_doubts(self) -> None:
        while True:
            await self._doubt_alarm.wait(0 if self._doubted else None)
            await asyncio.sleep(_DOUBT_SECONDS)
            for job in list(self._doubted):
                with suppress(RingError):
                    if job not in self.jobs and job not in self._ended:
                        await self.follow_record(job)
                    del self._doubted[job]

    async def follow_record(self, name: str) -> None:
        """Run the job if its register says that it is running, and end it otherwise."""
        was_running = name in self.jobs or name in self.waiting
        register = await self.job_store.read(name)
        if register and register.body.plan and register.body.outcome:
            await self.job_store.conclude(name, None)
            self.end(name)
        elif register and register.body.plan:
            self._adopt(register.head.summary, register.body.plan, fresh=False)
        elif register or was_running:
            self.end(name)
        elif name not in self.jobs:
            # Its register may yet be written, so the id is not remembered as ended.
            await self._clear(name, None)

    def _look_into(self, job: str, teller: NodeId) -> None:
        async def look() -> None:
            try:
                await self.follow_record(job)
                if job not in self.jobs:
                    self._ring.network.tell([teller], Ended(job))
            except RingError:  # With no majority, a peer that runs it is the best evidence there is.
                with suppress(RingError):
                    if found := await self._ring.network.call(teller, DescribeJob(job)):
                        self._on_announce(found, fresh=False)
            finally:
                self._looking.remove(job)
            if job in self.jobs:
                self.spread.compare_soon(teller)

        if job not in self._looking:
            self._looking.add(job)
            self._ring.supervisor.spawn(look())

    async def _see_through(self, job: Job, fresh: bool) -> None:
        if not fresh:
            await self.spread.catch_up()
            job.caught_up = True
            self.runner.alarm.ring()
        while not job.ended:
            if not job.progress.decided:
                job.unstored = False
                job.answerable.clear()
                await job.decided.wait(_RECHECK_SECONDS * self.crowding)
                if not job.progress.decided:
                    self._ring.supervisor.spawn(quietly(self.follow_record(job.id)))
                continue
            try:
                await self._take_turn(job)
                await self._propose(job)
            except RingError:
                job.unstored = not (self._ring.agreement.has_majority or job.summary.out)
                (job.answerable.set if job.unstored else job.answerable.clear)()
                await asyncio.sleep(2 * _TURN_SECONDS)

    async def _take_turn(self, job: Job) -> None:
        order = job.owners.slot_order(self._ring.view, 0)
        if turn := order.index(self._ring.me):
            await asyncio.sleep(_TURN_SECONDS * turn * self._ring.random.uniform(1, 1 + turn / 4))

    async def _propose(self, job: Job) -> None:
        if (outcome := await outcome_of(job, self._ring.view, self._ring.wall())) is None:
            return
        if outcome.result:
            makers = result_blocks(job.progress)
            if missing := set(await self._store.blocks.confirm(outcome.result.blocks)):
                lost = {receipt.attempt: receipt.task for receipt, block in makers if block in missing}
                for attempt, task in lost.items():
                    job.state(Lost(attempt, task))
                return
        await self._conclude(outcome)
