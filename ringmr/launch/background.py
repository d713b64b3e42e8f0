"""The ring that `ringmr up` keeps in the home folder."""

import errno
import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from ringmr import registry, settings
from ringmr.errors import BadInput, Conflict, RingError
from ringmr.launch.processes import SETTLE_SECONDS, NodeProcess, await_ring, shares, stop


@contextmanager
def _root() -> Iterator[Path]:
    with (settings.home() / "up.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield (settings.home() / "nodes").resolve()


def _running(root: Path) -> dict[Path, registry.Running]:
    return {Path(node.data): node for node in registry.running() if Path(node.data).parent == root}


def _is_forgotten(data: Path) -> bool:
    return registry.forgotten_marker(data).exists()


def _members(root: Path) -> list[int]:
    """Those with a database come first, since one without can only join."""
    folders = [path.parent for path in root.glob("[0-9]*/format") if not _is_forgotten(path.parent)]
    folders.sort(key=lambda data: (not (data / "node.sqlite").exists(), int(data.name)))
    return [int(data.name) for data in folders]


def up(
    wanted: int | None, port: int | None, workers: int | None, memory: str | None, gpus: int = 0
) -> list[str]:
    """Start every node that has data here, and new ones up to `wanted`. Returns the URLs of all."""
    with _root() as root:
        if registry.hosts_marker().exists() and registry.up_marker().exists():
            raise Conflict(
                "the ring is on other machines: give their --hosts again, or run `ringmr down` first"
            )
        registry.hosts_marker().unlink(missing_ok=True)  # So `down --purge` now means the nodes here.
        while True:
            members = _members(root)
            try:
                return _up(root, members, wanted, port, workers, memory, gpus)
            except RingError:
                # A node that was down when it was forgotten learns of that only by starting.
                if not any(_is_forgotten(root / str(number)) for number in members):
                    raise


def _up(
    root: Path,
    members: list[int],
    wanted: int | None,
    port: int | None,
    workers: int | None,
    memory: str | None,
    gpus: int,
) -> list[str]:
    unused = (n for n in count(1) if n not in members and not _is_forgotten(root / str(n)))
    numbers = members + [next(unused) for _ in range((wanted or len(members) or 3) - len(members))]
    running, token = _running(root), settings.token()
    urls = [node.url for node in running.values()]
    started: list[NodeProcess] = []
    try:
        for number, options in zip(numbers, shares(len(numbers), workers, memory, gpus), strict=True):
            if (data := root / str(number)) not in running:
                # Members join too, since ports may have changed while all of them were down.
                join = ["--join", urls[0]] if urls else []
                first = port + number - 1 if port else _usual_port(data, urls)
                started.append(_start(data, token, options + join, first, insist=port is not None))
                (data / "port").write_text(str(started[-1].port))
                urls.append(started[-1].url)
        await_ring(started, urls, token, SETTLE_SECONDS)
        if wanted is not None and wanted < len(members):  # Only now is it sure that none was forgotten.
            raise BadInput(f"the ring has {len(members)} nodes; shrink it with `ringmr leave NODE`")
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
            if busy := [data for data in root.glob("[0-9]*") if registry.is_locked(data)]:
                raise Conflict(f"a node is still using {busy[0]}, so nothing was deleted; stop it first")
            shutil.rmtree(root, ignore_errors=True)
        return len(processes)
