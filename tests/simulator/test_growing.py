"""Appends, replacements, removals and jobs' appends stay exact, with pages so small that trees get deep."""

from unittest.mock import patch

import pytest

from ringmr_node.store.manifests import index, tree
from simulator import simulation
from simulator.growing import Growers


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
