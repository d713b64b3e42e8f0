"""The shell around `next_tasks`: shares this node's workers among the jobs, and asks owners for more."""

import asyncio
from collections import Counter
from functools import partial

from ringmr.errors import RingError
from ringmr.model.reports import Failure
from ringmr_node.cluster.gossip import SMALL_RING
from ringmr_node.cluster.members import NodeId
from ringmr_node.cluster.network import Request, fault_text
from ringmr_node.cluster.ring import Ring
from ringmr_node.cluster.tasks import Alarm, now
from ringmr_node.engine.attempt import Attempt
from ringmr_node.engine.connectors import Connectors
from ringmr_node.engine.decisions.facts import Abandoned, AttemptId, Counts, Run, Started, TaskId
from ringmr_node.engine.decisions.next_tasks import Next, grant, next_tasks
from ringmr_node.engine.job import Job
from ringmr_node.engine.lifecycle import SCHEDULED
from ringmr_node.engine.pieces import Pieces
from ringmr_node.store.store import Store
from ringmr_node.worker.protocol import STRIKES_MAX, Workers

_SPARE_AFTER_SECONDS = 0.05  # A job that has had no worker for so long gets one beyond the count,
_SPARE_UNTIL_SECONDS = 2.0  # unless it has already worked so long on this node.
_REFUSED_SECONDS = 0.1  # Before asking again.
_STRAGGLER_CHECK_SECONDS = 0.1


class AskForTask(Request[list[Run]], frozen=True):
    """The reply is the facts that the asker lacks. If it gets a task, one of them says so."""

    seconds = 1.0
    job: str
    node: NodeId
    boot: int
    tasks: list[TaskId]
    duplicate: bool
    known: Counts


class Runner:
    def __init__(
        self,
        jobs: dict[str, Job],
        ring: Ring,
        store: Store,
        pieces: Pieces,
        workers: Workers,
        connectors: Connectors,
    ) -> None:
        self.alarm = Alarm()
        self.attempts: dict[AttemptId, tuple[Attempt, asyncio.Task[None]]] = {}
        self._jobs = jobs
        self._ring = ring
        self._workers = workers
        self._new_attempt = partial(Attempt, ring=ring, store=store, pieces=pieces, connectors=connectors)
        self._asking = 0
        self._wake_in: float | None = None
        ring.gossip.listeners.append(self.alarm.ring)
        ring.network.serve(AskForTask, self._on_ask)

    async def run(self) -> None:
        while True:
            self._dispatch()
            await self.alarm.wait(self._wake_in)

    def _wake_within(self, seconds: float) -> None:
        self._wake_in = min(seconds, self._wake_in or seconds)

    def _dispatch(self) -> None:
        self._wake_in = None
        busy = Counter(attempt.job.id for attempt, _ in self.attempts.values() if attempt.needs_worker)
        # Output that is still on its way counts too, so slow receivers slow their senders.
        free = min(self._workers.count - busy.total(), 2 * self._workers.count + 1 - len(self.attempts))
        preparing = {
            job.id for job in self._jobs.values() if not self._workers.prepare(job.id, job.plan.environment)
        }
        if preparing:
            self._wake_within(_REFUSED_SECONDS)
        decisions = {
            job: self._decide(job, free if busy[job.id] else max(free, 1))
            for job in self._jobs.values()
            if job.life.phase in SCHEDULED and job.id not in preparing
        }
        while ready := [job for job, decision in decisions.items() if decision.handed or decision.start]:
            job = min(ready, key=lambda job: (busy[job.id], job.worked_seconds))
            may_add_spare = busy.total() <= self._workers.count
            if free <= 0 and not (may_add_spare and self._deserves_spare(job, busy[job.id])):
                return
            self._begin(job, decisions[job])
            busy[job.id] += 1
            free -= 1
        for job in sorted(decisions, key=lambda job: job.worked_seconds):
            if free > self._asking:
                self._consider_asking(job, decisions[job])

    def _decide(self, job: Job, free: int) -> Next:
        here = {key: attempt.basis for key, (attempt, _) in self.attempts.items() if attempt.job is job}
        ages = {
            key: now() - job.heard_at.get(key, now())
            for key in job.progress.running
            if job.plan.options.speculate
        }
        if ages and free > 0:
            self._wake_within(_STRAGGLER_CHECK_SECONDS)
        decision = next_tasks(job.progress, job.owners, self._ring.view, here, free, ages)
        for key in decision.stop:
            if key in job.progress.running:
                attempt, running = self.attempts[key]
                running.cancel()
                job.state(Abandoned(key, attempt.started.task))
        return decision

    def _deserves_spare(self, job: Job, busy: int) -> bool:
        """Tasks cannot always be cut short, and a small job must not wait for them."""
        if busy or job.worked_seconds > _SPARE_UNTIL_SECONDS or len(self._jobs) == 1:
            return False
        job.starved_since = job.starved_since or now()
        if (left := job.starved_since + _SPARE_AFTER_SECONDS - now()) > 0:
            self._wake_within(left)
        return left <= 0

    def _hand(self, job: Job, task: TaskId, node: NodeId, boot: int) -> Started:
        assert job.life.phase in SCHEDULED and job.progress.is_open(task)
        job.state(started := Started(self._ring.random.getrandbits(62), task, node, boot))
        return started

    def _begin(self, job: Job, decision: Next) -> None:
        if decision.handed:
            started = decision.handed.pop(0)
        else:
            started = self._hand(job, decision.start.pop(0), self._ring.me, self._ring.identity.boot)
        attempt, began = self._new_attempt(job, started), now()

        def ended(_: object) -> None:
            del self.attempts[started.attempt]
            job.worked_seconds += now() - began
            self.alarm.ring()

        assert (started.node, started.boot) == (self._ring.me, self._ring.identity.boot)
        assert started.attempt not in self.attempts
        is_tail = decision.unstarted <= self._ring.view.workers
        running = self._ring.supervisor.spawn(self._run(attempt, is_tail))
        running.add_done_callback(ended)
        self.attempts[started.attempt] = attempt, running

    async def _run(self, attempt: Attempt, tail: bool) -> None:
        try:
            await attempt.run(tail, self.alarm.ring)
        except Exception as error:  # The task would go from node to node, and stop each.
            self._ring.network.on_fault(error)
            started, failure = attempt.started, Failure(fault_text(self._ring.me, error))
            attempt.job.state(Abandoned(started.attempt, started.task, STRIKES_MAX, failure))

    def _consider_asking(self, job: Job, decision: Next) -> None:
        if not decision.ask:
            return
        view = self._ring.view
        if (left := job.ask_after - now()) > 0:
            return self._wake_within(left)
        # On a large ring, only a few of the idle nodes ask for each task.
        askers = 2 * max(1, decision.unstarted)
        if len(view.up) > SMALL_RING and self._ring.random.random() * len(view.up) > askers:
            job.ask_after = now() + 2 * _REFUSED_SECONDS
            return self._wake_within(2 * _REFUSED_SECONDS)
        owners = [job.owners.owner(view, task.stage, task.unit) for task in decision.ask]
        owner = self._ring.random.choice(owners)
        tasks = [task for task, its_owner in zip(decision.ask, owners, strict=True) if its_owner == owner]
        self._asking += 1
        request = AskForTask(
            job.id, view.me, self._ring.identity.boot, tasks, not decision.unstarted, job.log.counts()
        )
        self._ring.supervisor.spawn(self._ask(job, owner, request))

    async def _ask(self, job: Job, owner: NodeId, request: AskForTask) -> None:
        try:
            runs = await self._ring.network.call(owner, request)
        except RingError:
            runs = []
        self._asking -= 1
        job.learn(runs)
        if not runs and any(map(job.progress.is_open, request.tasks)):
            job.ask_after = now() + _REFUSED_SECONDS / (1 if len(self._ring.view.up) > SMALL_RING else 10)
        self.alarm.ring()

    def _on_ask(self, request: AskForTask) -> list[Run]:
        job = self._jobs.get(request.job)
        if job is None or job.life.phase not in SCHEDULED:
            return []
        self._dispatch()  # The owner comes first, since it has the input.
        if task := grant(job.progress, job.owners, self._ring.view, request.tasks, request.duplicate):
            self._hand(job, task, request.node, request.boot)
        return job.log.since(request.known)

    async def drop(self, job: Job) -> None:
        running = [running for attempt, running in self.attempts.values() if attempt.job is job]
        for each in running:
            each.cancel()
        if running:
            await asyncio.wait(running)
        self._workers.forget(job.id)
