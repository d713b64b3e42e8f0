import pytest
from msgspec.structs import replace

from ringmr.errors import BadInput
from ringmr_node.connectors.folders import calls, claims, decisions
from ringmr_node.connectors.folders.sink import FolderSink
from simulator.folders import FolderSimulation, SimulatedBucket

_steps_of = calls.steps_of


async def _nothing(*_):
    return None


def _marker_first(place, decision):
    retire, *changes, marker = _steps_of(place, decision)
    return [retire, marker, *changes]


def _deleting_what_is_there_now(call, folder):
    job = call.place.target.staging.split("-")[1]
    folder.delete([each.path for each in folder.listing() if job not in each.path])


BUGS = {
    "two jobs may write one folder": (claims, "rivals", lambda *_: {}),
    "a late committer removes a newer marker": (
        SimulatedBucket,
        "delete_version",
        lambda b, key, _: b.delete([key]),
    ),
    "the marker comes before the files": (calls, "steps_of", _marker_first),
    "old files stay": (
        calls,
        "steps_of",
        lambda place, decision: _steps_of(place, replace(decision, delete=[])),
    ),
    "what to delete is not fixed": (calls.Delete, "on", _deleting_what_is_there_now),
    "clearing up takes the next job's files": (decisions, "discardable", lambda job, leftovers, _: leftovers),
    "nothing is cleared up": (FolderSink, "_sweep", _nothing),
}


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.slow
def test_a_folder_holds_each_record_once(seed):
    assert FolderSimulation(seed).run().tally["uploads"]


@pytest.mark.slow
def test_a_folder_holds_each_record_once_for_more_seeds():
    assert sum(FolderSimulation(seed).run().tally["jobs done"] for seed in range(6, 24)) > 18


@pytest.mark.slow
@pytest.mark.parametrize("name", BUGS)
def test_a_planted_bug_is_caught(name, monkeypatch):
    monkeypatch.setattr(*BUGS[name])
    with pytest.raises((AssertionError, BadInput)):
        for seed in range(120):
            FolderSimulation(seed).run()
    monkeypatch.undo()
    FolderSimulation(seed).run()  # The same seed passes without it.
