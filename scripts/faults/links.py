"""A proxy in front of each node, which can hold back what other nodes send. Clients always get through.

A cut behaves as a dead cable does: nothing is refused or reset, and what was under way arrives late,
when the cut heals.
"""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import product

import psutil

from faults.nodes import Node
from ringmr.client.loop_runner import LoopRunner
from ringmr_node.cluster.sockets import LINK_PATH

Route = tuple[Node | None, Node | None]  # From, to. None is a client.
_CHUNK_BYTES = 1 << 20


class Links:
    def __init__(self) -> None:
        self._runner = LoopRunner()
        self._servers: dict[Node, asyncio.Server] = {}
        self._relays: set[asyncio.Task[None]] = set()
        self._cut: set[Route] = set()
        self._changed = asyncio.Condition()

    def front(self, node: Node) -> str:
        """The address that the node should advertise."""

        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            if not (node.running and server.is_serving()):
                return writer.close()
            self._relays.add(relay := asyncio.create_task(self._relay(node, reader, writer)))
            relay.add_done_callback(self._relays.remove)

        server = self._servers[node] = self._runner.run(asyncio.start_server(accept, "127.0.0.1", 0))
        return f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"

    @contextmanager
    def cut(self, these: Iterable[Node], those: Iterable[Node], one_way: bool = False) -> Iterator[None]:
        """With `one_way`, these still hear those: they act on requests, but their replies never arrive."""
        routes: set[Route] = set(product(these, those))
        if not one_way:
            routes |= {(to, sender) for sender, to in routes}
        self._runner.run(self._set(self._cut | routes))
        try:
            yield
        finally:
            self._runner.run(self._set(self._cut - routes))

    def close(self) -> None:
        async def stop() -> None:
            for server in self._servers.values():
                server.close()
            for relay in self._relays:
                relay.cancel()
            await asyncio.gather(*self._relays, return_exceptions=True)

        self._runner.run(stop())
        self._runner.close()

    async def _set(self, cut: set[Route]) -> None:
        async with self._changed:
            self._cut = cut
            self._changed.notify_all()

    async def _passable(self, route: Route) -> None:
        async with self._changed:
            await self._changed.wait_for(lambda: route not in self._cut)

    def _node_at(self, port: int, front: int) -> Node | None:
        """A link's request names only its target, so its source is told by who owns the socket."""
        ends = (port,), (front,)  # Connections to different places may share a port.
        pids = {at.pid for at in psutil.net_connections("tcp4") if (at.laddr[1:], at.raddr[1:]) == ends}
        return next((node for node in list(self._servers) if node.port and node.process.pid in pids), None)

    async def _relay(self, node: Node, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError):
            first, source = await reader.read(_CHUNK_BYTES), None
            if first.startswith(f"GET {LINK_PATH} ".encode()):
                ports = [writer.get_extra_info(end)[1] for end in ("peername", "sockname")]
                source = await asyncio.to_thread(self._node_at, *ports)
                if source is None:
                    return  # It has hung up already.
            await self._passable((source, node))
            replies, requests = await asyncio.open_connection("127.0.0.1", node.port)
            requests.write(first)
            await asyncio.gather(
                self._pump(reader, requests, (source, node)), self._pump(replies, writer, (node, source))
            )

    async def _pump(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, route: Route) -> None:
        with closing(writer):
            with suppress(OSError):
                while data := await reader.read(_CHUNK_BYTES):
                    await self._passable(route)
                    if writer.is_closing():
                        return
                    writer.write(data)
                    await writer.drain()
            await self._passable(route)
