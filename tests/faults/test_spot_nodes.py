"""Spot nodes as real processes: they run every kind of job, and any number of them can go at once."""

import os
import shutil
import signal
import time
from collections import Counter
from itertools import count

import pyarrow.parquet as pq
import pytest
from prometheus_client.parser import text_string_to_metric_families

from faults.rig import Rig
from faults.work import Work, until
from support.interfaces import Cli, Http

pytestmark = pytest.mark.slow

ON_SPOTS = {"cpus": 2}  # Only the spot nodes of `mixed` have two workers.


def add_spots(rig, number, *options):
    spots = [rig.add(through=rig.nodes[0], own=["--spot", *options]) for _ in range(number)]
    rig.settle()
    return spots


@pytest.fixture(scope="module")
def mixed():
    """One ordinary node and two spot nodes. Its client talks to a spot node."""
    with Rig(1) as rig:
        rig.ring = rig.connect(add_spots(rig, 2, "--workers", "2")[0])
        yield rig


def spot_ids(rig):
    return {node.id for node in rig.ring.status().nodes if node.spot}


def ran_on(job):
    return {node for stage in job.status().stages for node in stage.nodes}


def test_datasets_broadcasts_and_rates(mixed, name):
    ring, lines = mixed.ring, [f"{n % 7} {os.urandom(500).hex()}" for n in range(600)]
    ring.put_records(name, enumerate(lines))
    weights = ring.broadcast({str(n): os.urandom(100_000 + n) for n in range(7)})
    pairs = ring.dataset(name).map(lambda pair: (len(weights.value[pair[1][0]]), pair[1]))
    pairs.group_by_key().map(lambda group: (group[0], sorted(group[1]))).save(f"{name}-out", **ON_SPOTS)
    assert ran_on(ring.last_job) <= spot_ids(mixed)
    assert dict(ring.records(f"{name}-out")) == {100_000 + n: sorted(lines[n::7]) for n in range(7)}

    times = ring.from_items(range(20)).map(lambda _: time.time(), rate=20).collect(**ON_SPOTS)
    assert len(times) == 20 and max(times) - min(times) > 0.5
    assert [bool(node.blocks) for node in mixed.live] == [True, False, False]


def test_buckets(mixed, name):
    ring, values = mixed.ring, {f"key{n}": n for n in range(500)}
    ring.bucket(name).put_many(values.items())
    doubled = ring.dataset(f"bucket:{name}").map(lambda pair: (pair[0], 2 * pair[1]))
    doubled.save(f"bucket:{name}-out", **ON_SPOTS)
    assert dict(ring.bucket(f"{name}-out").items()) == {key: 2 * n for key, n in values.items()}


def test_files_in_place_folders_and_sql(mixed, tmp_path):
    ring, rows = mixed.ring, [(n % 5, n) for n in range(40_000)]
    (tmp_path / "in").mkdir()
    for part in range(8):
        text = "".join(f"{key},{n},{'x' * 200}\n" for key, n in rows[part::8])
        (tmp_path / "in" / f"{part}.csv").write_text(f"key,n,padding\n{text}")
    table = ring.dataset(tmp_path / "in", in_place=True, columns=["key", "n"])
    table.write(tmp_path / "out", format="parquet", **ON_SPOTS)
    assert ring.last_job.status().stages[0].nodes.keys() <= spot_ids(mixed)
    assert sorted((row["key"], row["n"]) for row in pq.read_table(tmp_path / "out").to_pylist()) == sorted(
        rows
    )

    ring.put("numbers", tmp_path / "in")
    sums = Counter()
    for key, n in rows:
        sums[key] += n

    def is_shared_with_a_spot_node():
        job = ring.sql("SELECT key, sum(n) AS total FROM numbers GROUP BY key")
        assert {row["key"]: row["total"] for _, row in job.result()} == sums
        return ran_on(job) & spot_ids(mixed)

    until(is_shared_with_a_spot_node)


def test_status_and_the_backlog(mixed, cli_for):
    def figures(node):
        families = text_string_to_metric_families(
            Http(node.url, mixed.token)("GET", "/metrics").body.decode()
        )
        return {(each.name, *each.labels.values()): each.value for f in families for each in f.samples}

    assert cli_for(mixed)("status").count("alive (spot)") == 2
    assert [problem.kind for problem in mixed.ring.status().problems] == ["few_copies"]
    work = Work(mixed, 1)
    with work.holding("map", 0):
        job = work.submit(**ON_SPOTS)
        work.await_visits(1)
        for node in mixed.live:
            until(lambda node=node: figures(node)["ringmr_backlog_workers",] == 2)
    work.check(job.result())
    until(lambda: figures(mixed.nodes[0])["ringmr_backlog_tasks",] == 0)
    found = figures(mixed.nodes[0])
    assert (found["ringmr_ring_workers", "ordinary"], found["ringmr_ring_workers", "spot"]) == (1, 4)
    assert found["ringmr_members", "alive"] == 1  # The alert for too few copies rests on it.


def test_a_spot_directory_may_be_copied_but_not_change_its_kind(mixed, tmp_path):
    (spot,) = add_spots(mixed, 1)
    spot.terminate()
    cli = Cli(tmp_path, RINGMR_TOKEN=mixed.token)
    refused = cli.error("node", "--port", "0", "--data", str(spot.data), "--join", mixed.nodes[0].url)
    assert "is a spot node's; give --spot" in refused
    refused = cli.error("node", "--port", "0", "--data", str(tmp_path / "empty"), "--spot")
    assert "a spot node cannot found a ring" in refused

    twin = mixed.add(data=shutil.copytree(spot.data, tmp_path / "copy"), own=["--spot"])
    spot.start("--join", mixed.nodes[0].url)
    mixed.settle()
    assert len(spot_ids(mixed)) == 4
    mixed.ring.leave(str(twin.port))
    spot.terminate()
    twin.await_exit()
    until(lambda: len(mixed.ring.status().nodes) == 3)


@pytest.mark.parametrize(
    ("how", "share_again"), [(signal.SIGSTOP, 0.15), (signal.SIGTERM, 0.02)], ids=["vanish", "notice"]
)
def test_nine_spot_nodes_of_ten_go_late_in_a_job(how, share_again, name):
    """A stopped process, like a machine that is taken away, neither answers nor refuses."""
    with Rig(1) as rig:
        spots, bucket = add_spots(rig, 9), rig.ring.bucket(name)
        epoch, work = rig.ring.status().epoch, Work(rig, 900, map_seconds=0.08)
        job = work.submit()
        work.await_visits(850)
        for spot in spots:
            os.kill(spot.process.pid, how)
        impatient = rig.connect(rig.nodes[0], patience=0).bucket(name)
        for turn in count():
            impatient.put("turn", turn)
            assert bucket.get("turn") == turn
            if job.status(wait=0.1).state != "running":
                break
        work.check(job.result())
        assert len(work.visits()) - work.records <= share_again * work.records
        assert sum(work.node_of(visit) in spots for visit in work.visits()) > work.records / 3
        if how == signal.SIGTERM:
            assert [spot.await_exit() for spot in spots] == [0] * 9
        until(lambda: len(rig.ring.status().nodes) == 1)
        assert rig.ring.status().epoch == epoch


def test_a_spot_node_is_healthy_only_with_an_ordinary_node_in_reach():
    with Rig(1) as rig:
        http = Http(add_spots(rig, 1)[0].url, "")
        assert http("GET", "/health").status == 200
        rig.nodes[0].kill()
        until(lambda: http("GET", "/health").status == 503)
        rig.nodes[0].start()
        until(lambda: http("GET", "/health").status == 200)
