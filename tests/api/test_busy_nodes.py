"""The client tells a busy node from one that is gone."""

import asyncio
import time
from contextlib import asynccontextmanager

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

import ringmr
from ringmr.client import connection
from ringmr.model.http import RING_HEADER

_TICK = 0.1


@asynccontextmanager
async def client_of(handler):
    app = web.Application()
    app.router.add_get("/{path}", handler)
    async with TestServer(app, host="127.0.0.1") as server:
        client = connection.Connection([f"http://127.0.0.1:{server.port}"], "token", patience=0)
        try:
            yield client
        finally:
            await client.close()


@pytest.fixture(autouse=True)
def _short_ticks(monkeypatch):
    monkeypatch.setattr(connection, "_TICK_SECONDS", _TICK)


def answer():
    return web.Response(body=b"ok", headers={RING_HEADER: "ring"})


async def test_a_node_that_answers_others_is_waited_for_even_if_its_health_check_queues():
    async def handler(request):
        await asyncio.sleep({"/health": 60, "/slow": 10 * _TICK}.get(request.path, 0))
        return answer()

    async with client_of(handler) as client:
        slow = asyncio.create_task(client.request("GET", "/slow"))
        while not slow.done():
            await client.request("GET", "/quick")
        assert await slow == b"ok"


async def test_a_burst_shares_its_connections_and_health_checks():
    peers, checks = set(), []

    async def handler(request):
        peers.add(request.transport.get_extra_info("peername"))
        if request.path == "/health":
            checks.append(request)
        else:
            await asyncio.sleep(5 * _TICK)
        return answer()

    async with client_of(handler) as client:
        assert await asyncio.gather(*(client.request("GET", "/slow") for _ in range(300))) == [b"ok"] * 300
    assert len(peers) < 150 and 0 < len(checks) < 30


async def test_a_pause_of_the_client_is_not_the_nodes_silence():
    async def handler(request):
        if request.path == "/slow":
            await asyncio.sleep(1.5 * _TICK)
            time.sleep(10 * _TICK)  # The client shares this loop.
            await asyncio.sleep(3 * _TICK)
        return answer()

    async with client_of(handler) as client:
        assert await client.request("GET", "/slow") == b"ok"


async def test_a_node_that_answers_nothing_is_given_up():
    async def handler(request):
        await asyncio.sleep(60)

    async with client_of(handler) as client:
        with pytest.raises(ringmr.Unavailable, match="does not answer"):
            await client.request("GET", "/slow")
