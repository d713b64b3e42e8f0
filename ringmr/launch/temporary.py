"""Temporary rings."""

import shutil
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from ringmr.launch.processes import START_SECONDS, NodeProcess, await_ring, shares
from ringmr.settings import new_token

if TYPE_CHECKING:
    from ringmr.client.sync.ring import Ring


def local(nodes: int = 3, *, workers: int | None = None, memory: str | int | None = None) -> "Ring":
    """Start a ring of real node processes that ends, with its data, when it is closed or this process ends.

    `workers` and `memory` are for each node. By default the nodes share the machine.
    """
    options, token = shares(nodes, workers, memory), new_token()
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
        urls = [node.url for node in started]
        await_ring(started, urls, token, START_SECONDS)
        from ringmr.client.sync.ring import connect

        ring = connect(urls, token)
    except BaseException:
        remove()
        raise
    ring.nodes, ring.on_close = started, remove
    return ring
