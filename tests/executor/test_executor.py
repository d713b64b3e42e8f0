"""The executor's contract. Calls that must be slow wait for a file, so no test depends on a clock."""

import asyncio
import os
import random
import signal
import subprocess
import sys
import threading
import time
from concurrent import futures
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import ringmr
from ringmr.client import attachments
from support.interfaces import eventually

PATIENCE = 60


def step(gate=None, mark=None):
    """Notes that it began, and waits until the gate exists."""
    if mark:
        with open(mark, "a") as file:
            file.write("x")
    while gate and not os.path.exists(gate):
        time.sleep(0.02)
    return mark


@pytest.fixture
def pool(ring):
    pool = ring.executor()
    yield pool
    pool.abort()


@pytest.fixture
def uploads(monkeypatch):
    """The sizes of the attachments that are uploaded."""
    sizes, plain = [], attachments.uploaded

    def noting(connection, cut, on_bytes):
        sizes.append(sum(len(block.data) for block in cut))
        return plain(connection, cut, on_bytes)

    monkeypatch.setattr(attachments, "uploaded", noting)
    return sizes


def test_many_small_calls_take_few_jobs(ring, name):
    with ring.executor(name=name) as pool:
        assert isinstance(pool, futures.Executor)
        submitted = [pool.submit(lambda a, b=0: a - b, n, b=3) for n in range(2000)]
        assert list(pool.map(divmod, range(2000), range(1, 3000), chunksize=7)) == [
            (0, n) for n in range(2000)
        ]
    assert [each.result(0) for each in submitted] == list(range(-3, 1997))
    assert 0 < sum(job.name == name for job in ring.jobs()) < 200
    with pytest.raises(RuntimeError, match="after shutdown"):
        pool.submit(abs, 1)


def test_futures_work_with_wait_as_completed_and_asyncio(pool, tmp_path):
    slow, quick = pool.submit(step, tmp_path / "gate"), pool.submit(abs, -1)
    assert futures.wait([slow, quick], PATIENCE, futures.FIRST_COMPLETED) == ({quick}, {slow})
    with pytest.raises(TimeoutError):
        next(pool.map(step, [tmp_path / "gate"], timeout=0.01))
    (tmp_path / "gate").touch()
    assert list(futures.as_completed([slow], PATIENCE)) == [slow]

    async def squares():
        return await asyncio.gather(
            *(asyncio.get_running_loop().run_in_executor(pool, pow, n, 2) for n in range(9))
        )

    assert asyncio.run(squares()) == [n * n for n in range(9)]


class Refusal(Exception):
    def __init__(self, code, reason):
        super().__init__(f"{code}: {reason}")
        self.code, self.lock = code, threading.Lock()


def misbehave(how):
    match how:
        case "divides":
            return 1 / 0
        case "refuses":
            raise Refusal(7, "no")
        case "exits":
            sys.exit(3)
        case "returns a lock":
            return threading.Lock()
        case "crashes":
            os._exit(1)
    return how


def test_each_call_has_its_own_exception(pool):
    pool.submit(misbehave, 0).result()
    bad = ["divides", "refuses", "exits", "returns a lock", threading.Lock(), "crashes"]
    done = [pool.submit(misbehave, how) for each in bad for how in (1, each, 2)]
    assert [each.result(PATIENCE) for each in done[::3] + done[2::3]] == [1] * 6 + [2] * 6
    errors = [each.exception(PATIENCE) for each in done[1::3]]
    kinds = [ZeroDivisionError, Refusal, SystemExit, TypeError, TypeError, ringmr.JobFailed]
    assert list(map(type, errors)) == kinds
    assert "in misbehave\n    return 1 / 0" in str(errors[0].__cause__)
    assert (str(errors[1]), errors[1].code, errors[2].code) == ("7: no", 7, 3)
    assert "the worker process died" in str(errors[5])


def test_a_function_that_cannot_be_sent_fails_only_its_own_call(pool):
    def holding(value):
        return lambda: type(value).__name__

    pool.submit(holding(0)).result()
    done = [pool.submit(holding(value)) for value in (1, threading.Lock(), "")]
    assert (done[0].result(), type(done[1].exception()), done[2].result()) == ("int", ringmr.BadInput, "str")


def test_a_slow_call_in_a_batch_holds_up_no_neighbour_and_each_runs_once(pool, tmp_path):
    list(pool.map(step, [None] * 20))
    gate, marks = tmp_path / "gate", [tmp_path / str(n) for n in range(300)]
    slow = {40, 41}
    done = [pool.submit(step, gate if n in slow else None, mark) for n, mark in enumerate(marks)]
    assert not futures.wait([each for n, each in enumerate(done) if n not in slow], PATIENCE).not_done
    eventually(lambda: all(marks[n].exists() for n in slow))
    assert all(done[n].running() for n in slow)
    gate.touch()
    assert [each.result(PATIENCE) for each in done] == marks
    assert {mark.read_text() for mark in marks} == {"x"}


@pytest.mark.parametrize("seems_quick", [False, True])
def test_long_calls_fill_the_workers_and_the_rest_can_be_cancelled(pool, tmp_path, seems_quick):
    list(pool.map(step, [None] * 20 * seems_quick))
    marks = tmp_path / "marks"
    marks.mkdir()
    done = [pool.submit(step, tmp_path / "gate", marks / str(n)) for n in range(9)]
    eventually(lambda: len(os.listdir(marks)) == 3 == sum(each.running() for each in done))
    running = [each for each in done if each.running()]
    waiting = [each for each in done if not each.running()]
    assert waiting[0].cancel() and not running[0].cancel()
    assert futures.wait(waiting[:1], 0).done == {waiting[0]}
    pool.shutdown(wait=False, cancel_futures=True)
    assert all(each.cancelled() for each in waiting)
    (tmp_path / "gate").touch()
    pool.shutdown()
    assert {each.result(0) for each in running} == set(marks.iterdir())


def test_a_large_argument_is_sent_once_and_each_call_has_its_own_copy(pool, uploads):
    def spoil(n, array, words, blob):
        array[n] += 1
        words.append(n)
        return float(array.sum()), len(words), len(blob["in"][0])

    array, words, blob = np.zeros(300_000), [f"word {n}" for n in range(30_000)], os.urandom(1 << 20)
    done = [pool.submit(partial(spoil, n, array), words, blob={"in": (blob,)}) for n in range(12)]
    assert {each.result() for each in done} == {(1.0, 30_001, 1 << 20)}
    assert len(uploads) == 3
    array += 1
    assert pool.submit(spoil, 0, array, words, {"in": [b""]}).result() == (300_001.0, 30_001, 0)
    assert len(uploads) == 4
    assert pool.submit(bytes.__mul__, blob, 10).result() == blob * 10


@dataclass(eq=False)
class Vertex:
    name: str

    def shout(self):
        return self.name.upper()


def test_objects_keep_their_identity_and_their_class(pool):
    vertices, method = {Vertex(f"{n:>2000}"): n for n in range(200)}, Vertex.shout
    chosen = list(vertices)[77]
    assert pool.submit(dict.get, vertices, chosen).result() == 77
    made = list(pool.map(Vertex, "abc"))
    assert [(type(each), each.shout()) for each in made] == [(Vertex, each) for each in "ABC"]
    assert Vertex.shout is method
    assert len(set(pool.map(random.randrange, [1 << 60] * 20))) == 20


def test_options_and_broadcasts_reach_the_calls(ring):
    shared, last = ring.broadcast({"a": 1}), ring.last_job
    with ring.executor(1, env={"COLOUR": "teal"}, params={"n": 2}) as pool:
        seen = pool.submit(lambda given: (os.environ["COLOUR"], ringmr.params["n"], given.value), shared)
    assert seen.result(0) == ("teal", 2, {"a": 1})
    assert (last and last.id) == (ring.last_job and ring.last_job.id)
    with pytest.raises(TypeError, match="no option `retries`"):
        ring.executor(retries=1)


def test_closing_the_connection_ends_the_calls(ring, name, tmp_path):
    with ringmr.connect(ring.urls, ring.token) as other:
        pool = other.executor(1, name=name)
        running, waiting = (pool.submit(step, tmp_path / "gate", tmp_path / "mark") for _ in range(2))
        eventually((tmp_path / "mark").exists)
    assert isinstance(running.exception(0), futures.BrokenExecutor) and waiting.cancelled()
    assert [job.state for job in ring.jobs() if job.name == name] == ["cancelled"]


@pytest.mark.slow
def test_a_program_waits_for_its_calls_before_it_exits(cli, tmp_path):
    script = f"""import pathlib, ringmr
pool = ringmr.connect().executor()
for n in range(20):
    pool.submit(pathlib.Path({str(tmp_path)!r}, f"{{n}}.out").write_bytes, bytes(300_000))"""
    subprocess.run([sys.executable, "-c", script], env=cli.environment, check=True)
    assert len(list(Path(tmp_path).glob("*.out"))) == 20


@pytest.mark.slow
def test_ctrl_c_cancels_the_running_calls(ring, cli, name, tmp_path):
    script = f"""import pathlib, time, ringmr
with ringmr.connect().executor(name={name!r}) as pool:
    pool.submit(lambda: (pathlib.Path({str(tmp_path)!r}, "mark").touch(), time.sleep(600)))"""
    with subprocess.Popen(
        [sys.executable, "-c", script], env=cli.environment, stderr=subprocess.PIPE
    ) as program:
        eventually((tmp_path / "mark").exists)
        program.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in program.communicate()[1]
    assert [job.state for job in ring.jobs() if job.name == name] == ["cancelled"]
