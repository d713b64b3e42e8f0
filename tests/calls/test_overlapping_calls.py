"""Async functions and `concurrency` give what plain calls give, and blame the same records."""

import asyncio
import os
import threading
import time

import pytest

import ringmr

PAIRS = [(n % 5, n) for n in range(40)]


def as_async(function):
    async def call(*arguments):
        await asyncio.sleep(hash(repr(arguments)) % 3 / 1000)
        return function(*arguments)

    return call


def as_lambda(function):
    call = as_async(function)
    return lambda *arguments: call(*arguments)


def every_step(data, form, **pace):
    declared = as_async if form is as_lambda else form
    return (
        data.map(form(lambda pair: (pair[0], pair[1] + 1)), **pace)
        .flat_map(form(lambda pair: [pair] * (pair[1] % 3)), **pace)
        .filter(form(lambda pair: pair[1] % 7), **pace)
        .union(data)
        .map_values(form(lambda n: n * 2), **pace)
        .sample(0.7, seed=1)
        .flat_map_values(form(lambda n: (n, -n // 3)), **pace)
        .reduce_by_key(declared(lambda a, b: a + b))
        .key_by(form(lambda pair: pair[0]), **pace)
        .sample(0.8, seed=2)
        .sort_by(declared(lambda pair: pair[1][1]), reverse=True)
    )


@pytest.mark.parametrize(
    ("form", "pace"),
    [(as_async, {}), (as_async, {"concurrency": 7}), (as_lambda, {}), (as_lambda, {"concurrency": 3})],
)
@pytest.mark.slow
def test_every_step_gives_what_plain_calls_give(ring, name, form, pace):
    expected = ringmr.run_inline(PAIRS, pipeline=lambda data: every_step(data, lambda plain: plain))
    assert len(expected) > 2
    assert ringmr.run_inline(PAIRS, pipeline=lambda data: every_step(data, form, **pace)) == expected
    ring.put_records(name, PAIRS)
    assert every_step(ring.dataset(name), form, **pace).collect() == expected


def test_a_job_file_keeps_one_loop_from_its_setup_on(cli, tmp_path):
    (tmp_path / "job.py").write_text(
        "import asyncio, ringmr\n"
        "concurrency = 4\n"
        "under_way = 0\n"
        "async def setup():\n    global loop\n    loop = asyncio.get_running_loop()\n"
        "async def mapper(key, n):\n"
        "    global under_way\n"
        "    under_way += 1\n"
        "    await asyncio.sleep(0.05)\n"
        "    assert loop is asyncio.get_running_loop()\n"
        "    yield 'most', under_way\n"
        "    under_way -= 1\n"
        "    ringmr.count('calls')\n"
        "    print('called', n)\n"
        "async def reducer(key, values):\n    yield key, max(values)\n"
        "async def finalize(key, value):\n    return -value\n"
    )
    done = cli.run("run", "job.py", "range:30")
    assert done.stdout == b"most\t-4\n", done.stderr
    assert "calls: 30" in done.stderr and done.stderr.count("called") == 30
    assert cli("run", "job.py", "range:30", "--concurrency", "6", "--inline").endswith("most\t-6\n")


def test_a_slow_call_holds_up_only_what_is_past_the_window():
    begun, release = [], threading.Event()

    def call(pair):
        begun.append(pair[1])
        if pair[1] == 0:
            release.wait(20)
            time.sleep(0.1)
            return len(begun)
        if len(begun) == 64:
            release.set()

    pairs = [(0, n) for n in range(200)]
    assert ringmr.run_inline(pairs, pipeline=lambda data: data.map(call, concurrency=2))[0] == 64


def test_an_element_counts_as_it_was_when_it_was_yielded():
    def rows(_):
        row = {}
        for row["n"] in range(5):
            yield row

    def pipeline(data):
        return data.flat_map(rows).map(as_async(lambda row: row["n"]), concurrency=5)

    assert ringmr.run_inline([(0, 0)], pipeline=pipeline) == list(range(5))


@pytest.mark.parametrize("where", ["before", "within", "after"])
def test_an_error_names_its_own_record_and_replays(ring, cli, tmp_path, where):
    (tmp_path / "numbers.txt").write_text("".join("bad\n" if n == 16 else f"{n}\n" for n in range(90)))
    before, within, after = (int if where == each else str for each in ("before", "within", "after"))
    data = ring.dataset(tmp_path / "numbers.txt").map(before).map(as_async(within), concurrency=20)
    with pytest.raises(ringmr.JobFailed, match="invalid literal") as caught:
        data.map(after).map(as_async(str), concurrency=3).collect()
    assert (caught.value.file, caught.value.line, caught.value.record) == ("numbers.txt", 17, "bad")
    if where == "within":
        assert "invalid literal" in cli.error("replay", ring.last_job.id)


def test_the_time_limit_is_for_each_call(ring):
    async def hang_on_five(n):
        await asyncio.sleep(60 if n == 5 else 0.01)

    with pytest.raises(ringmr.JobFailed, match=r"(?s)time limit of 0.5 s.*hang_on_five") as caught:
        ring.range(40).map(hang_on_five, concurrency=8).collect(task_timeout=0.5)
    assert caught.value.record == 5
    assert ring.range(2).map(str, rate=0.8).collect(task_timeout=0.5) == ["0", "1"]


def test_a_limit_needs_no_more_than_its_calls(ring):
    async def call(n):
        await asyncio.sleep(60 * (n > 2))
        return 1 // (n != 2)

    assert ring.range(50).map(call, concurrency=8).take(2) == [1, 1]


@pytest.mark.parametrize("shape", ["scan", "file", "in place", "sorted", "concurrent"])
def test_a_step_that_reads_ahead_is_spread(ring, tmp_path, shape):
    def slowly(items):
        for _ in list(items):
            time.sleep(0.05)
            yield os.getpid()

    (tmp_path / "items.txt").write_text("item\n" * 24)
    data = ring.dataset(tmp_path / "items.txt", in_place=shape == "in place")
    data = data if shape in ("file", "in place") else ring.range(24)
    if shape == "concurrent":
        workers = data.map(lambda _: time.sleep(0.4) or os.getpid(), concurrency=24).collect()
    else:
        workers = (data.sort_by(abs) if shape == "sorted" else data).map_partitions(slowly).collect()
    assert len(workers) == 24 and len(set(workers)) > 1


def test_senseless_limits_are_refused(ring):
    for pace in (
        {"concurrency": 0},
        {"concurrency": 1.5},
        {"rate": 0},
        {"rate": float("nan")},
        {"rate": "9"},
    ):
        with pytest.raises(ringmr.BadInput, match=f"`{next(iter(pace))}`"):
            ring.range(1).map(str, **pace)
    for options in ({"retries": -1}, {"max_errors": True}, {"concurrency": 2}):
        with pytest.raises(ringmr.BadInput, match=f"`{next(iter(options))}`"):
            ring.range(1).collect(**options)
