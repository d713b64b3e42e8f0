"""Nodes that are told to stop, alone, in turn and together."""

import asyncio

import pytest

from simulator.scripted import on_a_ring, run_job, write_and_read_keys


async def stop(world, hosts):
    """How long it took."""
    began, processes = world.clock.now, [host.process for host in hosts]
    for process in processes:
        process.terminate()
    while not all(process.loop.dead for process in processes):
        await asyncio.sleep(0.01)
    return world.clock.now - began


def blocks_by_host(world):
    return {host.url: sorted(host.drive.files) for host in world.hosts}


@pytest.mark.parametrize("zones", ["aaaaaaaa", "aaabbbcc"])
@pytest.mark.parametrize("stopped", [5, 6])
def test_most_nodes_stop_together_and_the_rest_go_on(zones, stopped):
    async def script(world):
        await world.ask(write_and_read_keys)
        stored = {name for host in world.hosts for name in host.drive.files}
        assert await stop(world, world.hosts[:stopped]) < 10
        del world.hosts[:stopped]
        assert all(sum(name in host.drive.files for host in world.hosts) >= 2 for name in stored)
        await world.ask(write_and_read_keys)
        await world.ask(run_job)

    on_a_ring(stopped, zones, script)


@pytest.mark.parametrize("zones", ["aaa", "aaaaaa", "aabbcc"])
def test_a_rolling_restart_is_quick_and_moves_no_block(zones):
    async def script(world):
        await world.ask(write_and_read_keys)
        before = blocks_by_host(world)
        for host in world.hosts:
            assert await stop(world, [host]) < 1
            await asyncio.sleep(2)
            assert blocks_by_host(world) == before
            world.start(host)
            while not host.process.serving:
                await asyncio.sleep(0.001)

    on_a_ring(0, zones, script)


def test_a_ring_that_stops_as_a_whole_is_quick_and_changes_nothing():
    async def script(world):
        before = blocks_by_host(world), max(world.layouts)
        assert await stop(world, world.hosts) < 0.5
        assert (blocks_by_host(world), max(world.layouts)) == before

    on_a_ring(0, "aaaaaa", script)


def test_a_death_ends_the_wait_for_a_stopped_node():
    async def script(world):
        stored = {name for host in world.hosts for name in host.drive.files}
        await stop(world, [world.hosts.pop()])
        await asyncio.sleep(15)
        world.hosts.pop().process.kill()
        await asyncio.sleep(5)
        assert all(sum(name in host.drive.files for host in world.hosts) == 3 for name in stored)

    on_a_ring(0, "aaaaaa", script)


def test_a_node_whose_data_fits_nowhere_exits_in_time_and_keeps_it():
    async def script(world):
        before = blocks_by_host(world)
        for host in world.hosts:
            host.drive.full = True
        assert 20 < await stop(world, world.hosts[:3]) < 28
        assert blocks_by_host(world) == before

    on_a_ring(0, "aaaaaa", script)
