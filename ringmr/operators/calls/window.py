"""Several calls of one step at a time, with their results in the input's order.

Reading runs ahead of the results. So each call carries the mark of its record, and the tracker is shown
that mark while the later steps work on the call's result.
"""

import asyncio
import sys
import threading
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from time import monotonic
from typing import Any

from ringmr import context
from ringmr.errors import BadInput
from ringmr.model.calls import BEAT_SECONDS
from ringmr.operators.calls import loop
from ringmr.operators.calls.caller import Caller
from ringmr.operators.calls.pacing import Pacer
from ringmr.operators.calls.results import completed, completed_async, held
from ringmr.operators.calls.sizes import size_of
from ringmr.operators.failures import is_jobs_frame

_WINDOW_FACTOR = 32  # Times the concurrency: so many calls may begin while the oldest has not ended,
_WINDOW_BYTES = 32 << 20  # unless those that have ended hold this much, in items and results.


@dataclass(eq=False, slots=True)
class Call:
    item: Any
    arguments: tuple[Any, ...]
    mark: Any
    place: Any
    result: Any = None
    error: BaseException | None = None
    counts: context.Counts = field(default_factory=dict)
    size: int = 0
    is_done: bool = False
    began: float | None = None  # Of the try that is under way,
    thread: int | None = None  # and its thread, if the function is a plain one.
    task: "asyncio.Task[None] | None" = None


@dataclass(eq=False)
class Window:
    caller: Caller
    function: Callable[..., Any]
    is_async: bool
    is_iterated: bool
    concurrency: int
    pacer: Pacer | None
    _calls: deque[Call] = field(default_factory=deque)
    _changed: threading.Condition = field(default_factory=threading.Condition)
    _running: int = 0
    _bytes: int = 0
    _is_closed: bool = False  # No further call begins.

    def in_order(self, calls: Iterator[Call]) -> Iterator[Call]:
        """Each call once it has ended. An error in reading comes after the calls before it."""
        tracker, reading_error = self.caller.tracker, None
        self.caller.windows.append(self)
        tracker.expect_overlap()
        context.separate_counts()
        upstream = tracker.shown  # An earlier step may be reading ahead too.
        while self._calls or not self._is_closed:
            if self._has_room():
                tracker.shown = upstream
                try:
                    self._begin(next(calls, None))
                except Exception as error:
                    reading_error, self._is_closed = error, True
                upstream = tracker.shown
            elif (oldest := self._calls[0]).is_done:
                with self._changed:
                    self._bytes -= self._calls.popleft().size
                tracker.shown = oldest.mark
                context.add_counts(oldest.counts)
                self.caller.beat()
                yield oldest
            else:
                self._wait(lambda: oldest.is_done or self._has_room())
        tracker.shown = upstream
        if reading_error:
            raise reading_error

    def _has_room(self) -> bool:
        is_full = len(self._calls) >= _WINDOW_FACTOR * self.concurrency or self._bytes > _WINDOW_BYTES
        return self._running < self.concurrency and not (is_full or self._is_closed)

    def _begin(self, call: Call | None) -> None:
        if call is None:
            self._is_closed = True
            return
        call.size = size_of(call.item)  # The item is held until the call's turn has come.
        with self._changed:
            self._calls.append(call)
            self._running += 1

        def start() -> None:
            call.task = asyncio.create_task(self._run(call))
            call.task.add_done_callback(lambda _: self._end(call))

        loop.soon(start)

    def _end(self, call: Call) -> None:
        with self._changed:
            call.size, call.is_done = call.size + size_of(call.result), True
            self._bytes += call.size
            self._running -= 1
            if call.error is not None and not self.caller.may_set_aside(call.error):
                self._is_closed = True
            self._changed.notify()

    def _wait(self, until: Callable[[], bool]) -> None:
        with self._changed:
            self._changed.wait_for(until, BEAT_SECONDS)
        self.caller.beat()
        if self.caller.timeout is not None:
            oldest_allowed = monotonic() - self.caller.timeout
            for call in self._calls:
                if (began := call.began) is not None and began < oldest_allowed:
                    self.caller.tracker.shown = call.mark
                    raise Overdue(self.caller.timeout, _stack_of(call))

    async def _run(self, call: Call) -> None:
        failures = 0
        try:
            while True:
                if self.pacer:
                    await self.pacer.permit()
                try:
                    return await self._attempt(call)
                except Exception as error:
                    failures += 1
                    if (pause := self.caller.pause_after(error, failures)) is None:
                        raise
                await asyncio.sleep(pause)
        except BaseException as error:  # A SystemExit would end the loop.
            call.error = error

    async def _attempt(self, call: Call) -> None:
        arguments = held(call.arguments) if self.caller.guards else call.arguments
        call.counts, call.began = {}, monotonic()
        try:
            if self.is_async:
                with context.counting_into(call.counts):
                    call.result = await completed_async(self.function(*arguments), self.is_iterated)
            elif error := await asyncio.wrap_future(loop.threads().submit(self._on_thread, call, arguments)):
                raise error[0]
        finally:
            call.began = None

    def _on_thread(self, call: Call, arguments: tuple[Any, ...]) -> list[BaseException]:
        """Returns its error, since a future would change some kinds of them."""
        call.thread = threading.get_ident()
        try:
            with context.counting_into(call.counts):
                call.result = completed(self.function(*arguments), self.is_iterated)
        except BaseException as error:
            return [error]
        finally:
            call.thread = None
        return []

    def settle(self) -> None:
        """Wait for the calls that are under way."""
        while self._running:
            self._wait(lambda: not self._running)

    def cancel(self) -> None:
        """A call on a thread cannot be stopped, and runs to its end."""
        self._is_closed, calls = True, list(self._calls)

        def cancel_all() -> None:
            for call in calls:
                if call.task and call.thread is None:
                    call.task.cancel()

        if calls:
            loop.soon(cancel_all)


class Overdue(BadInput):
    """A call has run past the job's time limit. `__traceback__` would show only who waited for it."""

    def __init__(self, seconds: float, stack: str) -> None:
        super().__init__(f"one record ran past the job's time limit of {seconds:g} s\n{stack}".rstrip())


def _stack_of(call: Call) -> str:
    stack = traceback.StackSummary()
    if frame := sys._current_frames().get(call.thread or 0):
        stack = traceback.extract_stack(frame)
    elif call.task:
        frames = []
        waiting: Any = call.task.get_coro()
        while frame := getattr(waiting, "cr_frame", None):
            frames.append((frame, frame.f_lineno))
            waiting = getattr(waiting, "cr_await", None)
        stack = traceback.StackSummary.extract(frames)
    return "".join(traceback.format_list([frame for frame in stack if is_jobs_frame(frame)]))
