"""The limits on connections and on a request's head."""

import resource
import select
import sys
from contextlib import ExitStack, closing

import pytest

from ringmr.model import limits
from ringmr_node.cluster.sockets import LINK_PATH, PROTOCOL, TO_HEADER
from support.interfaces import Http, eventually


def is_closed(connection):
    poll = select.poll()
    poll.register(connection, select.POLLIN)
    return bool(poll.poll(0))


@pytest.mark.parametrize(
    ("path", "headers", "status", "cause"),
    [
        ("/" + "a" * limits.URL_BYTES_MAX * 2, {}, 414, "URL exceeds 48 KiB"),
        ("/" + "a" * 2_000_000, {}, 414, "URL exceeds 48 KiB"),
        ("/ring", {"A": "a" * (limits.HEADER_BYTES_MAX + 1)}, 431, "header exceeds 40 KiB"),
        ("/ring", {f"A{n}": "a" for n in range(limits.HEADERS_MAX)}, 431, "more than 100 headers"),
        ("/ring", {f"A{n}": "a" * 30_000 for n in range(3)}, 431, "headers exceed 64 KiB"),
    ],
    ids=["url", "huge url", "header", "count", "sum"],
)
def test_a_large_head_is_refused_with_its_cause(http, path, headers, status, cause):
    reply = http("GET", path, headers=headers)
    assert (reply.status, cause in reply.json()["error"]) == (status, True), reply.body
    assert http("GET", "/ring", headers={"A": "a" * 30_000, "B": "b" * 30_000}).status == 200


def test_a_malformed_header_is_neither_echoed_nor_logged(lone_node):
    node = lone_node()
    reply = node("GET", "/ring", headers={"Authorization": f"Bearer {node.token}\x01"})
    assert (reply.status, "not valid HTTP" in reply.json()["error"]) == (400, True)
    assert node.token not in reply.body.decode() + node.log


@pytest.mark.parametrize("tls", [False, True])
def test_strangers_crowd_out_nobody(lone_node, tls):
    """They outnumber the node's file descriptors, and never finish a head or a handshake."""
    node = lone_node(tls=tls, descriptors=(128, 256))
    assert node.usage.rlimit(resource.RLIMIT_NOFILE) == (256, 256)
    with ExitStack() as stack:
        client = stack.enter_context(closing(node.begin("GET", "/ring")))
        assert client.getresponse().read()
        slow = stack.enter_context(node.socket("127.0.0.2"))
        for _ in range(400):
            stack.enter_context(node.socket()).sendall(b"\x16\x03\x01" if tls else b"GET /ring HT")
        assert node("PUT", "/datasets/d", b"line\n" * 100_000).status == 201
        assert node.usage.num_fds() < 128
        assert not is_closed(slow) and not is_closed(client.sock)


def test_plain_http_to_a_node_with_tls_is_told_so_and_not_served(lone_node):
    node = lone_node(tls=True)
    refused = Http(node.process.url, node.token)("PUT", "/datasets/d", b"line\n" * 1_000_000)
    assert refused.status == 400 and "https://" in refused.json()["error"]
    assert node("GET", "/datasets").json() == []


@pytest.mark.parametrize("tls", [False, True])
@pytest.mark.slow
def test_a_stranger_has_little_time_and_one_reply(lone_node, tls):
    node = lone_node(tls=tls, STRANGER_SECONDS=1)
    with closing(node.begin("GET", "/ring")) as client, node.socket() as silent:
        assert client.getresponse().read()
        assert silent.recv(1) == b""
        assert not is_closed(client.sock)
    assert node("GET", "/ring", headers={"Authorization": "Bearer no"}).headers["Connection"] == "close"


@pytest.mark.slow
def test_a_burst_of_clients_that_connect_first_and_ask_later_is_served(lone_node):
    node = lone_node("--memory", "1GB")
    request = f"GET /ring?brief HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {node.token}\r\n\r\n".encode()
    with ExitStack() as stack:
        clients = [stack.enter_context(node.socket()) for _ in range(800)]
        for client in clients:
            client.sendall(request)
        assert {client.recv(12) for client in clients} == {b"HTTP/1.1 200"}


def test_too_many_clients_are_refused_and_peers_are_not(lone_node):
    node = lone_node(CLIENTS_MAX=3)
    with ExitStack() as stack:
        for _ in range(3):
            assert stack.enter_context(closing(node.begin("GET", "/ring"))).getresponse().read()
        refused = node("GET", "/ring")
        assert (refused.status, "3 connections" in refused.json()["error"]) == (503, True)
        assert node("GET", "/health").status == 200
        peer = node.begin("GET", LINK_PATH, Connection="upgrade", Upgrade=PROTOCOL, **{TO_HEADER: ""})
        assert stack.enter_context(closing(peer)).sock.recv(100).startswith(b"HTTP/1.1 101")
    eventually(node.serves)


@pytest.mark.skipif(sys.platform != "linux", reason="the kernel does it")
@pytest.mark.slow
def test_a_reader_that_stalls_is_dropped(lone_node):
    node = lone_node(UNREAD_SECONDS=1)
    node("PUT", "/datasets/d", (b"x" * 99 + b"\n") * 300_000)
    with closing(node.begin("GET", "/datasets/d")) as reader:
        reply, port = reader.getresponse(), reader.sock.getsockname()[1]
        eventually(lambda: not any(port in each.raddr for each in node.usage.net_connections()))
        with pytest.raises(ConnectionError):
            reply.read()
