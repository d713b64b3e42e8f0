"""The worker process: runs tasks and calls for its node, one at a time, and watches over each."""

import errno
import gc
import os
import pickle
import select
import signal
import socket
import sys
import threading
import time
import traceback
from contextlib import nullcontext, suppress
from functools import partial
from importlib import import_module
from itertools import count
from typing import Any, NoReturn, cast

import msgspec

from ringmr.allocator import keep_freed_memory
from ringmr.errors import JobFailed, RingError
from ringmr.extras import LIBRARIES
from ringmr.model.calls import Permits
from ringmr.model.reports import Failure
from ringmr.model.variables import Mask
from ringmr.operators.exchange.spill import Scratch, resident
from ringmr.operators.failures import describe, is_jobs_frame, plain_record
from ringmr.shipping import bundle
from ringmr_node.worker.cursor import Cursor
from ringmr_node.worker.exit_work import ExitWork
from ringmr_node.worker.log_file import LOG_FILE_BYTES_MAX, take_log
from ringmr_node.worker.protocol import (
    CUT_SHORT_FILE,
    FRAME_HEAD,
    Beat,
    Damaged,
    Done,
    Forget,
    NeedPermits,
    Refused,
    Reply,
    Report,
    Sampled,
    SetVariables,
    Shortened,
    Stuck,
    TaskSpec,
    Unseen,
    WorkerCall,
)
from ringmr_node.worker.replay_case import capture
from ringmr_node.worker.sampler import Sampler
from ringmr_node.worker.task import JobState, Task
from ringmr_node.worker.work_clock import WATCHER

_WATCH_SECONDS = 0.2
_LOOKS = 4  # In that time, at the memory and the call stacks.
_GOLDEN_RATIO = 0.618034  # Its multiples vary the pauses, so that samples fall in step with no loop.
_TELL_SECONDS = 1.0  # A longer task sends its profile so often.
# Importing these changes nothing for a job that does not use them, so one job may warm them for all.
_COMMON = "ringmr", "ringmr_node", "numpy", *LIBRARIES


class Child:
    def __init__(self, connection: socket.socket, stem: str, budget: int) -> None:
        self._connection = connection
        self._requests = connection.makefile("rb")
        self._asking = threading.Lock()  # Held while a task's own thread reads from the node.
        self._mask = Mask()
        self._stem = stem
        self._budget = budget
        self._pid = os.getpid()
        self._serial = 0
        self._modules = len(sys.modules)
        self._jobs: dict[str, JobState] = {}
        self._task: Task | None = None
        self._sampler: Sampler | None = None
        self._pauses = (_WATCH_SECONDS / _LOOKS * (0.5 + at * _GOLDEN_RATIO % 1) for at in count())
        self._lock = threading.RLock()
        self._busy = threading.Event()
        self._collected_at = resident()
        self._exit_work = ExitWork()
        self.has_exit_work = False

    def serve(self, warm_up: str) -> None:
        self._connection.sendall(self._pid.to_bytes(4))
        os.register_at_fork(after_in_child=self._on_fork)
        threading.Thread(target=self._watch, name=WATCHER, daemon=True).start()
        if not select.select([self._connection], [], [], 0)[0]:
            import_module(warm_up).rehearse(self._run_task)
            self._jobs.clear()
        while spec := self._receive():
            self._busy.set()
            if isinstance(spec, TaskSpec):
                self._send(Done(_encoded(self._run_task(spec)), self._newly_imported(), self.has_exit_work))
            else:
                self._send(self._run_call(spec))
            self._busy.clear()
            del spec
            gc.collect(0)

    def _receive(self) -> Any:
        """The next message that calls for an answer, or is one. None once the node is gone."""
        while head := self._requests.read(FRAME_HEAD.size):
            serial, size = FRAME_HEAD.unpack(head)
            match message := pickle.loads(self._requests.read(size)):
                case Forget(job):
                    self._jobs.pop(job, None)
                case SetVariables(values):
                    os.environ.update(values)
                    time.tzset()
                    self._mask = Mask(values.values())
                case _:
                    self._serial = serial
                    return message
        return None

    def _ask_permits(self, task: Task, step: int, rate: float, wanted: int) -> Permits:
        with self._asking:
            if self._task is not task:
                return Permits(0, 0)
            self._send(NeedPermits(step, rate, wanted))
            if (permits := self._receive()) is None:
                _end_group()
            return cast(Permits, permits)

    def _on_fork(self) -> None:
        """In a child of the job's code. If it comes back into ours, it ends before it can do any harm."""
        self._asking = threading.Lock()
        if (descriptor := self._connection.detach()) >= 0:
            os.close(descriptor)
        if task := self._task:
            task.cursor.abandon()
            ways_back = (task, "write"), (task, "close"), (task.scratch, "write"), (task.cursor, "rest")
            for owner, method in ways_back:
                setattr(owner, method, lambda *_: _exit())

    def _end_if_forked(self, error: BaseException | None = None) -> None:
        if os.getpid() != self._pid:
            _exit(error)

    def _send(self, reply: Reply) -> None:
        data = msgspec.msgpack.encode(reply)
        with self._lock:
            self._connection.sendall(FRAME_HEAD.pack(self._serial, len(data)) + data)

    def _run_call(self, call: WorkerCall[Any]) -> Reply:
        try:
            result = call.run()
            return Done(_encoded(self._mask.failure(result) if isinstance(result, Failure) else result))
        except RingError as error:
            return Refused(error.status, self._mask.text(str(error)))
        except Exception as error:
            return Refused(RingError.status, self._mask.text(describe(error)[0]))
        finally:
            self._take_log(0)

    def _run_task(self, spec: TaskSpec) -> Report:
        if spec.code is not None:
            self._jobs[spec.job] = JobState(spec.code)
        scratch = Scratch(os.path.dirname(self._stem), self._budget)
        with open(f"{self._stem}.trail", "wb") if spec.careful else nullcontext() as trail:
            cursor = Cursor(spec.start, spec.stop, trail.fileno() if trail else None)
            self._task = task = Task(spec, self._jobs[spec.job], cursor, scratch)
            task.ask_permits = partial(self._ask_permits, task)
            self._sampler = sampler = None if spec.environment.shared else Sampler(spec.log_bytes_max)
            try:
                import_module(spec.runtime).run(task)
                inline = task.close()
                scratch.close()
                self.has_exit_work = not spec.environment.shared and self._exit_work.flush()
                counters = {name: _built_in_number(n) for name, n in task.counters.items()}
                report = Report(
                    task.pieces,
                    inline,
                    task.note,
                    counters,
                    heavy=task.heavy,
                    bad_records=task.bad_records,
                    drawn=task.drawn,
                    carries_classes=task.carries_classes,
                    updates=task.updates,
                )
            except BaseException as error:  # A job's sys.exit() fails the job, not the worker.
                self._end_if_forked(error)
                report = _failed(error, task, self._mask)
            finally:
                cursor.rest()
                with self._asking:
                    self._task = self._sampler = task.ask_permits = None
                scratch.close()
        log = self._take_log(spec.log_bytes_max)
        report = msgspec.structs.replace(report, log=log, profile=sampler.profile() if sampler else "")
        return _masked(report, self._mask) if self._mask else report

    def _newly_imported(self) -> list[str]:
        known, self._modules = self._modules, len(sys.modules)
        new = list(sys.modules)[known:]
        return [
            name
            for name in new
            if name.partition(".")[0] in _COMMON and (name.count(".") < 2 or name.startswith("ringmr"))
        ]

    def _take_log(self, limit: int) -> str:
        self._end_if_forked()
        _flush()
        return take_log(f"{self._stem}.log", limit)

    def _watch(self) -> None:
        stuck_at: tuple[Task | None, object] = (None, None)
        stuck_since = told_at = 0.0
        while self._busy.wait():
            seen = self._task
            for _ in range(_LOOKS):
                self._pause_and_sample()
                self._collect_garbage()
            if os.path.getsize(log := f"{self._stem}.log") > LOG_FILE_BYTES_MAX:
                os.truncate(log, LOG_FILE_BYTES_MAX // 2)
            task = self._task
            if task is None or task is not seen:
                continue
            spec = task.spec
            if time.monotonic() - told_at > _TELL_SECONDS:
                told_at = time.monotonic()
                self._tell_profile()
            if spec.slice_seconds is not None:
                at_once = os.path.exists(os.path.join(os.path.dirname(self._stem), CUT_SHORT_FILE))
                task.cursor.split(
                    spec.slice_seconds, spec.split_max, lambda cuts: self._send(Shortened(cuts)), at_once
                )
            if spec.timeout is not None:
                if stuck_at != (task, progress := task.cursor.progress) or progress is None:
                    stuck_at, stuck_since = (task, progress), time.monotonic()
                elif time.monotonic() - stuck_since > spec.timeout:
                    self._give_up(task)
                self._send(Beat())
            seen = task = None

    def _pause_and_sample(self) -> None:
        began = time.monotonic()
        time.sleep(next(self._pauses))
        if sampler := self._sampler:  # C code that held the GIL gets all the time that it took.
            sampler.sample(time.monotonic() - began)

    def _tell_profile(self) -> None:
        with self._lock:  # Which keeps the task from reporting its end first.
            if sampler := self._sampler:
                self._send(Sampled(sampler.profile()))

    def _collect_garbage(self) -> None:
        self._collected_at = min(self._collected_at, used := resident())
        if used > self._collected_at + max(self._budget // 4, self._collected_at // 2):
            gc.collect()
            self._collected_at = resident()

    def _give_up(self, task: Task) -> None:
        stack = traceback.extract_stack(sys._current_frames()[threading.main_thread().ident or 0])
        where = "".join(traceback.format_list([frame for frame in stack if is_jobs_frame(frame)]))
        message = f"one record ran past the job's time limit of {task.spec.timeout:g} s"
        log = take_log(f"{self._stem}.log", task.spec.log_bytes_max)
        failure = task.cursor.blame(message, where)
        failure = msgspec.structs.replace(failure, log=log, replay=capture(task, failure, self._mask))
        self._send(Stuck(self._mask.failure(failure)))
        _end_group()


def _encoded(result: object) -> msgspec.Raw:
    return msgspec.Raw(msgspec.msgpack.encode(result))


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):  # The job may have closed or replaced it.
            stream.flush()


def _exit(error: BaseException | None = None) -> NoReturn:
    """As Python ends, without the clearing up that belongs to the worker."""
    status = error.code if isinstance(error, SystemExit) else error
    if isinstance(status, BaseException):
        traceback.print_exception(status)
    elif not isinstance(status, int | None):
        print(status, file=sys.stderr)
    _flush()
    os._exit(status if isinstance(status, int) else int(status is not None))


def _built_in_number(number: Any) -> int | float:
    return int(number) if hasattr(number, "__index__") and abs(number) < 1 << 53 else float(number)


def _masked(report: Report, mask: Mask) -> Report:
    """All that is shown of a task. Its output is the job's own affair."""
    counters: dict[str, int | float] = {}
    for name, n in report.counters.items():
        counters[mask.text(name)] = counters.get(mask.text(name), 0) + n
    return msgspec.structs.replace(
        report,
        counters=counters,
        log=mask.text(report.log),
        failure=report.failure and mask.failure(report.failure),
        bad_records=list(map(mask.failure, report.bad_records)),
        heavy=mask.data(report.heavy),
    )


def _failed(error: BaseException, task: Task, mask: Mask) -> Report:
    if isinstance(error, Damaged):
        return Report(damaged=error.args[0])
    if isinstance(error, Unseen):
        return Report(unseen=Failure(error.message, file=error.file))
    message, where = describe(error)
    if isinstance(error, JobFailed):
        failure = Failure(error.message, error.traceback, error.file, error.line, plain_record(error.record))
        failure = msgspec.structs.replace(failure, is_null=error.is_null)
    elif isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT) and not where:
        return Report(disk_error=message)
    else:
        failure = task.cursor.blame(message, where)
    return Report(failure=msgspec.structs.replace(failure, replay=capture(task, failure, mask)))


def _end_group() -> None:
    """End this worker and any programs that a job started."""
    os.killpg(0, signal.SIGKILL)


def prepare(budget: int, warm_up: str) -> None:
    """In the first template, for every worker that is forked from it."""
    sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")  # type: ignore[union-attr]
    # Tasks build millions of small objects and few cycles, so cycles are collected by memory use instead.
    gc.disable()
    keep_freed_memory(min(128 << 20, budget // 8))
    import_module(warm_up)


def main(connection: socket.socket, stem: str, budget: int, warm_up: str) -> None:
    bundle.parent_folder = stem
    try:
        child = Child(connection, stem, budget)
        with suppress(ConnectionError):  # The node is gone.
            child.serve(warm_up)
        if not child.has_exit_work:
            _end_group()
    except BaseException as error:
        _exit(error)
