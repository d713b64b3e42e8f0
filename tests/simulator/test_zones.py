"""Where copies go, for rings of random shapes; and what a write does when a zone cannot take it."""

import asyncio
from collections import Counter
from random import Random

import pytest

from ringmr.data.encoding.blocks import checksum
from ringmr.errors import DiskFull
from ringmr.model.manifest import Block, Commit, Manifest
from ringmr.model.plan import Plan, Stage
from ringmr.model.sources import BlockSplit
from ringmr_node.cluster.members import Member
from ringmr_node.cluster.view import PARTITIONS, View
from ringmr_node.engine.decisions.owners import Owners
from simulator.scripted import on_a_ring

SHAPES = [(1, 1), (3, 1), (3, 3), (1, 1, 1, 1), (4, 1, 1), (2, 2, 2), (3, 2, 2, 1, 1), (30, 1, 1), (6,) * 5]
shapes = pytest.mark.parametrize("sizes", SHAPES, ids=str)


def ring_of(sizes):
    """Each node's zone, in a random order."""
    random = Random(str(sizes))
    zones = [f"zone{zone}" for zone, size in enumerate(sizes) for _ in range(size)]
    return {random.randbytes(4).hex(): zone for zone in random.sample(zones, len(zones))}


def view_of(zones):
    members = {node: Member(node, "", 1, 1, zone=zone) for node, zone in zones.items()}
    return View(next(iter(zones)), members, PARTITIONS)


def placement(zones):
    return [set(block_replicas) for block_replicas in map(view_of(zones).block_replicas, range(PARTITIONS))]


def owners_of(zones, stages=()):
    return Owners(
        Plan("job", list(stages), "toy", members=list(zones), zones=list(zones.values())), PARTITIONS
    )


@shapes
def test_copies_are_on_three_nodes_in_as_many_zones_as_there_are(sizes):
    zones = ring_of(sizes)
    for block_replicas in placement(zones):
        assert len(block_replicas) == min(3, len(zones))
        assert len({zones[node] for node in block_replicas}) == min(3, len(sizes))


def test_one_zone_and_a_zone_for_each_node_place_alike():
    nodes = list(ring_of((7,)))
    assert placement(dict.fromkeys(nodes, "one")) == placement({node: node for node in nodes})


@shapes
@pytest.mark.parametrize("zone", ["zone0", "zone1", "new"])
def test_a_join_moves_data_only_to_the_new_node(sizes, zone):
    zones = ring_of(sizes)
    for before, after in zip(placement(zones), placement({**zones, "newcomer": zone}), strict=True):
        assert after - before <= {"newcomer"}


@pytest.mark.parametrize("sizes", [sizes for sizes in SHAPES if sum(sizes) < 10], ids=str)
def test_load_is_about_as_even_as_the_zones_allow(sizes):
    zones = ring_of(sizes)
    # The least that the busiest node can have: a zone holds one copy at most, or of two zones, one at least.
    if len(sizes) == 2:
        best = max(min(3, len(zones)) / len(zones), 1 / min(sizes))
    else:
        best = max((3 - full) / sum(sizes[full:]) for full in range(3))
    load = Counter(node for block_replicas in placement(zones) for node in block_replicas)
    assert max(load.values()) / PARTITIONS < 1.45 * best


@shapes
def test_a_slots_pieces_are_in_two_zones_whichever_node_dies(sizes):
    zones = ring_of(sizes)
    owners, slots = owners_of(zones), range(len(zones))
    before = [owners.of_slot(view_of(zones), slot)[:2] for slot in slots]
    assert [first for first, _ in before] == list(zones)
    assert all(zones[first] != zones[second] for first, second in before)
    largest = max(sizes)
    assert max(Counter(second for _, second in before).values()) == -(-largest // (len(zones) - largest))
    for dead in list(zones)[:8]:
        left = {node: zone for node, zone in zones.items() if node != dead}
        view = view_of(left)
        for slot in slots:
            after = owners.of_slot(view, slot)[:2]
            assert after[0] == next(node for node in before[slot] if node != dead)
            assert len({left[node] for node in after}) == min(2, len(set(left.values())))


@shapes
def test_a_map_task_belongs_to_the_nodes_that_keep_its_block(sizes):
    zones = ring_of(sizes)
    units = [BlockSplit(0, 1, [Block("feedbeef", at, 0, 1 << 20, 1)]) for at in range(PARTITIONS)]
    owners, view = owners_of(zones, [Stage("map", scan=units)]), view_of(zones)
    assert [set(owners.of_task(view, 0, unit)) for unit in range(PARTITIONS)] == placement(zones)


def zones_with(world, block):
    return sorted(host.zone for host in world.hosts if f"blocks/{block.name}" in host.drive.files)


BLOCKS = [Block("feedbeef", placement, checksum(b"data"), 4, 1) for placement in range(8)]


def test_a_full_disk_is_passed_over_within_its_zone_and_a_full_zone_refuses():
    async def script(world):
        world.hosts[-1].drive.full = True
        for block in BLOCKS[:-1]:
            await world.ask(lambda node, name=block.name: node.store.blocks.store(name, b"data", leased=True))
            assert zones_with(world, block) == ["a", "b", "c"]
        world.hosts[-2].drive.full = True
        with pytest.raises(DiskFull):
            await world.ask(lambda node: node.store.blocks.store(BLOCKS[-1].name, b"data", leased=True))

    on_a_ring(0, "a" * 14 + "bcc", script)


def test_a_dataset_gets_its_name_only_once_its_blocks_are_in_every_zone():
    async def script(world):
        await asyncio.sleep(1)
        for host in world.hosts[:3]:
            host.drive.files |= {f"blocks/{block.name}": b"data" for block in BLOCKS}
        commit = Commit("name", "feedbeef", Manifest("pairs", BLOCKS))
        await world.ask(lambda node: node.store.datasets.commit(commit))
        assert all({"a", "b", "c"} == set(zones_with(world, block)) for block in BLOCKS)

    on_a_ring(0, "aaabc", script)
