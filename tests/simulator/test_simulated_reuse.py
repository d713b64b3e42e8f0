from collections import Counter
from itertools import chain

import pytest
from msgspec.structs import replace

from ringmr_node.engine import engine
from ringmr_node.engine.decisions import facts
from ringmr_node.engine.reuse import adoption, keeping, lookup
from ringmr_node.planner import covers
from simulator.reusing import ReuseSimulation
from simulator.simulation import WEATHERS


def _on_any_basis(self, index, offers, adopt=adoption.Adoption.adopt):
    def fitted(unit):
        return replace(
            unit, receipts=[replace(each, basis=self.progress.stages[index].basis) for each in unit.receipts]
        )

    if self.progress.stages[index]:
        offers = [
            each._replace(kept=replace(each.kept, units=list(map(fitted, each.kept.units))))
            for each in offers
        ]
    adopt(self, index, offers)


def _without_basis(identity, stage, basis):
    return f"stage/{identity}"


def _by_shape_alone(blocks, start, stop):
    return covers.Cover(0, 0, len(blocks), start, stop)


def _without_counters(self, job, as_kept=facts.Receipt.as_kept):
    return replace(as_kept(self, job), counters={})


BUGS = {
    "a reducer is reused for other input": [
        (adoption.Adoption, "adopt", _on_any_basis),
        (keeping, "stage_key", _without_basis),
        (lookup, "stage_key", _without_basis),
    ],
    "a stage is reused for other code": [
        (lookup, "identified", lambda stage, code, _: replace(code, digest=stage.name))
    ],
    "a split is known by its size alone": [(covers, "_of_blocks", _by_shape_alone)],
    "reused tasks count nothing": [(facts.Receipt, "as_kept", _without_counters)],
    "nothing is kept": [(engine, "keep", lambda *given: _unchanged(given[-1]))],
}


async def _unchanged(status):
    return status


@pytest.mark.slow
def test_reused_and_resumed_jobs_end_as_a_sequential_run_in_every_weather():
    tally = sum((ReuseSimulation(seed).run().tally for seed in range(len(WEATHERS))), Counter())
    assert tally["jobs done"] and tally["tasks reused"]
    later = (ReuseSimulation(seed).run().tally for seed in range(len(WEATHERS), 5 * len(WEATHERS)))
    assert any(each["stages whose kept output was gone"] for each in chain([tally], later))  # It is rare.


@pytest.mark.slow
@pytest.mark.parametrize("name", BUGS)
def test_a_planted_bug_is_caught(name, monkeypatch):
    for patch in BUGS[name]:
        monkeypatch.setattr(*patch)
    with pytest.raises(
        AssertionError,
        match=r"the answer is|lost or doubled|was lost|ran tasks again|counters are not|bad record succeeded",
    ):
        for seed in range(0, 30 * len(WEATHERS), len(WEATHERS)):
            ReuseSimulation(seed).run()
