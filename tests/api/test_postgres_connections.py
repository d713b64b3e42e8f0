"""Connections in the PostgreSQL protocol are under the same limits as those in HTTP."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psycopg
import pytest

from support.interfaces import eventually
from support.postgres import ENDLESS, RawClient, startup

pytestmark = pytest.mark.slow


def _connect(node):
    eventually(lambda: "serves ring" in node.log)
    return psycopg.connect(host="127.0.0.1", port=node.process.port, user="a", password=node.token)


def test_a_client_must_log_in_soon_and_may_then_stay(lone_node):
    node = lone_node(STRANGER_SECONDS=3)
    with _connect(node) as db, RawClient(node.socket()) as silent, RawClient(node.socket()) as slow:
        silent.socket.sendall(b"\0")
        slow.socket.sendall(startup(user="a"))
        assert silent.receive() is None
        assert [kind for kind, _ in slow.until("Z")] == ["R"]
        assert db.execute("SHOW DateStyle").fetchone() == ("ISO, MDY",)


def test_sessions_count_as_clients_and_leave_nothing_open(lone_node):
    node = lone_node(CLIENTS_MAX=2)
    with ExitStack() as stack:
        for _ in range(2):
            stack.enter_context(_connect(node))
        held = len(node.usage.net_connections())
        with pytest.raises(psycopg.OperationalError, match="2 connections from clients"):
            _connect(node)
    eventually(lambda: len(node.usage.net_connections()) == held - 2)
    _connect(node).close()


def test_a_node_that_stops_tells_its_clients(lone_node):
    node = lone_node()
    with ThreadPoolExecutor() as threads:
        running = threads.submit((db := _connect(node)).execute, f"{ENDLESS} AS long_query")
        eventually(lambda: "long_query" in node.log)
        node.usage.terminate()
        assert isinstance(running.exception(), psycopg.errors.AdminShutdown)
    db.close()
