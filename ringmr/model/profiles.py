"""Where a job's tasks spent their time, as call stacks.

Profiles travel and are stored as folded text, which flame graph tools read: a line for each stack, with its
frames between semicolons and then its milliseconds. Adding up equal stacks merges any number of them.
"""

from collections import Counter
from typing import NamedTuple

from msgspec import Struct

Frames = tuple[str, ...]  # The outermost first.
OTHER = "[other]"  # Stands for stacks that were too light to keep.
_FRAME_LENGTH_MAX = 120


class Stack(Struct, frozen=True):
    """A chain of calls, and the time during which its last one was running."""

    frames: Frames  # The stage's name, and then each call, as in "parse (job.py:12)".
    seconds: float


class FunctionTime(NamedTuple):
    function: str
    seconds: float  # With what it called.
    own_seconds: float


class Profile(Struct, frozen=True):
    """Samples of a job's call stacks, added up over its tasks. The heaviest stack comes first."""

    seconds: float
    stacks: list[Stack]

    @staticmethod
    def of(text: str) -> "Profile":
        """From folded text."""
        weights = unfolded(text)
        stacks = [Stack(frames, weight / 1000) for frames, weight in weights.most_common()]
        return Profile(weights.total() / 1000, stacks)

    def functions(self) -> list[FunctionTime]:
        """Each function's time over all stages. The one with the most time of its own comes first."""
        total, own = Counter[str](), Counter[str]()
        for frames, weight in self._weights().items():
            total.update(dict.fromkeys(frames[1:], weight))
            own[frames[-1]] += weight
        times = (FunctionTime(name, weight / 1000, own[name] / 1000) for name, weight in total.items())
        return sorted(times, key=lambda each: (-each.own_seconds, -each.seconds))

    def folded(self) -> str:
        """As text for speedscope or flamegraph.pl, in milliseconds."""
        return folded(self._weights())

    def _weights(self) -> Counter[Frames]:
        return Counter({stack.frames: round(stack.seconds * 1000) for stack in self.stacks})


def frame_text(name: str) -> str:
    """With nothing in it that would end a frame or a line."""
    return "".join(each if each.isprintable() and each != ";" else "?" for each in name[:_FRAME_LENGTH_MAX])


def folded(weights: Counter[Frames]) -> str:
    return "".join(f"{';'.join(frames)} {weight}\n" for frames, weight in weights.items())


def unfolded(text: str) -> Counter[Frames]:
    lines = (line.rpartition(" ") for line in text.splitlines())
    return Counter({tuple(frames.split(";")): int(weight) for frames, _, weight in lines})


def bounded(weights: Counter[Frames], length_max: int) -> str:
    """Folded. The lightest stacks count for their callers until the text fits, so no time is dropped."""
    weights = weights.copy()
    while len(text := folded(weights)) > length_max:
        lightest = sorted(weights.keys() - {(OTHER,)}, key=lambda frames: (weights[frames], frames))
        for frames in lightest[: len(lightest) // 3 + 1]:
            weight = weights.pop(frames)
            weights[frames[: len(frames) * 2 // 3] or (OTHER,)] += weight
    return text
