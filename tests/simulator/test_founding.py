"""Nodes that all start with the same `--join` and `--expect`, in any order, and die meanwhile."""

import asyncio
from functools import partial

import pytest

from ringmr.errors import Unavailable
from ringmr_node.cluster import founding
from ringmr_node.cluster.founding import Seeds, Standing, choose
from ringmr_node.cluster.ring import JOIN_SECONDS
from simulator.scripted import write_and_read_keys
from simulator.simulation import logging_to
from simulator.world import World

ADDRESSES = ["a", "b", "c"]


async def resolve(name):
    return ADDRESSES


SEEDS = Seeds(("fleet",), len(ADDRESSES), resolve)


def ring_of(host):
    return host.process and host.process.node and host.process.node.ring.identity.ring


def replace(world, host):
    host.process.kill()
    world.retire(host)
    world.start(world.add_host(host.url, workers=1), SEEDS)


async def settle(world):
    async with asyncio.timeout(60):
        while not await world.is_settled():
            assert len(set(filter(None, map(ring_of, world.hosts)))) <= 1, "two rings"
            await asyncio.sleep(0.1)


def simulate(seed, script):
    world = World(seed)
    with logging_to(world):
        world.clock.run(world.loop, script(world))


async def start_in_disorder(world):
    """Until one has founded a ring, any is restarted or replaced at any moment."""
    random = world.random
    for url in random.sample([*ADDRESSES, "further"], 4):
        world.start(world.add_host(url, workers=1), SEEDS)
        await asyncio.sleep(random.choice([0, 0.003, 0.3]) * random.random())
    for _ in range(random.randrange(12)):
        await asyncio.sleep(random.choice([0.003, 0.03, 0.2]) * random.random())
        if any(map(ring_of, world.hosts)):
            break
        host = random.choice(world.hosts)
        if random.random() < 0.7:
            replace(world, host)
        else:
            host.process.kill()
            world.start(host, SEEDS)
    await settle(world)


@pytest.mark.parametrize("seed", range(8))
def test_any_order_of_starting_forms_one_ring(seed):
    simulate(seed, start_in_disorder)


@pytest.mark.slow
def test_empty_machines_wait_for_the_only_member_that_is_left():
    async def script(world):
        await start_in_disorder(world)
        await world.ask(write_and_read_keys)
        ring = ring_of(world.hosts[0])
        for host in list(world.hosts):
            replace(world, host)
            await settle(world)
        survivor, *others = (host for host in world.hosts if host.url in ADDRESSES)
        further = next(host for host in world.hosts if host.url not in ADDRESSES)
        survivor.process.kill()
        further.process.kill()
        for host in others:
            replace(world, host)
        await asyncio.sleep(JOIN_SECONDS + 1)
        assert not any(ring_of(host) for host in world.hosts[-2:])
        world.start(survivor, SEEDS)
        world.start(further, SEEDS)
        await asyncio.sleep(10)
        assert set(map(ring_of, world.hosts)) == {ring}
        assert len(world.serving) == 4

    simulate(0, script)


async def outlive_the_seeds(world, how):
    """The further nodes were given neither the seeds nor `--expect`, and one has restarted since."""
    for url in ADDRESSES:
        world.start(world.add_host(url, workers=1), SEEDS)
    await settle(world)
    for _ in range(world.random.choice([1, 4])):
        world.start(world.add_host(workers=1), Seeds(("fleet",), resolve=resolve))
    await settle(world)
    seeds, ring = world.hosts[:3], ring_of(world.hosts[0])
    world.hosts[-1].process.kill()
    world.start(world.hosts[-1], Seeds(resolve=resolve))
    await settle(world)
    if how == "leave":
        await world.ask(lambda node: node.have_leave(ADDRESSES))
        while any(host.process for host in seeds):
            await asyncio.sleep(0.1)
    for host in seeds if how == "destroyed" else ():
        host.process.kill()
        world.retire(host)
    await asyncio.sleep(world.random.choice([0, 0.5, 10]))
    for url in ADDRESSES:
        world.start(world.add_host(url, workers=1), SEEDS)
    async with asyncio.timeout(20):
        while len(world.serving) < len(world.hosts):
            await asyncio.sleep(0.1)
    assert set(map(ring_of, world.hosts)) == {ring}, "two rings"


@pytest.mark.parametrize("how", ["leave", "destroyed"])
@pytest.mark.parametrize("seed", range(3))
def test_empty_machines_in_place_of_all_the_seeds_rejoin(seed, how):
    simulate(seed, partial(outlive_the_seeds, how=how))


def test_the_simulation_finds_two_rings_if_the_founder_does_not_listen(monkeypatch):
    monkeypatch.setattr(founding, "LISTEN_SECONDS", 0)
    with pytest.raises(AssertionError, match="two "):
        for seed in range(25):
            simulate(seed, partial(outlive_the_seeds, how="destroyed"))


def test_the_simulation_finds_two_rings_if_the_lowest_id_need_not_found(monkeypatch):
    def hasty(*given):
        choice = choose(*given)
        return choice._replace(waits_because="") if choice.seen else choice

    monkeypatch.setattr(founding, "choose", hasty)
    monkeypatch.setattr(founding, "LISTEN_SECONDS", 0)  # Or the first to found would be heard in time.
    with pytest.raises(AssertionError, match="two "):
        for seed in range(25):
            simulate(seed, start_in_disorder)


ALL = ("1", "2", "3")


def answers(**changes):
    return {url: Standing(node, "", ALL) for url, node in zip(ADDRESSES, ALL, strict=True)} | changes


@pytest.mark.parametrize(
    ("found", "may_found", "reason"),
    [
        (answers(c=Unavailable("it hung up")), True, "c may be one: it hung up"),
        (answers(c=Standing("3", "", ("0", "1", "3"))), True, "c has not found the same"),
        (answers(c=Standing("2", "", ALL)), True, "it leads to 2"),
        (answers(d=Standing("4", "", ALL)), True, "it leads to 4"),
        (answers(a=Standing("0", "", ALL)), True, "have not founded"),
        (answers(b=Standing("2", "x"), c=Standing("3", "y")), True, "b and c belong to different rings"),
        (answers(), False, "founds no ring"),
    ],
)
def test_the_lowest_node_says_why_it_founds_no_ring(found, may_found, reason):
    assert choose(Standing("1"), answers(), 3, may_found=True) == (None, "", ALL)
    assert reason in choose(Standing("1"), found, 3, may_found).waits_because


def test_a_member_prefers_its_own_ring_and_never_founds_another():
    found = answers(b=Standing("2", "x"), c=Standing("3", "y"))
    assert choose(Standing("1", "x"), found, 3, may_found=True).seed == "b"
    assert choose(Standing("1", "x"), answers(a=Standing("1", "x")), 3, may_found=True).waits_because
