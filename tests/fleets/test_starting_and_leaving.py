"""Real nodes that all get one command, and several that leave together."""

import socket
from contextlib import ExitStack

import pytest

import ringmr
from faults.nodes import Node
from faults.rig import Rig
from ringmr.launch.processes import await_ring
from ringmr.settings import new_token
from support.interfaces import Cli, Http, eventually


@pytest.mark.slow
def test_one_command_forms_a_ring_which_replaced_machines_rejoin(tmp_path):
    token, options = new_token(), ["--workers", "1", "--expect", "3"]
    nodes = [Node(tmp_path / str(number), token, options) for number in range(3)]
    with ExitStack() as stack:
        reserved = [stack.enter_context(socket.socket()) for _ in nodes]
        for node, port in zip(nodes, reserved, strict=True):
            port.setsockopt(
                socket.SOL_SOCKET, socket.SO_REUSEADDR, 1
            )  # The node can bind it, and no other test.
            port.bind(("127.0.0.1", 0))
            node.port = port.getsockname()[1]
            options += ["--join", f"127.0.0.1:{node.port}"]

        def start(node):
            node.start()
            stack.callback(node.kill)

        def settle():
            await_ring([node.process for node in nodes], [node.url for node in nodes], token, 45)

        for node in nodes[:2]:
            start(node)
        eventually(lambda: f"127.0.0.1:{nodes[2].port} may be one" in nodes[0].log)
        assert Http(nodes[0].url, token)("GET", "/health").status == 503
        assert "may be one" in str(Http(nodes[0].url, token)("GET", "/ring").body)
        assert "may be one" not in str(Http(nodes[0].url, None)("GET", "/health").body)
        start(nodes[2])
        settle()
        (founder,) = (node for node in nodes if "founded the new ring" in node.log)
        with ringmr.connect(founder.url, token) as ring:
            ring.put_records("kept", [(1, "one")])
        founder.wipe()
        start(founder)
        settle()
        assert "founded the new ring" not in founder.log
        with ringmr.connect(founder.url, token) as ring:
            assert list(ring.records("kept")) == [(1, "one")]

        further = Node(tmp_path / "further", token, ["--workers", "1", "--join", founder.url])
        start(further)
        await_ring([further.process], [further.url, *(node.url for node in nodes)], token, 45)
        with ringmr.connect(further.url, token) as ring:
            assert "A new node has taken the address" in str(ring.status().problems)
            ring.forget(next(node.id for node in ring.status().nodes if node.state == "dead"))
            ring.leave(*(node.url for node in nodes))
        for node in nodes:
            node.await_exit()
        for node in nodes:
            start(node)
        settle()
        with ringmr.connect(founder.url, token) as ring:
            assert list(ring.records("kept")) == [(1, "one")]


def test_expect_needs_join(fresh_cli):
    assert "needs --join" in fresh_cli.error("node", "--expect", "3")


def test_no_node_leaves_unless_all_can(ring, http):
    ids = [node.id for node in ring.status().nodes]
    with pytest.raises(ringmr.NotFound, match="no node 'absent'"):
        ring.leave(ids[0], "absent")
    with pytest.raises(ringmr.Conflict, match="no node would stay"):
        ring.leave(*ids)
    assert http("POST", "/ring/leave", {"nodes": []}).status == 400
    assert [node.state == "leaving" for node in ring.status().nodes] == [False] * 3


@pytest.mark.slow
def test_most_nodes_leave_together_and_nothing_is_lost(tmp_path):
    records = {f"data{number}": [(number, "x" * 50_000)] for number in range(12)}
    keys = {f"key{number}": number for number in range(500)}
    with Rig(5) as rig:
        for name, pairs in records.items():
            rig.ring.put_records(name, pairs)
        rig.ring.bucket("keys").put_many(keys)
        leaving = rig.nodes[:4]
        Cli(tmp_path, RINGMR_URL=leaving[0].url, RINGMR_TOKEN=rig.token)("leave", *(n.port for n in leaving))
        assert [node.await_exit() for node in leaving] == [0] * 4
        ring = rig.connect(rig.nodes[4])
        assert {name: list(ring.records(name)) for name in records} == records
        assert dict(ring.bucket("keys").items()) == keys


@pytest.mark.slow
def test_no_node_leaves_without_a_majority():
    with Rig(4) as rig:
        with rig.nodes[2].frozen(), rig.nodes[3].frozen():  # Or the ring might agree to do without the first.
            for node in rig.nodes[2:]:
                node.kill()
        eventually(lambda: not rig.ring.status().majority)
        with pytest.raises(ringmr.Conflict, match="no majority"):
            rig.ring.leave(rig.nodes[1].url)
