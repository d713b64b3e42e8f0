"""Spot nodes that come and go in set patterns."""

import asyncio

from ringmr_node.cluster.gossip import SPOT_REMEMBER_SECONDS
from ringmr_node.cluster.members import Member
from simulator.programs import Program
from simulator.scripted import on_a_ring, run_job, write_and_read_keys
from simulator.workers import Operator


async def add_spots(world, number):
    """How long it took until every node knew of all."""
    began = world.clock.now
    spots = [world.add_spot("n1", workers=1) for _ in range(number)]
    everyone = world.serving + world.serving_spots + spots
    while not all(each.serving and len(each.node.ring.view.up) == len(everyone) for each in everyone):
        await asyncio.sleep(0.1)
    return world.clock.now - began


def test_a_hundred_join_within_seconds_and_leave_no_trace():
    async def script(world):
        epoch = max(world.layouts)
        assert await add_spots(world, 100) < 5
        for process in world.spots:
            process.kill()
        await world.ask(write_and_read_keys)
        await world.ask(run_job)
        await asyncio.sleep(SPOT_REMEMBER_SECONDS + 2 * max(map(abs, world.skews)) + 40)
        ids = {host.id for host in world.hosts}
        for process in world.serving:
            ring = process.node.ring
            assert ring.view.members.keys() == ids
            assert {member.id for member in ring.database.load("members", list[Member])} == ids
            assert {node for (node,) in ring.database.read("SELECT node FROM seen")} <= ids
        assert max(world.layouts) == epoch

    on_a_ring(0, "abc", script)


async def submit(world, seconds):
    async def on(node):
        blocks = (await node.store.datasets.manifest("input")).blocks
        spec = Program("regroup", Operator(keys=7, seconds=seconds), 5).spec(node.ring.new_id(), blocks)
        await node.jobs.submit(spec, "toy", 0)
        return node.engine.jobs[spec.id]

    return await world.serving[0].ask(on)


def test_a_spot_node_states_no_receipt_for_output_that_is_not_delivered():
    async def script(world):
        await add_spots(world, 3)
        job = await submit(world, 1.0)
        for host in world.hosts[1:]:
            host.drive.full = True
        await asyncio.sleep(3)
        spots = {process.host.id for process in world.spots}
        assert any(each.process.host.spot for runs in world.executions.values() for each in runs)
        assert spots.isdisjoint(each.node for found in job.progress.receipts.values() for each in found)

    on_a_ring(0, "abc", script)


def test_spot_nodes_wait_for_the_only_ordinary_node_to_return():
    async def script(world):
        await add_spots(world, 3)
        job, (host,) = await submit(world, 0.5), world.hosts
        await asyncio.sleep(0.7)
        host.process.kill()
        await asyncio.sleep(20)
        runs = sum(map(len, world.executions.values()))
        await asyncio.sleep(100)
        assert sum(map(len, world.executions.values())) == runs
        world.start(host)
        outcome = await world.insist(lambda node: node.jobs.outcome(job.id, 60), 70)
        assert (outcome.status.state, outcome.status.stored) == ("done", True)
        await add_spots(world, 0)

    on_a_ring(0, "a", script)
