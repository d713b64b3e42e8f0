"""Nodes that die, lag or do not see the files, while a job reads those where they lie."""

import gzip
import os
import subprocess
import sys
from collections import Counter

import pytest

import ringmr
from faults.rig import Rig
from faults.work import Work

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("files", "compress"), [(1, False), (30, False), (1, True)])
def test_a_death_among_tasks_that_split_changes_no_record(rig, files, compress):
    work = Work(rig, 120, map_seconds=0.06, files=files, random_keys=True)
    for file in work.input.iterdir() if compress else ():
        file.write_bytes(gzip.compress(file.read_bytes()))
    job = work.submit(in_place=True)
    work.node_of(work.await_visits(30)[-1]).kill()
    work.check(job.result())
    assert job.status().stages[0].tasks > 3


def test_duplicates_of_slow_tasks_change_no_record(rig):
    work = Work(rig, 60, map_seconds=0.08, files=4, line_bytes=20_000, slow_node=rig.live[0])
    work.check(work.submit(in_place=True, speculate=True).result())


def test_a_rerun_finds_that_its_file_has_changed(rig):
    work = Work(rig, 10)
    with work.holding("map", 5):
        job = work.submit(in_place=True)
        node = work.node_of(work.await_visit(5))
        os.utime(work.input / "00000.txt", (0, 0))
        node.kill()
    with pytest.raises(ringmr.JobFailed, match=r"00000\.txt changed"):
        job.wait(60)


@pytest.fixture
def add_blind(tmp_path, monkeypatch):
    """Adds a node for which a folder is empty."""
    unshare = ["unshare", "--map-root-user", "--mount"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("mount namespaces are not available")

    def add(rig, folder):
        python = tmp_path / "python"
        inner = f'mount -t tmpfs none {folder} && exec {sys.executable} "$@"'
        python.write_text(f"#!/bin/sh\nexec {' '.join(unshare)} sh -c '{inner}' - \"$@\"\n")
        python.chmod(0o755)
        with monkeypatch.context() as patch:
            patch.setattr(sys, "executable", str(python))
            node = rig.add()
        rig.settle()
        return node

    return add


def test_a_node_that_does_not_see_the_files_reads_none_and_fails_nothing(add_blind):
    with Rig(2) as rig:
        work = Work(rig, 60, map_seconds=0.1, files=20)
        with work.holding("map", 0):
            job = work.submit(in_place=True)
            blind = add_blind(rig, work.input)
        work.check(job.result())
        assert blind not in map(work.node_of, work.visits())
        assert job.status().stages[0].reruns == 1

        for file in work.input.iterdir():
            os.utime(file, (0, 0))
        lines = rig.ring.dataset(work.input)
        assert Counter(lines.collect()) == Counter(work.lines)
        assert f"{blind.url} does not see them" in lines.explain()
        with pytest.raises(ringmr.BadInput, match=rf"{blind.url} does not see them: .*00000\.txt"):
            lines.count(in_place=True)
