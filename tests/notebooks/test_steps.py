"""Steps that number, deal, fold and compare, against plain Python, on a ring and inline."""

import math
import random
import statistics
import time
from collections import Counter
from datetime import date

import pytest

import ringmr

DRAW = random.Random(7)
PAIRS = [(DRAW.randrange(40), f"{at}:{'x' * DRAW.randrange(150)}") for at in range(12_000)]


@pytest.fixture(params=["ring", "inline"])
def run(request, ring):
    if request.param == "ring":
        return lambda pipeline, pairs=PAIRS: pipeline(ring.from_items(pairs)).collect()
    return lambda pipeline, pairs=PAIRS: ringmr.run_inline(pairs, pipeline=pipeline)


def test_indexes_follow_any_step(run):
    def pipeline(data):
        odd = data.filter(lambda pair: pair[0] % 2).flat_map(lambda pair: [pair[1]] * (pair[0] % 3))
        return odd.union(data.map_partitions(list).keys().limit(50)).zip_with_index()

    expected = [value for key, value in PAIRS if key % 2 for _ in range(key % 3)]
    expected += [key for key, _ in PAIRS[:50]]
    assert run(pipeline) == [(each, at) for at, each in enumerate(expected)]
    assert run(lambda data: data.zip_with_index(), []) == []


def test_indexes_of_files_in_place_survive_tasks_that_split(ring, tmp_path):
    lines = [f"{at} {'y' * 4000}" for at in range(200)]
    (tmp_path / "lines.txt").write_text("\n".join(lines))
    numbered = ring.dataset(tmp_path / "lines.txt", in_place=True).zip_with_index()
    slow = numbered.map(lambda pair: time.sleep(0.04 * (pair[1] < 40)) or pair)
    assert slow.collect() == [(line, at) for at, line in enumerate(lines)]


@pytest.mark.parametrize(("count", "size"), [(1, 12_000), (7, 12_000), (5, 3)])
def test_a_repartition_deals_to_so_many_tasks(run, count, size):
    parts = run(lambda data: data.repartition(count).map_partitions(lambda part: [list(part)]), PAIRS[:size])
    assert parts == [PAIRS[:size][at::count] for at in range(count)]


def test_a_repartition_sets_the_number_of_files(ring, tmp_path):
    ring.range(100).map(str).repartition(4).write(tmp_path / "out", "text")
    assert [len(part.read_text().split()) for part in (tmp_path / "out").glob("part-*")] == [25] * 4


def test_distinct_keeps_the_first_with_each_key(run):
    first = {}
    for pair in PAIRS:
        first.setdefault(len(pair[1]), pair)
    assert sorted(run(lambda data: data.distinct(key=lambda pair: len(pair[1])))) == sorted(first.values())


@pytest.mark.parametrize("broadcast", [False, True])
@pytest.mark.parametrize("how", ["semi", "anti"])
def test_semi_and_anti_joins(run, how, broadcast):
    def pipeline(data):
        others = data.filter(lambda pair: pair[0] % 3 == 0).map_values(lambda _: None)
        return data.join(others, how, broadcast=broadcast)

    pairs = [*PAIRS[:500], (3, None), (4, None)]
    expected = [pair for pair in pairs if (pair[0] % 3 == 0) == (how == "semi")]
    assert Counter(run(pipeline, pairs)) == Counter(expected)


def test_aggregate_by_key_shares_no_zero(run):
    def add(state, value):
        state["seen"].append(value)
        return state

    def merge(state, other):
        state["seen"] += other["seen"]
        return state

    zero, expected = {"seen": []}, {}
    for key, value in [*PAIRS, ("once", "only")]:
        expected.setdefault(key, {"seen": []})["seen"].append(value)
    assert (
        dict(run(lambda data: data.aggregate_by_key(zero, add, merge), [*PAIRS, ("once", "only")]))
        == expected
    )
    assert zero == {"seen": []}


def test_count_by_key(ring):
    assert ring.from_items(PAIRS).count_by_key() == Counter(key for key, _ in PAIRS)


def test_describe(ring):
    draw = random.Random(1)
    rows = [
        {"n": 10**9 + draw.random(), "word": draw.choice(["b", "a", None]), "day": date(2026, 1, 1 + at % 9)}
        for at in range(9000)
    ]
    found = ring.from_items([*rows, {"n": math.nan, "word": "c", "day": None, "tags": [1]}]).describe()
    numbers, words = [row["n"] for row in rows], [row["word"] for row in rows if row["word"]]
    assert list(found) == ["n", "word", "day", "tags"]
    assert found["n"] == {
        "count": 9000,
        "nulls": 1,
        "mean": pytest.approx(statistics.mean(numbers), rel=1e-15),
        "std": pytest.approx(statistics.stdev(numbers), rel=1e-12),
        "min": min(numbers),
        "max": max(numbers),
    }
    assert [found["word"][each] for each in ("count", "min", "max")] == [len(words) + 1, "a", "c"]
    assert found["day"]["max"] == date(2026, 1, 9)
    assert "2026-01-09" in repr(found)
    assert ring.from_items([]).describe() == {}
