"""How long a request is repeated when its failure may pass."""

import random
import time
from collections.abc import Callable
from typing import TypeVar

from ringmr.errors import ReadFailed, Unreachable

T = TypeVar("T")

ATTEMPTS_MAX = 10  # In a row with no progress. Their pauses come to about 12 s.
PAUSE_SECONDS_MIN = 0.05  # It doubles each time.
PAUSE_SECONDS_MAX = 5.0
FAILING_SECONDS_MAX = 100.0  # No attempt begins later, however the time went: in stalls, or by Retry-After.

_jitter = random.SystemRandom()  # A job's own random numbers must not depend on the network.


class Transient(Exception):
    """A failure that may pass. Its message holds no secret."""

    def __init__(self, cause: str, retry_after: float = 0.0) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


class NoConnection(Transient):
    def __init__(self, cause: str, is_final: bool) -> None:
        super().__init__(cause)
        self.is_final = is_final


class Retries:
    def __init__(self, doing: str) -> None:
        """`doing` completes "cannot ...", as "read s3://bucket/key" does."""
        self._doing = doing
        self.note_progress()

    def note_progress(self) -> None:
        self._failures = 0
        self._since = time.monotonic()

    def pause(self, failure: Transient) -> None:
        """Wait for the next attempt, or raise the lasting error."""
        backoff = min(PAUSE_SECONDS_MIN * 2**self._failures, PAUSE_SECONDS_MAX) * _jitter.uniform(0.5, 1)
        seconds = max(backoff, failure.retry_after)
        self._failures += 1
        is_over = (
            self._failures >= ATTEMPTS_MAX or time.monotonic() + seconds > self._since + FAILING_SECONDS_MAX
        )
        if isinstance(failure, NoConnection) and (is_over or failure.is_final):
            raise Unreachable(f"cannot {self._doing}: {failure}") from None
        if is_over:
            raise ReadFailed(
                f"cannot {self._doing}: {failure} (gave up at attempt {self._failures})"
            ) from None
        time.sleep(seconds)


def retrying(doing: str, attempt: Callable[[], T]) -> T:
    retries = Retries(doing)
    while True:
        try:
            return attempt()
        except Transient as failure:
            retries.pause(failure)
