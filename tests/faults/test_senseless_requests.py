"""The protocols assert their own invariants. What a peer sends must get an error before it can break one."""

import pytest
from msgspec.structs import replace

from ringmr.errors import BadInput
from ringmr_node.cluster.agreement import Decided, Propose
from ringmr_node.cluster.layout import ReplicaSet
from ringmr_node.store.registers.handoff import CopyRegisters, ListShards, Want
from ringmr_node.store.registers.replica import Accept
from ringmr_node.store.registers.storage import Register
from simulator.scripted import on_a_ring, write_and_read_keys


def requests_in(layout):
    node, count = layout.members[0], len(layout.replica_sets)
    for each in (ReplicaSet(()), ReplicaSet((node, node)), ReplicaSet((node,), {node: 1})):
        following = replace(layout, epoch=layout.epoch + 1, replica_sets=[each] * count)
        yield Decided(following)
        yield Propose(layout, (99, "x"), following)
    yield ListShards(layout.epoch, [count])
    yield CopyRegisters(layout.epoch, [Want(-1, "dataset")])
    yield Accept(layout.epoch, "other", {"key": Register((1, 1, 1))}, [], 0)


def test_a_senseless_request_is_refused_and_the_node_goes_on():
    async def script(world):
        sender, receiver = world.hosts

        async def send(node):
            for request in requests_in(node.ring.layout):
                with pytest.raises(BadInput):
                    await node.ring.network.call(receiver.id, request)

        await sender.process.ask(send)
        await receiver.process.ask(write_and_read_keys)

    on_a_ring(0, "aa", script)
