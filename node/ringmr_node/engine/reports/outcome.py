"""What a node proposes to store about a job whose facts decide it."""

from msgspec.structs import replace

from ringmr.model.attachments import segments_attached
from ringmr_node.cluster.view import View
from ringmr_node.engine.job import Job
from ringmr_node.engine.job_store import Outcome
from ringmr_node.engine.reports.results import state_of
from ringmr_node.engine.reports.status import report_of
from ringmr_node.engine.reports.timeline import timeline_of


async def outcome_of(job: Job, view: View, now: float) -> Outcome | None:
    timeline = await timeline_of(job, view, now)  # First, so that all the rest is of the same facts.
    if (state := state_of(job.progress)) == "running":
        return None
    failure = job.progress.failure
    report = await report_of(job.progress, view, job.summary, state)
    outcome = replace(report, status=replace(report.status, ended=now, stored=True), timeline=timeline)
    if state == "failed" and failure:
        replay = failure.replay
        attached = segments_attached(job.plan.environment.attachments) if replay else []
        return replace(outcome, code=job.plan.code, replay=replay, attached=attached)
    return outcome
