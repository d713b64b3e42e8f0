"""Stopping Python code, or a regular expression, that spends too long on one item."""

import os
import signal
from collections.abc import Iterable, Iterator
from types import FrameType
from typing import TypeVar

from ringmr_node.frontends.scripts.script import out_of_time

T = TypeVar("T")

_TICK_SECONDS = 0.5
_GRACE_SECONDS = 1.0


class Expired(BaseException):
    """Not an Exception, so that the code being stopped is unlikely to catch it."""


class TimeLimit:
    """Raises Expired in its block once `position` has stayed the same for so much processor time."""

    def __init__(self, seconds: float) -> None:
        self.position = 0
        self._seconds = seconds
        self._seen = 0
        self._stuck = 0.0

    def __enter__(self) -> "TimeLimit":
        signal.signal(signal.SIGPROF, self._tick)
        signal.setitimer(signal.ITIMER_PROF, _TICK_SECONDS, _TICK_SECONDS)
        return self

    def __exit__(self, *error: object) -> None:
        signal.setitimer(signal.ITIMER_PROF, 0)

    def walk(self, items: Iterable[T]) -> Iterator[T]:
        for position, item in enumerate(items):
            self.position = position
            yield item

    def _tick(self, number: int, frame: FrameType | None) -> None:
        self._stuck = self._stuck + _TICK_SECONDS if self.position == self._seen else 0.0
        self._seen = self.position
        if self._stuck > self._seconds + _GRACE_SECONDS:  # It caught the exception and went on.
            print(out_of_time(self._seconds), flush=True)
            os._exit(1)
        if self._stuck >= self._seconds:
            raise Expired(out_of_time(self._seconds))
