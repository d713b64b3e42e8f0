"""What ssh runs on each host of `ringmr up --hosts`: starting or stopping the host's node.

It says READY, reads one request, and answers it, each as a line. The request holds the token, which is
therefore on no command line. A node that it starts stays only if KEEP follows.
"""

import os
import secrets
import select
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path

import msgspec
import psutil
from msgspec import Struct

from ringmr import registry, settings
from ringmr.allocator import HUGE_PAGES
from ringmr.errors import Conflict, RingError
from ringmr.launch.processes import START_SECONDS, last_words, stop

READY = b"ringmr is ready: "  # The host's release follows.
KEEP = b"keep\n"


class Start(Struct, frozen=True, tag=True):
    address: str
    url: str
    token: str
    options: list[str]
    data: str | None  # The folder for its data directory. With None, as before or else in RINGMR_HOME.


class Stop(Struct, frozen=True, tag=True):
    address: str
    purge: bool


class Answer(Struct, frozen=True):
    error: str = ""
    was_running: bool = False


def release() -> str:
    return f"ringmr {version('ringmr')} on Python {sys.version_info.major}.{sys.version_info.minor}"


def _note_of(address: str) -> Path:
    """By address, since hosts may share a home folder."""
    (folder := settings.home() / "hosts").mkdir(exist_ok=True)
    return folder / f"{address}.json"


def _last_node(address: str) -> registry.Running | None:
    note = _note_of(address)
    return msgspec.json.decode(note.read_bytes(), type=registry.Running) if note.exists() else None


def _start(request: Start, undo: ExitStack) -> Answer:
    last, note = _last_node(request.address), _note_of(request.address)
    if last and last.process():
        if last.url != request.url:
            raise Conflict(f"its node is running at {last.url}; stop it first")
        return Answer(was_running=True)
    data = Path(last.data) if last else note.parent / request.address
    if request.data:
        data = Path(request.data, request.address).expanduser().resolve()
    data.mkdir(mode=0o700, parents=True, exist_ok=True)
    log, channel = data / "node.log", secrets.token_hex(8)
    command = [sys.executable, "-P", "-m", "ringmr_node", "--data", str(data), "--log", str(log)]
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as serving, log.open("ab") as output:
        serving.bind(f"\0{channel}")  # The node reports there, as it would to systemd.
        node = subprocess.Popen(
            [*command, *request.options],
            env={**HUGE_PAGES, **os.environ, "RINGMR_TOKEN": request.token, "NOTIFY_SOCKET": f"@{channel}"},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        undo.callback(stop, [psutil.Process(node.pid)])
        note.write_bytes(msgspec.json.encode(registry.Running(node.pid, request.url, str(data))))
        deadline = time.monotonic() + START_SECONDS
        while node.poll() is None and time.monotonic() < deadline:
            readable = select.select([serving.fileno(), sys.stdin.fileno()], [], [], 0.05)[0]
            if serving.fileno() in readable:
                return Answer()
            if readable:  # The client has given up.
                break
    raise RingError(f"its node did not start: {last_words(log)}")


def _stop(request: Stop) -> Answer:
    if not (last := _last_node(request.address)):
        return Answer()
    if process := last.process():
        stop([process])
    if request.purge:
        if registry.is_locked(Path(last.data)):
            raise Conflict(f"a node is still using {last.data}, so nothing was deleted; stop it first")
        shutil.rmtree(last.data, ignore_errors=True)
        _note_of(request.address).unlink()
    return Answer(was_running=process is not None)


def _say(line: bytes) -> None:
    os.write(sys.stdout.fileno(), line + b"\n")


def serve() -> None:
    _say(READY + release().encode())
    if not (line := sys.stdin.buffer.readline()):
        return
    request = msgspec.json.decode(line, type=Start | Stop)
    with ExitStack() as undo:
        try:
            answer = _start(request, undo) if isinstance(request, Start) else _stop(request)
        except (RingError, OSError) as error:
            answer = Answer(str(error))
        _say(msgspec.json.encode(answer))
        if sys.stdin.buffer.readline() == KEEP:
            undo.pop_all()
