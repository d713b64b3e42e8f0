"""`retries` and `max_errors`, for every kind of function."""

import inspect
from collections import Counter

import pytest

import ringmr
from ringmr.operators.calls import caller

PAIRS = [(n % 3, n) for n in range(12)]


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr(caller, "PAUSE_SECONDS_MIN", 0.0001)


def flaky(function, failures=2):
    """Fails twice for the same arguments, a generator after it has yielded, and spoils them as it does."""
    seen = Counter()

    def finish(arguments, name):
        ringmr.count("calls")
        seen[name] += 1
        if seen[name] <= failures:
            for each in arguments:
                if isinstance(each, list):
                    each.clear()
            raise ConnectionError(name)

    def call(*arguments):
        name, result = repr(arguments), function(*arguments)
        finish(arguments, name)
        return result

    def generate(*arguments):
        name = repr(arguments)
        yield from function(*arguments)
        finish(arguments, name)

    return generate if inspect.isgeneratorfunction(function) else call


def twice(*arguments):
    pair = arguments if len(arguments) == 2 else arguments[0]
    yield pair
    yield pair


def total(key, values):
    return sum(values)


JOBS = {
    "mapper": lambda f: {"mapper": f(twice)},
    "later mapper": lambda f: {"steps": [{"reducer": "sum"}, {"mapper": f(twice)}]},
    "paced mapper": lambda f: {"mapper": f(twice), "concurrency": 3},
    "reducer": lambda f: {"reducer": f(total)},
    "yielding reducer": lambda f: {"reducer": f(twice)},
    "combiner": lambda f: {"combiner": f(total), "reducer": total},
    "finalize": lambda f: {"finalize": f(lambda key, n: -n)},
    "sort_values": lambda f: {"sort_values": f(lambda n: -n), "reducer": "collection"},
    "setup": lambda f: {"setup": f(lambda: None), "reducer": "sum"},
}
STEPS = {
    "map": lambda data, f: data.map(f(str)),
    "overlapping": lambda data, f: data.flat_map(f(twice), concurrency=4),
    "filter": lambda data, f: data.filter(f(lambda pair: pair[1] % 2)),
    "flat_map": lambda data, f: data.flat_map(f(twice)),
    "map_values": lambda data, f: data.map_values(f(str)),
    "group_by": lambda data, f: data.group_by(f(lambda pair: pair[1] % 2)),
    "sort_by": lambda data, f: data.sort_by(f(lambda pair: pair[0]), reverse=True),
    "reduce_by_key": lambda data, f: data.reduce_by_key(f(lambda a, b: a + b)),
    "map_partitions": lambda data, f: data.map(f(tuple)).map_partitions(whole(f(list))),
}
JOBS |= {name: lambda f, step=step: {"pipeline": lambda data: step(data, f)} for name, step in STEPS.items()}


def whole(function):
    return lambda items: function([next(items)]) + list(items)


@pytest.mark.parametrize("kind", JOBS)
def test_retries_give_what_sound_functions_give(kind):
    expected = ringmr.run_inline(PAIRS, **JOBS[kind](lambda sound: sound))
    assert ringmr.run_inline(PAIRS, retries=2, **JOBS[kind](flaky)) == expected
    assert ringmr.run_inline(PAIRS, retries=2, max_errors=1, **JOBS[kind](flaky)) == expected
    with pytest.raises(ringmr.JobFailed, match="ConnectionError"):
        ringmr.run_inline(PAIRS, retries=1, **JOBS[kind](lambda function: flaky(function, 1000)))


def test_a_retried_generator_doubles_no_count(ring):
    data = ring.range(4).map(lambda n: (n, n)).flat_map(flaky(twice, 1), concurrency=4)
    assert data.flat_map(flaky(twice, 1)).count(retries=1) == 16
    assert ring.last_job.counters == {"calls": 12}


def test_an_earlier_steps_error_is_not_retried_away():
    def pipeline(data):
        return data.map(lambda pair: 1 // (pair[1] - 5)).map_partitions(list)

    with pytest.raises(ringmr.JobFailed, match="ZeroDivision"):
        ringmr.run_inline(PAIRS, retries=2, pipeline=pipeline)


async def parse(line):
    return int(line)


@pytest.mark.parametrize(
    "step",
    [
        lambda data: data.map(int),
        lambda data: data.map(parse, concurrency=9),
        lambda data: data.map_partitions(lambda lines: map(int, lines)),
        lambda data: data.sort_by(int).map(int),
    ],
)
def test_records_that_raise_are_listed_once_and_the_limit_is_the_jobs(ring, tmp_path, step):
    lines = [f"bad {n}" if n % 10 == 3 else str(n) for n in range(60)]
    (tmp_path / "numbers.txt").write_text("\n".join(lines))
    data = step(ring.dataset(tmp_path / "numbers.txt"))
    assert data.collect(max_errors=6) == [int(line) for line in lines if line.isdigit()]
    listed = ring.last_job.bad_records()
    assert [(bad.file, bad.line, bad.record) for bad in listed] == [
        ("numbers.txt", n + 1, f"bad {n}") for n in range(3, 60, 10)
    ]
    assert all("invalid literal" in bad.message for bad in listed)
    with pytest.raises(ringmr.JobFailed, match=r"(?s)invalid literal.*more than 5 records"):
        data.collect(max_errors=5)


@pytest.mark.parametrize("kind", ["reducer", "combiner", "sort_values"])
def test_a_key_that_raises_is_set_aside_whole(ring, name, kind):
    def fussy(key, values):
        return sum(values) + 0 // (key - 1)

    ring.put_records(name, PAIRS)
    job = ring.submit(
        name,
        max_errors=1,
        **{"reducer": total, kind: (lambda n: 1 / (n - 4)) if kind == "sort_values" else fussy},
    )
    assert dict(job.result()) == {0: 18, 2: 26}
    assert [bad.record for bad in job.bad_records()] == [1]


def test_take_makes_up_for_what_is_set_aside(ring):
    assert ring.range(50).limit(20).map(lambda n: 6 // n).take(3, max_errors=1) == [6, 3, 2]


def test_top_sets_aside_what_has_no_key(ring):
    assert ring.range(9).top(2, key=lambda n: 1 / (n - 4), max_errors=1) == [5, 6]
    assert [bad.record for bad in ring.last_job.bad_records()] == [4]


def test_the_options_over_http_and_on_the_command_line(http, cli, tmp_path):
    source = (
        "seen = set()\ndef mapper(key, n):\n"
        "    if n not in seen:\n        seen.add(n)\n        1 / 0\n"
        "    yield n, 6 // n\n"
    )
    sent = http("POST", "/jobs?input=range:3&retries=1&max_errors=1&concurrency=2&rate=50", source)
    status = http("GET", f"/jobs/{sent.json()['id']}?wait=30").json()
    assert (status["state"], [bad["record"] for bad in status["bad_records"]]) == ("done", [0])
    (tmp_path / "job.py").write_text(source)
    done = cli.run("run", "job.py", "range:3", "--retries", "1", "--max-errors", "1")
    assert done.stdout == b"1\t6\n2\t3\n" and "set aside a record: ZeroDivisionError" in done.stderr


def test_pipe_accepts_the_exit_codes_that_it_is_told_to(ring):
    assert ring.range(20).pipe("grep 17", ok_codes=[0, 1]).collect() == ["17"]
    with pytest.raises(ringmr.JobFailed, match="status 2"):
        ring.range(2).pipe("exit 2", ok_codes=[1]).collect()
