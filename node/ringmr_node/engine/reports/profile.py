"""A job's profile. Each receipt has its task's, so any node can add them up."""

from collections import Counter

from ringmr.model.profiles import Frames, bounded, frame_text, unfolded
from ringmr_node.engine.decisions.progress import Progress
from ringmr_node.engine.reports.turns import in_turns
from ringmr_node.worker.protocol import Trace

PROFILE_LENGTH_MAX = 64 << 10
_STACKS_MAX = 2000  # Past this many while they are added up, the lightest are merged at once.
_AT_ONCE = 100


async def profile_of(progress: Progress, unfinished: list[Trace]) -> str:
    """As folded text, with each stack below its stage's name."""
    parts = [(trace.place[0], trace.profile) for trace in unfinished if trace.profile]
    for index, stage in enumerate(progress.stages):
        receipts = stage.chosen.values() if stage else ()
        parts += [(index, each.profile) for each in receipts if each.profile and not each.made_by]
    if not parts:
        return ""
    names = [frame_text(stage.name) for stage in progress.plan.stages]
    weights = Counter[Frames]()
    async for batch in in_turns(parts, _AT_ONCE):
        for index, text in batch:
            weights.update({(names[index], *frames): weight for frames, weight in unfolded(text).items()})
        if len(weights) > _STACKS_MAX:
            weights = unfolded(bounded(weights, PROFILE_LENGTH_MAX))
    return bounded(weights, PROFILE_LENGTH_MAX)
