"""What one task does about calls that raise: repeat them after a pause, and then set their records aside."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from msgspec.structs import replace

from ringmr import context
from ringmr.errors import BadInput
from ringmr.model.calls import BEAT_SECONDS, Permits
from ringmr.model.reports import BAD_RECORD_LENGTH_MAX, Failure, too_many_errors
from ringmr.operators.calls.results import completed, held
from ringmr.operators.calls.running_task import RunningTask
from ringmr.operators.failures import describe, plain_record

if TYPE_CHECKING:
    from ringmr.operators.calls.pacing import Pacer

PAUSE_SECONDS_MIN = 0.1  # Before the first retry. It doubles with each, and up to half of it is left out.
PAUSE_SECONDS_MAX = 30.0
SOURCE: Any = object()  # In place of an element: name the input's record.


class Tracker(Protocol):
    """Knows which record of its input a task is at."""

    shown: Any  # A mark. While it is set, that record is the one being worked on, however far reading is.
    beats: int  # Grows while the task waits for something that its time limit does not cover.

    def mark(self) -> Any:
        """Stands for the record being worked on."""

    def blame(self, message: str, traceback: str = "") -> Failure: ...

    def expect_overlap(self) -> None:
        """Several records will be worked on at once."""


class UnderWay(Protocol):
    """A step's calls that have begun."""

    def settle(self) -> None: ...

    def cancel(self) -> None: ...


@dataclass(eq=False)
class Caller:
    tracker: Tracker
    retries: int = 0
    max_errors: int = 0
    # Given a step's number, its rate and how many calls wait. With None, this process has all of the rate.
    ask_permits: Callable[[int, float, int], Permits] | None = None
    timeout: float | None = None
    overlaps: bool = True  # False for a debugger's sake: then each call ends before the next begins.
    steps: Sequence[object] = ()  # The job's actions. Every worker knows a step by its place here.
    task: RunningTask | None = None  # None where no node runs the code, and while it is only tried out.
    bad_records: list[Failure] = field(default_factory=list)
    windows: list[UnderWay] = field(default_factory=list)
    _pacers: dict[int, "Pacer"] = field(default_factory=dict)

    @property
    def guards(self) -> bool:
        """Whether a call that raises may be anything but the end of the job."""
        return bool(self.retries or self.max_errors)

    def pacer(self, step: object, rate: float | None) -> "Pacer | None":
        if rate is None:
            return None
        from ringmr.operators.calls.pacing import Pacer

        number = next(at for at, each in enumerate(self.steps) if each is step)
        return self._pacers.setdefault(number, Pacer(number, rate, self.ask_permits))

    def pause_after(self, error: BaseException, failures: int) -> float | None:
        """None if there is to be no further try."""
        if failures > self.retries or not _is_the_calls_own(error):
            return None
        longest = min(PAUSE_SECONDS_MAX, PAUSE_SECONDS_MIN * 2.0 ** min(failures - 1, 32))
        return longest * (1 - os.urandom(1)[0] / 512)  # Not `random`, which the job may have seeded.

    def retried(self, attempt: Callable[[], Any], pacer: "Pacer | None" = None, retry: bool = True) -> Any:
        """The result of the first attempt that does not raise. Only the last one's counts are kept."""
        failures = 0
        while True:
            if pacer:
                pacer.wait(self.beat)
            if not (retry and self.retries):
                return attempt()
            counts: context.Counts = {}
            try:
                with context.counting_into(counts):
                    return attempt()
            except Exception as error:
                failures += 1
                if (pause := self.pause_after(error, failures)) is None:
                    raise
                counts.clear()
            finally:
                context.add_counts(counts)
            self._sleep(pause)

    def call(
        self,
        function: Callable[..., Any],
        *arguments: Any,
        is_iterated: bool = False,
        pacer: "Pacer | None" = None,
    ) -> Any:
        """In this thread. Each try gets the arguments as they were, whatever an earlier one did to them."""

        def attempt() -> Any:
            return completed(function(*(held(arguments) if self.guards else arguments)), is_iterated)

        return self.retried(attempt, pacer)

    def beat(self) -> None:
        self.tracker.beats += 1

    def _sleep(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0:
            time.sleep(min(left, BEAT_SECONDS))
            self.beat()

    def may_set_aside(self, error: BaseException) -> bool:
        return self.max_errors > 0 and _is_the_calls_own(error)

    def set_aside(
        self, error: BaseException, element: Any = SOURCE, place: tuple[str | None, int | None] | None = None
    ) -> None:
        """Note the record being worked on, or the `element` at a `place`. Raises if that is not allowed."""
        if not self.may_set_aside(error):
            raise error
        if len(self.bad_records) >= self.max_errors:
            error.add_note(too_many_errors(self.max_errors))
            raise error
        message, traceback = describe(error)
        failure = self.tracker.blame(message[:BAD_RECORD_LENGTH_MAX], traceback[-BAD_RECORD_LENGTH_MAX:])
        if place:
            failure = replace(failure, file=place[0], line=place[1], record=element)
        record = plain_record(failure.record if failure.file or element is SOURCE else element)
        if len(text := record if isinstance(record, str) else repr(record)) > BAD_RECORD_LENGTH_MAX:
            record = text[:BAD_RECORD_LENGTH_MAX]
        self.bad_records.append(replace(failure, record=record, raised=True))


def _is_the_calls_own(error: BaseException) -> bool:
    """A function that is unfit for its step, or a full memory, would be the same for every record."""
    return isinstance(error, Exception) and not isinstance(error, BadInput | MemoryError)


class Untracked:
    shown = None
    beats = 0

    def mark(self) -> None: ...

    def blame(self, message: str, traceback: str = "") -> Failure:
        return Failure(message, traceback)

    def expect_overlap(self) -> None: ...


_current = _PLAIN = Caller(Untracked())


def current() -> Caller:
    return _current


@contextmanager
def calling(caller: Caller) -> Iterator[None]:
    """Around a task. Calls that turn out not to be needed are cancelled."""
    global _current
    outer, _current = _current, caller
    try:
        yield
        for window in caller.windows:
            window.cancel()
            window.settle()
    finally:
        _current = outer
        for window in caller.windows:
            window.cancel()


@contextmanager
def aside() -> Iterator[None]:
    """For trying a function out: no call of the job's is under way meanwhile, and none is repeated."""
    for window in _current.windows:
        window.settle()
    with calling(_PLAIN):
        yield
