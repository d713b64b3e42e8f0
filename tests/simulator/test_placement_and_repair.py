"""Where blocks go on a large ring, and what keeping them there costs."""

import asyncio
from collections import Counter
from itertools import groupby, islice
from random import Random

import pytest
from uhashring import HashRing

from ringmr.data.encoding.blocks import BLOCK_BYTES, checksum, placement_hash
from ringmr.data.formats.transfer import placements
from ringmr.model.manifest import COPIES, PARTITIONS, Block, Commit, Manifest
from ringmr.model.plan import Plan, Stage
from ringmr.model.sources import BlockSplit
from ringmr_node.cluster.members import Member
from ringmr_node.cluster.view import View
from ringmr_node.engine.decisions.owners import Owners
from ringmr_node.store.blocks.blocks import WhichBlocks
from simulator.scripted import on_a_ring


def view_of(nodes, zones, partitions=PARTITIONS):
    random = Random(nodes + zones)
    ids = [random.randbytes(4).hex() for _ in range(nodes)]
    members = {node: Member(node, node, 1, 1, zone=str(at % zones)) for at, node in enumerate(ids)}
    return View(ids[0], members, partitions)


def is_even(view, groups):
    load = Counter(node for group in groups for node in group)
    return len(load) == len(view.up) and max(load.values()) <= 2 * load.total() / len(load)


@pytest.mark.parametrize("zones", [3, 1000])
def test_every_node_of_a_thousand_gets_blocks_and_none_twice_the_mean(zones):
    view = view_of(1000, zones)
    assert is_even(view, (view.block_replicas(placement_hash("upload", run)) for run in range(40_000)))


@pytest.mark.parametrize("is_size_known", [True, False])
@pytest.mark.parametrize("nodes", [8, 30, 300])
def test_an_upload_of_a_block_for_each_node_reaches_nine_nodes_in_ten(nodes, is_size_known):
    view, reached = view_of(nodes, 1), 0
    for upload in range(20):
        places = islice(placements(str(upload), nodes * BLOCK_BYTES * is_size_known, nodes), nodes)
        reached += len({node for place in places for node in view.block_replicas(place)})
    assert reached >= 0.9 * 20 * nodes


@pytest.mark.parametrize(("size", "runs_max"), [(1000 * BLOCK_BYTES, 250), (0, 310)])
def test_a_large_upload_has_long_runs_and_so_makes_few_tasks(size, runs_max):
    assert 245 <= len(list(groupby(islice(placements("upload", size, 8), 1000)))) <= runs_max


@pytest.mark.parametrize(("nodes", "zones"), [(24, 1), (100, 3), (300, 7), (1000, 3), (1000, 1000)])
def test_the_default_partitions_spread_keys_as_evenly_and_keep_their_zones(nodes, zones):
    view = view_of(nodes, zones)
    assert is_even(view, view.replica_sets)
    for group in view.replica_sets:
        assert len(set(group)) == COPIES and len(set(map(view.zone_of, group))) == min(COPIES, zones)


@pytest.mark.parametrize("nodes", [100, 1000])
def test_a_death_moves_few_partitions_although_they_are_balanced(nodes):
    view = view_of(nodes, 3)
    for dead in view.up[:2]:
        rest = View(view.me, {id: each for id, each in view.members.items() if id != dead}, PARTITIONS)
        groups = zip(view.replica_sets, rest.replica_sets, strict=True)
        assert sum(len({*after} - {*before}) for before, after in groups) < 0.03 * COPIES * PARTITIONS


def test_partitions_and_the_blocks_of_format_1_stay_where_they_were():
    view = view_of(7, 1, 256)
    ring = HashRing(sorted(view.members), vnodes=64)
    for placement in [*range(300), 0xFFFF]:
        walk = tuple(each["nodename"] for each in ring.range(placement % 256, COPIES))
        assert view.block_replicas(placement) == view.replica_sets[placement % 256] == walk


async def fill(world, count):
    """The names of so many blocks of a new dataset."""
    hosts, view = {host.id: host for host in world.hosts}, world.serving[0].node.ring.view
    blocks = [Block("feedbeef", placement_hash("", at), checksum(b"x"), 1, 1) for at in range(count)]
    for block in blocks:
        for node in view.block_replicas(block.placement):
            hosts[node].drive.files[f"blocks/{block.name}"] = b"x"
    await world.ask(
        lambda node: node.store.datasets.commit(Commit("d", "feedbeef", Manifest("pairs", blocks)))
    )
    return [f"blocks/{block.name}" for block in blocks]


def idle_cost(nodes, blocks_per_node):
    """Each node's messages and bytes."""
    cost = []

    async def script(world):
        await fill(world, nodes * blocks_per_node // COPIES)
        await asyncio.sleep(30 + 3 * nodes)  # Leases end, and the collectors come to rest.
        wires = world.wires
        wires.messages, wires.bytes, wires.requests = 0, 0, Counter()
        await asyncio.sleep(150)
        assert wires.requests[b"CompareBlocks"] and not wires.requests[b"WhichBlocks"]
        cost.extend([wires.messages / nodes, wires.bytes / nodes])

    on_a_ring(0, "a" * nodes, script)
    return cost


@pytest.mark.slow
def test_an_idle_node_costs_no_more_on_a_larger_ring_or_with_more_blocks():
    small, large = idle_cost(10, 30), idle_cost(40, 300)
    assert large[0] < 1.1 * small[0] and large[1] < 1.1 * small[1]


def test_an_idle_ring_finds_a_missing_copy_without_naming_every_block():
    async def script(world):
        names = await fill(world, 1000)
        await asyncio.sleep(35)
        files, asked = world.hosts[0].drive.files, []
        node = world.hosts[0].process.node
        node.ring.network.serve(
            WhichBlocks, lambda request: asked.extend(request.names) or node.store.blocks._on_which(request)
        )
        del files[names[0]]
        await asyncio.sleep(45)
        assert names[0] in files and 0 < len(asked) < 100

    on_a_ring(0, "aaa", script)


def most_nodes_with_a_task(replica_sets):
    """The size of a maximum matching, by augmenting paths."""
    task_of = {}

    def place(task, seen):
        for node in replica_sets[task]:
            if node not in seen:
                seen.add(node)
                if node not in task_of or place(task_of[node], seen):
                    task_of[node] = task
                    return True
        return False

    return sum(place(task, set()) for task in range(len(replica_sets)))


def test_nearly_as_many_nodes_own_a_local_task_as_could():
    view, owning, possible = view_of(30, 1), 0, 0
    for upload in range(50):
        blocks = [Block("feedbeef", placement_hash(str(upload), at), at, 100, 1) for at in range(34)]
        stage = Stage("map", scan=[BlockSplit(0, 1, [block]) for block in blocks])
        owners = Owners(Plan("job", [stage], "toy", members=list(view.up)), PARTITIONS)
        owning += len({owners.owner(view, 0, unit) for unit in range(len(blocks))})
        possible += most_nodes_with_a_task([view.block_replicas(block.placement) for block in blocks])
    assert possible >= owning >= 0.97 * possible
