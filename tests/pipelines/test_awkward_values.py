"""Aggregators against exact arithmetic, however their values are divided among tasks."""

import math
import statistics
from collections import Counter
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ringmr
from ringmr.operators.exchange.combining import folded, vectorized
from ringmr.operators.exchange.table import PairTable
from ringmr.operators.reducing.aggregators import aggregator
from support.oracle import exactly
from support.tables import table_of

NAN, INF = math.nan, math.inf
cuts = st.lists(st.integers(0, 20), max_size=8)
ints = st.integers(-3, 3) | st.booleans() | st.sampled_from([2**63 - 1, -(2**63), 2**53 + 1, 10**30])
tame = st.sampled_from([0.1, -0.0, 0.0, 1.0, 1e16, -1e16, 2.0**-53, 2.0**-110, 3e-9]) | st.floats(-1e6, 1e6)
floats = tame | st.floats() | st.sampled_from([1.7e308, -1.7e308, 5e-324])
narrow = st.sampled_from(
    [np.uint8(200), np.int8(-100), np.True_, np.uint64(2**64 - 1), np.float16(60000), np.float32(0.1)]
)
decimals = st.sampled_from(["1e30", "-1e30", "0.01", "7.5"]).map(Decimal) | st.integers(-3, 3)
fractions = st.fractions(max_denominator=9, min_value=-5, max_value=5)


def lists_of(*kinds):
    return st.one_of(st.lists(kind, min_size=1, max_size=20) for kind in kinds)


def divided(name, values, cuts):
    """As tasks compute it: with the kernels where they apply, and with some states folded twice."""
    chosen, edges = aggregator(name), sorted({0, len(values), *(cut for cut in cuts if cut < len(values))})
    parts = [table_of([("k", value) for value in values[start:stop]]) for start, stop in pairwise(edges)]
    states = [folded(chosen, part.grouped()) for part in parts]
    if chosen.keeps_kind:
        states[:2] = [folded(chosen, PairTable.joined(states[:2]).grouped())]
    grouped = PairTable.joined(states).grouped()
    if merged := vectorized(chosen.kernel, grouped):
        return (chosen.finish or (lambda state: state))(merged.tolist()[0])
    return chosen.result(grouped.table().values.tolist())


def plain(values):
    return [value.item() if isinstance(value, np.generic) else value for value in values]


def nearest(number):
    try:
        return float(number)
    except OverflowError:
        return INF if number > 0 else -INF


def exact_sum(values):
    if beyond := [value for value in values if not math.isfinite(value)]:
        return sum(beyond)
    exact, kinds = sum(map(Fraction, values)), set(map(type, values))
    return nearest(exact) if float in kinds else exact if kinds & {Fraction, Decimal} else int(exact)


@settings(max_examples=300)
@given(lists_of(ints, tame, floats, ints | floats, narrow, narrow | tame, fractions | ints | tame), cuts)
def test_sums_means_and_stats_are_exact(values, cuts):
    numbers = plain(values)
    amount = exact_sum(numbers)
    assert exactly(divided("sum", values, cuts)) == exactly(amount)
    mean = amount / len(values)
    if math.isinf(mean) and all(map(math.isfinite, numbers)):  # The sum is rounded as if floats went on.
        mean = float(sum(map(Fraction, numbers)) / 1024) / len(values) * 1024
    assert exactly(divided("mean", values, cuts)) == exactly(mean)
    assert exactly(divided("sum", [(1, (value,)) for value in values], cuts)) == exactly(
        (len(values), (amount,))
    )
    found, variance = divided("stats", values, cuts), NAN
    if all(map(math.isfinite, numbers)):
        variance = statistics.pvariance(map(Fraction, numbers))
        variance = variance if isinstance(amount, Fraction) else nearest(variance)
    assert exactly((found["sum"], found["variance"])) == exactly((amount, variance))


@given(lists_of(decimals), lists_of(st.builds(complex, tame, tame) | tame), cuts)
def test_decimals_and_complex_numbers_are_added_exactly(amounts, points, cuts):
    assert divided("sum", amounts, cuts) == exact_sum(amounts)
    assert divided("sum", points, cuts) == complex(
        exact_sum([point.real for point in points]), exact_sum([point.imag for point in points])
    )


@given(lists_of(narrow, tame, floats, st.sampled_from([2**63 - 1, -(2**63), 5])), cuts)
def test_arrays_are_added_exactly(values, cuts):
    arrays = [np.array([[value, 1]], np.asarray(value).dtype) for value in values]
    assert exactly(divided("sum", arrays, cuts).tolist()[0][0]) == exactly(exact_sum(plain(values)))


def test_many_long_arrays_are_added_exactly():
    rows = np.random.default_rng(1).standard_normal((300, 700)) ** 5
    rows[:, :550] = rows[:, :550].round()
    assert divided("sum", list(rows), [290]).tolist() == list(map(math.fsum, rows.T))


def test_a_deviation_is_found_where_its_square_is_no_float():
    for values in ([1e200, 0.0, 3e200], [1e-200, 0.0, 3e-200], [0.1, 0.2, 0.7]):
        assert divided("stats", values, [1])["stdev"] == statistics.pstdev(values)


@pytest.mark.parametrize("dtype", ["uint8", "UInt8"])
def test_narrow_columns_of_pandas_do_not_wrap(dtype):
    frame = pytest.importorskip("pandas").DataFrame({"n": [200]}, dtype=dtype)
    assert divided("sum", [frame] * 3, [1]).n.tolist() == divided("sum", [frame.n] * 3, [1]).tolist() == [600]


def test_other_things_are_added_by_their_own_operator():
    assert divided("mean", [timedelta(1), timedelta(2), timedelta(6)], [1]) == timedelta(3)
    assert divided("sum", [Counter("ab"), Counter("a")], [1]) == Counter("aab")


@pytest.mark.parametrize("values", [[1, None], ["1"], [(1, 2), (1,)], [(1,), 1], [Decimal(1), 0.5]])
@pytest.mark.parametrize("cuts", [[], [1]])
def test_what_cannot_be_added_is_refused(values, cuts):
    with pytest.raises(TypeError):
        divided("sum", values, cuts)


@given(lists_of(st.sampled_from([NAN, INF, -INF, 0.0, -0.0, 1.0]), st.sampled_from([NAN, 1, 1.0, 2])), cuts)
def test_nan_has_one_place(values, cuts):
    nans = [value for value in values if value != value]
    numbers = [value for value in values if value == value]
    expected = {
        "min": NAN if nans else min(numbers),
        "max": NAN if nans else max(numbers),
        "minimum(3)": (sorted(numbers) + nans)[:3],
        "maximum(3)": (nans + sorted(numbers, reverse=True))[:3],
    }
    assert exactly({name: divided(name, values, cuts) for name in expected}) == exactly(expected)
    for name in ("min", "max"):
        assert exactly(divided(name, [(0, value) for value in values], cuts)) == exactly((0, expected[name]))


def test_a_nan_that_no_comparison_reaches_changes_nothing():
    assert divided("max", [(1, NAN), (2, 0.5)], []) == divided("min", [(3, NAN), (2, 0.5)], []) == (2, 0.5)


@given(lists_of(tame.map(abs), st.just(np.uint8(200))), cuts)
def test_weights_are_added_exactly(weights, cuts):
    found = divided("weighted_top(1)", [(weight, "item") for weight in weights], cuts)
    assert found == [("item", exact_sum(plain(weights)))]


def test_a_ring_and_an_inline_run_give_the_exact_sums(ring):
    def mapper(_, n):
        yield n % 1000, (n * 7919 % 1013 - 500) * 0.1 ** (n % 7)

    groups = {}
    for n in range(100_000):
        ((key, value),) = mapper(None, n)
        groups.setdefault(key, []).append(value)
    expected = {key: math.fsum(values) for key, values in groups.items()}
    assert dict(ring.submit("range:100000", mapper, "sum").result()) == expected
    assert dict(ring.submit("range:100000", mapper, "mean").result())[7] == statistics.fmean(groups[7])
    assert ringmr.run_inline([(7, value) for value in groups[7]], reducer="sum") == [(7, expected[7])]
    own = ring.submit("range:100000", mapper, lambda key, values: sum(values), combiner="sum")
    assert dict(own.result()) == pytest.approx(expected)
    assert ring.range(10).map(lambda _: np.uint8(200)).reduce("sum") == 2000


def test_top_and_sort_values_put_nan_where_a_sort_does(ring):
    values = [NAN, NAN, *map(float, range(20))]
    Random(1).shuffle(values)
    data = ring.range(len(values)).map(values.__getitem__)
    assert exactly(data.top(4)) == exactly([NAN, NAN, 19.0, 18.0])
    ((_, ordered),) = data.key_by(lambda _: 0).group_by_key(sort_values=float).collect()
    assert exactly(ordered) == exactly([*map(float, range(20)), NAN, NAN])
