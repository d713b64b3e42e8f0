"""The columnar paths give what a plain loop gives, with and without spilling."""

from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ringmr.compute.reducing.aggregators import aggregator
from ringmr.compute.shuffle import key_column, spill
from ringmr.compute.shuffle.collectors import Rows
from ringmr.compute.shuffle.combining import folded
from ringmr.compute.shuffle.grouping import InMemory, ValuesOnDisk, group
from ringmr.compute.shuffle.key_column import KeyColumn
from ringmr.compute.shuffle.sorting import Sample, boundaries, cut_into_ranges, sort_columns, sorted_values
from ringmr.compute.shuffle.table import Table, column_of
from ringmr.encoding import frames
from ringmr.encoding.frames import Columns
from ringmr.encoding.keys import canonical_keys
from support import oracle


class Cramped(spill.Scratch):
    """Has room for so many looks at the memory between two spills."""

    def __init__(self, folder, looks):
        super().__init__(str(folder), 0)
        self.looks = self.left = looks

    def is_tight(self, needed=0):
        self.left -= 1
        return self.left < 0

    def note_spilled(self):
        self.left = self.looks


def table_of(pairs):
    return Table(KeyColumn.of([key for key, _ in pairs]), column_of([value for _, value in pairs]))


def regrouped(pairs, scratch, size):
    tables = [Table.decode(table_of(pairs[at : at + size]).encode()) for at in range(0, len(pairs), size)]
    found = []
    for part in group(tables, scratch):
        found += (
            zip(part.table.keys.tolist(), part.table.groups(), strict=True)
            if isinstance(part, InMemory)
            else [part]
        )
    return [(key, list(values)) for key, values in found]


@settings(max_examples=300)
@given(oracle.key_lists, st.integers(1, 50), st.sampled_from([1, 2, 1000]))
def test_grouping_finds_the_keys_that_python_finds_equal(tmp_path, keys, size, looks):
    pairs = [(key, at) for at, key in enumerate(keys * 2)]
    assert oracle.by_key(regrouped(pairs, Cramped(tmp_path, looks), size)) == oracle.by_key(
        oracle.grouped(pairs)
    )


@given(oracle.key_lists, st.sampled_from([2, 1000]))
def test_keys_whose_hashes_collide_stay_apart(tmp_path, monkeypatch, keys, looks):
    monkeypatch.setattr(key_column, "_mixed", lambda words: words & np.uint64(1))
    monkeypatch.setattr(key_column, "checksum", lambda data: 0)
    pairs = [(key, at) for at, key in enumerate(keys * 2)]
    assert oracle.by_key(regrouped(pairs, Cramped(tmp_path, looks), 7)) == oracle.by_key(
        oracle.grouped(pairs)
    )


@given(
    st.lists(
        st.lists(oracle.values, min_size=1) | st.lists(st.floats() | st.integers(), min_size=1), min_size=1
    )
)
def test_values_keep_their_types(tmp_path, batches):
    tables = [Table.decode(table_of([("k", value) for value in batch]).encode()) for batch in batches]
    (found,) = group(tables, Cramped(tmp_path, 1000))
    assert oracle.exactly(next(found.table.groups())) == oracle.exactly(
        [v for batch in batches for v in batch]
    )


@pytest.mark.parametrize("edge", [2**bits + step for bits in (7, 15, 31, 62) for step in (-1, 0, 1)])
def test_ints_survive_being_sent_narrow(edge):
    for values in ([0, edge] * 200, [-edge, 0] * 200):
        decoded = Table.decode(table_of([("k", value) for value in values]).encode())
        assert (decoded.values.tolist(), decoded.values.dtype) == (values, np.int64)


@given(
    st.lists(st.lists(st.sampled_from([1, 1, 1, 2, 1.0, 2.5, True, None, (1,), [1], ([],)]))),
    st.integers(1, 9),
)
def test_each_collecting_loop_keeps_values_as_they_are(batches, limit):
    rows = Rows()
    for batch in filter(None, batches):
        pairs = iter([("k", value) for value in batch])
        while rows.take(pairs, limit):
            pass
        columns = rows.drain()
        assert oracle.exactly(column_of(columns.values, columns.shared).tolist()) == oracle.exactly(batch)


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
    table = table_of([("k", value) for value in values])
    state = folded(aggregator(named[0]), table.grouped(table.keys.hashes)[0]).values.tolist()
    assert oracle.exactly(state) == oracle.exactly([named[1](values)])


def test_the_hash_that_decides_slots_never_changes():
    keys = ["", "ring", "a longer key than eight bytes", "x" * 200, 7, ("a", 1, None), 0.5]
    assert [int(KeyColumn.of([key]).hashes[0]) >> 32 for key in keys] == [
        0,
        2368352193,
        3682512888,
        3729163687,
        2283240006,
        4197193267,
        3061794285,
    ]


@settings(max_examples=300)
@given(oracle.key_lists, st.integers(1, 5), st.sampled_from([0, 1000]))
def test_ranges_sorted_one_by_one_are_a_stable_total_order(tmp_path, keys, ranges, looks):
    pairs = [(key, at) for at, key in enumerate(keys * 2)]
    chunks = [
        Columns(canonical_keys([k for k, _ in part]), [v for _, v in part])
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
            received[slot] += [frames.decode(frame) for frame, _ in frames.encode_bounded(part)]
    found = [
        v
        for parts in received
        for columns in sort_columns(parts, Cramped(tmp_path, looks))
        for v in columns.values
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
        sample.add(chunk)
    bounds = boundaries([(origin, sample.stride, sample.keys) for origin, sample in enumerate(samples)], 8)
    sizes = [0] * 8
    for origin, chunk in enumerate(chunks):
        for slot, part in cut_into_ranges(Columns(chunk, chunk), bounds, origin):
            sizes[slot] += len(part)
    assert max(sizes) <= 1.3 * 8000


def test_values_on_disk_are_a_sequence(tmp_path):
    expected = [str(number) * 50 for number in Random(2).choices(range(1000), k=30_000)]
    values = ValuesOnDisk(Cramped(tmp_path, 1))
    values.extend(expected[:100])
    values.extend(expected[100:])
    assert len(values) == len(expected)
    assert list(values) == list(values) == expected
    assert (values[0], values[100], values[-1], values[98:103]) == (
        expected[0],
        expected[100],
        expected[-1],
        expected[98:103],
    )
    assert list(sorted_values(values, len, Cramped(tmp_path, 1))) == sorted(expected, key=len)


def test_frames_stay_small_when_a_few_values_are_huge():
    values = [b"x" * (2_000_000 if at % 97 == 5 else 1) for at in range(1000)]
    encoded = [frame for frame, _ in frames.encode_bounded(Columns(list(range(1000)), values))]
    assert max(map(len, encoded)) <= 4 * frames.FRAME_BYTES
    assert [value for frame in encoded for value in frames.decode(frame).values] == values
