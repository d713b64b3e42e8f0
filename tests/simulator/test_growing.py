"""Appends, replacements, removals and jobs' appends stay exact, with pages so small that trees get deep."""

import asyncio
from unittest.mock import patch

import pytest

from ringmr.model.manifest import Commit, Manifest, StoredFile
from ringmr_node.store.manifests import heads, index, tree
from simulator import simulation
from simulator.growing import Growers
from simulator.scripted import on_a_ring


@pytest.mark.parametrize(
    "seed", [*range(2), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 12))]
)
def test_a_growing_dataset_stays_exact(seed):
    with (
        patch.multiple(simulation, User=Growers, ChainUser=Growers),
        patch.multiple(tree, TAIL_BYTES_MAX=600, FANOUT=2),
        patch.object(index, "ENTRIES_MAX", 8),
    ):
        assert simulation.Simulation(seed).run().tally["uploads"]


def test_the_register_stays_small_and_a_lost_page_is_a_lost_dataset():
    async def append(node, start):
        files = [StoredFile(f"{number}.txt", 0, number) for number in range(start, start + 100)]
        await node.store.datasets.commit(Commit("log", f"{start:08}", Manifest("text", [], files), "append"))
        await asyncio.sleep(0.5)
        return len((await node.store.registers.read(heads.SPACE, "log")).body)

    async def lost(node):
        return (await node.losses.survey()).datasets

    async def script(world):
        sizes = [await world.ask(lambda node, at=at: append(node, at)) for at in range(0, 5000, 100)]
        assert max(sizes) < 1.2 * tree.TAIL_BYTES_MAX
        assert await world.ask(lost) == []
        root = await world.ask(lambda node: node.store.datasets.root("log"))
        for host in world.hosts:
            del host.drive.files[f"blocks/{root.pages[0][1]}"]
        assert await world.ask(lost) == ["log"]

    on_a_ring(0, "aaa", script)
