"""The numpy kernels give what exact arithmetic gives."""

import math
import operator
from fractions import Fraction
from functools import reduce

from hypothesis import given, settings
from hypothesis import strategies as st

from ringmr.operators.exchange.combining import folded, vectorized
from ringmr.operators.reducing.aggregators import aggregator
from ringmr.operators.reducing.reduction import Reduction, TwoAtATime
from support import oracle
from support.tables import table_of

numbers = st.one_of(
    st.lists(kind, min_size=1, max_size=12)
    for kind in (
        st.integers(-(2**63), 2**63 - 1),
        st.integers(-5, 5) | st.just(2**64) | st.booleans(),
        st.sampled_from([0.0, -0.0, 0.5, -2.0, float("inf"), float("-inf"), float("nan")]),
        st.sampled_from([1, 1.0, 2, 2.5]),
        st.sampled_from([0.1, 1.0, 1e16, -1e16, 1e-30, 1e100, -1e100]),
    )
)


def exact_sum(values):
    if float not in map(type, values) or not all(map(math.isfinite, values)):
        return sum(values)
    return float(sum(map(Fraction, values)))


def or_nan(choose):
    return lambda values: math.nan if any(map(math.isnan, values)) else choose(values)


@settings(max_examples=300)
@given(
    numbers,
    st.sampled_from([("sum", exact_sum), ("min", or_nan(min)), ("max", or_nan(max)), ("count", len)]),
)
def test_kernels_give_the_exact_result(values, named):
    assert oracle.exactly(result_of(named[0], values)) == oracle.exactly(named[1](values))


@given(numbers, numbers)
def test_means_and_sums_of_tuples_are_exact(lefts, rights):
    values = list(zip(lefts, rights, strict=False))
    totals = tuple(map(exact_sum, zip(*values, strict=True)))
    means = tuple(each / len(values) for each in totals)
    assert oracle.exactly(result_of("sum", values)) == oracle.exactly(totals)
    assert oracle.exactly(result_of("mean", values)) == oracle.exactly(means)
    assert oracle.exactly(result_of("mean", lefts)) == oracle.exactly(exact_sum(lefts) / len(lefts))


@given(numbers)
def test_adding_two_at_a_time_is_pythons(values):
    grouped = table_of([("k", value) for value in values]).grouped()
    if totals := vectorized(Reduction(TwoAtATime(operator.add)).kernel, grouped):
        assert oracle.exactly(totals.tolist()) == oracle.exactly([reduce(operator.add, values)])
    else:
        assert set(map(type, values)) != {float}


def test_tuples_that_are_added_two_at_a_time_are_concatenated(ring):
    pairs = ring.range(3).map(lambda number: ("k", (number,)))
    assert pairs.reduce_by_key(operator.add).collect() == [("k", (0, 1, 2))]


def result_of(name, values):
    grouped = table_of([("k", value) for value in values]).grouped()
    return aggregator(name).result(folded(aggregator(name), grouped).values.tolist())


@given(numbers, numbers, st.tuples(*[st.sampled_from(["plus", "maximum", "minimum"])] * 2))
def test_kernels_for_each_field_are_pythons(lefts, rights, kernels):
    values = list(zip(lefts, rights, strict=False))
    grouped = table_of([("k", value) for value in values]).grouped()
    functions = [{"plus": operator.add, "maximum": max, "minimum": min}[name] for name in kernels]
    if totals := vectorized(kernels, grouped):
        expected = tuple(map(reduce, functions, zip(*values, strict=True)))
        assert oracle.exactly(totals.tolist()) == oracle.exactly([expected])
    else:
        assert not all(type(field) is int and abs(field) <= 5 for value in values for field in value)
    assert vectorized(kernels[:1], grouped) is vectorized(kernels[0], grouped) is None
