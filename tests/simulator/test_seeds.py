import asyncio
import os
import subprocess
import sys
from math import inf
from pathlib import Path

import pytest

from ringmr.data.encoding.blocks import checksum
from ringmr.model.manifest import Block
from ringmr_node.engine import engine, fact_gossip, pieces, runner
from simulator.planted import BUGS
from simulator.scripted import on_a_ring
from simulator.simulation import WEATHERS, Simulation
from simulator.sweep import sweep


@pytest.mark.parametrize("seed", range(20))
def test_the_promises_hold(seed):
    assert Simulation(seed).run().tally["uploads"]


@pytest.mark.slow
@pytest.mark.parametrize("weather", ["churn", "zone churn"])
def test_churn_costs_no_finished_task_where_pieces_are_restored_in_many_groups(monkeypatch, weather):
    monkeypatch.setattr(pieces, "_RESTORED_PARTS", 2)
    seeds = range(list(WEATHERS).index(weather), 4 * len(WEATHERS), len(WEATHERS))
    assert sum(Simulation(seed).run().tally["jobs done"] for seed in seeds)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_sweep_goes_on_from_its_record(tmp_path):
    record, said = tmp_path / "record", []
    record.write_text('{"seed": 1, "large": false, "error": "it broke", "tally": {"failed": 1}}\n')
    tally = sweep([(0, False), (1, False)], record, 1, inf, said.append)
    assert (tally["passed"], tally["failed"], said[0]) == (1, 1, "seed 1 (it broke)")
    assert sweep([(0, False), (1, False)], record, 1, inf, said.append) == tally
    assert len(record.read_text().splitlines()) == 2


def test_repair_does_not_keep_garbage_alive():
    """One node offers a removed dataset's block to two that have just collected it."""

    async def script(world):
        await asyncio.sleep(30)  # The upload's leases end, and the collectors come to rest.
        slow, name = world.hosts[0], f"blocks/{Block('feedbeef', 0, checksum(b'x'), 1, 1).name}"
        slow.drive.files[name] = b"x"
        slow.process.node.store.blocks.on_misplaced()
        await asyncio.sleep(0.2)
        assert all(name in host.drive.files for host in world.hosts)
        del slow.drive.files[name]
        await asyncio.sleep(15)
        assert not any(name in host.drive.files for host in world.hosts)

    on_a_ring(0, "aaa", script)


@pytest.mark.slow
@pytest.mark.parametrize("first", range(20, 65, 15))
def test_the_promises_hold_for_more_seeds(first):
    assert sum(Simulation(seed).run().tally["jobs done"] for seed in range(first, first + 15))


@pytest.mark.slow
def test_the_promises_hold_where_facts_are_relayed_as_on_a_large_ring(monkeypatch):
    for module in (engine, runner, fact_gossip):
        monkeypatch.setattr(module, "SMALL_RING", 2)
    assert sum(Simulation(seed).run().tally["jobs done"] for seed in range(400, 430))


@pytest.mark.slow
def test_a_seed_replays_exactly_whatever_the_hash_seed():
    def traces(hash_seed):
        tests = str(Path(__file__).parents[1])
        path = os.pathsep.join([tests, *sys.path])
        return subprocess.check_output(
            [sys.executable, "-m", "simulator", "trace", "2", "4", "6", "7", "8"],
            env={**os.environ, "PYTHONHASHSEED": hash_seed, "PYTHONPATH": path},
            text=True,
        )

    first = traces("1")
    assert first.count("FAULT") > 10
    assert first == traces("2")


@pytest.mark.slow
@pytest.mark.parametrize("name", BUGS)
def test_a_planted_bug_is_caught(name):
    seed, error = BUGS[name].hunt(seeds_max=300)
    assert f"scripts/simulate trace {seed}" in error.__notes__[0]
    Simulation(seed).run()  # The same seed passes without it.


@pytest.mark.slow
def test_the_promises_hold_on_a_large_ring():
    assert Simulation(6, large=True).run().tally["uploads"]
