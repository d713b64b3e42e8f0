"""The shell around `next_tasks`: shares this node's workers among the jobs, and asks owners for more."""

import asyncio
from collections import Counter
from functools import partial
from math import inf

from ringmr.errors import RingError
from ringmr.model.demand import NO_DEMAND, Demand
from ringmr.model.reports import Failure
from ringmr_node.cluster.gossip import SMALL_RING
from ringmr_node.cluster.members import NodeId
from ringmr_node.cluster.network import Request, fault_text
from ringmr_node.cluster.ring import Ring
from ringmr_node.cluster.tasks import Alarm, now
from ringmr_node.engine.attempt import Attempt
from ringmr_node.engine.connectors import Connectors
from ringmr_node.engine.decisions.facts import Abandoned, AttemptId, Counts, Run, Started, TaskId
from ringmr_node.engine.decisions.next_tasks import Next, grant, locality_seconds, next_tasks
from ringmr_node.engine.decisions.resources import devices_for
from ringmr_node.engine.job import Job
from ringmr_node.engine.lifecycle import SCHEDULED
from ringmr_node.engine.pieces import Pieces
from ringmr_node.store.store import Store
from ringmr_node.worker.protocol import STRIKES_MAX, Devices, Workers

_SPARE_AFTER_SECONDS = 0.05  # A job that has had no worker for so long gets one beyond the count,
_SPARE_UNTIL_SECONDS = 2.0  # unless it has already worked so long on this node.
_REFUSED_SECONDS = 0.1  # Before asking again.
_OWNER_SECONDS = 0.015  # As a stage opens, an owner with a free worker is about to start its task itself.
_STRAGGLER_CHECK_SECONDS = 0.1
_PARTIAL_SECONDS = 0.001
_DEVICE_TURN_SECONDS = 10.0  # A job keeps a GPU so long against others, since each change loads a model.


class AskForTask(Request[list[Run]], frozen=True):
    """The reply is the facts that the asker lacks. If it gets a task, one of them says so."""

    seconds = 1.0
    job: str
    node: NodeId
    boot: int
    tasks: list[TaskId]
    duplicate: bool
    known: Counts


def _next_demand(job: Job, decision: Next) -> Demand:
    return job.plan.stages[task.stage].demand if (task := decision.first) else NO_DEMAND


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
        busy, loads = Counter[str](), [0.0] * self._workers.gpus
        for attempt, _ in self.attempts.values():
            if attempt.needs_worker:
                busy[attempt.job.id] += attempt.demand.workers
                for device in attempt.devices:
                    loads[device] += attempt.demand.share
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
        if any(_next_demand(*each) for each in decisions.items()):
            self._queue_up(decisions, busy)
        while ready := [
            job for job, next in decisions.items() if next.handed or next.start or _next_demand(job, next)
        ]:
            job = min(ready, key=lambda job: (busy[job.id], self._turn(job), job.worked_seconds))
            if demand := _next_demand(job, decisions[job]):
                others = [
                    devices for other in self._jobs.values() if other is not job for devices in other.devices
                ]
                if (devices := devices_for(demand, loads, list(job.devices), others)) is None:
                    loads = [inf] * len(loads)  # Later jobs may have the workers, but no GPU.
                    del decisions[job]
                    continue
                if free < demand.workers:
                    return  # Workers are saved up for it, or small tasks would pass it for ever.
                self._meet_demand(job, decisions, devices)
                busy[job.id] += demand.workers
                free -= demand.workers
                for device in devices:
                    loads[device] += demand.share
                continue
            may_add_spare = busy.total() <= self._workers.count
            if free <= 0 and not (may_add_spare and self._deserves_spare(job, busy[job.id])):
                return
            self._begin(job, decisions[job], ())
            busy[job.id] += 1
            free -= 1
        for job in sorted(decisions, key=lambda job: job.worked_seconds):
            if free > self._asking:
                self._consider_asking(job, decisions[job])

    def _queue_up(self, decisions: dict[Job, Next], busy: Counter[str]) -> None:
        """While some tasks have demands, the jobs with none running go in the order in which they came."""
        for job, decision in decisions.items():
            is_waiting = decision.first and not busy[job.id]
            job.queued_since = (job.queued_since or now()) if is_waiting else None

    def _turn(self, job: Job) -> float:
        """A job that has just got a GPU goes before those that have not yet waited for a whole turn."""
        began = now() - _DEVICE_TURN_SECONDS
        has_turn = any(since > began for since in job.devices.values())
        return min(job.queued_since or inf, began if has_turn else inf)

    def _meet_demand(self, job: Job, decisions: dict[Job, Next], devices: Devices) -> None:
        """Begin the job's next task, or ask its owner for it."""
        decision = decisions[job]
        if not (decision.handed or decision.start):
            if not job.is_asking:
                self._consider_asking(job, decision)
            del decisions[job]
            return
        for other in self._jobs.values():
            if other is not job:
                other.devices = {held: at for held, at in other.devices.items() if not {*held} & {*devices}}
        if devices:
            job.devices.setdefault(devices, now())
        self._begin(job, decision, devices)

    def _decide(self, job: Job, free: int) -> Next:
        here = {key: attempt.basis for key, (attempt, _) in self.attempts.items() if attempt.job is job}
        watched = job.progress.running.by_id if job.plan.options.speculate and free > 0 else ()
        ages = {key: now() - job.heard_at.get(key, now()) for key in watched}
        if ages:
            self._wake_within(_STRAGGLER_CHECK_SECONDS)
        decision = next_tasks(job.progress, job.owners, job.backlog, self._ring.view, here, free, ages)
        if decision.is_partial:
            self._wake_within(_PARTIAL_SECONDS)
        for key in decision.stop:
            if key in job.progress.running.by_id:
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

    def _begin(self, job: Job, decision: Next, devices: Devices) -> None:
        job.queued_since = None
        if decision.handed:
            started = decision.handed.pop(0)
        else:
            started = self._hand(job, decision.start.pop(0), self._ring.me, self._ring.identity.boot)
        attempt, began = self._new_attempt(job, started, devices), now()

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
        after, first = job.ask_after, decision.ask[0]
        if decision.is_far and (patience := locality_seconds(job.plan, first, view.me)):
            after = max(after, job.far_after.setdefault(first.stage, now() + patience))
        if (left := after - now()) > 0:
            return self._wake_within(left)
        # On a large ring, only a few of the idle nodes ask for each task.
        askers = 2 * max(1, decision.unstarted)
        if (
            decision.is_far
            and len(view.up) > SMALL_RING
            and self._ring.random.random() * len(view.up) > askers
        ):
            job.ask_after = now() + 2 * _REFUSED_SECONDS
            return self._wake_within(2 * _REFUSED_SECONDS)
        owners = [job.owners.owner(view, task.stage, task.unit) for task in decision.ask]
        owner = self._ring.random.choice(owners)
        member = view.members.get(owner)  # The Plan may name a node that this one has not heard from yet.
        if member and len(job.progress.running.on(owner, member.boot)) < member.workers:
            until = job.owners_until.setdefault(first.stage, now() + _OWNER_SECONDS)
            if (left := until - now()) > 0:
                return self._wake_within(left)
        tasks = [task for task, its_owner in zip(decision.ask, owners, strict=True) if its_owner == owner]
        self._asking += 1
        job.is_asking = True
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
        job.is_asking = False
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
