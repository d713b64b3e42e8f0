"""Temporary rings."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from ringmr.client.ring import connect
from ringmr.client.sync.ring import Ring
from ringmr.launch.processes import START_SECONDS, NodeProcess, await_ring, shares
from ringmr.settings import new_token


class LocalRing(Ring):
    def __init__(self, nodes: list[NodeProcess], token: str, remove: Callable[[], None]) -> None:
        self.nodes = nodes
        self._remove = remove
        super().__init__(connect([node.url for node in nodes], token))

    def close(self) -> None:
        super().close()
        self._remove()


def local(
    nodes: int = 3, *, workers: int | None = None, memory: str | int | None = None, gpus: int = 0
) -> LocalRing:
    """Start a ring of node processes that ends, with its data, when it is closed or this process ends.

    `workers` and `memory` are for each node. By default the nodes share the machine. `gpus` is how
    many the machine has, and the first node gets them all. To try a fault, call `ring.nodes[0].kill()`.
    """
    options, token = shares(nodes, workers, memory, gpus), new_token()
    folder = Path(tempfile.mkdtemp(prefix="ringmr-"))
    started: list[NodeProcess] = []

    def remove() -> None:
        for node in started:
            node.kill()
        shutil.rmtree(folder, ignore_errors=True)

    try:
        for index, own in enumerate(options):
            join = ["--join", started[0].url] if started else []
            started.append(NodeProcess(folder / str(index + 1), token, own + join, temporary=True))
        await_ring(started, [node.url for node in started], token, START_SECONDS)
        return LocalRing(started, token, remove)
    except BaseException:
        remove()
        raise
