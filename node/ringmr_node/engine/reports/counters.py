"""Counting and logging what this node does for jobs. Each event counts on one node only."""

import logging

from ringmr.model.reports import Failure, JobStatus, JobSummary
from ringmr_node.engine.decisions.facts import Abandoned, Fact, Lost, Receipt, Started
from ringmr_node.engine.job import Job

log = logging.getLogger(__name__)


class JobCounters:
    def __init__(self) -> None:
        self.submitted = 0
        self.jobs = dict.fromkeys(("done", "failed", "cancelled"), 0)
        self.tasks = dict.fromkeys(("done", "failed", "stopped"), 0)
        self.reruns = 0
        self.deleted = 0  # Unlike the others, on each of the job's replicas.

    def accepted(self, job: JobSummary) -> None:
        self.submitted += 1
        log.info("job %s: accepted, as %.200r", job.id, job.name)

    def concluded(self, job: JobStatus) -> None:
        self.jobs[job.state] += 1
        seconds = (job.ended or job.submitted) - job.submitted
        if job.error:
            log.warning(
                "job %s: outcome stored: %s after %.2f s: %.500s", job.id, job.state, seconds, job.error
            )
        else:
            log.info("job %s: outcome stored: %s after %.2f s", job.id, job.state, seconds)

    def stated(self, job: Job, fact: Fact) -> None:
        match fact:
            case Started(task=task) if job.progress.starts[task.place] > 1:
                self.reruns += 1
                log.info("job %s: task %s runs again, on node %s", job.id, tuple(task), fact.node)
            case Receipt():
                self.tasks["done"] += 1
            case Abandoned(failure=Failure(message=message)):
                self.tasks["failed"] += 1
                log.warning("job %s: task %s: %s", job.id, tuple(fact.task), message)
            case Abandoned():
                self.tasks["stopped"] += 1
            case Lost():
                log.warning("job %s: the output of task %s is lost", job.id, tuple(fact.task))
