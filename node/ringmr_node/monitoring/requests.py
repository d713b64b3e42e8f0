"""Counting and timing HTTP requests, and logging those that are refused. It is on every request's path."""

from bisect import bisect_left
from collections import Counter, defaultdict
from dataclasses import dataclass, field

BOUNDS_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0)
_REFUSALS = frozenset({401, 403, 408, 413, 429, 503, 507})  # The other statuses are only the client's affair.
_QUIET_SECONDS = 10.0  # After a line about a refusal, so that a flood cannot push all else out of the log.


@dataclass(slots=True)
class Route:
    statuses: Counter[int] = field(default_factory=Counter)
    within: list[int] = field(default_factory=lambda: [0] * (len(BOUNDS_SECONDS) + 1))  # Not cumulative.
    seconds: float = 0.0
    quiet_until: dict[int, float] = field(default_factory=dict)  # By status.

    def count(self, status: int, seconds: float) -> None:
        self.statuses[status] += 1
        self.within[bisect_left(BOUNDS_SECONDS, seconds)] += 1
        self.seconds += seconds

    def deserves_line(self, status: int, now: float) -> bool:
        if status not in _REFUSALS or now < self.quiet_until.get(status, now):
            return False
        self.quiet_until[status] = now + _QUIET_SECONDS
        return True


Requests = defaultdict[tuple[str, str], Route]  # By method and pattern, never by what a client wrote.
