"""Ranges are even, and sorted one by one they are a stable total order."""

from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ringmr.data.columns.building import column_of, column_of_keys
from ringmr.data.columns.pairs import PairColumns
from ringmr.data.encoding import frames
from ringmr.data.encoding.frames import Columns
from ringmr.operators.exchange.sorting import Sample, boundaries, cut_into_ranges, sort_columns
from support import oracle
from support.tables import Cramped


@settings(max_examples=300)
@given(oracle.key_lists, st.integers(1, 5), st.sampled_from([0, 1000]))
def test_ranges_sorted_one_by_one_are_a_stable_total_order(tmp_path, keys, ranges, looks):
    pairs = [(key, at) for at, key in enumerate(keys * 2)]
    chunks = [
        PairColumns(column_of_keys([k for k, _ in part]), column_of([v for _, v in part]))
        for at in range(0, len(pairs), 9)
        if (part := pairs[at : at + 9])
    ]
    samples = [Sample() for _ in chunks]
    for sample, chunk in zip(samples, chunks, strict=True):
        sample.add(chunk.keys)
    bounds = boundaries(
        [(origin, sample.stride, sample.keys) for origin, sample in enumerate(samples)], ranges
    )
    received = [[] for _ in range(ranges)]
    for origin, chunk in enumerate(chunks):
        for slot, part in cut_into_ranges(chunk, bounds, origin):
            received[slot] += [PairColumns.decode(frame) for frame, _ in frames.encode_bounded(part)]
    found = [
        v
        for parts in received
        for columns in sort_columns(parts, Cramped(tmp_path, looks))
        for v in columns.values.tolist()
    ]
    assert found == [at for _, at in oracle.in_key_order(pairs)]


@pytest.mark.parametrize("kind", ["random", "sorted", "one key", "mostly one key"])
def test_ranges_are_even_whatever_the_input(kind):
    random = Random(1)
    make = {"random": lambda at: random.random(), "sorted": lambda at: at, "one key": lambda at: "k"}
    keys = list(map(make.get(kind, lambda at: 0 if at % 10 else at), range(64_000)))
    chunks = [keys[at : at + 2000] for at in range(0, len(keys), 2000)]
    samples = [Sample() for _ in chunks]
    for sample, chunk in zip(samples, chunks, strict=True):
        sample.add(column_of(chunk))
    bounds = boundaries([(origin, sample.stride, sample.keys) for origin, sample in enumerate(samples)], 8)
    sizes = [0] * 8
    for origin, chunk in enumerate(chunks):
        for slot, part in cut_into_ranges(PairColumns.of(Columns(chunk, chunk)), bounds, origin):
            sizes[slot] += len(part)
    assert max(sizes) <= 1.3 * 8000
