"""One node that can be killed, stopped, frozen, slowed and started again."""

import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from ringmr.launch.processes import STOP_SECONDS, NodeProcess

_CYCLE_SECONDS = 0.1  # Of a slowed node. Short enough for it to answer probes.


class Node:
    def __init__(self, data: Path, token: str, options: list[str]) -> None:
        self.data = data
        self.port = 0
        self.url = ""  # What it advertises, which is its proxy's address if it has one.
        self._token = token
        self._options = options

    def __repr__(self) -> str:
        return f"node {self.data.name}"

    def start(self, *options: str) -> None:
        """On its old port, if it had one."""
        self.process = NodeProcess(self.data, self._token, [*self._options, *options], self.port)
        self.port, self.url = self.process.port, self.url or self.process.url
        # Ends the node if this process dies first, however it dies.
        self._guard = subprocess.Popen(
            ["sh", "-c", f"read _; kill -9 {self.process.pid}"], stdin=subprocess.PIPE, start_new_session=True
        )

    @property
    def running(self) -> bool:
        return self.process.process.poll() is None

    @property
    def log(self) -> str:
        return self.process.log.read_text(errors="replace")

    @property
    def blocks(self) -> dict[str, Path]:
        return {f"{path.parent.name}/{path.name}": path for path in self.data.glob("blocks/*/*")}

    def family(self) -> list[psutil.Process]:
        """The node and its workers."""
        with suppress(psutil.NoSuchProcess):
            if self.running:
                node = psutil.Process(self.process.pid)
                return [node, *node.children(recursive=True)]
        return []

    def kill(self) -> None:
        """As when the machine loses power, except that the page cache survives."""
        _send(self.family(), signal.SIGKILL)
        self.await_exit()

    def wipe(self) -> None:
        self.kill()
        shutil.rmtree(self.data, ignore_errors=True)

    def terminate(self) -> None:
        self.process.process.terminate()
        self.await_exit()

    def await_exit(self) -> int:
        status = self.process.process.wait(STOP_SECONDS)
        with self._guard:
            self._guard.kill()
        return status

    @contextmanager
    def frozen(self) -> Iterator[None]:
        with _stopped(self.family()):
            yield

    @contextmanager
    def slowed(self, times: float) -> Iterator[None]:
        """The node and its workers run for only that part of the time."""
        done = threading.Event()

        def throttle() -> None:
            while not done.is_set():
                family = self.family()
                for _ in range(5):
                    with _stopped(family):
                        done.wait(_CYCLE_SECONDS * (1 - 1 / times))
                    time.sleep(_CYCLE_SECONDS / times)

        thread = threading.Thread(target=throttle)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()


def wipe_together(nodes: list[Node]) -> None:
    """All are frozen first, so that none repairs another's data."""
    with _stopped([process for node in nodes for process in node.family()]):
        for node in nodes:
            node.wipe()


def _send(processes: list[psutil.Process], number: signal.Signals) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


@contextmanager
def _stopped(processes: list[psutil.Process]) -> Iterator[None]:
    _send(processes, signal.SIGSTOP)
    try:
        yield
    finally:
        _send(processes, signal.SIGCONT)
