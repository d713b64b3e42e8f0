from collections import Counter

import pytest

from ringmr_node.engine.decisions import limited
from simulator.limits import LimitSimulation
from simulator.simulation import WEATHERS


def _fails_at_once(self, known, ahead=limited.LimitedStage._ahead):
    self.failure = self.failure or limited.failure_of(known.strikes)
    return ahead(self, known)


BUGS = {
    "a task that ran ahead is kept whole": (limited, "_fits", lambda *_: True),
    "a task that ran ahead fails the job": (limited.LimitedStage, "_ahead", _fails_at_once),
}


@pytest.mark.parametrize("first", range(3))
@pytest.mark.slow
def test_a_limit_ends_as_a_sequential_run_in_every_weather(first):
    seeds = range(first * len(WEATHERS), (first + 1) * len(WEATHERS))
    tally = sum((LimitSimulation(seed).run().tally for seed in seeds), Counter())
    assert tally["jobs done"]


@pytest.mark.parametrize("name", BUGS)
@pytest.mark.slow
def test_a_planted_bug_is_caught(name, monkeypatch):
    monkeypatch.setattr(*BUGS[name])
    with pytest.raises(AssertionError, match=r"the answer is|are not those of|job \w+ failed"):
        for seed in range(0, 100 * len(WEATHERS), len(WEATHERS)):
            LimitSimulation(seed).run()
