import asyncio
from contextlib import suppress

from ringmr.errors import Unavailable
from ringmr.model.buckets import Item
from simulator.scripted import on_a_ring


def test_a_write_that_a_drop_overtakes_does_not_come_back_when_it_is_sent_again():
    async def script(world):
        writer, other = world.serving[:2]
        buckets, settle = writer.node.store.buckets, writer.node.store.buckets.settle

        async def read_and_drop(node):
            assert (await node.store.buckets.get("b", "k")).body == b"1"
            await node.store.buckets.catalog.drop("b", "request")

        async def settle_and_be_overtaken(space, updates):
            buckets.settle = settle
            await settle(space, updates)
            await other.ask(read_and_drop)

        async def write(node):
            await node.store.buckets.write("b", Item("k", b"", b"1"), id=b"12345678")

        buckets.settle = settle_and_be_overtaken
        with suppress(Unavailable):
            await writer.ask(write)
        await asyncio.sleep(1)
        await other.ask(write)
        assert (await other.ask(lambda node: node.store.buckets.get("b", "k"))).body is None

    on_a_ring(0, "aaa", script)
