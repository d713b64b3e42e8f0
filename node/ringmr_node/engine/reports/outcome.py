"""What a node proposes to store about a job whose facts decide it."""

from msgspec.structs import replace

from ringmr.model.attachments import segments_attached
from ringmr_node.cluster.view import View
from ringmr_node.engine.job import Job
from ringmr_node.engine.job_store import Outcome
from ringmr_node.engine.reports.results import log_of, result_of, state_of, status_of
from ringmr_node.engine.reports.timeline import timeline_of


async def outcome_of(job: Job, view: View, now: float) -> Outcome | None:
    timeline = await timeline_of(job, view, now)  # First, so that all the rest is of the same facts.
    progress = job.progress
    if (state := state_of(progress)) == "running":
        return None
    status = replace(status_of(progress, view, job.summary, state), ended=now, stored=True)
    result = result_of(progress) if state == "done" else None
    outcome = Outcome(status, result, log_of(progress), timeline)
    if state == "failed" and progress.failure:
        replay = progress.failure.replay
        attached = segments_attached(job.plan.environment.attachments) if replay else []
        return replace(outcome, code=job.plan.code, replay=replay, attached=attached)
    return outcome
