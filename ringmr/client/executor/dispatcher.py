"""The thread that sends an executor's batches, and settles their futures.

It runs only while there are calls. It is no daemon, so a program waits for its calls before it exits.
"""

import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from math import inf
from queue import Empty, SimpleQueue
from time import monotonic

from ringmr.client.executor.backlog import BATCH_SECONDS, Backlog, Call
from ringmr.client.executor.jobs import BatchJobs
from ringmr.client.executor.outcomes import outcomes_in
from ringmr.client.executor.pickling import CallPickler, Large, Pickled
from ringmr.client.job import Job
from ringmr.client.loop_runner import LoopRunner
from ringmr.errors import BadInput, JobFailed, RingError

_CALL_BYTES_MAX = 1 << 20  # Of a batch's pickles. Every node keeps them while the job runs.
_UPLOAD_BYTES_MAX = 32 << 20  # Of large values that no earlier call of the batch has.
_COUNT_SECONDS = 5.0  # So often the ring's workers are counted.
_PARTS = 16  # The calls of a job that failed are tried again in so many, until the one at fault is alone.


@dataclass(eq=False, slots=True)
class _Sent:
    job: Job
    calls: list[Call]  # Those that it may run.
    sent: float
    following: Future[bytes] | None = None
    settled: int = 0  # So many of the first calls.


class Dispatcher:
    def __init__(self, runner: LoopRunner, jobs: BatchJobs, max_workers: int | None) -> None:
        self._runner, self._jobs, self._max_workers = runner, jobs, max_workers
        self._lock = (
            threading.Lock()
        )  # For the backlog, the thread and the two flags. No callback runs in it.
        self._backlog = Backlog()
        self._thread: threading.Thread | None = None
        self._idle = threading.Event()  # Ctrl-C in a thread's `join` can make the thread pass for ended.
        self._idle.set()
        self._is_shut = self._cancels_waiting = False
        self._events: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._pickler = CallPickler()
        self._sent: set[_Sent] = set()
        self._taken: list[Call] = []  # Those that are being sent.
        self._workers, self._counted = 1, -inf
        self._broken: str | None = None

    def add(self, call: Call) -> None:
        with self._lock:
            if self._is_shut:
                raise RuntimeError("cannot schedule new futures after shutdown")
            if self._thread is None:
                thread = threading.Thread(target=self._run, name="ringmr-executor", daemon=False)
                thread.start()
                self._thread = thread
                self._idle.clear()
            elif not self._backlog.calls:
                self._events.put(lambda: None)
            self._backlog.calls.append(call)

    def shut(self, cancels_waiting: bool) -> None:
        with self._lock:
            self._is_shut = True
            self._cancels_waiting |= cancels_waiting
            waiting = list(self._backlog.calls) if cancels_waiting else []
        for call in waiting:
            call.future.cancel()

    def abort(self, reason: str) -> None:
        self._broken = self._broken or reason
        self._is_shut = True
        self._events.put(lambda: None)

    def join(self) -> None:
        if self._thread is not threading.current_thread():
            self._idle.wait()

    def _run(self) -> None:
        while True:
            try:
                self._step()
            except BaseException as error:  # From a callback, or our own fault. No future may wait for ever.
                self.abort(f"the executor's thread failed: {error!r}")
            with self._lock:
                if not (self._backlog.calls or self._sent):
                    self._pickler.keep_only(set())
                    self._thread = None
                    self._idle.set()
                    return

    def _step(self) -> None:
        if self._broken:
            self._break(self._broken)
        elif self._events.empty() and self._backlog.calls and len(self._sent) < self._count_workers():
            with self._lock:
                self._taken, expected = self._backlog.take(self._workers)
            self._send(self._pickled(self._taken), expected)
            self._taken = []
        elif self._sent or not self._events.empty():
            with suppress(Empty):
                self._events.get(timeout=_COUNT_SECONDS)()

    def _break(self, reason: str) -> None:
        with self._lock:
            calls = [*self._backlog.calls, *self._taken, *(c for each in self._sent for c in each.calls)]
            self._backlog.calls.clear()
        sent, self._sent = self._sent, set()
        for call in calls:
            with suppress(BaseException):  # A callback's.
                if not (call.future.cancel() or call.future.done()):
                    call.future.set_exception(BrokenExecutor(reason))
        for each in sent:
            if each.following:
                each.following.cancel()
        with suppress(RingError):
            self._runner.run(self._jobs.cancel([each.job for each in sent]))

    def _count_workers(self) -> int:
        if monotonic() - self._counted > _COUNT_SECONDS:
            with suppress(RingError):  # Sending a batch then tells its calls why.
                self._workers = min(self._runner.run(self._jobs.workers()), self._max_workers or 1 << 30)
            self._counted = monotonic()
        return self._workers

    def _send(self, pickled: dict[Call, Pickled], expected: float) -> None:
        if not pickled:
            return
        calls, began = list(pickled), monotonic()
        function = calls[0].content[0]
        name = f"executor: {getattr(function, '__name__', type(function).__name__)} x {len(calls)}"
        try:
            submitting = self._jobs.submit(list(pickled.values()), max(BATCH_SECONDS, 1.5 * expected), name)
            job, batch = self._runner.run(submitting)
        except Exception as error:
            return self._failed(calls, error)
        self._sent.add(sent := _Sent(job, calls, began))
        sent.following = self._runner.start(
            self._jobs.outcomes(job, batch, lambda data: self._events.put(partial(self._overdue, sent, data)))
        )
        sent.following.add_done_callback(lambda ended: self._events.put(partial(self._ended, sent, ended)))

    def _pickled(self, calls: list[Call]) -> dict[Call, Pickled]:
        """As many of the first calls as fit in a batch."""
        self._pickler.expire(max((call.submitted for call in calls), default=0))
        pickled, used, call_bytes, upload_bytes = dict[Call, Pickled](), set[int](), 0, 0
        for at, call in enumerate(calls):
            if call_bytes > _CALL_BYTES_MAX or upload_bytes > _UPLOAD_BYTES_MAX:
                self._put_back(calls[at:])
                break
            try:
                pickled[call] = data, shared, _ = self._pickler.pickled(call.content)
            except Exception as error:
                call.future.set_exception(error)
                continue
            call_bytes += len(data)
            if at:
                new = (shared[key] for key in shared.keys() - used)
                upload_bytes += sum(each.size for each in new if isinstance(each, Large))
            used.update(shared)
        self._pickler.keep_only(used)
        return pickled

    def _put_back(self, calls: list[Call]) -> None:
        """Calls that have not begun."""
        for call in calls:
            call.future.unclaim()
        with self._lock:
            self._backlog.put_back(calls)
        if self._cancels_waiting:
            for call in calls:
                call.future.cancel()

    def _settle(self, sent: _Sent, data: bytes, running: int) -> float:
        """`running` calls may still run after those that have outcomes. Gives the seconds that those took."""
        ended = list(zip(sent.calls, outcomes_in(data), strict=False))
        kept = max(sent.settled, len(ended)) + running
        times = [(call, outcome.seconds) for call, outcome in ended]
        times += [(call, monotonic() - sent.sent) for call in sent.calls[len(ended) : kept]]
        self._backlog.note_times(times)
        self._put_back(sent.calls[kept:])
        del sent.calls[kept:]
        for call, outcome in ended[sent.settled :]:
            if outcome.error is None:
                call.future.set_result(outcome.value)
            else:
                call.future.set_exception(outcome.error)
        sent.settled = len(ended)
        return sum(seconds for _, seconds in times)

    def _overdue(self, sent: _Sent, journal: bytes) -> None:
        self._settle(sent, journal, running=1)

    def _ended(self, sent: _Sent, ended: Future[bytes]) -> None:
        if error := ended.exception():
            self._failed(sent.calls[sent.settled :], error)
        else:
            seconds = monotonic() - sent.sent
            self._backlog.note_overhead(seconds - self._settle(sent, ended.result(), running=0))
        self._sent.remove(sent)

    def _failed(self, calls: list[Call], error: BaseException) -> None:
        """A call can fail its whole job by killing its process, or with code that cannot be sent."""
        if len(calls) > 1 and isinstance(error, JobFailed | BadInput):
            for call in calls:
                call.batch_max = -(-len(calls) // _PARTS)
            with self._lock:
                self._backlog.put_back(calls)
            return
        for call in calls:
            call.future.set_exception(error)
