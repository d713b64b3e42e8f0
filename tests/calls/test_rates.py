"""`rate` over the whole ring, as a real server sees it."""

import time

import pytest

from faults.rig import Rig
from support.interfaces import eventually
from support.service import Service


def allowed(rate, seconds):
    """What the manual promises."""
    return rate * (seconds + 0.2) + 2


def test_the_rate_holds_over_all_workers_and_counts_retries(ring):
    with Service(refusals=1) as service:
        data = ring.range(45).map(service.getter(), concurrency=8, rate=60)
        assert data.collect(retries=1) == list(range(45))
    assert len(service.arrivals) == 90
    assert service.most_within(0.5) <= allowed(60, 0.5)
    assert service.arrivals[-1] - service.arrivals[0] > 1.25


def test_one_task_gets_all_of_the_rate(ring):
    with Service() as service:
        data = ring.range(1).flat_map(lambda _: range(40)).map(service.getter(), concurrency=8, rate=40)
        assert data.count() == 40
    assert 0.75 < service.arrivals[-1] - service.arrivals[0] < 2  # A third of the rate would take 3 s.


@pytest.mark.slow
def test_the_rate_and_the_bad_records_hold_while_nodes_freeze_join_leave_and_die():
    def after_more_calls():
        seen = len(service.arrivals)
        eventually(lambda: len(service.arrivals) > seen + 15)

    with Rig(3) as rig, Service() as service:
        get = service.getter()
        data = rig.ring.range(700).map(lambda n: 1 / (get(n) % 100), concurrency=6, rate=40)
        job = data.submit(max_errors=7)
        for node in rig.live:  # One of them issues the permits.
            after_more_calls()
            with node.frozen():
                time.sleep(4.5)
        rig.add()
        rig.add()
        after_more_calls()
        rig.settle()
        rig.nodes[0].kill()
        after_more_calls()
        rig.nodes[1].terminate()
        assert [bad.record for bad in job.bad_records()] == list(range(0, 700, 100))
        assert [value for _, value in job.result()] == [1 / (n % 100) for n in range(700) if n % 100]
    for seconds in (0.25, 1, 5):
        assert service.most_within(seconds) <= allowed(40, seconds)
