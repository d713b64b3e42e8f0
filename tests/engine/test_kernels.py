"""The numpy kernels give what Python gives."""

import operator
from functools import reduce

from hypothesis import given, settings
from hypothesis import strategies as st

from ringmr.compute.reducing.aggregators import aggregator
from ringmr.compute.reducing.reduction import Reduction, TwoAtATime
from ringmr.compute.shuffle.combining import folded, vectorized
from support import oracle
from support.tables import table_of

numbers = st.one_of(
    st.lists(kind, min_size=1, max_size=12)
    for kind in (
        st.integers(-(2**63), 2**63 - 1),
        st.integers(-5, 5) | st.just(2**64) | st.booleans(),
        st.sampled_from([0.0, -0.0, 0.5, -2.0, float("inf"), float("-inf"), float("nan")]),
        st.sampled_from([1, 1.0, 2, 2.5]),
    )
)


@settings(max_examples=300)
@given(numbers, st.sampled_from([("sum", sum), ("min", min), ("max", max), ("count", len)]))
def test_kernels_give_what_python_gives(values, named):
    assert oracle.exactly(state_of(named[0], values)) == oracle.exactly(named[1](values))


@given(numbers, numbers)
def test_means_and_sums_of_tuples_are_pythons(lefts, rights):
    values = list(zip(lefts, rights, strict=False))
    totals = tuple(map(sum, zip(*values, strict=True)))
    assert oracle.exactly(state_of("sum", values)) == oracle.exactly(totals)
    assert oracle.exactly(state_of("mean", values)) == oracle.exactly((totals, len(values)))
    assert oracle.exactly(state_of("mean", lefts)) == oracle.exactly((sum(lefts), len(lefts)))


@given(numbers)
def test_adding_two_at_a_time_is_pythons(values):
    grouped = table_of([("k", value) for value in values]).grouped(lambda hashes: hashes)
    if totals := vectorized(Reduction(TwoAtATime(operator.add)).kernel, grouped):
        assert oracle.exactly(totals.tolist()) == oracle.exactly([reduce(operator.add, values)])
    else:
        assert set(map(type, values)) != {float}


def test_tuples_that_are_added_two_at_a_time_are_concatenated(ring):
    pairs = ring.range(3).map(lambda number: ("k", (number,)))
    assert pairs.reduce_by_key(operator.add).collect() == [("k", (0, 1, 2))]


def state_of(name, values):
    grouped = table_of([("k", value) for value in values]).grouped(lambda hashes: hashes)
    (state,) = folded(aggregator(name), grouped).values.tolist()
    return state
