"""How records become tasks, and records that harm their worker."""

import ctypes
import os
import signal
import time
from collections import Counter

import pytest

import ringmr
from faults.rig import Rig
from faults.work import Work


def test_with_no_fault_each_record_is_mapped_and_each_key_reduced_once(rig):
    works = [Work(rig, 2000), Work(rig, 60, map_seconds=0.05, line_bytes=10), Work(rig, 100, files=100)]
    for work, job in [(work, work.submit()) for work in works]:
        work.check(job.result())
        assert sorted(visit.number for visit in work.visits("map")) == list(range(work.records))
        assert sorted(visit.number for visit in work.visits("reduce")) == list(range(work.keys))


@pytest.mark.slow
@pytest.mark.parametrize("files", [1, 400])
def test_slow_lines_spread_over_every_worker_and_a_late_joiner(files):
    with Rig(3, "--workers", "3") as rig:
        work = Work(rig, 400, map_seconds=0.2, line_bytes=4, files=files)
        job = work.submit()
        work.await_visits(30)
        rig.add()
        work.check(job.result())
        assert sorted(visit.number for visit in work.visits()) == list(range(400))
        shares = Counter((visit.pid, visit.worker) for visit in work.visits())
        assert Counter(pid for pid, _ in shares) == {node.process.pid: 3 for node in rig.nodes}
        assert max(shares.values()) < 2 * 400 / 12


HARMS = {
    "kill": (lambda: os.kill(os.getpid(), signal.SIGKILL), "died"),
    "segfault": (lambda: ctypes.string_at(0), "died"),
    "sleep": (lambda: time.sleep(600), "time limit"),
    "gil": (lambda: sum(range(10**12)), "time limit"),
}


@pytest.mark.parametrize(
    "kind", ["kill", "sleep", *(pytest.param(kind, marks=pytest.mark.slow) for kind in ("segfault", "gil"))]
)
def test_a_harmful_record_fails_its_job_by_name_and_others_go_on(rig, tmp_path, kind):
    harm, message = HARMS[kind]

    def mapper(path, line):
        if line == "line 137":
            harm()
        yield line, 1

    (tmp_path / "input.txt").write_text("".join(f"line {number}\n" for number in range(1, 301)))
    work = Work(rig, 50)
    with work.holding("map", 0):
        bystander = work.submit()
        with pytest.raises(ringmr.JobFailed, match=message) as failed:
            rig.ring.submit(tmp_path / "input.txt", mapper, "sum", task_timeout=0.5).wait(60)
    assert (failed.value.file, failed.value.line, failed.value.record) == ("input.txt", 137, "line 137")
    work.check(bystander.result())
    assert len(work.visits()) == 50


@pytest.mark.slow
def test_slow_lines_that_follow_quick_ones_spread_too(rig):
    def mapper(number, seconds):
        if seconds:
            time.sleep(seconds)
            yield os.getsid(0), 1

    rig.ring.put_records("skewed", [(number, 0.25 * (number >= 5000)) for number in range(5040)])
    shares = dict(rig.ring.submit("skewed", mapper, "sum").result())
    assert sum(shares.values()) == 40 and max(shares.values()) < 30


@pytest.mark.slow
def test_a_slow_filter_that_splits_past_its_first_block_ends(tmp_path, name):
    lines = [f"{number:03}" + "." * 100_000 for number in range(160)]
    (tmp_path / "lines.txt").write_text("\n".join(lines))
    with ringmr.local(nodes=1, workers=1) as ring:
        ring.put(name, tmp_path / "lines.txt")
        job = ring.dataset(name).filter(lambda line: time.sleep(0.03) or line < "100").submit(out="kept")
        assert job.wait(60).stages[0].tasks > 1
        assert ring.dataset("kept").collect() == lines[:100]
