"""What a node proposes to store about a job whose facts decide it."""

from msgspec.structs import replace

from ringmr_node.jobs.job import Job
from ringmr_node.jobs.ledger import Outcome
from ringmr_node.jobs.reports.results import log_of, result_of, state_of, status_of
from ringmr_node.jobs.reports.timeline import timeline_of
from ringmr_node.ring.view import View


async def outcome_of(job: Job, view: View, now: float) -> Outcome | None:
    timeline = await timeline_of(job, view, now)  # First, so that all the rest is of the same facts.
    progress = job.progress
    if (state := state_of(progress)) == "running":
        return None
    status = replace(status_of(progress, view, job.summary, state), ended=now, stored=True)
    result = result_of(progress) if state == "done" else None
    outcome = Outcome(status, result, log_of(progress), timeline)
    if state == "failed" and progress.failure:
        return replace(outcome, code=job.plan.code, replay=progress.failure.replay)
    return outcome
