"""The ring that `ringmr up` keeps in the home folder."""

import errno
import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from ringmr import settings
from ringmr.errors import BadInput
from ringmr.launch import registry
from ringmr.launch.processes import NodeProcess, await_ring, shares, stop

_SETTLE_SECONDS = 3.0  # A grown ring is usable while its data still moves.


@contextmanager
def _root() -> Iterator[Path]:
    with (settings.home() / "up.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield settings.home() / "nodes"


def _running(root: Path) -> dict[Path, registry.Running]:
    return {Path(node.data): node for node in registry.running() if Path(node.data).parent == root.resolve()}


def up(wanted: int | None, port: int | None, workers: int | None, memory: str | None) -> list[str]:
    """Start every node that has data here, and new ones up to `wanted`. Returns the URLs of all."""
    with _root() as root:
        numbers = sorted(int(path.parent.name) for path in root.glob("[0-9]*/format"))
        if wanted is not None and wanted < len(numbers):
            raise BadInput(f"the ring has {len(numbers)} nodes; shrink it with `ringmr leave NODE`")
        members = len(numbers)
        unused = (number for number in count(1) if number not in numbers)
        numbers += [next(unused) for _ in range((wanted or members or 3) - members)]
        running, token = _running(root), settings.token()
        urls = [node.url for node in running.values()]
        started: list[NodeProcess] = []
        try:
            for number, options in zip(numbers, shares(len(numbers), workers, memory), strict=True):
                if (data := root.resolve() / str(number)) not in running:
                    # Members join too, since ports may have changed while all of them were down.
                    join = ["--join", urls[0]] if urls else []
                    first = port + number - 1 if port else _usual_port(data, urls)
                    started.append(_start(data, token, options + join, first, insist=port is not None))
                    (data / "port").write_text(str(started[-1].port))
                    urls.append(started[-1].url)
            await_ring(started, urls, token, _SETTLE_SECONDS)
        except BaseException:
            for node in started:
                node.kill()
            raise
        registry.up_marker().write_text("\n".join(urls))
        return sorted(urls)


def _usual_port(data: Path, urls: list[str]) -> int:
    """The one that it had before, so that addresses which users have noted stay right."""
    if (data / "port").exists():
        return int((data / "port").read_text())
    return max((int(url.rpartition(":")[2]) + 1 for url in urls), default=settings.DEFAULT_PORT)


def _start(data: Path, token: str, options: list[str], port: int, insist: bool) -> NodeProcess:
    while True:
        try:
            return NodeProcess(data, token, options, port)
        except OSError as error:
            if error.errno != errno.EADDRINUSE or insist:
                raise BadInput(
                    f"cannot start a node on port {port}: {os.strerror(error.errno or 0)}"
                ) from None
            port += 1


def down(purge: bool) -> int:
    with _root() as root:
        processes = [process for node in _running(root).values() if (process := node.process())]
        stop(processes)
        registry.up_marker().unlink(missing_ok=True)
        if purge:
            shutil.rmtree(root, ignore_errors=True)
        return len(processes)
