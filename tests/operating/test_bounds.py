"""Many jobs at once, and many that have ended."""

import asyncio
import os
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

import ringmr
from faults.rig import Rig
from faults.work import Work, until
from ringmr.errors import Busy
from ringmr.model.limits import UNFINISHED_JOBS_MAX
from ringmr_node.engine.history import KEPT_BYTES_MAX, KEPT_JOBS_MAX, SAFE_SECONDS, Kept, surplus
from support.interfaces import Http

DAY = 86400


@pytest.mark.parametrize("count", [60, pytest.param(500, marks=pytest.mark.slow)])
async def test_queued_jobs_all_end_exactly_though_a_node_restarts(count, tmp_path):
    gate = str(tmp_path / "gate")

    def mapper(_, number):
        while not os.path.exists(gate):
            time.sleep(0.01)
        yield number % 2, number * ringmr.params["factor"]

    with Rig(3) as rig:
        async with ringmr.aio.connect(rig.nodes[0].url, rig.token) as ring:
            await ring.put_records("numbers", enumerate(range(10)))
            jobs = await asyncio.gather(
                *(ring.submit("numbers", mapper, "sum", params={"factor": n}) for n in range(count))
            )
            assert (await jobs.pop(count // 2).cancel()).state == "cancelled"
            rig.nodes[1].kill()
            rig.nodes[1].start()
            (tmp_path / "gate").touch()
            results = [{key: total async for key, total in job.result()} for job in jobs]
    assert results == [{0: 20 * n, 1: 25 * n} for n in range(count) if n != count // 2]


@pytest.mark.slow
def test_one_job_too_many_is_refused_until_another_ends():
    with Rig(1) as rig, (work := Work(rig, 1)).holding("map", 0):
        http, held = Http(rig.nodes[0].url, rig.token), work.submit()

        def submit(key):
            job = {"input": f"job:{held.id}", "builtin": "wordcount"}
            return http("POST", "/jobs", job, {"Idempotency-Key": str(key)})

        accepted = [submit(key).json()["id"] for key in range(UNFINISHED_JOBS_MAX - 1)]
        refusal = submit("more")
        assert refusal.status == 429 and "2,000 unfinished jobs" in refusal.json()["error"]
        with pytest.raises(Busy):
            rig.ring.range(1).count()
        assert submit(0).json()["id"] == accepted[0]
        assert "many_jobs" in [problem.kind for problem in rig.ring.status().problems]
        assert "refused POST /jobs from 127.0.0.1 with 429" in rig.nodes[0].log
        rig.ring.job(accepted[0]).cancel()
        assert submit("more").status == 202


@pytest.mark.slow
def test_unfinished_jobs_cannot_fill_the_memory_with_their_code():
    with Rig(1, "--memory", "600MB") as rig, (work := Work(rig, 1)).holding("map", 0):
        held, table, jobs = work.submit(), os.urandom(1_000_000), []  # Any more would travel as blocks.
        with pytest.raises(Busy, match="128 MiB"):
            while len(jobs) < 150:
                jobs.append(rig.ring.submit(held, lambda key, _: [(key, table[0])]))
        assert 130 <= len(jobs) <= (128 << 20) // len(table)


def test_an_old_job_goes_unless_another_still_waits_for_it():
    with Rig(1, "--keep-jobs", "1") as rig:
        ring, work = rig.ring, Work(rig, 1, keys=1)
        work.put()
        with work.holding("map", 0):
            held = work.submit()
            needed = ring.submit(ring.range(1).map(lambda n: ("needed", n)), lambda *pair: [pair])
            waiting = ring.submit([needed, held], lambda key, _: [(str(key), 1)], "sum")
            needed.wait()
            (other := ring.range(1).submit()).wait()
            until(lambda: other.id not in [job.id for job in ring.jobs()])
        assert dict(waiting.result()) == {"needed": 1, "0": 1}


@given(
    st.lists(st.tuples(st.integers(0, 2 * DAY), st.integers(0, KEPT_BYTES_MAX // 2000)), max_size=40),
    st.integers(1, 30),
)
def test_the_history_keeps_the_newest_that_fit_and_all_that_are_fresh(jobs, room):
    share, kept = (
        (room + 0.5) / KEPT_JOBS_MAX,
        [Kept(-age, str(n), size) for n, (age, size) in enumerate(jobs)],
    )
    expected = sorted(each for each in kept if each.ended >= -DAY)
    while expected and expected[0].ended < -SAFE_SECONDS:
        if len(expected) <= room and sum(each.size for each in expected) <= share * KEPT_BYTES_MAX:
            break
        del expected[0]
    assert {each.job for each in kept} - set(surplus(kept, share, 0, DAY)) == {each.job for each in expected}
