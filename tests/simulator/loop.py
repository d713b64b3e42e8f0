"""Virtual time. Each simulated process has an event loop of its own, and one clock runs them all."""

import asyncio
import inspect
from collections import deque
from functools import partial
from heapq import heapify, heappop, heappush
from itertools import count

_STEPS_AT_ONCE_MAX = 300_000  # More with no time passing is a busy loop.
_TIMERS_UNPURGED = 1000


class Call(list):
    """A loop, a callback and its arguments, or nothing once cancelled. A list is the quickest to make."""

    __slots__ = ()
    cancel = list.clear


class Clock:
    def __init__(self):
        self.now = 0.0
        self.ready = deque()
        self.timers = []
        self.numbers = count()
        self.loops = []
        self.error = None

    def fail(self, error):
        self.error = self.error or error

    def run(self, loop, work):
        task, ready, timers, current = loop.create_task(work), self.ready, self.timers, None
        steps, purge_at = 0, _TIMERS_UNPURGED
        try:
            while not (self.error or task.done()):
                if ready:
                    call = ready.popleft()
                    steps += 1
                    assert steps < _STEPS_AT_ONCE_MAX, f"{current.name} is in a busy loop"
                else:
                    if len(timers) > purge_at:  # Most are the timeouts of calls that were answered.
                        timers[:] = [timer for timer in timers if timer[2]]
                        heapify(timers)
                        purge_at = 2 * len(timers) + _TIMERS_UNPURGED
                    when, _, call = heappop(timers)
                    if when > self.now:
                        self.now, steps = when, 0
                if not call:
                    continue
                its_loop, callback, arguments = call
                if its_loop.dead:
                    continue
                if its_loop.parked is not None:
                    its_loop.parked.append(call)
                    continue
                if its_loop is not current:
                    asyncio._set_running_loop(current := its_loop)
                callback(*arguments)
            if self.error:
                raise self.error
            return task.result()
        finally:
            for each in self.loops:
                each.dead = True
            for each in self.loops:
                each.close()
            asyncio._set_running_loop(None)


class Loop(asyncio.AbstractEventLoop):
    def __init__(self, clock, name):
        self.name = name
        self.dead = False
        self.parked = None  # While it is frozen, the calls that came due.
        self._clock = clock
        # Unfinished tasks are kept, or the garbage collector would run a dead process's `finally` blocks.
        self._tasks = []
        self._sweep_at = 32
        self.create_future = partial(asyncio.Future, loop=self)
        clock.loops.append(self)

    def time(self):
        return self._clock.now

    def call_soon(self, callback, *arguments, context=None):
        self._clock.ready.append(call := Call((self, callback, arguments)))
        return call

    def call_at(self, when, callback, *arguments, context=None):
        call = Call((self, callback, arguments))
        heappush(self._clock.timers, (when, next(self._clock.numbers), call))
        return call

    def call_later(self, delay, callback, *arguments, context=None):
        return self.call_at(self._clock.now + max(delay, 1e-6), callback, *arguments)

    def create_task(self, coro, **options):
        if len(self._tasks) > self._sweep_at:
            self._tasks = [task for task in self._tasks if not task.done()]
            self._sweep_at = 2 * len(self._tasks)
        self._tasks.append(task := asyncio.Task(coro, loop=self))
        return task

    get_debug = bool  # Each new future asks, and this says False with no call into Python.

    def call_exception_handler(self, context):
        """Only finalizers come here, at moments that no seed decides."""

    def freeze(self):
        self.parked = self.parked or []

    def thaw(self):
        self._clock.ready.extend(self.parked or ())
        self.parked = None

    def close(self):
        asyncio._set_running_loop(self)
        for task in self._tasks:
            while not task.done() and (frame := task.get_coro().cr_frame):
                try:
                    for handed in filter(inspect.iscoroutine, frame.f_locals.values()):
                        handed.close()  # Or it would be reported as never awaited.
                    task.get_coro().close()
                except Exception:  # Cleanup code that expects a running task, or that waits.
                    continue
