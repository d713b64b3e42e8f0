"""Inputs, keys and results that exceed a node's memory budget."""

import contextlib
import itertools
import operator
import threading
import time

import psutil
import pytest

import ringmr

BUDGET = 250_000_000


@pytest.fixture(scope="module")
def small():
    """One node, which must never be seen over its budget unless a test says so."""
    with ringmr.local(1, workers=1, memory=BUDGET) as ring:
        node, done, ring.peaks = psutil.Process(ring.nodes[0].pid), threading.Event(), []

        def watch():
            while not done.wait(0.02):
                with contextlib.suppress(psutil.Error):
                    ring.peaks.append(sum(each.memory_info().rss for each in [node, *node.children()]))

        watcher = threading.Thread(target=watch)
        watcher.start()
        ring.put_records("seeds", enumerate(range(30)))
        yield ring
        done.set()
        watcher.join()


def inflate(seed, _):
    for number in range(10_000):
        yield (number * 7919 + seed) % 100_003, f"{seed:03}{number:05}" * 125


@pytest.mark.slow
def test_one_key_larger_than_memory_is_iterated_twice(small):
    def reducer(key, values):
        return len(values), sum(map(len, values)), sum(a < b for a, b in itertools.pairwise(values))

    small.peaks.clear()
    job = small.submit("seeds", lambda seed, _: (("all", value) for _, value in inflate(seed, _)), reducer)
    assert list(job.result()) == [("all", (300_000, 300_000_000, 299_999))]
    assert max(small.peaks) < BUDGET


@pytest.mark.slow
def test_a_sort_larger_than_memory(small):
    small.peaks.clear()
    found = [(key, value[:8]) for key, value in small.submit("seeds", inflate, sort=True).result()]
    assert found == sorted((key, value[:8]) for seed in range(30) for key, value in inflate(seed, None))
    assert max(small.peaks) < BUDGET


@pytest.mark.slow
@pytest.mark.parametrize(
    "pairs",
    [
        lambda: ((number % 7, bytes([number]) * 1_000_000) for number in range(250)),
        lambda: ((str(number).zfill(5000), b"x") for number in range(40_000)),
    ],
    ids=["large values", "large keys"],
)
def test_large_pairs_from_a_tiny_input_spill(small, pairs):
    small.peaks.clear()
    job = small.submit(
        "seeds", lambda seed, _: None if seed else pairs(), lambda key, values: sum(map(len, values))
    )
    assert sum(size for _, size in job.result()) == sum(len(value) for _, value in pairs())
    assert max(small.peaks) < BUDGET


def test_code_that_exceeds_the_budget_fails_and_the_node_lives(small):
    def hoard(key, value):
        held = []
        for _ in range(100):
            held.append(b"x" * 10_000_000)
            time.sleep(0.02)
        time.sleep(60)

    with pytest.raises(ringmr.JobFailed, match="memory budget of 250 MB"):
        small.submit("seeds", hoard).wait()
    assert len(list(small.submit("seeds", reducer="sum").result())) == 30


@pytest.mark.slow
@pytest.mark.parametrize("wrap", [str, lambda text: [text], lambda text: (text,)])
def test_values_that_turn_large_within_a_task_stay_in_the_budget(wrap):
    with ringmr.local(1, workers=1, memory=300_000_000) as ring:
        pairs = ring.range(23_000).map(lambda n: (n % 50, wrap(str(n % 10) * (1 if n < 20_000 else 150_000))))
        assert sorted(pairs.group_by_key().map_values(len).collect()) == [(key, 460) for key in range(50)]


@pytest.mark.slow
def test_a_sort_of_values_that_each_take_a_tenth_of_the_budget(small):
    small.peaks.clear()
    pairs = small.range(10).map(lambda n: (n % 3, bytes([n]) * (BUDGET // 10)))
    found = pairs.sort_by_key().map_values(lambda value: value[-1]).collect()
    assert found == sorted((n % 3, n) for n in range(10))
    assert max(small.peaks) < BUDGET


@pytest.mark.slow
@pytest.mark.parametrize(
    "large", [lambda n: (n, str(n % 10) * 8_000_000), lambda n: (str(n) * 400_000, 1)], ids=["values", "keys"]
)
def test_pairs_that_suddenly_turn_huge_stay_in_the_budget(small, large):
    kinds = tuple(map(type, large(1)))
    count = 40 if kinds[0] is int else 130
    small.peaks.clear()
    pairs = small.range(-10_000, count).map(
        lambda n: large(n + 1000) if n >= 0 else (kinds[0](n), kinds[1](1))
    )
    assert pairs.group_by_key().count() == 10_000 + count
    assert max(small.peaks) < BUDGET


@pytest.mark.slow
def test_running_totals_that_outgrow_the_memory_are_handed_on(small):
    small.peaks.clear()
    pairs = small.range(32_000).map(lambda n: (n % 500, [f"{n:05}" * (1 if n < 2000 else 2000)]))
    lists = pairs.reduce_by_key(operator.iadd).map_values(lambda texts: [int(text[:5]) for text in texts])
    assert dict(lists.collect(compile=False)) == {key: list(range(key, 32_000, 500)) for key in range(500)}
    assert max(small.peaks) < BUDGET
