"""How far a running job has come, as a share of all the time that its tasks will take. Pure."""

from collections.abc import Sequence

from msgspec.structs import replace

from ringmr.model.plan import Stage
from ringmr.model.reports import StageStatus

# A stage that has finished no task is taken to read so fast,
_BYTES_PER_SECOND = 20e6
_SHARE_MIN = 0.03  # and to need at least this share of the time of those that have.


def share_of_work(planned: Sequence[Stage], stages: Sequence[StageStatus], busy: Sequence[float]) -> float:
    """`busy` is how long each stage's running tasks have run. It falls if a stage proves slower."""
    stages = [replace(stage, seconds=stage.seconds + stage.saved_seconds) for stage in stages]
    done = sum(stage.seconds for stage in stages)
    measured = sum(stage.seconds / stage.progress for stage in stages if stage.progress)
    if not measured:
        return 0.0
    unmeasured = max(1, sum(not stage.progress for stage in stages))
    left, written = 0.0, list[float]()
    for spec, stage, seconds in zip(planned, stages, busy, strict=True):
        if stage.progress:
            written.append(stage.output_bytes / stage.progress)
            rest = stage.seconds / stage.progress - stage.seconds
            begun = min(seconds, rest / 2)  # Tasks that take longer than expected are not nearly done.
            done, left = done + begun, left + max(rest, seconds) - begun
        else:
            read = sum(split.size for split in spec.scan) + sum(written[at] for at in spec.upstream)
            written.append(read)
            left += max(read / _BYTES_PER_SECOND, _SHARE_MIN * measured / unmeasured, seconds)
    return done / (done + left)
