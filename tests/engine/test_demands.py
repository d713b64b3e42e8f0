"""`cpus=` and `gpus=` on real nodes. There need be no GPU, since a worker only gets their names."""

import os
import time
from collections import Counter
from itertools import pairwise
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ringmr
from ringmr_node.worker.devices import Gpus


@pytest.fixture(scope="module")
def mixed():
    """Two nodes with three workers each. One of them has the devices 5 and 7."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUDA_VISIBLE_DEVICES", "5,7,9")
        ring = ringmr.local(2, workers=3, gpus=2)
    with ring:
        yield ring


def at_start(name):
    """As the process had it before its first import."""
    pairs = (each.partition("=") for each in Path("/proc/self/environ").read_text().split("\0"))
    return {key: value for key, _, value in pairs}[name]


def visit(_, seconds=0.1):
    began = time.monotonic()
    time.sleep(seconds)
    return at_start("CUDA_VISIBLE_DEVICES"), began, time.monotonic(), os.getpid()


def tasks(ring, count):
    return ring.range(1).union(*(ring.range(1) for _ in range(count - 1)))


def most_at_once(visits):
    return max(sum(began <= at < ended for _, began, ended, _ in visits) for _, at, _, _ in visits)


def test_each_device_serves_one_task_at_a_time_and_keeps_its_worker(mixed):
    visits = tasks(mixed, 10).map(visit, gpus=1).collect()
    assert len(visits) == 10
    assert sorted(Counter(device for device, _ in {(each[0], each[3]) for each in visits}).items()) == [
        ("5", 1),
        ("7", 1),
    ]
    for device in "57":
        assert most_at_once([each for each in visits if each[0] == device]) == 1
    assert sorted(node.gpus for node in mixed.status().nodes) == [0, 2]


def test_the_steps_around_a_gpu_do_not_hold_it(mixed):
    def note(seen):
        return (*seen, os.environ["CUDA_VISIBLE_DEVICES"])

    found = mixed.range(300).map(lambda n: note([n])).map(note, gpus=1).map(note).collect()
    assert [each[0] for each in found] == list(range(300))
    for _, before, during, after in found:  # The node that declares none leaves the variable alone.
        assert during in ("5", "7") and {before, after} <= {"", "5,7,9"}


def test_a_model_is_made_only_on_a_gpu_and_tables_keep_their_types_between_the_stages(mixed, tmp_path):
    vectors = pa.array([[n, 0.5] for n in range(50)], pa.list_(pa.float32(), 2))
    table = pa.table(
        {"n": pa.array(range(50), pa.int8()), "vector": vectors, "none": pa.nulls(50, pa.date32())}
    )
    pq.write_table(table, tmp_path / "in.parquet")

    class Model:
        def __init__(self):
            assert os.environ["CUDA_VISIBLE_DEVICES"] in ("5", "7")

        def __call__(self, batch):
            assert batch.schema.types == table.schema.types
            return batch

    rows = mixed.dataset(tmp_path / "in.parquet")
    for before in (rows.map_batches(lambda batch: batch), rows.filter(lambda row: True)):
        scored = before.map_batches(Model, gpus=1).filter(lambda row: row["n"] < 40)
        assert scored.to_arrow().equals(table.slice(0, 40))


def test_a_demand_that_no_node_meets_says_what_they_have(mixed):
    for demand in ({"gpus": 3}, {"cpus": 4}):
        with pytest.raises(ringmr.BadInput, match=r"needs a node with \d .PUs;.* has 3 CPUs and 2 GPUs"):
            mixed.range(1).map(str, **demand).collect()


@pytest.mark.parametrize("demand", [{"gpus": 1.5}, {"gpus": -1}, {"cpus": "2"}, {"cpus": float("nan")}])
def test_a_senseless_demand_is_refused(ring, demand):
    with pytest.raises(ringmr.BadInput, match=next(iter(demand))):
        ring.range(1).map(str, **demand)


def test_a_node_cannot_declare_more_than_it_sees(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    with pytest.raises(ringmr.BadInput, match="names 1"):
        Gpus(2)


@pytest.mark.slow
@pytest.mark.slow
def test_fractions_share_a_device(mixed):
    halves = tasks(mixed, 6).map(lambda _: visit(_, seconds=1.5), gpus=0.5).collect()
    assert max(most_at_once([each for each in halves if each[0] == device]) for device in "57") == 2


def test_jobs_do_not_overlap_on_one_device(mixed):
    halves = tasks(mixed, 12).map(visit, gpus=0.5).submit()
    both = tasks(mixed, 4).map(visit).submit(gpus=2)
    halves, both = ([value for _, value in job.result()] for job in (halves, both))
    assert {each[0] for each in both} == {"5,7"}
    assert most_at_once(halves) <= 3
    assert max(most_at_once([each for each in halves if each[0] == device]) for device in "57") <= 2
    assert all(
        most_at_once([whole, other]) == 1 for whole in both for other in halves + both if other != whole
    )


@pytest.mark.slow
def test_a_large_demand_is_not_passed_over_by_small_tasks(mixed):
    small = tasks(mixed, 300).map(lambda _: time.sleep(0.4)).submit()
    while not any(stage.done for stage in small.status().stages):
        time.sleep(0.05)
    large = (
        tasks(mixed, 3).map(lambda _: (at_start("OMP_NUM_THREADS"), *visit(_)[1:]), cpus=3, gpus=1).collect()
    )
    assert small.cancel().state == "cancelled"
    assert {each[0] for each in large} == {"3"}
    assert all(one[2] <= other[1] for one, other in pairwise(sorted(large)))


@pytest.mark.slow
def test_a_job_says_that_it_waits_when_its_last_node_dies():
    with ringmr.local(3, workers=1, gpus=1) as ring:
        job = ring.range(1).map(lambda _: time.sleep(60), gpus=1).submit()
        ring.nodes[0].kill()
        deadline = time.monotonic() + 20
        while not (awaited := job.status(0.2).waits_for):
            assert time.monotonic() < deadline
        assert awaited == "a node with 1 GPU; of the live nodes, 2 have 1 CPU and no GPU"
