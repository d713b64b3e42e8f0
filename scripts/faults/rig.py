"""A ring of real node processes to do harm to."""

import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from itertools import zip_longest
from pathlib import Path
from typing import Self

import ringmr
from faults.links import Links
from faults.nodes import Node
from ringmr.client.sync.ring import Ring
from ringmr.launch.processes import await_ring
from ringmr.model.health import Load
from ringmr.settings import new_token

_SETTLE_SECONDS = 45.0


class Rig:
    """Each node has one worker. With `proxied`, `links` can cut the network between them."""

    def __init__(self, nodes: int, *options: str, proxied: bool = False, zones: Sequence[str] = ()) -> None:
        self.token = new_token()
        self.nodes: list[Node] = []  # The dead ones too, oldest first.
        self._options = ["--workers", "1", *options]
        self._proxied = proxied
        with ExitStack() as self._stack:
            self.folder = Path(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="ringmr-")))
            if proxied:
                self.links = self._stack.enter_context(closing(Links()))
            for _, zone in zip_longest(range(nodes), zones):
                self.add(zone=zone)
            self.settle()
            self.ring = self.connect(self.nodes[0])
            self._stack = self._stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.close()

    @property
    def live(self) -> list[Node]:
        return [node for node in self.nodes if node.running]

    def connect(self, node: Node, patience: float = 20) -> Ring:
        return self._stack.enter_context(ringmr.connect(node.url, self.token, patience=patience))

    def add(
        self,
        through: Node | None = None,
        data: Path | None = None,
        zone: str | None = None,
        own: Sequence[str] = (),
    ) -> Node:
        """Start an empty node, with its `own` options besides the rig's. It joins a moment later."""
        through = through or next(iter(self.live), None)
        options = [*self._options, *(["--zone", zone] if zone else []), *own]
        node = Node(data or self.folder / str(len(self.nodes) + 1), self.token, options)
        if self._proxied:
            node.url = self.links.front(node)
            options += ["--advertise", node.url]
        node.start(*(["--join", through.url] if through else []))
        self._stack.callback(node.kill)
        self.nodes.append(node)
        return node

    def settle(self) -> None:
        """Return once every live node serves and nothing awaits repair."""
        began, live = time.monotonic(), self.live
        await_ring([node.process for node in live], [node.url for node in live], self.token, _SETTLE_SECONDS)
        if time.monotonic() - began > _SETTLE_SECONDS:
            raise TimeoutError(f"the ring did not settle: {self.connect(live[0]).status()}")

    def replenish(self, nodes: int) -> None:
        """Replace the dead with empty nodes."""
        while len(self.live) < nodes:
            self.add()
        self.settle()

    def loads(self) -> dict[Node, Load]:
        by_url = {each.url: each.load for each in self.ring.status().nodes if each.load}
        return {node: by_url[node.url] for node in self.live}
