"""Broadcasts, large closures and large files, on real nodes."""

import asyncio
import hashlib
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import ringmr


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def attached(ring):
    return [file for node in ring.nodes for file in Path(node.data).glob("attachments/*")]


def blocks(ring):
    return [file for node in ring.nodes for file in Path(node.data).glob("blocks/*/*")]


def mapping_at(address):
    """The file that the address lies in, and that mapping's sizes in kB."""
    found = None
    for line in Path("/proc/self/smaps").read_text().splitlines():
        head, *rest = line.split()
        if not head.endswith(":"):
            if found:
                break
            start, stop = (int(end, 16) for end in head.split("-"))
            found = {"file": rest[-1]} if start <= address < stop else None
        elif found and rest[-1:] == ["kB"]:
            found[head[:-1]] = int(rest[0])
    return found


@dataclass
class Linear:
    weights: np.ndarray

    def score(self, row):
        return float(self.weights[row].sum())


def test_a_broadcast_serves_pipelines_functions_setup_and_inline_runs(ring):
    model = Linear(np.random.default_rng(1).random((20, 40_000)))
    shared = ring.broadcast(model)
    outer = ring.broadcast({"inner": shared})
    expected = [model.score(row) for row in range(20)]
    assert shared.value is model
    assert ring.range(20).map(lambda row: outer.value["inner"].value.score(row)).collect() == expected

    def setup():
        assert isinstance(shared.value, Linear)

    def mapper(key, row):
        yield row, shared.value.score(row)

    assert sorted(ring.submit("range:20", mapper, setup=setup).result()) == list(enumerate(expected))
    assert ringmr.run_inline(enumerate(range(20)), mapper=mapper, setup=setup) == list(enumerate(expected))


def test_a_broadcast_does_not_reset_the_jobs_own_class(ring):
    class Scale:
        factor = 1

        def __call__(self, n):
            return n * self.factor

    shared = ring.broadcast(Scale())
    Scale.factor = 10
    assert ring.range(1, 3).map(lambda n: shared.value(n) + Scale()(n)).collect() == [20, 40]


def test_tables_are_mapped_and_a_write_reaches_no_other_job(ring):
    numbers = np.arange(50_000)
    shared = ring.broadcast((numbers, pa.table({"n": numbers + 1}), pd.DataFrame({"n": numbers + 2})))

    def look_and_spoil(_):
        array, table, frame = shared.value
        addresses = array.ctypes.data, table["n"].chunk(0).buffers()[1].address, frame["n"].values.ctypes.data
        total = int(array.sum())
        array[:] = 0
        return total, [Path(mapping_at(each)["file"]).parent.name for each in addresses]

    for _ in range(4):  # More jobs than nodes.
        assert ring.range(1).map(look_and_spoil).collect() == [(numbers.sum(), ["attachments"] * 3)]


def test_a_released_broadcast_says_so_and_a_running_job_keeps_it(ring, tmp_path):
    shared, gate = ring.broadcast(b"x" * 100_000), tmp_path / "gate"

    def late(_):
        while not gate.exists():
            time.sleep(0.02)
        return len(shared.value)

    data = ring.range(1).map(late)
    job = data.submit()
    shared.release()
    shared.release()
    gate.touch()
    assert [value for _, value in job.result()] == [100_000]
    for use in (lambda: shared.value, data.collect, lambda: ring.broadcast([shared])):
        with pytest.raises(ringmr.BadInput, match="was released"):
            use()


def test_the_asyncio_client_broadcasts(ring):
    async def main():
        async with ringmr.aio.connect(ring.urls, ring.token) as client:
            shared = await client.broadcast({"a": 2})
            assert await client.range(3).map(lambda n: n * shared.value["a"]).collect() == [0, 2, 4]
            await shared.release()

    asyncio.run(main())


def test_a_large_closure_and_many_files_arrive_whole(ring, tmp_path):
    random = np.random.default_rng(2)
    blob, files = random.bytes(5_000_000), {f"f{n}": random.bytes(n * 300_000) for n in range(5)}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    names = list(files)

    def digest(_):
        return hashlib.sha256(blob + b"".join(Path(name).read_bytes() for name in names)).digest()

    found = ring.range(1).map(digest).collect(files=[tmp_path / name for name in names])
    assert found == [hashlib.sha256(blob + b"".join(files.values())).digest()]


def test_a_failed_job_replays_after_its_client_has_gone(ring):
    with ringmr.connect(ring.urls, ring.token) as client:
        shared, padding = client.broadcast(np.full(9000, 7)), os.urandom(2_000_000)
        job = client.range(1).map(lambda n: {}[f"{shared.value.sum()} and {len(padding)}"]).submit()
        with pytest.raises(ringmr.JobFailed):
            job.wait()
    variables = os.environ | {"RINGMR_URL": ring.urls[0], "RINGMR_TOKEN": ring.token}
    command = [sys.executable, "-m", "ringmr", "replay", job.id]
    assert (
        "63000 and 2000000" in subprocess.run(command, env=variables, capture_output=True, text=True).stderr
    )


@pytest.mark.slow
def test_workers_share_a_broadcast_that_is_larger_than_the_memory_budget(tmp_path):
    with ringmr.local(1, workers=2, memory="300MB") as ring:
        shared = ring.broadcast(np.ones(40_000_000))

        def measure(name):
            total = shared.value.sum()
            (tmp_path / name).touch()
            eventually(lambda: len(os.listdir(tmp_path)) == 2)
            return total, mapping_at(shared.value.ctypes.data)

        jobs = [ring.range(1).map(lambda _, name=name: measure(name)).submit() for name in "ab"]
        found = [pair for job in jobs for pair in job.result()]
        assert [total for total, _ in found] == [40_000_000] * 2
        assert min(sizes["Pss"] / sizes["Rss"] for _, sizes in found) < 0.55
        assert len(attached(ring)) == 1
        shared.release()
        eventually(lambda: not attached(ring) and not blocks(ring))


@pytest.mark.slow
def test_a_large_file_is_fetched_once_and_no_job_can_change_it_for_another(tmp_path):
    with (path := tmp_path / "weights").open("wb") as file:
        file.truncate(70_000_000)

    def look(_):
        with open("weights", "rb") as file:
            return file.read(2), os.stat("weights").st_ino

    def spoil(_):
        with open("weights", "r+b") as file:
            file.write(b"no")

    with ringmr.local(1) as ring:
        first, second = (ring.range(1).map(look).collect(files=[path]) for _ in range(2))
        assert first == second == [(b"\0\0", attached(ring)[0].stat().st_ino)]
        with pytest.raises(ringmr.JobFailed, match=r"wrote to weights|Permission denied"):
            ring.range(1).map(spoil).collect(files=[path])
        assert ring.range(1).map(look).collect(files=[path])[0][0] == b"\0\0"


@pytest.mark.slow
def test_a_broadcast_outlives_a_node_but_not_its_client():
    with ringmr.local(3, workers=1) as ring:
        with ringmr.connect(ring.urls, ring.token) as client:
            shared = client.broadcast(np.arange(2_000_000))
            ring.nodes.pop(0).kill()
            assert client.range(50).map(lambda n: int(shared.value[-n])).collect()[1] == 1_999_999
        eventually(lambda: not attached(ring) and not blocks(ring))
        with pytest.raises(ringmr.RingError, match="not on this ring"):
            ring.range(1).map(lambda n: shared.value[n]).collect()
