"""One worker process, as its node sees it."""

import asyncio
import os
import pickle
import shutil
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec
import psutil

from ringmr.allocator import HUGE_PAGES
from ringmr.compute.shipping.environments import variables
from ringmr.compute.shipping.requirements import PackagesNeeded
from ringmr.errors import error_for
from ringmr.protocol.reports import Failure
from ringmr_node.worker.orders import (
    STRIKES_MAX,
    Beat,
    Crashed,
    Done,
    Lacking,
    Refused,
    Reply,
    Shortened,
    Stuck,
)
from ringmr_node.worker.output import take_log

_SILENCE_SECONDS = 2.0  # Past a task's time limit, which the worker reports unless C code holds the GIL.
_decode_reply = msgspec.msgpack.Decoder(Reply).decode


def _environment(packages: Path | None) -> dict[str, str]:
    defaults = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}  # There is a worker for each core.
    inherited = {name: value for name, value in os.environ.items() if name != "RINGMR_TOKEN"}
    return HUGE_PAGES | defaults | inherited | variables(packages) | {"PYTHONHASHSEED": "0"}


class WorkerProcess:
    def __init__(self, stem: Path, budget: int, packages: Path | None) -> None:
        self.packages = packages  # Those that some jobs require. It then serves only such jobs.
        self._folder = stem
        self.jobs: set[str] = set()  # Whose code it has.
        self.idle_since = 0.0
        self._log, self._trail = stem.with_suffix(".log"), stem.with_suffix(".trail")
        self._cpu_seconds = 0.0
        self._verdict: str | None = None
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None
        self._socket, theirs = socket.socketpair()
        with theirs, self._log.open("ab") as log:
            self._process = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-m",
                    "ringmr_node.worker.child",
                    str(theirs.fileno()),
                    stem,
                    str(budget),
                ],
                env=_environment(packages),
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=0,
            )
        self._stats = psutil.Process(self._process.pid)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def resident(self) -> int:
        try:
            return self._stats.memory_info().rss
        except psutil.Error:
            return 0

    def cpu_seconds(self) -> float:
        """Those of the programs that it has run too. Once it is gone, the last figure seen."""
        with suppress(psutil.Error):
            self._cpu_seconds = sum(self._stats.cpu_times()[:4])
        return self._cpu_seconds

    def tell(self, order: object) -> None:
        if self._streams and not self._streams[1].is_closing():
            data = pickle.dumps(order, 5)
            self._streams[1].writelines([len(data).to_bytes(4), data])

    async def ask(
        self, order: object, on_split: Callable[[list[int]], None] | None = None, timeout: float | None = None
    ) -> msgspec.Raw:
        self._streams = self._streams or await asyncio.open_unix_connection(sock=self._socket, limit=1 << 20)
        reader = self._streams[0]
        self.tell(order)
        while True:
            try:
                async with asyncio.timeout(timeout and timeout + _SILENCE_SECONDS):
                    reply = _decode_reply(
                        await reader.readexactly(int.from_bytes(await reader.readexactly(4)))
                    )
            except TimeoutError:
                raise await self._crash(
                    f"one record ran past the job's time limit of {timeout:g} s", 2
                ) from None
            except (asyncio.IncompleteReadError, ConnectionError):
                raise await self._crash(self._verdict, STRIKES_MAX if self._verdict else 1) from None
            match reply:
                case Done(result):
                    return result
                case Refused(status, message):
                    raise error_for(status, message)
                case Lacking(requires):
                    raise PackagesNeeded(requires)
                case Stuck(failure):
                    raise Crashed(failure, STRIKES_MAX)
                case Shortened(cuts) if on_split:
                    on_split(cuts)
                case Beat():
                    pass

    async def _crash(self, message: str | None, strikes: int) -> Crashed:
        if message is None:
            with suppress(subprocess.TimeoutExpired):
                await asyncio.to_thread(self._process.wait, 1)
            code = self._process.returncode or 0
            how = signal.strsignal(-code) if code < 0 else f"exit status {code}"
            message = f"the worker process died ({how})"
        mark = self._trail.read_bytes() if self._trail.exists() else b""
        failure = (
            msgspec.msgpack.decode(mark[4 : 4 + int.from_bytes(mark[:4])], type=Failure)
            if mark
            else Failure("")
        )
        return Crashed(
            msgspec.structs.replace(failure, message=message, log=take_log(str(self._log), 4096)), strikes
        )

    def condemn(self, verdict: str) -> None:
        """Kill it, and fail the job that it is running."""
        self._verdict = verdict
        self._kill()

    def _kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)

    def close(self) -> None:
        self._kill()
        self._process.poll()  # If it is not dead yet, subprocess reaps it at the next start of one.
        (self._streams[1] if self._streams else self._socket).close()
        self._log.unlink(missing_ok=True)
        self._trail.unlink(missing_ok=True)
        if self._folder.exists():
            threading.Thread(target=shutil.rmtree, args=(self._folder, True)).start()
