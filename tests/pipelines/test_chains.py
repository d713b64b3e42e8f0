"""`steps` and `pipeline` in a job file, and jobs that read other jobs."""

import os
import pty
import time
from contextlib import suppress

import psutil
import pytest

import ringmr

STEPS = """
def mapper(_, line):
    for word in line.split():
        yield word, 1

def by_count(word, count):
    yield count, word

steps = [
    {"mapper": mapper, "reducer": "sum"},
    {"mapper": by_count, "reducer": lambda count, words: sorted(words)},
    {"mapper": lambda count, words: [(-count, " ".join(words))], "sort": True},
]
"""
PIPELINE = """
def pipeline(lines):
    counts = lines.values().flat_map(str.split).map(lambda word: (word, -1)).reduce_by_key("sum")
    words = counts.map(lambda pair: pair[::-1]).group_by_key(sort_values=str)
    return words.map_values(" ".join).sort_by_key()
"""
LINES = [(1, "a rose is a rose"), (2, "is it a")]


@pytest.mark.parametrize("source", [STEPS, PIPELINE])
def test_a_job_file_of_several_steps_is_one_job(ring, name, tmp_path, source):
    (file := tmp_path / "job.py").write_text(source)
    ring.put_records(name, LINES)
    job = ring.submit(name, file=file)
    assert (
        list(job.result()) == ringmr.run_inline(LINES, file=file) == [(-3, "a"), (-2, "is rose"), (-1, "it")]
    )
    assert len(job.status().stages) == 4


def test_a_step_cannot_change_what_the_step_before_it_holds():
    def twice(key, value):
        yield from [(key, shared := [value]), (key, shared)]

    def grows(key, values):
        values.append(0)
        yield key, len(values)

    assert ringmr.run_inline([("k", 1)], steps=[{"mapper": twice}, {"mapper": grows}]) == [("k", 2), ("k", 2)]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("steps = []", "a list of dicts"),
        ("steps = [{'map': print}]", "step 1: 'map' is none of"),
        ("steps = [{'reducer': 'sum'}, 3]", "step 2: a step is a dict"),
        ("steps = [{'reducer': 'sum'}]\ndef mapper(k, v): pass", "both `steps` and `mapper`"),
        ("def pipeline(data): data.map(str)", "must return a Dataset"),
        ("def pipeline(data): return data.top(3)", "`top` is not a step"),
    ],
)
def test_wrong_steps_are_refused(ring, tmp_path, source, message):
    (file := tmp_path / "job.py").write_text(source)
    with pytest.raises(ringmr.BadInput, match=message):
        ring.submit("range:1", file=file)


def test_inline_sorts_a_pipeline_as_the_ring_does(tmp_path):
    (file := tmp_path / "job.py").write_text("def pipeline(data): return data")
    assert ringmr.run_inline(LINES[::-1], file=file, sort=True) == LINES
    file.write_text("def pipeline(data): return data.values()")
    with pytest.raises(ringmr.JobFailed, match=r"expected a \(key, value\) pair"):
        ringmr.run_inline(LINES, file=file, sort=True)


def held_until(gate):
    def mapper(_, n):
        while not gate.exists():
            time.sleep(0.02)
        yield n % 2, 12 // (n + int(gate.read_text() or 1))

    return mapper


def open_gate(gate, text):
    gate.with_suffix(".new").write_text(text)
    gate.with_suffix(".new").rename(gate)


def test_a_chain_is_accepted_at_once_and_ends_with_no_client(ring, name, tmp_path):
    ring.put_records(name, [(0, 100)])
    with ringmr.connect(ring.urls, ring.token) as client:
        first = client.submit("range:4", held_until(tmp_path / "gate"), "sum")
        second = client.submit([first, name], reducer="sum")
        third = client.dataset(second).map_values(str).submit(out=f"{name}-out")
        assert [job.state for job in (first, second, third)] == ["running"] * 3
    ring.remove(name)  # The job keeps what it had at submission.
    open_gate(tmp_path / "gate", "1")
    deadline = time.monotonic() + 60
    while not ring.find(f"{name}-out") and time.monotonic() < deadline:
        time.sleep(0.05)
    assert dict(ring.records(f"{name}-out")) == {0: "116", 1: "9"}


def test_a_failed_or_cancelled_input_fails_the_jobs_after_it(ring, tmp_path):
    first = ring.submit("range:4", held_until(tmp_path / "gate"))
    second, cancelled = ring.submit(first, reducer="sum"), ring.submit(first, reducer="max")
    third, orphan = ring.submit(second, reducer="sum"), ring.submit([first, cancelled], reducer="sum")
    assert cancelled.cancel().state == "cancelled"
    with pytest.raises(ringmr.JobFailed, match=f"job {cancelled.id}, was cancelled"):
        orphan.wait()
    open_gate(tmp_path / "gate", "-2")
    with pytest.raises(ringmr.JobFailed, match=f"{second.id}.*{first.id}.*ZeroDivisionError") as failure:
        third.wait()
    assert failure.value.record == 2
    with pytest.raises(ringmr.NotFound):
        ring.submit("job:0123456789abcdef", reducer="sum")


@pytest.mark.slow
@pytest.mark.parametrize("victim", range(3))
def test_a_chain_outlives_any_node(tmp_path, victim):
    with ringmr.local(3, workers=1) as ring:
        job = ring.submit("range:4", held_until(tmp_path / "gate"), "sum")
        for _ in range(3):
            job = ring.submit(job, lambda key, n: [(key, n + 1)])
        psutil.Process(ring.nodes[victim].pid).kill()
        open_gate(tmp_path / "gate", "1")
        assert dict(job.result()) == {0: 19, 1: 12}


def test_run_inline_takes_a_file_or_functions(tmp_path):
    (file := tmp_path / "job.py").write_text(STEPS)
    with pytest.raises(ringmr.BadInput, match="`reducer`"):
        ringmr.run_inline(LINES, file=file, reducer="count")


def test_a_terminal_shows_a_job_that_waits_for_its_input(ring, name, cli, tmp_path):
    gate = tmp_path / "gate"

    def held(key, line):
        while not gate.exists():
            time.sleep(0.01)
        yield key, line

    (tmp_path / "slow.py").write_text(
        "import time\ndef mapper(*pair):\n    time.sleep(0.4)\n    yield pair\n"
    )
    ring.put_records(name, LINES)
    first, (terminal, its_end) = ring.submit(name, held), pty.openpty()
    cli.environment["TERM"] = "xterm"
    with (
        open(terminal, "rb", 0) as screen,
        cli.start("run", "slow.py", f"job:{first.id}", stderr=its_end) as run,
    ):
        os.close(its_end)
        try:
            screen.read(1)  # The cursor is hidden as the bars begin.
        finally:
            gate.touch()
        with suppress(OSError):
            screen.readall()
        assert run.stdout.read() == b"1\ta rose is a rose\n2\tis it a\n"
