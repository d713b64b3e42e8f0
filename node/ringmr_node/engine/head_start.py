"""Beginning a small job on the node that accepts it, before it is stored.

Storing a job, telling the ring of it and storing its outcome cost more than a small job's tasks do. So the
accepting node first runs them for a moment. If the job ends in that time, one write stores it with its
outcome. If not, it is stored and announced like any other, and its attempts and facts go on as they are.

The client has no answer until that write, so nothing that was acknowledged lives on one node. Only code that
has no effect outside its output gets a head start, since the write may yet be refused. Until then its facts
are neither saved nor told, because another node may store another Plan for the same request.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from ringmr.model.plan import Plan
from ringmr.model.reports import JobSummary
from ringmr_node.cluster.ring import Ring
from ringmr_node.cluster.tasks import Alarm
from ringmr_node.engine.decisions.facts import Receipt, Run, Started
from ringmr_node.engine.job import Job
from ringmr_node.engine.job_store import Outcome
from ringmr_node.engine.lifecycle import Event, Lifecycle
from ringmr_node.engine.queue import Queue
from ringmr_node.engine.reports.outcome import outcome_of
from ringmr_node.engine.runner import Runner
from ringmr_node.worker.protocol import Workers

HEAD_START_SECONDS = 0.025  # Raising it delays the reply to the submission of a slower job by as much.


def is_small(plan: Plan) -> bool:
    """Whether it may be over in a moment, and could be thrown away with no trace."""
    environment, options = plan.environment, plan.options
    is_harmless = (environment.pure or environment.shared) and options.target.out is None
    has_one_split = sum(len(stage.scan) for stage in plan.stages) == 1
    is_plain = options.timeout is None and not options.parent and not any(s.demand for s in plan.stages)
    return is_harmless and has_one_split and is_plain


class HeadStart:
    def __init__(self, summary: JobSummary, plan: Plan, ring: Ring, runner: Runner) -> None:
        life = Lifecycle()
        life.handle(Event.PLANNED)
        self.job = Job(summary, plan, life, ring, self._on_news, is_stored=False)
        self._ring = ring
        self._runner = runner
        self._is_all_inline = True  # Whether every fact is a start, or a receipt that holds its output.
        self._over = Alarm()

    def _on_news(self, job: Job, runs: list[Run]) -> None:
        self._is_all_inline &= all(
            isinstance(fact, Started) or (isinstance(fact, Receipt) and fact.inline is not None)
            for run in runs
            for fact in run.facts
        )
        self._runner.alarm.ring()
        if not self._goes_on():
            self._over.ring()

    def _goes_on(self) -> bool:
        """A task of another node's can start only once that node knows of the job."""
        job, view = self.job, self._ring.view
        owners = (job.owners.owner(view, task.stage, task.unit) for task in job.progress.open_tasks())
        return self._is_all_inline and not job.progress.decided and all(each == view.me for each in owners)

    async def outcome(self) -> Outcome | None:
        """If the job is done in time."""
        if self._goes_on():
            await self._over.wait(HEAD_START_SECONDS)
        if not (self._is_all_inline and self.job.progress.complete):
            return None
        outcome = await outcome_of(self.job, self._ring.view, self._ring.wall())
        return outcome if outcome and outcome.result else None


class HeadStarts:
    def __init__(self, ring: Ring, queue: Queue, runner: Runner, workers: Workers) -> None:
        self._ring = ring
        self._queue = queue
        self._runner = runner
        self._workers = workers
        self._jobs: dict[str, Job] = {}

    def has_room_for(self, plan: Plan) -> bool:
        is_sound = self._ring.view.is_staying(self._ring.me) and self._ring.agreement.has_majority
        return is_sound and plan.id not in self._jobs and len(self._jobs) < self._workers.count

    @contextmanager
    def running(self, summary: JobSummary, plan: Plan) -> Iterator[HeadStart]:
        """Unless the job is handed over by the end, it is dropped."""
        head_start = HeadStart(summary, plan, self._ring, self._runner)
        job = self._jobs[plan.id] = head_start.job
        self._queue.add(job)
        self._runner.alarm.ring()
        try:
            yield head_start
        finally:
            if self._jobs.get(plan.id) is job:
                self._drop(self._take(plan.id))

    def hand_over(self, stored: Plan) -> Job | None:
        """The job that was begun with that very Plan. One that was begun with another is dropped."""
        if stored.id not in self._jobs:
            return None
        if (job := self._take(stored.id)).plan is stored:
            return job
        self._drop(job)
        self._workers.forget(job.id)  # At once, since the job that was stored may have other code.
        return None

    def _take(self, name: str) -> Job:
        self._queue.remove(job := self._jobs.pop(name))
        return job

    def _drop(self, job: Job) -> None:
        job.life.handle(Event.OUTCOME_STORED)
        self._ring.supervisor.spawn(self._runner.drop(job))
