"""kill -9 at each moment of a job's life. The client always talks to the node that dies."""

import http.client
import shutil
import time
from collections import Counter
from contextlib import ExitStack

import pytest

import ringmr
from faults.rig import Rig
from faults.work import Work, until
from support.interfaces import Http


def large(rig):
    """More blocks than a transfer has under way at a time."""
    return Work(rig, 400, line_bytes=100_000)


def lines_in(ring, work):
    return [line for _, line in ring.records(work.name)]


@pytest.mark.slow
def test_a_death_during_an_upload_and_another_during_the_download(rig):
    work, first = large(rig), rig.live[0]
    rig.connect(first).put(work.name, work.input, on_bytes=lambda size: first.wipe())
    second = rig.live[0]
    records = rig.connect(second).records(work.name)
    lines = [next(records)[1]]
    second.wipe()
    assert lines + [line for _, line in records] == work.lines


def test_the_accepting_node_dies_right_after_it_has_answered(rig):
    work, victim = Work(rig, 100), rig.live[0]
    with work.holding("map", 0):
        job = work.submit(rig.connect(victim), out=f"{work.name}-out")
        victim.wipe()
    work.check(job.result())
    work.check(rig.ring.records(f"{work.name}-out"))


@pytest.mark.parametrize(
    ("stage", "begun"),
    [
        pytest.param("map", 50, id="map"),
        pytest.param("map", 200, id="shuffle", marks=pytest.mark.slow),
        pytest.param("reduce", 8, id="reduce"),
    ],
)
def test_a_working_node_dies(rig, stage, begun):
    work = Work(rig, 200, map_seconds=0.005, reduce_seconds=0.03, line_bytes=20_000)
    with work.holding("reduce", 23):
        job = work.submit()
        victim = work.node_of(work.await_visits(begun, stage)[-1])
        job = rig.connect(victim).job(job.id)
        victim.wipe()
    work.check(job.result())
    assert job.counters == {"map": 200, "reduce": 24}
    if stage == "reduce":
        assert len(work.visits("map")) == 200, "finished work was done again"


@pytest.mark.slow
def test_a_death_while_the_outcome_is_being_published():
    with Rig(3) as rig, ExitStack() as freeze:
        work = Work(rig, 10, line_bytes=10, keys=1)
        with work.holding("reduce", 0):
            job = work.submit(out="out")
            reducing = work.node_of(work.await_visits(1, "reduce")[0])
            frozen = next(node for node in rig.nodes if node is not reducing)
            job = rig.connect(reducing).job(job.id)
            # The outcome needs every replica, so this keeps it half written for a while.
            freeze.enter_context(frozen.frozen())
        until(lambda: job.status().stages[-1].progress == 1)
        time.sleep(0.3)  # For the other node to hear of the receipt, and for either to propose.
        reducing.wipe()
        freeze.close()
        work.check(job.result())
        work.check(rig.ring.records("out"))


@pytest.mark.slow
def test_a_plain_http_download_that_breaks_off_fails(rig):
    work = large(rig)
    work.put()
    connection = Http(rig.live[0].url, rig.token).connect()
    connection.request("GET", f"/datasets/{work.name}", headers={"Authorization": f"Bearer {rig.token}"})
    reply = connection.getresponse()
    assert reply.read(2) == b"0 "
    rig.live[0].wipe()
    with pytest.raises((http.client.IncompleteRead, ConnectionError)):
        reply.read()
    connection.close()


def test_two_nodes_lost_at_once_with_their_disks_lose_nothing():
    with Rig(5) as rig:
        for number in range(30):
            rig.ring.put_records(f"small-{number}", [(number, "x" * 100_000)])
        work = Work(rig, 200, map_seconds=0.01)
        with work.holding("reduce", 0):
            job = work.submit(out="out")
            work.await_visits(100)
            for node in rig.nodes[:2]:
                node.wipe()
        work.check(job.result())
        assert lines_in(rig.ring, work) == work.lines
        for number in range(30):
            assert list(rig.ring.records(f"small-{number}")) == [(number, "x" * 100_000)]
        rig.settle()
        assert len({frozenset(node.blocks) for node in rig.live}) == 1


@pytest.mark.slow
def test_with_two_of_three_dead_the_job_ends_and_names_are_refused():
    with Rig(3) as rig:
        work = Work(rig, 100, map_seconds=0.005)
        with work.holding("reduce", 0):
            job = work.submit()
            work.await_visits(50)
            for node in rig.nodes[:2]:
                node.kill()
        work.check(job.result())
        assert not job.status().stored
        with pytest.raises(ringmr.Unavailable, match="no majority"):
            rig.connect(rig.nodes[2], patience=0).find(work.name)
        rig.nodes[0].start()
        until(lambda: job.status().stored)
        work.check(job.result())


@pytest.mark.slow
def test_the_whole_ring_is_killed_and_finished_tasks_do_not_run_again():
    with Rig(3) as rig:
        work = Work(rig, 300)
        with work.holding("reduce", 0):
            job = work.submit(out="out")
            work.await_visit(0, "reduce")
            until(lambda: (stage := job.status().stages[-1]).done >= max(2, stage.tasks - 1))
            rig.ring.put_records("acknowledged", [(1, 2)])
            for node in rig.nodes:
                node.kill()
        for node in rig.nodes:
            node.start()
        work.check(job.result())
        assert list(rig.ring.records("acknowledged")) == [(1, 2)]
        assert len(work.visits("map")) == 300
        again = [key for key, runs in Counter(v.number for v in work.visits("reduce")).items() if runs > 1]
        assert 0 in again and len(again) < work.keys - 2


@pytest.mark.slow
def test_the_whole_ring_is_killed_in_the_middle_of_the_map():
    with Rig(3) as rig:
        work = Work(rig, 150, map_seconds=0.08)
        with work.holding("reduce", 0):
            job = work.submit()
            until(lambda: job.status().stages[0].progress > 0.5)
            for node in rig.nodes:
                node.kill()
        before = len(work.visits())
        for node in rig.nodes:
            node.start()
        work.check(job.result())
        assert len(work.visits()) - before < 100


@pytest.mark.slow
def test_random_keys_lose_and_double_nothing_when_shuffled_data_is_lost(rig):
    work = Work(rig, 600, random_keys=True, reduce_seconds=0.02)
    with work.holding("reduce", 0):
        job = work.submit()
        until(lambda: job.status().stages[-1].done)
        victim = work.node_of(work.await_visit(0, "reduce"))
        for node in rig.live:
            shutil.rmtree(node.data / "pieces" / job.id)
        victim.wipe()
    work.check(job.result())
    assert len(work.visits("map")) > 600, "nothing was lost, so nothing was shown"
    served = {Http(node.url, rig.token)("GET", f"/jobs/{job.id}/result").body for node in rig.live}
    assert len(served) == 1
