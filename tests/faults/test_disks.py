"""Damaged and missing blocks, full disks, and disk use that returns to its base."""

import subprocess
from contextlib import suppress
from random import Random

import pytest

import ringmr
from faults.rig import Rig
from faults.work import Work, until


def damage(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def copies_of(rig, work):
    """Of the dataset's first block."""
    work.put()
    block = rig.ring.find(work.name).blocks[0].name
    paths = [node.blocks[block] for node in rig.live if block in node.blocks]
    assert len(paths) == 3
    return paths


def content(path):
    with suppress(FileNotFoundError):
        return path.read_bytes()


def test_bad_copies_are_noticed_on_read_and_repaired(rig):
    work = Work(rig, 1000)
    paths = copies_of(rig, work)
    sound = paths[0].read_bytes()
    for bad in (paths[:2], paths[1:]):
        damage(bad[0])
        bad[1].unlink()
        work.check(work.submit().result())
        for node in rig.live:
            assert [line for _, line in rig.connect(node).records(work.name)] == work.lines
        until(lambda: all(content(path) == sound for path in paths), 20)


@pytest.mark.slow
def test_the_scrub_repairs_blocks_that_nobody_reads():
    with Rig(3) as rig:
        paths = copies_of(rig, Work(rig, 100))
        sound = paths[0].read_bytes()
        damage(paths[0])
        paths[1].unlink()
        until(lambda: all(content(path) == sound for path in paths), 90)


def test_data_with_no_copy_left_gives_an_error_that_names_it(rig):
    work = Work(rig, 100)
    paths = copies_of(rig, work)
    paths[0].unlink()
    for path in paths[1:]:
        damage(path)
    with pytest.raises(ringmr.DataLost, match=work.name):
        list(rig.ring.records(work.name))
    with pytest.raises(ringmr.JobFailed, match=work.name):
        work.submit().wait(60)
    rig.ring.remove(work.name)


def files_in(rig, *folders):
    return [path for node in rig.live for folder in folders for path in (node.data / folder).glob("*")]


@pytest.mark.slow
def test_disk_use_returns_to_its_base():
    def failing(key, lines):
        raise ValueError("no")

    with Rig(3, "--keep-jobs", "2") as rig:
        work = Work(rig, 500)
        work.check(work.submit().result())
        work.check(work.submit(out="kept").result())
        with pytest.raises(ringmr.JobFailed):
            rig.ring.submit(work.input, lambda path, line: [(line[:2], line)], failing).wait()
        with work.holding("reduce", 0):
            job = work.submit()
            until(lambda: job.status().stages[-1].done)
            assert files_in(rig, "pieces")
            assert job.cancel().state == "cancelled"
            until(lambda: not files_in(rig, "pieces"))
        rig.ring.remove(work.name)
        until(lambda: not rig.ring.jobs() and len(files_in(rig, "blocks")) == 3)
        work.check(rig.ring.records("kept"))
        rig.ring.remove("kept")
        until(lambda: not files_in(rig, "blocks", "pieces", "drafts"))


@pytest.fixture
def small_disk(tmp_path):
    folder = tmp_path / "disk"
    folder.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", folder]).returncode:
        pytest.skip("a tmpfs cannot be mounted here")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def ballast(number):
    return [(number, number.to_bytes(4) * 500_000)]


@pytest.mark.slow
def test_a_full_disk_refuses_writes_and_loses_nothing(small_disk):
    with Rig(2) as rig:
        rig.add(data=small_disk / "node")
        rig.settle()
        stored = 0
        with pytest.raises(ringmr.DiskFull, match="full"):
            while stored < 40:
                rig.ring.put_records(f"d{stored}", ballast(stored))
                stored += 1
        assert {each.name for each in rig.ring.datasets()} == {f"d{number}" for number in range(stored)}
        assert stored > 5 and len(rig.live) == 3
        for number in range(stored):
            assert list(rig.ring.records(f"d{number}")) == ballast(number)
            rig.ring.remove(f"d{number}")
        until(lambda: not files_in(rig, "blocks"))
        rig.ring.put_records("again", ballast(0))


@pytest.mark.slow
def test_a_job_goes_around_one_full_disk(small_disk):
    with Rig(3) as rig:
        rig.add(data=small_disk / "node")
        rig.settle()
        (small_disk / "filler").write_bytes(bytes(40 << 20))
        work = Work(rig, 2000)
        for _ in range(2):
            work.check(work.submit().result())
        assert len(rig.live) == 4


@pytest.mark.slow
def test_a_full_disk_gives_up_unused_broadcast_files_and_names_one_that_cannot_fit(small_disk, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("tempfile.tempdir", str(small_disk))
        ring = ringmr.local(1, workers=1)
    with ring:
        shared = [ring.broadcast(Random(n).randbytes(8_500_000) + bytes([n])) for n in range(2)]
        for n in (0, 1, 0):  # There is room for the blocks of both, but for the file of only one.
            assert ring.range(1).map(lambda _, each=shared[n]: each.value[-1]).collect() == [n]
        for each in shared:
            each.release()
        large = ring.broadcast(Random(2).randbytes(20_000_000))
        with pytest.raises(ringmr.JobFailed, match=r"cannot bring .*broadcast.* is full"):
            ring.range(1).map(lambda _: len(large.value)).collect()
