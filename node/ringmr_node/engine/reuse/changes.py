"""Telling a user why a stage runs, by comparing the job with the earlier one that is most like it. Pure."""

from typing import NamedTuple

_NAMED_MAX = 6
_RUNS_KEPT = 8  # For each list of inputs.
_VAGUE = "the steps' options", "its place in the job"  # These change along with almost anything.


class StageOutline(NamedTuple):
    name: str
    parts: dict[str, str]


Outline = list[StageOutline]


def with_run(sealed: bytes, earlier: list[bytes]) -> list[bytes]:
    return list(dict.fromkeys([sealed, *earlier]))[:_RUNS_KEPT]


def most_alike(outline: Outline, earlier: list[Outline]) -> Outline:
    """Of equals, the first. A job that shares no stage's name is another job."""
    parts, names = (
        {each for stage in outline for each in stage.parts.items()},
        {stage.name for stage in outline},
    )

    def likeness(other: Outline) -> int:
        return len(parts & {each for stage in other for each in stage.parts.items()})

    return max(
        (run for run in earlier if any(stage.name in names for stage in run)), key=likeness, default=[]
    )


def differences(outline: Outline, index: int, before: Outline) -> list[str] | None:
    """None if the stage has no counterpart."""
    name, parts = outline[index]
    others = [(stage.name == name, at == index, stage) for at, stage in enumerate(before)]
    if not (others := [each for each in others if each[0] or each[1]]):
        return None
    old = max(others, key=lambda each: (each[0], each[2].parts == parts, each[1]))[2].parts
    found = {part: f"{part} changed" for part in parts if part in old and old[part] != parts[part]}
    found |= {part: f"it now uses {part}" for part in parts if part not in old}
    found |= {part: f"it no longer uses {part}" for part in old if part not in parts}
    telling = [text for part, text in found.items() if part not in _VAGUE] or list(found.values())
    more = [f"and {len(telling) - _NAMED_MAX:,} more"] if len(telling) > _NAMED_MAX else []
    return telling[:_NAMED_MAX] + more
