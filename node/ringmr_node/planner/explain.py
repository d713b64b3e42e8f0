"""Telling a user which stages a job has."""

from collections.abc import Sequence

from ringmr.model.plan import Plan

_OUTPUTS = {
    "forward": "held in order",
    "sample": "held for sorting",
    "range": "cut into {slots}",
    "result": "the result",
}


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _listed(stages: list[int]) -> str:
    return f"stage{'s' * (len(stages) > 1)} {', '.join(str(stage + 1) for stage in stages)}"


def explanation(plan: Plan, notes: Sequence[str] = ()) -> str:
    """Each stage's note goes under it."""
    lines = []
    for index, stage in enumerate(plan.stages):
        reads = _listed(stage.shuffles) if stage.shuffles else f"{sum(u.size for u in stage.scan):,} bytes"
        parts = [_counted(plan.width(index), "task"), f"reads {reads}"]
        parts += [f"broadcast from {_listed(stage.broadcasts)}"] if stage.broadcasts else []
        parts += [f"stops at {_counted(stage.limit.records, 'record')}"] if stage.limit else []
        parts += [f"needs {stage.demand}"] if stage.demand else []
        output = _OUTPUTS.get(stage.output.kind, "shuffled into {slots}")
        parts.append(output.format(slots=_counted(stage.slots, "slot")))
        lines.append(f"{index + 1}. {stage.name}  ({'; '.join(parts)})")
        lines += [f"   {note}" for note in notes[index : index + 1] if note]
    return "\n".join(lines)
