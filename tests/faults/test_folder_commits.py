"""Nodes that die or freeze while a job writes a folder, or while they commit it."""

import json
import os
from pathlib import Path

import pytest

import ringmr
from faults.work import Work, until

pytestmark = pytest.mark.slow


class Disk:
    def __init__(self, folder):
        self.path = folder

    def names(self):
        walked = os.walk(self.path)
        return [
            str(Path(folder, name).relative_to(self.path)) for folder, _, names in walked for name in names
        ]

    def read(self, name):
        return (self.path / name).read_bytes()

    def staged(self):
        return list(self.path.glob("_ringmr*"))


class S3:
    def __init__(self, bucket):
        self.path = f"{bucket.url}/out"
        self._bucket = bucket

    def names(self):
        return [key.removeprefix("out/") for key in self._bucket.keys("out/")]

    def read(self, name):
        return self._bucket.get(f"out/{name}")

    def staged(self):
        return self._bucket.uploads() + self._bucket.keys("out/_ringmr")


@pytest.fixture(params=["disk", "s3"])
def out(request, tmp_path):
    return Disk(tmp_path / "out") if request.param == "disk" else S3(request.getfixturevalue("s3"))


def records(out):
    names = out.names()
    assert "_SUCCESS" in names
    return [json.loads(line) for name in names if name[0] != "_" for line in out.read(name).splitlines()]


def test_a_node_that_wakes_after_the_next_job_changes_nothing(rig, out):
    work = Work(rig, 60, reduce_seconds=0.05, random_keys=True)
    job = work.submit(write=ringmr.Folder(out.path, "jsonl"))
    with work.node_of(work.await_visits(1, "reduce")[0]).frozen():
        job.wait(60)
        work.check(records(out))
        rig.ring.range(3).write(out.path, "jsonl", mode="overwrite")
    rig.settle()
    until(lambda: not any(load.tasks for load in rig.loads().values()) and not out.staged())
    assert sorted(records(out)) == [0, 1, 2]


def test_a_commit_goes_on_after_all_nodes_died_and_despite_a_cancellation(rig, out):
    def numbers(count, first):
        return rig.ring.range(first, first + count).map(lambda n: {"p": n, "n": n})

    numbers(3, -3).write(out.path, "jsonl", partition_by="p")
    count = 60 if isinstance(out, S3) else 1000
    job = numbers(count, 0).submit(write=ringmr.Folder(out.path, "jsonl", "p", "overwrite"))
    has_begun = (lambda: "_SUCCESS" not in out.names()) if isinstance(out, S3) else (out.path / "p=0").exists
    until(lambda: has_begun() or job.state != "running")
    for node in (nodes := rig.live):  # Whichever of them is committing.
        node.kill()
    for node in nodes:
        node.start()
    assert job.cancel().state in ("running", "done")
    job.wait(90)
    assert sorted(row["n"] for row in records(out)) == list(range(count))
    until(lambda: not out.staged())


def test_no_nodes_data_directory_is_written(rig):
    for node in rig.live:
        for path in (node.data / "out", node.data, node.data.parent):
            with pytest.raises(
                (ringmr.BadInput, ringmr.Conflict), match=r"data directory|no part of a job's"
            ):
                rig.ring.range(1).write(path, mode="overwrite")
        assert not (node.data / "out").exists() and not list(node.data.glob("*ringmr-*"))
