"""Nodes that are frozen, slow or merely busy."""

import os
import time
from contextlib import suppress

import pytest

from faults.work import Work, until
from support.interfaces import Http


@pytest.mark.slow
def test_a_job_ends_without_a_frozen_node_which_does_no_harm_when_it_wakes(rig):
    work = Work(rig, 100, map_seconds=0.01, random_keys=True)
    job = work.submit(out="out")
    victim = work.node_of(work.await_visits(10)[-1])
    with victim.frozen():
        job.wait(30)
        work.check(job.result())
        rig.ring.put_records("out", [("newer", 1)], overwrite=True)
    rig.settle()
    for node in rig.live:
        assert Http(node.url, rig.token)("GET", "/datasets/out").lines() == [["newer", 1]]
        assert rig.connect(node).job(job.id).status() == job.status()
    until(lambda: not any(load.tasks for load in rig.loads().values()))


@pytest.mark.slow
def test_a_client_leaves_a_node_that_freezes(rig):
    work, victim = Work(rig, 100), rig.live[0]
    client = rig.connect(victim)
    with victim.frozen():
        client.put(work.name, work.input)
        work.check(work.submit(client).result())


@pytest.mark.slow
@pytest.mark.parametrize("speculate", [True, False])
def test_a_stuck_task_is_duplicated_only_on_request(rig, speculate):
    work = Work(rig, 100, map_seconds=0.01)
    with work.holding("map", 99):
        job = work.submit(speculate=speculate)
        work.await_visits(100)
        with suppress(TimeoutError):
            until(lambda: sum(visit.number == 99 for visit in work.visits()) > 1, 30 if speculate else 2.5)
        assert sum(visit.number == 99 for visit in work.visits()) == 1 + speculate
    work.check(job.result())
    assert job.counters["map"] == 100


@pytest.mark.slow
def test_busy_cores_cause_no_false_deaths(rig):
    def hog(key, value):
        for _ in range(len(os.sched_getaffinity(0))):
            if not os.fork():
                while time.time() < end:
                    pass
                os._exit(0)
        while time.time() < end:
            sum(range(20_000_000))  # Holds the GIL throughout.
        yield key, value

    rig.ring.put_records("one", [(1, 1)])
    before, end = [len(node.log) for node in rig.live], time.time() + 5
    for job in [rig.ring.submit("one", hog) for _ in range(4)]:
        assert list(job.result()) == [(1, 1)]
        assert job.status().stages[0].reruns == 0
    for node, start in zip(rig.live, before, strict=True):
        assert " is dead" not in node.log[start:]
