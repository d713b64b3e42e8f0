"""A settled ring for a test to script, and the work that it can give a node."""

import asyncio

from msgspec import msgpack

from ringmr.data.encoding.blocks import checksum
from ringmr.model.buckets import Item
from ringmr.model.manifest import Block, Commit, Manifest
from ringmr_node.store.buckets.buckets import ALWAYS
from simulator.programs import Program
from simulator.simulation import logging_to
from simulator.workers import Operator, decode
from simulator.world import World

_RECORDS = [(0, [number]) for number in range(1, 13)]


async def write_and_read_keys(node):
    value = b"%d" % node.ring.random.getrandbits(32)
    for key in "abcdefgh":
        await node.store.buckets.write("bucket", Item(key, b"", value), ALWAYS)
        assert (await node.store.buckets.get("bucket", key)).body == value


async def upload(node):
    segment, blocks = node.ring.new_id(), []
    for placement, record in enumerate(_RECORDS):
        data = msgpack.encode([record])
        blocks.append(Block(segment, placement, checksum(data), len(data), 1))
        await node.store.blocks.store(blocks[-1].name, data, leased=True)
    await node.store.datasets.commit(Commit("input", segment, Manifest("pairs", blocks), "overwrite"))


async def run_job(node):
    program, job = Program("regroup", Operator(keys=7, seconds=0.05), 5), node.ring.new_id()
    blocks = (await node.store.datasets.manifest("input")).blocks
    await node.jobs.submit(program.spec(job, blocks, "output", overwrite=True), "toy", 0)
    result = await node.jobs.result(job, 60)
    program.check(
        _RECORDS, [r for block in result.blocks for r in decode(await node.store.blocks.load(block))]
    )


def on_a_ring(seed, zones, script, partitions=8):
    world = World(seed, partitions)

    async def run():
        for zone in zones:
            world.start(world.add_host(zone=zone), "n1")
        while not await world.is_settled():
            await asyncio.sleep(0.2)
        await world.ask(upload)
        await asyncio.sleep(world.random.random())
        await script(world)

    with logging_to(world):
        world.clock.run(world.loop, run())
