"""A node that stops while a page's request is under way."""

import asyncio
import socket
import time
from types import SimpleNamespace

from aiohttp import web

from ringmr_node.server.connections import Connection


async def test_a_request_that_ends_just_as_the_wait_for_it_does_logs_nothing(caplog):
    loop, begun, stopping = asyncio.get_running_loop(), asyncio.Event(), asyncio.Event()

    async def handle(request):
        begun.set()
        await stopping.wait()
        loop.call_soon(time.sleep, 0.1)  # As on a busy machine, both times then run out together.
        await asyncio.sleep(0.001)
        return web.Response()

    connection = Connection(web.Server(handle), SimpleNamespace(forget=lambda _: None), "")
    ours, theirs = socket.socketpair()
    with theirs:
        theirs.sendall(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n")
        await loop.connect_accepted_socket(lambda: connection, ours)
        await begun.wait()
        stopping.set()
        await connection.shutdown(0.05)
    assert caplog.text == ""
