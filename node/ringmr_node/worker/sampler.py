"""Sampling a task's call stacks from the worker's watching thread, which is awake then anyway."""

import os
import sys
import threading
from collections import Counter
from functools import cache
from itertools import groupby
from types import CodeType, FrameType
from typing import Literal

import ringmr
from ringmr.extras import LIBRARIES
from ringmr.model.profiles import Frames, bounded, frame_text

_DEPTH_MAX = 48  # Deeper calls count for their caller.
_LENGTH_MAX = 8192  # Of one task's profile. Every node gets it, so it is less in a stage of many tasks.
_STACKS_MAX = 2000  # Past this, a new stack counts for its outermost call.
_STANDARD = os.path.dirname(os.__file__) + os.sep
_CLIENT = os.path.dirname(ringmr.__file__) + os.sep
_OURS = _CLIENT, os.path.dirname(os.path.dirname(__file__)) + os.sep, "<frozen "
_OUR_LIBRARIES = {*LIBRARIES, "numpy", "cloudpickle", "msgpack", "msgspec", "urllib3"}
# What ringmr is doing while none of the job's code runs, by the innermost of these folders on the stack.
_ACTIVITIES = {
    f"{_CLIENT}operators/compiled/": "[compiled steps]",
    f"{_CLIENT}operators/exchange/": "[shuffle]",
    f"{_CLIENT}data/formats/": "[reading and writing]",
    f"{_CLIENT}shipping/": "[loading the job]",
}
_ANY_ACTIVITY = "[ringmr]"


def _short(path: str) -> str:
    """The same on every node, wherever it keeps the job's files and packages."""
    _, is_installed, within = path.rpartition("-packages/")
    return within if is_installed else os.path.basename(path)


@cache
def _author(path: str) -> Literal["job", "library", "ringmr"]:
    """A library's calls are shown only below the job's own, since ringmr makes such calls too."""
    if path.startswith(_OURS) and not path.startswith(f"{_CLIENT}examples/"):
        return "ringmr"
    if "-packages/" in path:
        return "library" if _short(path).partition("/")[0] in _OUR_LIBRARIES else "job"
    return "library" if path.startswith(_STANDARD) else "job"


@cache
def _label(name: str, path: str, line: int) -> str:
    return frame_text(f"{name.rpartition('<locals>.')[2]} ({_short(path)}:{line})")


def _calls(frame: FrameType | None) -> list[CodeType]:
    """The innermost first."""
    calls = []
    while frame:
        calls.append(frame.f_code)
        frame = frame.f_back
    return calls


def _jobs_frames(calls: list[CodeType]) -> Frames:
    labels: list[str] = []
    for call in reversed(calls):
        author = _author(call.co_filename)
        if author == "job" or (labels and author == "library"):
            labels.append(_label(call.co_qualname, call.co_filename, call.co_firstlineno))
    return tuple(label for label, _ in groupby(labels))[:_DEPTH_MAX]  # A recursion is one frame.


def _activity(calls: list[CodeType]) -> str:
    found = (
        name for call in calls for folder, name in _ACTIVITIES.items() if call.co_filename.startswith(folder)
    )
    return next(found, _ANY_ACTIVITY)


class Sampler:
    """For one task."""

    def __init__(self, log_bytes_max: int) -> None:
        self._length_max = min(_LENGTH_MAX, log_bytes_max // 2)
        self._seconds: dict[Frames, float] = {}

    def sample(self, seconds: float) -> None:
        """Count `seconds` for what runs now. Calls that overlap on other threads share them."""
        threads = sys._current_frames()
        del threads[threading.get_ident()]
        main = _calls(threads.pop(threading.main_thread().ident or 0, None))
        if own := _jobs_frames(main):
            stacks = [own]
        else:
            others = (_jobs_frames(_calls(frame)) for frame in threads.values())
            stacks = list(filter(None, others)) or [(_activity(main),)]
        for frames in stacks:
            kept = frames if frames in self._seconds or len(self._seconds) < _STACKS_MAX else frames[:1]
            self._seconds[kept] = self._seconds.get(kept, 0.0) + seconds / len(stacks)

    def profile(self) -> str:
        """As folded text. Any thread may ask."""
        if not (sampled := self._seconds.copy()):
            return ""
        return bounded(
            Counter({frames: round(1000 * each) for frames, each in sampled.items()}), self._length_max
        )
