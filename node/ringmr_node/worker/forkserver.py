"""The template process: it imports modules, runs no job's code, and forks workers that start warm.

A template may fork another, which imports more. Each keeps to one thread, since a fork copies no others.
"""

import ctypes
import gc
import os
import signal
import socket
import sys
from contextlib import suppress
from importlib import import_module

import msgspec

from ringmr.origins import finds_job_code
from ringmr.shipping.generators import noting_unseeded
from ringmr_node.worker import child
from ringmr_node.worker.protocol import End, Fork

_MESSAGE_BYTES_MAX = 1 << 20
_PR_SET_PDEATHSIG = 1
_decode = msgspec.msgpack.Decoder(Fork | End).decode
_prctl = ctypes.CDLL(None).prctl


class _Children:
    """One is reaped only when the node has ended it, so the node never signals a reused process id."""

    def __init__(self) -> None:
        self._running: dict[str, tuple[int, signal.Signals]] = {}
        self._ended: set[int] = set()
        signal.signal(signal.SIGCHLD, self._reap)

    def add(self, request: Fork, pid: int) -> None:
        os.setpgid(pid, pid)
        # A template must live to end its own children, which it does when its socket closes.
        self._running[request.stem] = pid, signal.SIGKILL if request.imports is None else signal.SIGTERM

    def end(self, stem: str) -> None:
        if stem in self._running:
            pid, how = self._running.pop(stem)
            with suppress(ProcessLookupError):
                os.killpg(pid, how)
            self._ended.add(pid)
            self._reap()

    def end_all(self) -> None:
        for stem in list(self._running):
            self.end(stem)

    def _reap(self, *_: object) -> None:
        for pid in list(self._ended):
            with suppress(ChildProcessError):  # The signal's handler may interrupt this loop.
                if os.waitpid(pid, os.WNOHANG)[0]:
                    self._ended.discard(pid)


def _serve(connection: socket.socket) -> tuple[Fork, socket.socket]:
    """Returns only in a new child. The template ends with its node, and so does all that it started."""
    children, parent = _Children(), os.getpid()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    _prctl(_PR_SET_PDEATHSIG, 0)
    gc.freeze()
    with suppress(ConnectionError):
        connection.send(parent.to_bytes(4))
        while (received := socket.recv_fds(connection, _MESSAGE_BYTES_MAX, 1))[0]:
            request = _decode(received[0])
            if isinstance(request, End):
                children.end(request.stem)
                continue
            (descriptor,) = received[1]
            if pid := os.fork():
                children.add(request, pid)
                os.close(descriptor)
            else:
                connection.close()
                _become_child(request, parent)
                os.set_inheritable(descriptor, False)
                return request, socket.socket(fileno=descriptor)
    children.end_all()
    os._exit(0)


def _become_child(request: Fork, parent: int) -> None:
    os.setpgid(0, 0)
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)  # This holds in C code too.
    if os.getppid() != parent:
        os._exit(1)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    log = os.open(f"{request.stem}.log", os.O_WRONLY | os.O_APPEND)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.close(log)


def _import(names: list[str]) -> None:
    with noting_unseeded():
        for name in names:
            with suppress(Exception):  # Not every name is a module's, and the job reports what it lacks.
                if not finds_job_code(name.partition(".")[0]):  # That may be edited before the next job.
                    import_module(name)
    sys.stdout.flush()
    if len(os.listdir("/proc/self/task")) > 1:
        os._exit(1)  # Its jobs then import for themselves.


def main() -> None:
    descriptor, budget, warm_up = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
    os.nice(5)  # The node must get the processor in time to answer probes.
    child.prepare(budget, warm_up)
    request, connection = _serve(socket.socket(fileno=descriptor))
    while request.imports is not None:
        _import(request.imports)
        request, connection = _serve(connection)
    child.main(connection, request.stem, budget, warm_up)


if __name__ == "__main__":
    main()
