"""Starting node processes on this machine. Light to import, so that nodes boot while the client loads."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from ringmr.allocator import HUGE_PAGES
from ringmr.errors import BadInput, RingError, Unavailable
from ringmr.machine import default_memory, default_workers

START_SECONDS = 60.0
SETTLE_SECONDS = 3.0  # A grown ring is usable while its data still moves.
STOP_SECONDS = 30.0  # A node hands over for 25 at most.


def shares(nodes: int, workers: int | None, memory: str | int | None, gpus: int = 0) -> list[list[str]]:
    """The options of each of several nodes that share this machine. The first has all its GPUs."""
    if nodes < 1 or (workers is not None and workers < 1):
        raise BadInput("a ring needs at least one node, and a node at least one worker")
    counts = [workers or default_workers(nodes, index) for index in reversed(range(nodes))]
    if type(gpus) is not int or gpus < 0:
        raise BadInput(f"`gpus` is a whole number, 0 or more, not {gpus!r:.100}")
    counts[0] = workers or max(counts[0], gpus)
    options = [
        ["--workers", str(count), "--memory", str(memory or default_memory(count, nodes))] for count in counts
    ]
    if gpus:
        options[0] += ["--gpus", str(gpus)]
    return options


class NodeProcess:
    """The port is bound here and handed over, so it is known at once and requests wait for the node."""

    def __init__(
        self, data: Path, token: str, options: Sequence[str] = (), port: int = 0, *, temporary: bool = False
    ) -> None:
        data.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.data = data
        self.log = data / "node.log"
        with socket.create_server(("127.0.0.1", port), backlog=1024) as listener, self.log.open("ab") as log:
            self.port: int = listener.getsockname()[1]
            self.url = f"http://127.0.0.1:{self.port}"
            command = [sys.executable, "-P", "-m", "ringmr_node", "--data", str(data)]
            command += ["--log", str(self.log), "--socket", str(listener.fileno())]
            self.process = subprocess.Popen(
                [*command, *options, "--temporary"] if temporary else [*command, *options],
                env={**HUGE_PAGES, **os.environ, "RINGMR_TOKEN": token},
                pass_fds=[listener.fileno()],
                stdin=subprocess.PIPE if temporary else subprocess.DEVNULL,  # A temporary node ends with it.
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.pid = self.process.pid

    def check(self) -> None:
        if self.process.poll() is not None:
            raise RingError(f"the node at {self.url} did not start: {last_words(self.log)}")

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
        if self.process.stdin:
            self.process.stdin.close()


def last_words(log: Path) -> str:
    said = log.read_text(errors="replace") if log.exists() else ""
    return (said.splitlines() or ["no message"])[-1].removeprefix("error: ")


def stop(processes: Iterable[psutil.Process]) -> None:
    """Stop nodes cleanly, or else by force."""
    left = list(processes)
    for how in (signal.SIGTERM, signal.SIGKILL):
        for process in left:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(how)
                process.send_signal(signal.SIGCONT)
        deadline = time.monotonic() + STOP_SECONDS
        while (left := [process for process in left if _is_running(process)]) and time.monotonic() < deadline:
            time.sleep(0.005)


def _is_running(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def await_ring(started: list[NodeProcess], urls: list[str], token: str, settle_seconds: float) -> None:
    """Return once the nodes at `urls` serve. Waits a while longer for nothing to await repair."""
    from ringmr.client.sync.ring import connect

    began = time.monotonic()
    while True:
        with suppress(Unavailable), connect(urls[0], token, patience=0) as ring:
            status = ring.status()
            serving = {node.url for node in status.nodes if node.state == "alive" and node.load}
            if serving >= set(urls) and (status.settled or time.monotonic() - began > settle_seconds):
                return
        for node in started:
            node.check()
        if time.monotonic() - began > START_SECONDS:
            raise Unavailable(
                f"the nodes at {', '.join(urls)} did not form a ring within {START_SECONDS:.0f} s"
            )
        time.sleep(0.02)
