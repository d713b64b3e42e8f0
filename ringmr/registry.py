"""The nodes that run on this machine, so that commands find a ring with no setting."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from ringmr.settings import home, node_url


class Running(NamedTuple):
    pid: int
    url: str
    data: str

    def process(self) -> psutil.Process | None:
        """None if the pid has passed to another program. Start times cannot tell: they follow the clock."""
        with suppress(psutil.Error):
            process = psutil.Process(self.pid)
            command = process.cmdline()
            if "ringmr_node" in command and (self.data in command or is_locked(Path(self.data))):
                return process
        return None


def is_locked(data: Path) -> bool:
    """Whether a node runs on the directory."""
    try:
        descriptor = os.open(data, os.O_RDONLY)
    except FileNotFoundError:
        return False
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False


@contextmanager
def registered(url: str, data: Path) -> Iterator[None]:
    path = home() / "running" / f"{os.getpid()}.json"
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(Running(os.getpid(), url, str(data))))
    try:
        yield
    finally:
        path.unlink(missing_ok=True)


def running() -> list[Running]:
    found = []
    for path in home().glob("running/*.json"):
        with suppress(OSError, ValueError):  # It is just being written or removed.
            pid, *_, url, data = json.loads(path.read_text())  # A node of the first release says more.
            node = Running(pid, url, data)
            if node.process():
                found.append(node)
            else:
                path.unlink()
    return sorted(found, key=lambda node: node.url)


def up_marker() -> Path:
    """Lists the nodes of `ringmr up` until `ringmr down`. Their death must not look like no ring."""
    return home() / "up"


def hosts_marker() -> Path:
    """It is there if the last `ringmr up` had `--hosts`."""
    return home() / "hosts.json"


def forgotten_marker(data: Path) -> Path:
    """A node leaves it when it learns that the ring has barred it, so that `ringmr up` passes it over."""
    return data / "forgotten"


def _listed() -> str:
    return os.environ.get("RINGMR_URL", "").strip(", ")


def configured_urls() -> list[str]:
    if listed := _listed():
        return [node_url(address) for address in listed.split(",") if address.strip()]
    if up_marker().exists():
        return up_marker().read_text().split()
    return [node.url for node in running()]


def advice() -> str | None:
    """What to do when none of the configured nodes answers."""
    if _listed():
        return "Check that the nodes in RINGMR_URL are running, and that RINGMR_TOKEN is their ring's."
    if up_marker().exists() and hosts_marker().exists():
        return "Start the nodes again with `ringmr up --hosts`."
    if up_marker().exists():
        return f"Start the nodes again with `ringmr up`. Their logs are in {home() / 'nodes'}."
    return None
