import statistics
from bisect import bisect_left
from collections import Counter
from itertools import pairwise
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ringmr
from ringmr.operators.reducing.aggregators import aggregator


def in_parts(name, values, cuts):
    chosen, edges = aggregator(name), sorted({0, len(values), *(cut for cut in cuts if cut < len(values))})
    return chosen.result([chosen.fold(values[start:stop]) for start, stop in pairwise(edges)])


def evenly(name, values, size):
    return in_parts(name, values, range(0, len(values), size))


@settings(max_examples=60)
@given(st.lists(st.integers(-20, 20), min_size=1, max_size=60), st.lists(st.integers(0, 60), max_size=40))
def test_small_inputs_are_exact_however_they_are_divided(values, cuts):
    ordered, counts = sorted(values), Counter(values)
    expected = {
        "collection": values,
        "unique": len(counts),
        "maximum(3)": ordered[::-1][:3],
        "minimum(3)": ordered[:3],
        "sample(60)": values,
        "top(3)": sorted(counts.items(), key=lambda entry: (-entry[1], entry[0]))[:3],
        "quantile(3)": [ordered[0], statistics.median_low(values), ordered[-1]],
    }
    assert {name: in_parts(name, values, cuts) for name in expected} == expected
    assert not Counter(in_parts("sample(5)", values, cuts)) - counts


def test_stats_keep_a_small_spread_of_large_numbers():
    values = [1e9 + n % 7 for n in range(1000)]
    found = evenly("stats", values, 37)
    assert (found["count"], found["sum"], found["min"], found["max"]) == (1000, sum(values), 1e9, 1e9 + 6)
    assert found["mean"] == statistics.fmean(values)
    assert found["stdev"] == pytest.approx(statistics.pstdev(values), rel=1e-6)


def test_weights_and_tuples():
    weighted = [(2, "a"), (5, "b"), (4, "a"), (0.5, "c")]
    assert evenly("weighted_top(2)", weighted, 2) == [("a", 6), ("b", 5)]
    assert evenly("maximum(2)", [(1, {}), (3, {"a": 1}), (3, {"b": 2})], 1) == [(3, {"a": 1}), (3, {"b": 2})]
    assert evenly("mean", [(1, 10), (2, 30), (6, 50)], 2) == (3, 30)
    assert evenly("unique", [1, 1.0, True, "1", (1,), float("nan"), float("nan")], 2) == 4


def test_the_approximate_ones_keep_their_bounds():
    random, count = Random(1), 200_000
    values = [int(random.paretovariate(0.12)) for _ in range(count)]
    counts, ordered = Counter(values), sorted(values)
    assert len(counts) > 70_000
    assert evenly("unique", values, 30_000) == pytest.approx(len(counts), rel=0.025)
    top = evenly("top(10)", values, 30_000)
    assert [value for value, _ in top][:5] == [value for value, _ in counts.most_common(5)]
    assert all(0 <= counts[value] - found <= count / 10_000 for value, found in top)
    quantiles = evenly("quantile(101)", values, 5000)
    assert (quantiles[0], quantiles[-1]) == (ordered[0], ordered[-1])
    for percent, value in enumerate(quantiles):
        low, high = bisect_left(ordered, value), bisect_left(ordered, value + 1)
        assert low - count / 1000 <= percent * count / 100 <= high + count / 1000


def test_a_sample_is_uniform_over_uneven_parts_and_the_same_on_a_retry():
    chosen = Counter()
    for start in range(0, 20_000, 20):
        values = list(range(start, start + 20))
        sample = in_parts("sample(4)", values, [1, 2, 5])
        assert sample == in_parts("sample(4)", values, [1, 2, 5])
        assert len(set(sample)) == 4
        chosen.update(value - start for value in sample)
    assert len(chosen) == 20
    assert all(150 < times < 250 for times in chosen.values())


def test_one_pass_feeds_several_tables(ring):
    def mapper(_, n):
        yield ("visits", n % 2), 1
        yield "pages", n % 10 // 4
        yield ("slowest", "by", n % 2), (n, f"page {n}")

    tables = {"visits": "count", "pages": "top(2)", "slowest": "maximum(1)"}
    expected = {
        ("visits", 0): 50_000,
        ("visits", 1): 50_000,
        "pages": [(0, 40_000), (1, 40_000)],
        ("slowest", "by", 0): [(99_998, "page 99998")],
        ("slowest", "by", 1): [(99_999, "page 99999")],
    }
    assert dict(ring.submit("range:100000", mapper, tables).result()) == expected
    assert dict(ringmr.run_inline([(0, 4)], mapper=mapper, reducer=tables))["pages"] == [(1, 1)]
    with pytest.raises(ringmr.JobFailed, match="names no table: it must be one of 'visits'"):
        ring.submit("range:3", mapper, {"visits": "sum"}).wait()


@pytest.mark.parametrize(
    "name", ["top", "top()", "top(0)", "top(-1)", "quantile(1)", "sum(2)", "top(1000000)"]
)
def test_a_wrong_size_is_refused(name):
    with pytest.raises(ringmr.BadInput):
        aggregator(name)


def test_a_collection_comes_in_the_order_of_sort_values(ring, name):
    pairs, job = [("k", 1), ("k", 3), ("k", 2)], {"reducer": "collection", "sort_values": lambda n: -n}
    ring.put_records(name, pairs)
    assert list(ring.submit(name, **job).result()) == ringmr.run_inline(pairs, **job) == [("k", [3, 2, 1])]
    with pytest.raises(ringmr.BadInput, match="sort_values"):
        ring.submit(name, reducer={"k": "collection"}, sort_values=abs)
