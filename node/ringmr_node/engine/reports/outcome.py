"""What a node proposes to store about a job whose facts decide it."""

import msgspec
from msgspec.structs import replace

from ringmr.model.attachments import segments_attached
from ringmr.model.reports import Finished
from ringmr_node.cluster.gossip import SMALL_RING
from ringmr_node.cluster.ring import Ring
from ringmr_node.cluster.view import View
from ringmr_node.engine.job import Job
from ringmr_node.engine.job_store import Outcome
from ringmr_node.engine.reports.profile import profile_of
from ringmr_node.engine.reports.results import state_of
from ringmr_node.engine.reports.status import report_of
from ringmr_node.engine.reports.timeline import timeline_of
from ringmr_node.engine.reports.unfinished import log_of, traces_of

_FINISHED_BYTES_MAX = 32 << 10  # A larger result is not told to every node, and clients ask for it.


async def outcome_of(job: Job, ring: Ring) -> Outcome | None:
    is_cut_off = state_of(job.progress) in ("failed", "cancelled")
    unfinished = await traces_of(job.progress, ring.network, ring.view.up) if is_cut_off else []
    profile = await profile_of(job.progress, unfinished)
    view, now = ring.view, ring.wall()
    timeline = await timeline_of(job, view, now)  # First, so that all the rest is of the same facts.
    if (state := state_of(job.progress)) == "running":
        return None
    failure = job.progress.failure
    report = await report_of(job.progress, view, job.summary, state, log_of(unfinished))
    status = replace(report.status, ended=now, stored=True)
    outcome = replace(report, status=status, timeline=timeline, profile=profile)
    if state == "failed" and failure:
        replay = failure.replay
        attached = segments_attached(job.plan.environment.attachments) if replay else []
        return replace(outcome, code=job.plan.code, replay=replay, attached=attached)
    return outcome


def if_small(outcome: Outcome, view: View) -> Finished | None:
    """What can travel with the news of the job's end."""
    result, status = outcome.result, outcome.status
    if result is None or status.out or len(view.up) > SMALL_RING:
        return None
    if any(block.inline is None for block in result.blocks):
        return None
    finished = Finished(status, result)
    return finished if len(msgspec.msgpack.encode(finished)) <= _FINISHED_BYTES_MAX else None
