"""The calls that wait, and which of them make the next batch. It does no I/O."""

import functools
from collections import deque
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import Future
from concurrent.futures._base import CANCELLED, PENDING, RUNNING
from time import monotonic
from typing import Any

BATCH_SECONDS = 0.2  # Of work in a batch. With more, results come later; with less, jobs cost more.
CALLS_MAX = 4096  # In a batch.
_JOB_SECONDS_PER_WORKER = 0.02  # Every node hears of every job, so on a large ring batches are longer.
_OVERHEAD_FACTOR = 4  # A batch is to have so many times as much work as starting it costs,
_BATCH_SECONDS_MAX = 10.0  # up to this.
_UNSHARED_SECONDS = 0.01  # So little work is not divided among workers.
_KINDS_MAX = 1000  # Of functions whose times are remembered.


class CallFuture(Future[Any]):
    def cancel(self) -> bool:
        """`wait` and `as_completed` hear of it at once, and not only when the call's turn comes."""
        if is_cancelled := super().cancel():
            self.claim()
        return is_cancelled

    def claim(self) -> bool:
        """Make it running. False if it was cancelled."""
        with self._condition:
            if self._state in (PENDING, CANCELLED):
                return self.set_running_or_notify_cancel()
            return self._state == RUNNING

    def unclaim(self) -> None:
        """Its batch ended before the call began, so it can be cancelled again."""
        with self._condition:
            self._state = PENDING


def kind_of(function: Any) -> Hashable:
    """The same for functions that probably take as long as one another."""
    while isinstance(function, functools.partial):
        function = function.func
    return id(getattr(function, "__code__", type(function))), str(getattr(function, "__name__", ""))


class Call:
    __slots__ = ("batch_max", "content", "future", "kind", "submitted")

    def __init__(self, function: Callable[..., Any], arguments: Any, keywords: Any) -> None:
        self.content = function, arguments, keywords
        self.kind = kind_of(function)
        self.future = CallFuture()
        self.submitted = monotonic()
        self.batch_max = CALLS_MAX  # Lower once it has been in a job that failed.


class Backlog:
    def __init__(self) -> None:
        self.calls: deque[Call] = deque()
        self._seconds: dict[Hashable, float] = {}  # Of one call, by kind.
        self._overheads: deque[float] = deque(maxlen=8)

    def put_back(self, calls: list[Call]) -> None:
        self.calls.extendleft(reversed(calls))

    def note_times(self, timed: Iterable[tuple[Call, float]]) -> None:
        """Of the calls of one batch."""
        by_kind: dict[Hashable, list[float]] = {}
        for call, seconds in timed:
            by_kind.setdefault(call.kind, []).append(seconds)
        for kind, times in by_kind.items():
            mean = sum(times) / len(times)
            self._seconds[kind] = max(mean, (mean + self._seconds.pop(kind, mean)) / 2)
        while len(self._seconds) > _KINDS_MAX:
            del self._seconds[next(iter(self._seconds))]

    def note_overhead(self, seconds: float) -> None:
        """What a batch took beyond its calls."""
        self._overheads.append(seconds)

    def _batch_seconds(self, workers: int) -> float:
        overhead = _OVERHEAD_FACTOR * min(self._overheads, default=0)  # The least had no wait for a worker.
        return min(_BATCH_SECONDS_MAX, max(BATCH_SECONDS, overhead, workers * _JOB_SECONDS_PER_WORKER))

    def take(self, workers: int) -> tuple[list[Call], float]:
        """The next batch, with the seconds that it should take. A call of a new kind goes alone."""
        room, share, most = self._batch_seconds(workers), len(self.calls) / workers, CALLS_MAX
        batch, seconds = list[Call](), 0.0
        while self.calls and len(batch) < (most := min(most, self.calls[0].batch_max)):
            expected = self._seconds.get(self.calls[0].kind, room * 2)
            if batch and seconds + expected > (room if len(batch) < share else _UNSHARED_SECONDS):
                break
            if (call := self.calls.popleft()).future.claim():
                batch.append(call)
                seconds += expected
        return batch, seconds
