"""Jobs whose steps ask for GPUs, in every weather. No device may ever be given out twice."""

from collections import Counter

import pytest
from msgspec.structs import replace

from ringmr.model.demand import Demand
from ringmr.model.graph import Transform
from ringmr_node.engine import runner
from simulator.programs import Program
from simulator.simulation import WEATHERS, Simulation
from simulator.workers import ToyWorkers

_SHARES = [0, 0.5, 1, 1]


class GpuWorkers(ToyWorkers):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.gpus = self._random.choice([1, 1, 2])
        self._loads = [0.0] * self.gpus

    def _add(self, spec, sign):
        for device in spec.devices:
            self._loads[device] += sign * spec.demand.share

    async def run(self, spec, on_split):
        assert len(spec.devices) == bool(spec.demand.gpus)
        self._add(spec, 1)
        try:
            assert max(self._loads) <= 1, "a device is given out twice"
            return await super().run(spec, on_split)
        finally:
            self._add(spec, -1)


@pytest.fixture
def simulate(monkeypatch):
    def with_demands(program, plain=Program.graph):
        graph = plain(program)
        for at, node in enumerate(graph.nodes):
            if isinstance(node, Transform):
                graph.nodes[at] = replace(node, demand=Demand(gpus=_SHARES[(at + program.slots) % 4]))
        return graph

    def run(seed):
        simulation = Simulation(seed)
        simulation.world.workers_kind = GpuWorkers
        return simulation.run().tally

    monkeypatch.setattr(Program, "graph", with_demands)
    return run


@pytest.mark.slow
def test_jobs_with_demands_end_with_the_right_answer(simulate):
    assert sum(map(simulate, range(len(WEATHERS))), Counter())["jobs done"]


@pytest.mark.slow
def test_a_scheduler_that_ignores_the_load_is_caught(simulate, monkeypatch):
    monkeypatch.setattr(runner, "devices_for", lambda demand, *_: (0,) if demand.gpus else ())
    with pytest.raises(AssertionError, match="given out twice"):
        for seed in range(len(WEATHERS)):
            simulate(seed)
