"""A node as a process: real sockets, disk and workers, from start to stop."""

import asyncio
import gc
import logging
import signal
import socket
import ssl
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from random import Random
from urllib.parse import urlsplit

from aiohttp import web
from msgspec import DecodeError

from ringmr import registry
from ringmr.model.manifest import PARTITIONS
from ringmr.trust.sealing import Secrets
from ringmr_node.cluster.database import DatabaseFile
from ringmr_node.cluster.founding import Seeds
from ringmr_node.cluster.gossip import Forgotten
from ringmr_node.cluster.sockets import Sockets
from ringmr_node.cluster.tasks import Supervisor
from ringmr_node.node import Machine, Node
from ringmr_node.server.address import addresses_of, check_reach, own_addresses
from ringmr_node.server.app import build_app
from ringmr_node.server.connections import Listener
from ringmr_node.server.systemd import notify_ready
from ringmr_node.store.disk import Folder
from ringmr_node.web.protocols import PROTOCOLS
from ringmr_node.worker.pool import Pool

log = logging.getLogger(__name__)

_DISK_THREADS = 8


@dataclass(frozen=True, slots=True)
class Options:
    data: Path
    url: str
    zone: str
    token: str
    join: tuple[str, ...]
    expect: int | None
    keep_seconds: float
    temporary: bool
    certificate: tuple[Path, Path | None] | None
    spot: bool
    partitions: int | None


def _tls(options: Options) -> ssl.SSLContext | None:
    if not options.url.startswith("https:"):
        return None
    from ringmr.trust import tls

    hosts = [urlsplit(options.url).hostname or "", socket.gethostname(), "localhost", *own_addresses()]
    return tls.server_context(options.token, hosts, options.certificate)


async def _resolve(url: str) -> list[str]:
    return await asyncio.to_thread(addresses_of, url)


def _on_fault(supervisor: Supervisor, error: Exception) -> None:
    """One senseless message or task must not stop every node, unless it leaves this one's state in doubt."""
    if isinstance(error, AssertionError | MemoryError):
        supervisor.fail(error)
    else:
        log.error("a message or a task could not be handled", exc_info=error)


async def serve(options: Options, listener: socket.socket, pool: Pool) -> bool:
    """Run until told to stop. True if the node has left the ring."""
    loop, supervisor = asyncio.get_running_loop(), Supervisor()
    loop.set_default_executor(ThreadPoolExecutor(_DISK_THREADS))
    stopping, started = asyncio.Event(), asyncio.Event()
    at_once = asyncio.Event()  # Ends the hand-over.

    def stop_at_once() -> None:
        stopping.set()
        at_once.set()

    loop.add_signal_handler(signal.SIGTERM, stopping.set)
    loop.add_signal_handler(signal.SIGINT, lambda: at_once.set() if stopping.is_set() else stopping.set())
    if options.temporary:
        loop.add_reader(sys.stdin, stop_at_once)  # It reads as closed once the parent is gone.
    async with AsyncExitStack() as stack:
        database = stack.enter_context(closing(DatabaseFile(options.data / "node.sqlite")))
        sockets = Sockets(options.token, supervisor)
        machine = Machine(
            options.url,
            sockets,
            database,
            Folder(options.data, supervisor.fail),
            pool,
            Random(),
            time.time,
            Secrets(options.token),
            options.zone,
            pool.usage,
            options.spot,
        )
        node = Node(machine, supervisor, options.partitions or PARTITIONS, options.keep_seconds)
        view = node.ring.view
        check_reach(options.url, options.join or [view.members[peer].url for peer in view.peers])
        node.ring.network.on_fault = partial(_on_fault, supervisor)
        database.on_failure = supervisor.fail
        sockets.on_broken = node.ring.gossip.check
        runner = web.AppRunner(
            build_app(node, options.token, started, pool.memory),
            handler_cancellation=True,
            shutdown_timeout=0.01,  # Clients fail over, so nothing is gained by waiting.
        )
        await runner.setup()
        stack.push_async_callback(supervisor.close)
        stack.callback(sockets.close)
        stack.push_async_callback(runner.cleanup)
        assert runner.server
        protocols, tls = runner.app[PROTOCOLS], _tls(options)
        stack.enter_context(
            closing(Listener(runner.server, protocols, listener, tls, options.token, supervisor, pool.memory))
        ).open()
        if not options.temporary:
            stack.enter_context(registry.registered(options.url, options.data))

        async def run() -> None:
            try:
                await node.start(Seeds(options.join, options.expect, _resolve))
            except DecodeError as error:  # Of a row, which was checked when it was stored.
                raise database.fail(error) from None
            if options.partitions not in (None, count := node.ring.view.partitions):
                log.warning("--partitions is ignored, since the ring was founded with %d", count)
            supervisor.spawn(pool.supervise())
            started.set()
            notify_ready()
            gc.freeze()  # What has been loaded stays, so later collections need not walk it.
            log.info("node %s serves ring %s at %s", node.ring.me, node.ring.identity.ring, options.url)
            await node.left.wait()
            stopping.set()

        supervisor.spawn(run())
        supervisor.failure.add_done_callback(lambda _: stop_at_once())
        await stopping.wait()
        if not supervisor.failure.done():
            stops = [supervisor.spawn(node.stop()), supervisor.spawn(at_once.wait())]
            await asyncio.wait(stops, return_when=asyncio.FIRST_COMPLETED)
        if supervisor.failure.done():
            if isinstance(supervisor.failure.exception(), Forgotten):
                registry.forgotten_marker(options.data).touch()
            supervisor.failure.result()
        log.info("node %s has %s", node.ring.me, "left the ring" if node.left.is_set() else "stopped")
        return node.left.is_set()
