"""What tasks have printed and where they have spent their time, before they have a receipt to say so.

Only the node that runs a task knows that, and keeps it until the job ends. Whoever reports on the job asks.
"""

from collections.abc import Iterable

from ringmr.errors import RingError
from ringmr_node.cluster.members import NodeId
from ringmr_node.cluster.network import Network, Request
from ringmr_node.cluster.tasks import outcomes
from ringmr_node.engine.decisions.progress import Progress
from ringmr_node.engine.reports.status import LOG_LENGTH_MAX
from ringmr_node.worker.protocol import Trace


class GetTraces(Request[list[Trace]], frozen=True):
    seconds = 3.0
    job: str


async def traces_of(progress: Progress, network: Network, nodes: Iterable[NodeId]) -> list[Trace]:
    """One for each unfinished task, in input order. A node that does not answer is left out."""
    if progress.plan.environment.shared:  # It has no code of its own.
        return []
    replies = await outcomes(network.call(node, GetTraces(progress.plan.id)) for node in nodes)
    traces = {each.place: each for reply in replies if not isinstance(reply, RingError) for each in reply}
    return [trace for place, trace in sorted(traces.items()) if not _is_finished(progress, *place)]


def _is_finished(progress: Progress, index: int, unit: int, start: int) -> bool:
    stage = progress.stages[index]
    return stage is not None and any(
        task.start == start and task in stage.chosen for task in stage.tasks.get(unit, ())
    )


def log_of(traces: list[Trace]) -> str:
    """A task may be in the middle of a line."""
    return "".join(each.log.removesuffix("\n") + "\n" for each in traces if each.log)[:LOG_LENGTH_MAX]
