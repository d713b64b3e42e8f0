"""Copies and old snapshots of a data directory are refused, and a directory that was moved is not."""

import asyncio
from contextlib import suppress

import pytest

from ringmr.errors import Unavailable
from ringmr.model.buckets import Item
from ringmr_node.cluster import fencing
from ringmr_node.store.buckets.buckets import ALWAYS
from simulator.scripted import on_a_ring

_KEYS = "abcdefgh"


def write(key, value):
    return lambda node: node.store.buckets.write("bucket", Item(key, b"", value), ALWAYS)


async def write_all(world, value):
    for key in _KEYS:
        await world.insist(write(key, value))
    return dict.fromkeys(_KEYS, value)


async def check(world, expected):
    while not await world.is_settled():
        assert world.clock.now < 200
        await asyncio.sleep(0.2)
    for process in world.serving:
        for key, value in expected.items():
            found = await process.ask(lambda node, key=key: node.store.buckets.get("bucket", key))
            assert found.body == value


def copy_of(world, original, url=None):
    """It is not among the world's hosts, so it may be refused."""
    copy = world.add_host(url, zone=original.zone)
    copy.drive, copy.id = original.drive.snapshot(), original.id
    world.retire(copy)
    return copy


def start(world, host):
    world.start(host)
    return host.process


async def end(process, how):
    getattr(process, how)()
    while not process.loop.dead:
        await asyncio.sleep(0.01)


@pytest.mark.parametrize("zones", ["a", "aaa"])
def test_an_exact_copy_of_a_running_node_is_refused(zones):
    async def script(world):
        expected = await write_all(world, b"1")
        await asyncio.sleep(5)
        twin = start(world, copy_of(world, world.hosts[0]))
        await asyncio.sleep(1)
        assert "is running at n1" in twin.refusal
        await check(world, expected)

    on_a_ring(0, zones, script)


def test_a_copy_that_cannot_reach_its_original_is_refused_on_the_word_of_the_peers():
    async def script(world):
        await asyncio.sleep(5)
        copy = copy_of(world, world.hosts[0])
        world.wires.cuts[copy.url, "n1"] += 1
        twin = start(world, copy)
        await asyncio.sleep(15)
        assert "is running at n1" in twin.refusal

    on_a_ring(0, "aaa", script)


@pytest.mark.parametrize("how", ["kill", "terminate"])
@pytest.mark.parametrize("whole_ring", [False, True])
@pytest.mark.parametrize("same_address", [False, True])
def test_an_old_snapshot_is_refused_and_the_true_directory_still_starts(how, whole_ring, same_address):
    async def script(world):
        original, *others = world.hosts
        await write_all(world, b"1")
        snapshot = copy_of(world, original, original.url if same_address else None)
        expected = await write_all(world, b"2")
        await asyncio.sleep(0.7 if how == "kill" else 0)
        down = world.hosts if whole_ring else [original]
        await asyncio.gather(*(end(host.process, how) for host in down))
        restored = start(world, snapshot)
        await asyncio.sleep(2)
        for host in others if whole_ring else ():  # Only now can anyone tell.
            start(world, host)
        await asyncio.sleep(2)
        assert "old snapshot" in restored.refusal
        start(world, original)
        await check(world, expected)

    on_a_ring(1, "aaa", script)


@pytest.mark.parametrize("seed", range(4))
def test_a_frozen_node_whose_copy_took_its_place_ends_on_waking_and_loses_no_write(seed, monkeypatch):
    if seed % 2:  # A tick would usually expose it first, but nothing may depend on that.
        monkeypatch.setattr(fencing, "TICK_SECONDS", 1000)

    async def script(world):
        await write_all(world, b"1")
        await asyncio.sleep(3)
        original, frozen = world.hosts[0], world.hosts[0].process
        frozen.loop.freeze()
        world.hosts[0] = copy_of(world, original)
        start(world, world.hosts[0])
        await check(world, {})
        expected = await write_all(world, b"2")

        async def write_through_the_original(key):
            with suppress(Unavailable):
                await frozen.ask(write(key + key, b"3"))
                expected[key + key] = b"3"

        async def read_through_the_original(key):
            with suppress(Unavailable):
                assert (await frozen.ask(lambda node: node.store.buckets.get("bucket", key))).body == b"2"

        frozen.loop.thaw()
        await asyncio.gather(*map(write_through_the_original, _KEYS), *map(read_through_the_original, _KEYS))
        await asyncio.sleep(2)
        assert "copy" in frozen.refusal
        await check(world, expected)

    on_a_ring(seed, "aaa", script)


@pytest.mark.parametrize("seed", range(4))
def test_of_two_copies_that_start_together_one_goes_on(seed):
    async def script(world):
        expected = await write_all(world, b"1")
        await end((original := world.hosts[0]).process, "terminate")
        world.retire(original)
        both = [start(world, host) for host in (original, copy_of(world, original))]
        await asyncio.sleep(5)
        (survivor,) = (process for process in both if not process.refusal)
        world.hosts.append(survivor.host)
        await check(world, expected)

    on_a_ring(seed, "aaa", script)


@pytest.mark.parametrize("how", ["kill", "terminate"])
def test_a_moved_directory_goes_on(how):
    async def script(world):
        for turn in range(3):
            expected = await write_all(world, b"%d" % turn)
            await end((original := world.hosts[turn]).process, how)
            world.hosts[turn] = copy_of(world, original)
            start(world, world.hosts[turn])
            await check(world, expected)

    on_a_ring(2, "aaa", script)
