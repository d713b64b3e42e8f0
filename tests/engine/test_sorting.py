"""Ranges are even, and sorted one by one they are a stable total order."""

from random import Random

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ringmr.data.columns import nested
from ringmr.data.columns.building import column_of, column_of_keys
from ringmr.data.encoding import frames
from ringmr.data.encoding.frames import Columns
from ringmr.operators.exchange.arrow_batch import ArrowBatch
from ringmr.operators.exchange.batches import PairBatch
from ringmr.operators.exchange.ordering import in_order
from ringmr.operators.exchange.partitioning import Sample, boundaries, divided
from ringmr.operators.exchange.sorting import sort_batches
from ringmr.operators.flow.descending import inverted
from support import oracle
from support.tables import Cramped


@settings(max_examples=300)
@given(oracle.key_lists, st.integers(1, 5), st.sampled_from([0, 1000]))
def test_ranges_sorted_one_by_one_are_a_stable_total_order(tmp_path, keys, ranges, looks):
    pairs = [(key, at) for at, key in enumerate(keys * 2)]
    chunks = [
        PairBatch(column_of_keys([k for k, _ in part]), column_of([v for _, v in part]))
        for at in range(0, len(pairs), 9)
        if (part := pairs[at : at + 9])
    ]
    samples = [Sample() for _ in chunks]
    for sample, chunk in zip(samples, chunks, strict=True):
        sample.add(chunk)
    bounds = boundaries(
        [(origin, sample.stride, sample.keys) for origin, sample in enumerate(samples)], ranges
    )
    received = [[] for _ in range(ranges)]
    for origin, chunk in enumerate(chunks):
        for slot, part in divided(chunk, chunk.ranges(bounds, origin)):
            received[slot] += [PairBatch.decode(frame) for frame, _ in frames.encode_bounded(part)]
    found = [
        v
        for parts in received
        for columns in sort_batches(PairBatch, parts, Cramped(tmp_path, looks))
        for v in columns.values.tolist()
    ]
    assert found == [at for _, at in oracle.in_key_order(pairs)]


@pytest.mark.parametrize("kind", ["random", "sorted", "one key", "mostly one key"])
def test_ranges_are_even_whatever_the_input(kind):
    random = Random(1)
    make = {"random": lambda at: random.random(), "sorted": lambda at: at, "one key": lambda at: "k"}
    keys = list(map(make.get(kind, lambda at: 0 if at % 10 else at), range(64_000)))
    chunks = [PairBatch.of(Columns(some := keys[at : at + 2000], some)) for at in range(0, len(keys), 2000)]
    samples = [Sample() for _ in chunks]
    for sample, chunk in zip(samples, chunks, strict=True):
        sample.add(chunk)
    bounds = boundaries([(origin, sample.stride, sample.keys) for origin, sample in enumerate(samples)], 8)
    sizes = [0] * 8
    for origin, chunk in enumerate(chunks):
        for slot, part in divided(chunk, chunk.ranges(bounds, origin)):
            sizes[slot] += len(part)
    assert max(sizes) <= 1.3 * 8000


@settings(max_examples=100)
@given(
    st.lists(st.sampled_from([b"", b"\0", b"a", b"a\0", b"a\0\0", b"b" * 300, b"\xff"])), st.integers(1, 40)
)
def test_arrow_ranges_follow_one_another_in_stable_order(keys, ranges):
    table = pa.table({"at": range(len(keys)), "key": pa.array(keys, pa.binary())})
    chunks = [ArrowBatch(table.slice(at, 3)) for at in range(0, len(keys), 3)]
    samples = [Sample() for _ in chunks]
    for sample, chunk in zip(samples, chunks, strict=True):
        sample.add(chunk)
    bounds = boundaries([(origin, each.stride, each.keys) for origin, each in enumerate(samples)], ranges)
    received = [[] for _ in range(ranges)]
    for origin, chunk in enumerate(chunks):
        for slot, part in divided(chunk, chunk.ranges(bounds, origin)):
            received[slot] += part.table["at"].to_pylist()
    found = [at for some in received for at in sorted(some, key=keys.__getitem__)]
    assert found == sorted(range(len(keys)), key=keys.__getitem__)


@pytest.mark.parametrize("kind", [PairBatch, ArrowBatch])
@pytest.mark.parametrize(("runs", "distinct"), [(3, 5), (3, 100_000), (40, 50)])
def test_runs_of_many_frames_merge_stably(kind, runs, distinct, tmp_path):
    """Some values fill a frame by themselves, and 40 runs take two passes."""
    random = Random(runs)
    keys = [b"%d" % random.randrange(distinct) for _ in range(2400)]
    values = [f"{at:<{random.choice([300] * 200 + [80_000])}}" for at in range(len(keys))]
    is_arrow, step = kind is ArrowBatch, len(keys) // runs
    whole = (
        ArrowBatch(pa.table({"v": values, "k": keys})) if is_arrow else PairBatch.of(Columns(keys, values))
    )
    batches = [whole.part(at, at + step) for at in range(0, len(keys), step)]
    found = kind.joined(list(sort_batches(kind, batches, Cramped(tmp_path, 0))))
    expected = [values[at] for at in sorted(range(len(keys)), key=keys.__getitem__)]
    assert (found.table["v"].to_pylist() if is_arrow else found.values.tolist()) == expected


_FIELDS = [
    [0, 1, -1, 5, 2**62, -(2**63), 2**63 - 1],
    [0.0, -0.0, 1.5, -1.5, 5e-324, float("inf"), -float("inf"), float("nan"), -float("nan")],
    ["", "a", "ab", "é", "\U0001f600", "a" * 8, "a" * 9, "a" * 8 + "b", "x" * 200, "x" * 200 + "y"],
    ["", "a", "https://example.org/a", "https://example.org/b"],
    [b"", b"\0", b"a", b"a\0", b"a" * 8, b"a" * 9, b"\xff"],
    [1, 1.0, 2.5, True, 2**70, 2**70 + 1],
    [None, 1, "a"],
    [(1, "a"), (1, "b"), (0, "z")],
    [(), (1,), (1, 2)],
    range(-(10**18), 10**18, 10**14 + 1),
]


@pytest.mark.parametrize("seed", range(80))
def test_many_keys_of_several_fields_sort_as_in_python(seed):
    random = Random(seed)
    fields = random.choices(_FIELDS, k=random.randint(1, 3))
    rows = [tuple(map(random.choice, fields)) for _ in range(random.choice([130, 500]))]
    keys = [row[0] for row in rows] if len(fields) == 1 else rows
    if seed % 5 == 0:
        keys = list(map(inverted, keys))
    column = nested.joined([column_of_keys(keys[:7]), column_of_keys(keys[7:])])
    expected = [at for _, at in oracle.in_key_order([(key, at) for at, key in enumerate(keys)])]
    assert in_order(column).tolist() == expected
