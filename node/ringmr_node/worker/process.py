"""One worker process, as its node sees it."""

import asyncio
import os
import pickle
import shutil
import signal
import socket
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import count
from pathlib import Path
from time import monotonic

import msgspec
import psutil

from ringmr.errors import error_for
from ringmr.model.calls import Permits
from ringmr.model.reports import Failure
from ringmr.model.variables import Mask
from ringmr_node.worker.log_file import read_log, take_log
from ringmr_node.worker.protocol import (
    FRAME_HEAD,
    STRIKES_MAX,
    Beat,
    Crashed,
    Devices,
    Done,
    NeedPermits,
    Refused,
    Reply,
    Sampled,
    SetVariables,
    Shortened,
    Stuck,
    TaskSpec,
    Trace,
)
from ringmr_node.worker.templates import Template, is_open

_SILENCE_SECONDS = 2.0  # Past a task's time limit, which the worker reports unless C code holds the GIL.
_EXIT_SECONDS = 3.0
_TRACE_LOG_BYTES_MAX = 64 << 10
_decode_reply = msgspec.msgpack.Decoder(Reply).decode
_serials = count(1)


class WorkerProcess:
    def __init__(self, stem: Path, template: Template) -> None:
        self.template = template
        self.owner: str | None = None  # Whose code it may run. With None, it is as good as new.
        self.is_unchanged = True  # Whether all that it has run was pure.
        self.jobs: set[str] = set()  # Whose code it has.
        self.variables: dict[str, str] = {}  # Its owner's `env`.
        self._has_variables = False
        self.devices: Devices = ()  # Where it may hold a model,
        self.share = 0.0  # and how much of each it was given.
        self.idle_since = monotonic()
        self.task: TaskSpec | None = None  # While it runs one.
        self._profile = ""
        self._stats: psutil.Process | None = None
        self._stem = stem
        self._cpu_seconds = 0.0
        self._first_resident = 0
        self._has_exit_work = False
        self._verdict: str | None = None
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None
        self._socket, theirs = socket.socketpair()
        with theirs:
            template.fork(stem, theirs)

    @property
    def stats(self) -> psutil.Process | None:
        """Once it has started. It first sends its process id."""
        if not (self._stats or self._streams):
            with suppress(OSError, psutil.Error):
                if pid := self._socket.recv(4, socket.MSG_DONTWAIT):
                    self._stats = psutil.Process(int.from_bytes(pid))
        return self._stats

    @property
    def alive(self) -> bool:
        return is_open(self._socket)

    def resident(self) -> int:
        """Without the pages of files, which are shared."""
        try:
            memory = self.stats and self.stats.memory_info()
        except psutil.Error:
            return 0
        return memory.rss - memory.shared if memory else 0

    def growth(self) -> int:
        return self.resident() - self._first_resident

    def cpu_seconds(self) -> float:
        """Those of the programs that it has run too. Once it is gone, the last figure seen."""
        if self.stats:
            with suppress(psutil.Error):
                self._cpu_seconds = sum(self.stats.cpu_times()[:4])
        return self._cpu_seconds

    def trace(self) -> Trace:
        """Of the task that it runs."""
        task, log = self.task, ""
        assert task
        with suppress(OSError):
            log = read_log(str(self._stem.with_suffix(".log")), min(task.log_bytes_max, _TRACE_LOG_BYTES_MAX))
        return Trace(
            (task.stage, task.unit, task.start), Mask(self.variables.values()).text(log), self._profile
        )

    def tell(self, request: object, serial: int = 0) -> None:
        if self._streams and not self._streams[1].is_closing():
            data = pickle.dumps(request, 5)
            self._streams[1].writelines([FRAME_HEAD.pack(serial, len(data)), data])

    async def ask(
        self,
        request: object,
        on_split: Callable[[list[int]], None] | None = None,
        timeout: float | None = None,
        permits: Callable[[NeedPermits], Awaitable[Permits]] | None = None,
    ) -> Done:
        self._profile = ""
        self._streams = self._streams or await asyncio.open_unix_connection(sock=self._socket, limit=1 << 20)
        self._has_exit_work = False
        if self.variables and not self._has_variables:
            self.tell(SetVariables(self.variables))
            self._has_variables = True
        self.tell(request, serial := next(_serials))
        while True:
            try:
                reply = await self._receive(self._streams[0], serial, timeout)
            except TimeoutError:
                raise self._crash(f"one record ran past the job's time limit of {timeout:g} s", 2) from None
            except (asyncio.IncompleteReadError, ConnectionError, psutil.Error):
                if self._verdict:
                    raise self._crash(self._verdict, STRIKES_MAX) from None
                raise self._crash(f"the worker process died ({await self._cause()})", 1) from None
            match reply:
                case Done():
                    self._has_exit_work = reply.has_exit_work
                    return reply
                case Refused(status, message):
                    raise error_for(status, message)
                case Stuck(failure):
                    raise Crashed(failure, STRIKES_MAX)
                case Shortened(cuts) if on_split:
                    on_split(cuts)
                case NeedPermits() if permits:
                    self.tell(await permits(reply), serial)
                case Sampled(profile):
                    self._profile = profile
                case Beat():
                    pass

    async def _receive(self, reader: asyncio.StreamReader, serial: int, timeout: float | None) -> Reply:
        self._stats = self._stats or psutil.Process(int.from_bytes(await reader.readexactly(4)))
        self._first_resident = self._first_resident or self.resident()
        async with asyncio.timeout(timeout and timeout + _SILENCE_SECONDS):
            answered, size = FRAME_HEAD.unpack(await reader.readexactly(FRAME_HEAD.size))
            if answered != serial:
                raise self._crash("something in the worker process wrote to its link with the node", 1)
            reply: Reply = _decode_reply(await reader.readexactly(size))
            return reply

    async def _cause(self) -> str:
        """Its template leaves it unreaped, so the kernel still has its status."""
        if self.stats is None:
            return "it did not start"
        stat = Path(f"/proc/{self.stats.pid}/stat")
        with suppress(OSError):
            for _ in range(100):
                state, *_, status = stat.read_text().rpartition(")")[2].split()
                if state == "Z":
                    code = os.waitstatus_to_exitcode(int(status))
                    return str(signal.strsignal(-code)) if code < 0 else f"exit status {code}"
                await asyncio.sleep(0.01)
        return "it lost its link with the node"

    def _crash(self, message: str, strikes: int) -> Crashed:
        trail = self._stem.with_suffix(".trail")
        failure = Failure("")
        if mark := trail.exists() and trail.read_bytes():
            failure = msgspec.msgpack.decode(mark[4 : 4 + int.from_bytes(mark[:4])], type=Failure)
        log = (
            take_log(str(self._stem.with_suffix(".log")), 4096) if self.stats else self.template.last_words()
        )
        failure = msgspec.structs.replace(failure, message=message, log=log)
        return Crashed(Mask(self.variables.values()).failure(failure), strikes)

    def condemn(self, verdict: str | None = None) -> None:
        """Kill it, and with a `verdict` fail the job that it is running."""
        self._verdict = self._verdict or verdict
        self._kill()
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)  # A process that it forked in C may hold the other end.

    def _kill(self) -> None:
        if self.stats and (self.template.alive or self.stats.is_running()):
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.stats.pid, signal.SIGKILL)

    def retire(self) -> None:
        """If the job has left files open or handlers to run, it first has time to exit as Python does."""
        if self._has_exit_work and self._streams:
            self._streams[1].close()
            asyncio.get_running_loop().call_later(_EXIT_SECONDS, self.close)
        else:
            self.close()

    def close(self) -> None:
        self._kill()
        self.template.end(self._stem)
        (self._streams[1] if self._streams else self._socket).close()
        self._stem.with_suffix(".trail").unlink(missing_ok=True)
        if self._stem.exists():
            threading.Thread(target=shutil.rmtree, args=(self._stem, True)).start()
