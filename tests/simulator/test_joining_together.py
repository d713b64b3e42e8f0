"""Thirty nodes that start together on one busy machine."""

from simulator import network
from simulator.scripted import on_a_ring

_MESSAGE_SECONDS = 0.0005  # Of the machine's time, which all nodes share.


def test_nodes_that_join_together_do_not_undo_each_others_proposals(monkeypatch):
    receive = network.Link._on_request

    def slowly(link, payload, call):
        link._wires.loop._clock.now += _MESSAGE_SECONDS
        receive(link, payload, call)

    async def script(world):
        assert max(world.layouts) < 15
        assert world.wires.requests[b"Propose"] < 2500

    monkeypatch.setattr(network.Link, "_on_request", slowly)
    on_a_ring(0, "a" * 30, script, partitions=64)
