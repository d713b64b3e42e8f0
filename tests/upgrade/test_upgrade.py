"""Data directories that the first release wrote open whole. The release itself is taken from git."""

import io
import json
import os
import subprocess
import sys
import tarfile
from datetime import date
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import pytest

import ringmr
from ringmr.launch.processes import NodeProcess, await_ring
from ringmr.settings import new_token
from support.interfaces import Cli, eventually

RELEASE = "cefb62c"
HERE = Path(__file__).parent
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory):
    folder, token = tmp_path_factory.mktemp("upgrade"), new_token()
    archive = subprocess.check_output(["git", "archive", RELEASE, "ringmr", "node"], cwd=HERE.parent.parent)
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(folder / "release", filter="data")
    environment = os.environ | {"PYTHONPATH": f"{folder}/release:{folder}/release/node"}
    command = [sys.executable, "-P", HERE / "first_release.py", token]
    written = json.loads(subprocess.check_output(command, cwd=folder, env=environment))
    assert written["package"].startswith(str(folder))
    assert (folder / "0" / "format").read_text() == "ringmr 1\n"
    nodes = [
        NodeProcess(folder / str(at), token, ["--workers", "1"], port)
        for at, port in enumerate(written["ports"])
    ]
    try:
        await_ring(nodes, [node.url for node in nodes], token, 60)
        with ringmr.connect(nodes[0].url, token) as ring:
            jobs = {name: ring.job(job) for name, job in written["jobs"].items()}
            yield SimpleNamespace(ring=ring, folder=folder, **jobs)
    finally:
        for node in nodes:
            node.kill()


def test_everything_opens(upgraded):
    assert (upgraded.folder / "0" / "format").read_text() == "ringmr 2\n"
    for check in (datasets, growth, pickles, buckets, jobs):
        check(upgraded, upgraded.ring)


def datasets(upgraded, ring):
    assert ring.dataset("lines").collect() == [f"line {n}" for n in range(100_000)]
    assert ring.dataset("table").first() == {"n": 1, "price": 2.5, "day": date(2024, 1, 5)}
    assert ring.sql("SELECT n, tags FROM events ORDER BY n").fetchall() == [(1, ["a"]), (2, [])]
    assert ring.sql("SELECT sum(n) FROM numbers WHERE n > 997").fetchall() == [(998 + 999,)]
    assert ring.sql("SELECT big + 1, l FROM made").fetchall() == [
        (170141183460469231731687303715884106, [1, 2])
    ]
    assert ring.dataset("whole").map(lambda file: file.read(7)).collect() == [b"n,price"]
    assert list(ring.records("pairs")) == [((1, "a"), {Decimal("1.5")}), (date(2024, 1, 5), b"\xff")]

    (upgraded.folder / "day=1" / "more.txt").write_text("one more\n")
    ring.put("lines", upgraded.folder / "day=1", append=True)
    assert ring.dataset("lines").count() == 100_001


def growth(upgraded, ring):
    many = upgraded.folder / "many"
    assert [file.path for file in ring.files("many")] == [f"{n}.txt" for n in range(120)]
    for n in (120, 121):
        (many / f"{n}.txt").write_text(f"{n}\n")
        assert ring.put("many", many, append=True).added == [f"{n}.txt"]
        eventually(lambda: len(ring.find("many").blocks) < 5)
    assert len(ring.remove("many", files="?.txt")) == 10
    assert ring.dataset("many").map(int).collect() == list(range(10, 122))
    assert len(ring.put("many", many, append=True).added) == 10

    (upgraded.folder / "day=31" / "b.csv").write_text("n,m\n2,0\n")
    assert ring.put("partition", upgraded.folder / "day=31", append=True).added == ["b.csv"]
    assert ring.dataset("partition").collect() == [{"n": 1, "m": 0}, {"n": 2, "m": 0}]

    ring.sql("INSERT INTO made VALUES (7, [])")
    assert [file.records for file in ring.remove("made", files="output")] == [1]
    assert ring.sql("SELECT big, typeof(big) FROM made").fetchall() == [(7, "HUGEINT")]


def pickles(upgraded, ring):
    for values in (ring.dataset("ours").values().collect(), [value for _, value in ring.records("ours")]):
        row, stored, status, info, error = values
        assert (row.value, stored.value, status.state, info.name) == (44850, {"n": 1}, "done", "events")
        assert isinstance(error, ringmr.NotFound)
    found = [(point.shifted(), row.value) for _, (point, row) in upgraded.objects.result()]
    assert found == [(1, 44850), (2, 44850), (3, 44850)]
    again = ring.submit(
        upgraded.objects, lambda n, value: [(0, value[0].shifted())], "sum", params={"by": 10}
    )
    assert list(again.result()) == [(0, 33)]


def buckets(upgraded, ring):
    people = ring.bucket("people")
    assert dict(people.items()) == {f"k{n}": {"n": n} for n in range(1, 300)}
    people.put("k300", {"n": 300})
    assert people.views.query("d", "sum")[0].value == sum(range(301))
    assert people.views.query("d", "distinct")[0].value == 7
    assert list(ring.submit("bucket:people", lambda key, doc: [(0, 1)], "sum").result()) == [(0, 300)]

    people.put("k1", {"n": 1001}, if_match=people.fetch("k1").etag)
    people.delete("k2")
    assert people.info().keys == 299 and list(people.keys(end="k10")) == ["k1"]
    assert people.views.query("d", "sum")[0].value == sum(range(301)) + 1000 - 2
    chosen = ring.submit(people.select(keys=["k0", "k1", "k2", "k3"]), lambda key, doc: [(key, doc["n"])])
    assert dict(chosen.result()) == {"k1": 1001, "k3": 3}


def jobs(upgraded, ring):
    assert dict(upgraded.counted.result()) == {6: 10, 7: 90, 8: 900, 9: 9000, 10: 90_000}
    cli = Cli(upgraded.folder, RINGMR_URL=ring.urls[0], RINGMR_TOKEN=ring.token)
    for job, line in ((upgraded.failed, "1 / n"), (upgraded.failed_pipeline, "1 / pair[0]")):
        with pytest.raises(ringmr.JobFailed, match="ZeroDivisionError"):
            job.wait()
        replayed = cli.error("replay", job.id)
        assert "ZeroDivisionError" in replayed and line in replayed
    for job in (upgraded.running, upgraded.waiting):
        with pytest.raises(ringmr.JobFailed, match="submit it again"):
            job.wait(30)
    ring.submit("range:1", lambda *_: [(1, 1)], out="never").wait()
    assert list(ring.records("never")) == [(1, 1)]
