"""A job's timeline, against what its tasks saw themselves."""

import os
import time
from collections import Counter
from random import Random

import pytest

import ringmr
from ringmr.model.reports import Bar
from ringmr_node.engine.reports.timeline import BARS_MAX, bounded
from support.interfaces import Http, eventually


def test_it_covers_each_record_and_outlasts_the_job(ring, http, tmp_path):
    def mapper(_, n):
        while not (tmp_path / "go").exists():
            time.sleep(0.01)
        yield n, time.time()

    job = ring.submit("range:20", mapper=mapper)
    eventually(lambda: http("GET", f"/jobs/{job.id}/timeline").json()["bars"])
    assert {bar["fate"] for bar in http("GET", f"/jobs/{job.id}/timeline").json()["bars"]} == {"running"}
    assert http("GET", "/activity").json()["running"][job.id] == 0
    (tmp_path / "go").touch()
    moments = [moment for _, moment in job.result()]

    status = http("GET", f"/jobs/{job.id}").json()
    bars = Http(ring.urls[2], ring.token)("GET", f"/jobs/{job.id}/timeline").json()["bars"]
    assert Counter(bar["node"] for bar in bars if bar["fate"] == "done") == status["stages"][0]["nodes"]
    for moment in moments:  # A bar starts when the task is handed out, which is a little early.
        assert any(bar["start"] <= moment - status["submitted"] <= bar["end"] + 1 for bar in bars)


def test_a_crash_shows_with_its_rerun(ring, http, tmp_path):
    def mapper(_, n):
        if not (tmp_path / "crashed").exists():
            (tmp_path / "crashed").touch()
            os._exit(1)
        yield n, n

    job = ring.submit("range:1", mapper=mapper)
    job.wait()
    bars = http("GET", f"/jobs/{job.id}/timeline").json()["bars"]
    assert [(bar["fate"], bar.get("rerun", False)) for bar in bars] == [("failed", False), ("done", True)]
    assert http("GET", f"/jobs/{job.id}").json()["stages"][0]["reruns"] == 1


def test_a_task_that_fails_the_job_is_no_rerun(ring, http):
    job = ring.submit("range:1", mapper=lambda _, n: [(n, 1 / n)])
    with pytest.raises(ringmr.JobFailed):
        job.wait()
    assert http("GET", f"/jobs/{job.id}").json()["stages"][0]["reruns"] == 0


@pytest.mark.parametrize(("nodes", "lanes"), [(1, 1), (30, 4), (200, 64)])
def test_very_many_attempts_are_merged_and_none_is_dropped(nodes, lanes):
    random, bars = Random(nodes), []
    for unit in range(10_000):
        start, fate = unit / 100, "died" if unit % 1000 == 0 else "done"
        node, lane = str(random.randrange(nodes)), random.randrange(lanes)
        bars.append(Bar(node, lane, unit // 5000, start, start + 0.01, fate, unit, input_bytes=3))
    merged = bounded(bars, 100)

    assert len(merged) <= BARS_MAX
    counts = Counter()
    for bar in merged:
        counts[bar.node, bar.stage, bar.fate] += bar.attempts
    assert counts == Counter((bar.node, bar.stage, bar.fate) for bar in bars)
    assert sum(bar.input_bytes for bar in merged) == 30_000
    for bar in bars[::97]:
        assert any(each.node == bar.node and each.start <= bar.start < bar.end <= each.end for each in merged)
