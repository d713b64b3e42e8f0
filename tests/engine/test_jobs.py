"""Jobs on real nodes, through the Python clients."""

import asyncio
import dataclasses
import sqlite3
import time
from collections import Counter, namedtuple
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ringmr
from support import oracle
from support.interfaces import eventually


def words(key, line):
    for word in line.split():
        yield word, 1


def run(ring, name, pairs, **job):
    ring.put_records(name, pairs, overwrite=True)
    return list(ring.submit(name, **job).result())


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    """About 9 MB, so that it makes several blocks and tasks."""
    random, path = Random(7), tmp_path_factory.mktemp("text") / "words.txt"
    vocabulary = [f"w{number}" * (1 + number % 5) for number in range(20_000)]
    lines = [" ".join(random.choices(vocabulary, k=5)) for _ in range(100_000)]
    path.write_text("\n".join(lines))
    return path, lines


def test_word_count_is_exact_and_local_and_every_node_reduces(ring, text):
    job = ring.submit(text[0], mapper=words, reducer="sum")
    assert dict(job.result()) == Counter(" ".join(text[1]).split())
    mapping, reducing = job.status().stages
    assert mapping.local_bytes >= 0.9 * mapping.input_bytes > 0
    assert len(reducing.nodes) == 3
    assert mapping.reruns == reducing.reruns == 0


def test_slots_that_hold_little_share_a_task(ring, tmp_path):
    lines = [f"{number % 500} {'x' * 1000}\n" for number in range(60_000)]
    (tmp_path / "wide.txt").write_text("".join(lines))
    job = ring.submit(tmp_path / "wide.txt", mapper=lambda _, line: [(line.split()[0], 1)], reducer="sum")
    assert dict(job.result()) == {str(key): 120 for key in range(500)}
    assert job.status().stages[1].tasks == 3  # Of nine slots.


def test_a_tiny_job_has_one_reduce_task_unless_another_stage_feeds_it(ring):
    pairs = ring.range(50).map(lambda number: (number % 10, 1))
    alone, united = (each.reduce_by_key("sum").submit() for each in (pairs, pairs.union(pairs.map(tuple))))
    assert sorted(alone.result()) == [(key, 5) for key in range(10)]
    assert sorted(united.result()) == [(key, 10) for key in range(10)]
    assert alone.status().stages[-1].tasks == 1


def test_a_map_only_job_keeps_the_order(ring, text):
    found = ring.submit(text[0], mapper=lambda path, line: [(path, line)]).result()
    assert list(found) == [("words.txt", line) for line in text[1]]


def test_sort_is_total_and_stable(ring, text):
    found = ring.submit(text[0], mapper=lambda path, line: [(line[:3], line)], sort=True).result()
    assert list(found) == sorted(((line[:3], line) for line in text[1]), key=lambda pair: pair[0])


def test_values_come_in_input_order(ring, text):
    job = ring.submit(
        text[0], mapper=lambda path, line: [(len(line) % 7, line)], reducer=lambda k, lines: list(lines)
    )
    assert dict(job.result()) == dict(oracle.grouped((len(line) % 7, line) for line in text[1]))


REDUCERS = {
    "list": (lambda key, values: list(values), list),
    "twice": (
        lambda key, values: [len(values), *values, *values],
        lambda values: [len(values), *values, *values],
    ),
    "count": ("count", len),
}


@settings(max_examples=40)
@given(
    oracle.key_lists, st.lists(oracle.values, min_size=1), st.sampled_from([None, *REDUCERS]), st.booleans()
)
def test_random_jobs_agree_with_a_plain_loop(ring, name, keys, values, reducer, sort):
    pairs = [(key, values[at % len(values)]) for at, key in enumerate(keys * 2)]
    records = [(at, pairs[at : at + 5]) for at in range(0, len(pairs), 5)]
    job = {"mapper": lambda key, some: some, "reducer": reducer and REDUCERS[reducer][0], "sort": sort}
    expected = (
        [(key, REDUCERS[reducer][1](group)) for key, group in oracle.grouped(pairs)] if reducer else pairs
    )
    for found in (run(ring, name, records, **job), ringmr.run_inline(records, **job)):
        if sort or not reducer:
            assert oracle.exactly(found) == oracle.exactly(
                oracle.in_key_order(expected) if sort else expected
            )
        else:
            assert oracle.by_key(found) == oracle.by_key(expected)


def test_values_count_as_they_were_when_yielded(ring, name):
    def mapper(key, count):
        seen, nested = [], {"seen": []}
        for number in range(count):
            seen.append(number)
            nested["seen"].append(number)
            yield "k", (seen, nested)

    ((_, found),) = run(ring, name, [(0, 3)], mapper=mapper, reducer=lambda key, values: list(values))
    assert found == [([*range(n)], {"seen": [*range(n)]}) for n in (1, 2, 3)]


def test_the_jobs_own_classes_and_numpy_keys_come_back(ring, name):
    @dataclasses.dataclass
    class Point:
        x: int

    Cell = namedtuple("Cell", "row column")

    def mapper(key, value):
        yield np.int64(value % 2), Point(value)
        yield Cell(0, np.str_("a")), np.arange(2)

    found = dict(run(ring, name, enumerate(range(3)), mapper=mapper, reducer=lambda key, values: values[-1]))
    assert found.pop(Cell(0, "a")).tolist() == [0, 1]
    assert found == {0: Point(2), 1: Point(1)}


def test_combiner_generator_reducer_sort_values_and_finalize(ring, name):
    def reducer(key, values):
        yield key, sum(values)
        yield f"{key}!", 0

    pairs = [("a", 1), ("b", 5), ("a", 3), ("a", 2)]
    job = {"combiner": lambda key, values: sum(values), "reducer": reducer, "finalize": lambda key, n: n * 10}
    assert run(ring, name, pairs, sort=True, **job) == [("a", 60), ("a!", 0), ("b", 50), ("b!", 0)]
    descending = run(ring, name, pairs, reducer=lambda key, values: list(values), sort_values=lambda n: -n)
    assert dict(descending) == {"a": [3, 2, 1], "b": [5]}


def test_parameters_setup_counters_and_logs(ring, name):
    state = {}

    def mapper(key, value):
        ringmr.count("seen")
        print("at", key)
        yield key, value * state["factor"]

    ring.put_records(name, enumerate([1, 2]))
    job = ring.submit(name, mapper, setup=lambda: state.update(ringmr.params), params={"factor": 7})
    assert list(job.result()) == [(0, 7), (1, 14)]
    assert job.counters == {"seen": 2}
    assert job.logs() == "at 0\nat 1\n"


def test_empty_input_gives_an_empty_result(ring, name):
    assert run(ring, name, [], mapper=words, reducer="sum", sort=True) == []


def test_any_node_reports_a_job_and_its_result(ring, name):
    ring.put_records(name, [("k", "a b a")])
    job = ring.submit(name, words, "sum")
    for url in ring.urls:
        with ringmr.connect(url, ring.token) as other:
            assert dict(other.job(job.id).result()) == {"a": 2, "b": 1}
    assert job.id in [summary.id for summary in ring.jobs()]


def test_a_named_output_is_never_replaced_unasked(ring, name):
    ring.put_records(name, [("k", "a b a")])
    first = ring.submit(name, words, "sum", out=f"{name}-out", sort=True)
    with pytest.raises(ringmr.Conflict):
        ring.submit(name, words, out=f"{name}-out")
    first.wait()
    assert list(ring.records(f"{name}-out")) == [("a", 2), ("b", 1)]
    ring.submit([f"{name}-out", first], reducer="sum", out=f"{name}-out", overwrite=True, sort=True).wait()
    assert list(ring.records(f"{name}-out")) == [("a", 4), ("b", 2)]
    with pytest.raises(ringmr.NotFound, match="removed or replaced"):
        list(first.result())


def test_a_failed_job_leaves_its_name_free(ring, name):
    ring.put_records(name, [("k", "a")])
    with pytest.raises(ringmr.JobFailed):
        ring.submit(name, lambda key, value: 1 / 0, out=f"{name}-out").wait()
    assert ring.find(f"{name}-out") is None
    assert list(ring.submit(name, words, out=f"{name}-out").result()) == [("a", 1)]


def test_a_small_job_passes_a_large_one_which_can_be_cancelled(ring, name):
    ring.put_records(name, enumerate(["a"] * 30))
    large = ring.submit(name, lambda key, value: time.sleep(600))
    eventually(lambda: large.status().stages[0].running >= 3)
    assert dict(ring.submit(name, words, "sum").result()) == {"a": 30}
    assert large.cancel().state == "cancelled"
    with pytest.raises(ringmr.JobCancelled):
        large.result()
    eventually(lambda: not any(node.load.tasks for node in ring.status().nodes))


def test_slow_reducers_split_and_reduce_each_key_once(ring, name):
    def reducer(key, values):
        time.sleep(0.15)
        ringmr.count("reduced")
        return sum(values)

    ring.put_records(name, [(number % 36, 1) for number in range(72)])
    job = ring.submit(name, reducer=reducer)
    assert sorted(job.result()) == [(number, 2) for number in range(36)]
    assert job.counters == {"reduced": 36}
    assert job.status().stages[1].tasks > 3


def test_an_exception_names_its_file_line_and_record(ring, text):
    culprit = text[1][77_776]

    def mapper(path, line):
        if line == culprit:
            raise ValueError("no good")
        yield line, 1

    with pytest.raises(ringmr.JobFailed, match="ValueError: no good") as caught:
        ring.submit(text[0], mapper, "sum").wait()
    assert (caught.value.file, caught.value.line, caught.value.record) == ("words.txt", 77_777, culprit)
    assert 'raise ValueError("no good")' in caught.value.traceback
    assert "ringmr_node" not in caught.value.traceback


@pytest.mark.parametrize(
    ("job", "message"),
    [
        ({"mapper": lambda key, value: ["ab"], "reducer": "count"}, "pair but got 'ab'"),
        ({"mapper": lambda key, value: [(1, 2, 3)]}, r"pair but got \(1, 2, 3\)"),
        ({"mapper": lambda key, value: [(1, 1), (2, 2), 5]}, "pair but got 5"),
        ({"mapper": lambda key, value: "text"}, "returned 'text'"),
        ({"mapper": lambda key, value: [([1], 1)], "reducer": "sum"}, "list cannot be a key"),
        ({"mapper": lambda key, value: [((1,), 1), ((1, {}), 1)]}, "dict cannot be a key"),
        ({"mapper": lambda key, value: [(1, 1), (1, "2")], "reducer": "sum"}, "adds numbers.*'2'"),
        ({"mapper": lambda key, value: [(1, sqlite3.connect(":memory:"))]}, "Connection"),
        ({"mapper": lambda key, value: __import__("sys").exit(3)}, "SystemExit: 3"),
        ({"reducer": lambda key, values: 1 / 0}, "ZeroDivisionError.*key 'k'"),
    ],
)
def test_bad_output_fails_the_job_with_one_message(ring, name, job, message):
    with pytest.raises(ringmr.JobFailed, match=message):
        run(ring, name, [("k", "v")], **job)


@pytest.mark.parametrize(
    ("job", "message"),
    [
        ({"mapper": lambda line: []}, r"function of \(key, value\)"),
        ({"mapper": words, "reducer": "summ"}, "'summ'"),
        ({"mapper": words, "reducer": sum}, '"sum" in quotes'),
        ({"mapper": words, "combiner": "sum"}, "needs a `reducer`"),
    ],
)
def test_bad_functions_are_refused_before_they_run(ring, job, message):
    with pytest.raises(ringmr.BadInput, match=message):
        ring.submit("any", **job)


def test_a_missing_dataset_or_job_is_named(ring, name):
    with pytest.raises(ringmr.NotFound, match=name):
        ring.submit(name, words)
    with pytest.raises(ringmr.NotFound, match=name):
        ring.job(name).wait()


def test_functions_from_another_python_are_refused(ring, name, monkeypatch):
    monkeypatch.setattr("ringmr.client.job_code.PYTHON", "2.7")
    with pytest.raises(ringmr.BadInput, match=r"from Python 2\.7"):
        run(ring, name, [("k", "v")], mapper=words)


async def test_the_asyncio_client_and_the_plain_one_inside_a_loop(ring, name):
    async with ringmr.aio.connect(ring.urls[0], ring.token) as client:
        await client.put_records(name, [("k", "a b a")])
        jobs = await asyncio.gather(*(client.submit(name, words, "sum") for _ in range(5)))
        for job in jobs:
            assert {key: value async for key, value in job.result()} == {"a": 2, "b": 1}
    assert dict(ring.job(jobs[0].id).result()) == {"a": 2, "b": 1}


def test_tasks_that_share_a_block_count_its_bytes_once(ring, name, tmp_path):
    (tmp_path / "in.txt").write_text("a line of text\n" * 100_000)
    ring.put(name, tmp_path / "in.txt")
    (stage,) = ring.submit(name, mapper=lambda path, line: []).wait().stages
    assert stage.tasks > 1
    assert stage.input_bytes == pytest.approx(1_500_000, rel=0.01)
