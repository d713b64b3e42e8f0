"""Values on which Python's own operators depend on the grouping."""

import statistics
from collections import Counter
from fractions import Fraction
from random import Random

import numpy as np
import pytest

from ringmr.operators.reducing.aggregators import aggregator


def divided(name, values, at):
    found = aggregator(name)
    return found.result([found.fold(part) for part in (values[:at], values[at:]) if part])


@pytest.mark.parametrize("at", range(4))
def test_counters_sum_unless_a_count_is_negative(at):
    counters = [Counter(a=1), Counter(a=0, b=2), Counter(b=5), Counter(a=4)]
    assert divided("sum", counters, at) == sum(counters, Counter())
    with pytest.raises(ValueError, match="Counters drops counts below one"):
        divided("sum", [*counters, Counter(a=-5)], at)


@pytest.mark.parametrize("at", range(4))
@pytest.mark.parametrize("name", ["max", "min", "maximum(1)", "minimum(2)"])
@pytest.mark.parametrize("kind", [set, Counter, lambda items: [0, frozenset(items)]])
def test_a_partial_order_is_refused_unless_it_orders_the_values(name, kind, at):
    with pytest.raises(ValueError, match="is the greater"):
        divided(name, list(map(kind, ["a", "a", "b", "ac"])), at)
    nested = list(map(kind, ["ab", "a", "abcd", "abc"]))
    expected = {"max": max(nested), "min": min(nested), "maximum(1)": [max(nested)]}
    assert divided(name, nested, at) == expected.get(name, sorted(nested)[:2])


@pytest.mark.parametrize("at", range(4))
def test_a_mean_is_finite_when_the_sum_is_not(at):
    values = [1e308, 1.5e308, 1e308, 1.7e308]
    mean = statistics.mean(values)
    assert divided("mean", values, at) == divided("stats", values, at)["mean"] == mean
    assert divided("stats", [*values, 0], at)["mean"] == statistics.mean([*values, 0])
    assert divided("mean", [(-each, 1) for each in values], at) == (-mean, 1)
    assert divided("mean", [np.array([each, 1e-320]) for each in values], at).tolist() == [mean, 1e-320]


def any_float(random):
    return random.uniform(-1, 1) * 10.0 ** random.choice([-20, 0, 0, 16])


@pytest.mark.parametrize("name", ["sum", "mean"])
@pytest.mark.parametrize(
    "make",
    [
        any_float,
        lambda random: random.choice([any_float(random), random.randrange(-9, 9)]),
        lambda random: random.choice([any_float(random), random.randrange(1 << 70)]),
        lambda random: np.array([[any_float(random)], [any_float(random)]]),
        lambda random: np.array([any_float(random)], np.float32),
        lambda random: (np.array([any_float(random), 0.0]), 1, any_float(random)),
    ],
)
def test_many_small_groups_sum_exactly(name, make):
    def exact(values):
        if isinstance(values[0], tuple):
            return tuple(map(exact, zip(*values, strict=True)))
        if isinstance(values[0], np.ndarray):
            rows = zip(*(each.ravel().tolist() for each in values), strict=True)
            return np.array(list(map(exact, rows))).reshape(values[0].shape)
        amount = (float if float in map(type, values) else int)(sum(map(Fraction, values)))
        return amount if name == "sum" else amount / len(values)

    random, found = Random(0), aggregator(name)
    groups = [[make(random) for _ in range(random.randrange(2, 7))] for _ in range(200)]
    halves = found.states(each[:1] for each in groups), found.states(each[1:] for each in groups)
    results = found.results(map(list, zip(*halves, strict=True)))
    with np.printoptions(floatmode="unique"):
        assert list(map(repr, results)) == [repr(exact(each)) for each in groups]
