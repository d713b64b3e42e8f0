"""Joining, leaving, stopping and forgetting."""

import json
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

import ringmr
from faults.nodes import wipe_together
from faults.rig import Rig
from faults.work import Work, until

_DATASETS = 60


def content(number):
    return [(number, number.to_bytes(4) * 25_000)]


def fill(rig):
    for number in range(0 if rig.ring.find("d0") else _DATASETS):
        rig.ring.put_records(f"d{number}", content(number))


def assert_intact(rig):
    for number in range(_DATASETS):
        assert list(rig.ring.records(f"d{number}")) == content(number)


def copies(rig):
    return set(Counter(block for node in rig.live for block in node.blocks).values())


@pytest.mark.slow
def test_a_joiner_takes_tasks_and_only_its_share_of_the_data_moves(rig):
    fill(rig)
    work = Work(rig, 2000, map_seconds=0.1, line_bytes=4)
    job = work.submit()
    before = {node: set(node.blocks) for node in rig.live}
    work.await_visits(1)
    joiner = rig.add()
    work.first_visit_by(joiner)
    job.cancel()
    rig.settle()
    until(lambda: copies(rig) == {3})
    assert all(set(node.blocks) <= blocks for node, blocks in before.items())
    assert 0.25 * _DATASETS < len(joiner.blocks) < 0.95 * _DATASETS  # It should have 3 in 5.
    assert len({visit.number for visit in work.visits()}) == len(work.visits())
    assert_intact(rig)


@pytest.mark.slow
def test_leave_hands_everything_over_and_nothing_runs_twice(rig, cli_for):
    fill(rig)
    work = Work(rig, 200, map_seconds=0.02)
    job = work.submit()
    leaver = work.node_of(work.await_visits(20)[-1])
    cli_for(rig)("leave", leaver.url)
    assert leaver.await_exit() == 0
    kept = Counter(block for node in rig.live for block in node.blocks)
    assert all(kept[rig.ring.find(f"d{number}").blocks[0].name] >= 3 for number in range(_DATASETS))
    work.check(job.result())
    assert len(work.visits()) == work.records
    assert leaver.url not in [node.url for node in rig.ring.status().nodes]
    assert_intact(rig)


@pytest.mark.slow
def test_sigterm_and_a_restart_copy_nothing(rig):
    fill(rig)
    rig.settle()
    node, *others = rig.live
    before = rig.loads()
    files = {path: path.stat().st_ino for each in rig.live for path in each.blocks.values()}
    work = Work(rig, 10, line_bytes=4)
    with work.holding("map", 0):
        job = work.submit()
        node.terminate()
    work.check(job.result())
    assert_intact(rig)
    node.start()
    rig.settle()
    after = rig.loads()
    # Only the job's record and result are new, and they are far smaller than any block of a dataset.
    assert after[node].repaired_bytes < 50_000
    assert all(after[other].repaired_bytes - before[other].repaired_bytes < 50_000 for other in others)
    assert all(path.stat().st_ino == inode for path, inode in files.items() if path.exists())


@pytest.mark.slow
def test_five_of_eight_stop_together_and_the_rest_go_on(name):
    with Rig(8) as rig:
        fill(rig)
        values = {f"key{number}": number for number in range(1000)}
        rig.ring.bucket(name).put_many(values.items())
        began, stopping = time.monotonic(), rig.nodes[:5]
        for node in stopping:
            node.process.process.terminate()
        for node in stopping:
            assert node.await_exit() == 0
            node.wipe()
        assert time.monotonic() - began < 20
        rig.ring = rig.connect(rig.live[0])
        assert_intact(rig)
        assert dict(rig.ring.bucket(name).items()) == values
        work = Work(rig, 20)
        work.check(work.submit(out=name).result())


@pytest.mark.slow
def test_forget_restores_a_ring_that_has_no_majority_and_bars_the_forgotten(cli_for):
    with Rig(3) as rig:
        fill(rig)
        for node in rig.nodes[:2]:
            node.kill()
        cli = cli_for(rig)
        until(lambda: not rig.ring.status().majority)
        for node in rig.nodes[:2]:
            done = cli.run("forget", node.url)
            assert done.returncode == 0 and "nothing would be lost" in done.stderr, done.stderr
        assert_intact(rig)
        rig.ring.put_records("new", [(1, 2)])
        rig.nodes[0].start()
        assert rig.nodes[0].await_exit() != 0
        assert "forgotten" in rig.nodes[0].log.splitlines()[-1]


@pytest.mark.slow
def test_names_that_only_dead_nodes_have_fail_soon_and_hold_up_no_other(cli_for):
    with Rig(7) as rig:
        for number in range(4):
            rig.ring.put_records(f"d{number}", [(0, "word")])
        wipe_together(rig.nodes[4:])
        until(lambda: "out_of_reach" in [problem.kind for problem in rig.ring.status().problems])
        cli = cli_for(rig)
        with ThreadPoolExecutor(5) as pool:
            runs = [pool.submit(cli.run, "run", "wordcount", f"d{number}") for number in range(4)]
            began = time.monotonic()
            with pytest.raises(ringmr.Unavailable, match=r"only on nodes that are down .*ringmr forget"):
                rig.connect(rig.nodes[0], patience=0).datasets()
            assert time.monotonic() - began < 30  # Each of the four nodes would wait for 10 s.
        assert b"word\t1\n" in [run.result().stdout for run in runs]  # One name in 35 is out of reach.


@pytest.mark.slow
def test_forget_says_first_what_would_be_lost(cli_for):
    with Rig(4) as rig:
        fill(rig)
        *dead, survivor = rig.nodes
        blocks = {f"d{number}": rig.ring.find(f"d{number}").blocks[0].name for number in range(_DATASETS)}
        known = {name for name, block in blocks.items() if block not in survivor.blocks}
        wipe_together(dead)
        until(lambda: sum(node.state == "dead" for node in rig.ring.status().nodes) == 3)
        cli = cli_for(rig)
        refusal = cli.error("forget", dead[0].url)
        named = {name for name in blocks if f"{name!r}" in refusal}
        assert named and named <= known and "--yes" in refusal
        assert "latest names and keys" in refusal
        for node in dead[:2]:
            cli("forget", "--yes", node.url)
        assert "only this node has the latest names" in cli.error("forget", dead[2].url)
        cli("forget", "--yes", dead[2].url)
        assert [node["url"] for node in json.loads(cli("status", "--json"))["nodes"]] == [survivor.url]
        for each in rig.ring.datasets():
            if each.name not in named:
                assert list(rig.ring.records(each.name)) == content(int(each.name[1:]))
