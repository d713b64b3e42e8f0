"""Unnamed results: deleted once they are delivered, evicted from a full disk, and shown with their sizes."""

import random
import subprocess
import tempfile
import time
from functools import partial

import pytest

import ringmr
from faults.rig import Rig
from support.interfaces import Http, eventually

_MB = 1 << 20


def summary(ring, name):
    return next(job for job in ring.jobs() if job.name == name)


def test_an_action_that_returns_no_job_keeps_all_but_its_result(ring, name):
    def noted(number):
        print("saw", number)
        ringmr.count("seen")
        return number

    data, kept = ring.range(3).map(noted), ring.range(3).submit()
    actions = {"collect": data.collect, "count": data.count, "first": data.first, "arrow": data.to_arrow}
    for action, run in actions.items():
        run(name=f"{name} {action}")
    eventually(lambda: all(summary(ring, f"{name} {each}").result_dropped == "delivered" for each in actions))
    job = ring.job(summary(ring, f"{name} collect").id)
    assert (job.state, job.counters, job.logs()) == ("done", {"seen": 3}, "saw 0\nsaw 1\nsaw 2\n")
    with pytest.raises(ringmr.NotFound, match="deleted once it had been delivered"):
        list(job.result())
    assert len(list(kept.result())) == 3


def test_closing_the_client_reports_what_it_has_been_given(ring, name):
    with ringmr.connect(ring.urls, ring.token) as other:
        assert list(other.range(2).collect(name=name)) == [0, 1]
    assert summary(ring, name).result_dropped == "delivered"


def test_a_query_over_http_keeps_its_result_only_for_a_resend(ring, http, name):
    for query, headers in (f"SELECT '{name}' AS kept", {"Idempotency-Key": name}), (f"SELECT '{name}'", {}):
        assert http("POST", "/sql", {"query": query}, headers).json()["rows"] == [[name]]
    eventually(lambda: summary(ring, f"SELECT '{name}'").result_dropped)
    assert summary(ring, f"SELECT '{name}' AS kept").result_bytes


def test_results_are_shown_with_their_sizes(ring, http, cli):
    job = ring.range(1).map(lambda _: random.randbytes(3_000_000)).submit()
    size = sum(map(len, job.blocks()))
    assert http("GET", f"/jobs/{job.id}").json()["result_bytes"] == size
    assert "3.0 MB" in next(line for line in cli("jobs").splitlines() if job.id in line)
    assert "unnamed result" in cli("status")
    job.delete()


@pytest.fixture
def small(tmp_path):
    """One node with 64 MB to fill."""
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=96m", "tmpfs", tmp_path]).returncode:
        pytest.skip("a tmpfs cannot be mounted here")
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(tempfile, "tempdir", str(tmp_path))  # Where the rig keeps its nodes' data.
            rig = Rig(1)
        with rig:
            yield rig.ring
    finally:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)


def noise(seed, megabytes):
    return [random.Random(f"{seed} {at}").randbytes(_MB) for at in range(megabytes)]


def result_of(ring, seed, megabytes=8):
    job = ring.range(megabytes).map(lambda at: random.Random(f"{seed} {at}").randbytes(_MB)).submit()
    job.wait()
    return job


@pytest.mark.slow
def test_the_oldest_results_that_no_job_reads_are_evicted(small, tmp_path_factory):
    ring, go_on = small, tmp_path_factory.mktemp("gate") / "open"

    def slowly(value):
        while not go_on.exists():
            time.sleep(0.05)
        return value

    read, awaited = result_of(ring, "read", 2), result_of(ring, "awaited", 2)
    reader = ring.dataset(read).map(slowly).submit()
    waiter = ring.dataset([reader, awaited]).submit()
    jobs = [result_of(ring, seed) for seed in range(8)]
    evicted = [ring.job(job.id).status().result_dropped == "evicted" for job in jobs]
    assert evicted == sorted(evicted, reverse=True) and evicted[0] and not evicted[-2]
    with pytest.raises(ringmr.NotFound, match="evicted"):
        ring.dataset(jobs[0]).count()
    assert ring.dataset(jobs[-1]).collect() == noise(7, 8)
    assert ring.dataset(read).collect() == noise("read", 2)
    go_on.touch()
    assert ring.dataset(waiter).collect() == noise("read", 2) + noise("awaited", 2)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["dataset", "bucket", "csv"])
def test_no_write_is_refused_while_a_result_can_go(small, kind):
    ring, job = small, result_of(small, "large", 24)
    result_of(ring, "larger", 24)
    pairs = [(str(at), value) for at, value in enumerate(noise(kind, 16))]
    if kind == "csv":
        body = "n,text\n" + "".join(f"{at},{random.randbytes(500).hex()}\n" for at in range(12_000))
        assert Http(ring.urls[0], ring.token)("PUT", "/datasets/new.csv", body).json()["records"] == 12_000
    else:
        write = ring.bucket("new").put_many if kind == "bucket" else partial(ring.put_records, "new")
        write(pairs)
        assert sorted(ring.bucket("new").items() if kind == "bucket" else ring.records("new")) == sorted(
            pairs
        )
    assert ring.job(job.id).status().result_dropped == "evicted"


@pytest.mark.slow
def test_a_full_disk_gives_up_the_cache_before_a_result(small):
    def noise(seed):
        return seed % 2, random.Random(seed).randbytes(_MB)

    kept = small.range(2).map(noise).submit()
    grouped = small.range(40).map(noise).group_by_key().map_values(len)
    assert sorted(grouped.collect(reuse=True)) == [(0, 20), (1, 20)]
    assert small.status().cache_bytes > 40 * _MB
    small.put_records("large", map(noise, range(40)))
    assert small.status().cache_bytes < _MB
    assert list(kept.result()) == [noise(0), noise(1)]
