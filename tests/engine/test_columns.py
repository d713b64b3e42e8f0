"""The columnar paths give what a plain loop gives, with and without spilling."""

import operator
from collections import Counter, defaultdict, namedtuple
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import partial, reduce
from random import Random
from types import SimpleNamespace
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ringmr.compute.columns import nested
from ringmr.compute.columns.building import column_of, column_of_keys
from ringmr.compute.columns.pairs import PairColumns, ResultColumns
from ringmr.compute.flow.descending import inverted
from ringmr.compute.reducing.aggregators import aggregator
from ringmr.compute.reducing.reduction import Reduction, TwoAtATime
from ringmr.compute.shuffle import key_column, spill
from ringmr.compute.shuffle.collectors import Rows
from ringmr.compute.shuffle.combining import folded, vectorized
from ringmr.compute.shuffle.grouping import InMemory, ValuesOnDisk, group
from ringmr.compute.shuffle.key_column import KeyColumn
from ringmr.compute.shuffle.sorting import Sample, boundaries, cut_into_ranges, sort_columns, sorted_values
from ringmr.compute.shuffle.table import Table
from ringmr.encoding import frames
from ringmr.encoding.frames import Columns
from ringmr.encoding.keys import canonical_keys
from ringmr.encoding.text import json_lines
from support import oracle

Point = namedtuple("Point", "x y")
Colour = Enum("Colour", "RED GREEN")


@dataclass
class Visit:
    page: str
    clicks: list


ASSORTED = [
    1,
    1,
    1,
    2,
    1 << 70,
    1.0,
    2.5,
    True,
    None,
    "a",
    "é\0",
    "\ud800",
    b"b",
    Decimal(1),
    {1},
    {"a": [1]},
]
ASSORTED += [(), (1,), (2.5,), (1, "a"), (None, "b"), [1], ([],), ["x" * 70_000], [Decimal(2)]]
ASSORTED += [
    Point(1, [2]),
    Visit("a", [Point(0, 0)]),
    Colour.RED,
    {"x": 1, "y": date(2024, 2, 29)},
    {"x": 2, "y": 3},
]
ASSORTED += [datetime(2024, 1, 1, tzinfo=UTC, fold=1), Fraction(1, 3), frozenset([UUID(int=5)]), int]
# Each kind of column, and mixtures.
batches = st.one_of(
    st.lists(kind, min_size=1, max_size=12)
    for kind in (
        oracle.values,
        st.sampled_from(ASSORTED),
        st.floats(),
        st.integers(),
        st.text(max_size=40),
        st.tuples(st.integers(), st.text("aé"), st.floats() | st.none()),
        st.lists(st.integers() | st.text("ab")),
    )
)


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


def collected(pairs):
    rows = Rows(pickles=True)
    rows.take(iter(pairs), 1 << 30)
    return rows.drain()


def table_of(pairs):
    return Table.of(collected(pairs))


def regrouped(pairs, scratch, size):
    tables = [Table.decode(table_of(pairs[at : at + size]).encode()) for at in range(0, len(pairs), size)]
    found = []
    for part in group(tables, scratch):
        found += (
            zip(part.grouped.keys.tolist(), part.grouped.table().groups(), strict=True)
            if isinstance(part, InMemory)
            else [part]
        )
    return [(key, list(values)) for key, values in found]


@settings(max_examples=300)
@given(oracle.key_lists, st.integers(1, 50), st.sampled_from([1, 2, 1000]), st.sampled_from([0, 64]))
def test_grouping_finds_the_keys_that_python_finds_equal(tmp_path, monkeypatch, keys, size, looks, few):
    monkeypatch.setattr(key_column, "_FEW_ROWS", few)
    pairs = [(key, at) for at, key in enumerate(keys * 2)]
    assert oracle.by_key(regrouped(pairs, Cramped(tmp_path, looks), size)) == oracle.by_key(
        oracle.grouped(pairs)
    )


@given(oracle.key_lists, st.sampled_from([2, 1000]))
def test_keys_whose_hashes_collide_stay_apart(tmp_path, monkeypatch, keys, looks):
    monkeypatch.setattr(key_column, "_FEW_ROWS", 0)
    monkeypatch.setattr(key_column, "_hashed", lambda words: words[:, 0] & np.uint64(1))
    monkeypatch.setattr(key_column, "checksum", lambda data: 0)
    pairs = [(key, at) for at, key in enumerate(keys * 2)]
    assert oracle.by_key(regrouped(pairs, Cramped(tmp_path, looks), 7)) == oracle.by_key(
        oracle.grouped(pairs)
    )


@settings(max_examples=300)
@given(st.lists(batches, min_size=1, max_size=4), st.randoms())
def test_columns_keep_values_through_joining_choosing_and_encoding(batches, random):
    expected = [value for batch in batches for value in batch]
    column = nested.joined([table_of([("k", value) for value in batch]).values for batch in batches])
    for _ in range(2):
        rows = random.choices(range(len(expected)), k=random.randint(1, 9))
        expected = [expected[row] for row in rows] + expected[1:]
        column = nested.joined([column[np.array(rows)], column[1:]])
        pairs = PairColumns.decode(PairColumns(column, column).encode())
        assert oracle.exactly(pairs.values.tolist()) == oracle.exactly(expected)
        frame = ResultColumns(column, column).encode()
        assert oracle.exactly(frames.decode(frame).values) == oracle.exactly(expected)


@pytest.mark.parametrize("distinct", [50, 100_000])
def test_many_keys_of_every_length_are_grouped_as_a_dict_groups_them(tmp_path, distinct):
    random = Random(distinct)
    names = [str(at).rjust(int(random.paretovariate(1.2) * 4) % 400, "é") for at in range(distinct)]
    pairs = [(name, at) for at, name in enumerate(random.choices(names, k=150_000))]
    expected = {}
    for key, value in pairs:
        expected.setdefault(key, []).append(value)
    found = regrouped(pairs, Cramped(tmp_path, 1000), 40_000)
    assert (len(found), dict(found)) == (len(expected), expected)


def test_a_value_counts_as_it_was_when_it_came():
    def pairs():
        shared = {"seen": []}
        for number in range(4):
            shared["seen"].append(number if number != 2 else Fraction(2))  # Which cannot be a row's pickle.
            yield "k", shared

    assert table_of(pairs()).values.tolist() == [{"seen": list(range(n))} for n in range(1, 5)]


@given(st.lists(batches, min_size=1))
def test_values_keep_their_types(tmp_path, batches):
    tables = [Table.decode(table_of([("k", value) for value in batch]).encode()) for batch in batches]
    (found,) = group(tables, Cramped(tmp_path, 1000))
    assert oracle.exactly(next(found.grouped.table().groups())) == oracle.exactly(
        [v for batch in batches for v in batch]
    )


@pytest.mark.parametrize("edge", [2**bits + step for bits in (7, 15, 31, 62) for step in (-1, 0, 1)])
def test_ints_survive_being_sent_narrow(edge):
    for values in ([0, edge] * 200, [-edge, 0] * 200):
        decoded = Table.decode(table_of([("k", value) for value in values]).encode())
        assert (decoded.values.tolist(), decoded.values.array.dtype) == (values, np.int64)


@given(
    st.lists(st.lists(st.sampled_from(ASSORTED))),
    st.integers(1, 9),
    st.booleans(),
)
def test_each_collecting_loop_keeps_values_as_they_are(batches, limit, pickles):
    rows = Rows(pickles=pickles)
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


def test_records_share_the_names_of_their_fields():
    records = [{"identifier": at, "description": "x", "visit": Visit("a", [])} for at in range(100)]
    rows, pairs = Rows(pickles=True), iter([("k", record) for record in records])
    parts = [Table.of(rows.drain()) for size in (1, 4, 95) if rows.take(pairs, size)]
    table = Table.decode(Table.joined(parts).encode())
    assert table.values.tolist() == records
    assert table.encode().count(b"description") == 6  # Five before it is known, and the glossary's.


@pytest.mark.parametrize("make", [Counter, partial(defaultdict, int), lambda: np.zeros(2, int)])
def test_counters_and_arrays_count_as_they_were(make):
    def pairs(shared):
        for _ in range(3):
            shared[0] += 1
            yield "k", shared

    values = Table.decode(table_of(pairs(make())).encode()).values.tolist()
    assert [(type(value), value[0]) for value in values] == [(type(make()), n) for n in (1, 2, 3)]


@given(st.lists(st.sampled_from(ASSORTED), min_size=1, max_size=4), st.booleans())
def test_ending_a_take_early_loses_no_pair(kinds, pickles):
    values = [value for value in kinds for _ in range(50)]
    rows, pairs = Rows(pickles=pickles), (("k", value) for value in values)
    while rows.take(pairs, 1000, lambda: True):
        pass
    assert oracle.exactly(Table.of(rows.drain()).values.tolist()) == oracle.exactly(values)


def test_times_in_the_repeated_hour_are_one_key_as_in_python(tmp_path):
    times = [
        datetime(2021, 11, 7, 1, m, tzinfo=ZoneInfo("America/New_York"), fold=f)
        for f in (0, 1)
        for m in (9, 5)
    ]
    pairs = [(key, at) for at, key in enumerate([*times, times[0].astimezone(UTC)])]
    assert dict(regrouped(pairs, Cramped(tmp_path, 1000), 1)) == {
        times[0]: [0, 2],
        times[1]: [1, 3],
        pairs[4][0]: [4],
    }
    assert [key.fold for key in sorted(times, key=inverted)] == [
        key.fold for key in sorted(times, reverse=True)
    ]


def test_numpy_times_are_keys_whatever_their_unit():
    assert canonical_keys([np.datetime64("2024-01-01", "ns")]) == [datetime(2024, 1, 1)]


def test_decimals_that_json_lacks_are_null():
    assert json_lines(["a"], [[Decimal("NaN"), Decimal("-Infinity"), 1]]) == b'["a",[null,null,1]]\n'


def test_a_value_that_holds_itself_or_shares_a_part_keeps_that():
    looped, shared = Visit("a", []), SimpleNamespace(left=[])
    looped.clicks.append(looped)
    shared.right = shared.left
    (first,), (second,) = (
        Table.decode(table_of([("k", v)]).encode()).values.tolist() for v in (looped, shared)
    )
    assert first.clicks[0] is first
    assert second.left is second.right


def state_of(name, values):
    grouped = table_of([("k", value) for value in values]).grouped(lambda hashes: hashes)
    (state,) = folded(aggregator(name), grouped).values.tolist()
    return state


def test_the_hash_that_decides_slots_never_changes():
    keys = ["", "ring", "a longer key than eight bytes", "x" * 200, "x" * 300, 7, ("a", 1, None), 0.5]
    assert [int(KeyColumn.of([key]).hashes[0]) >> 32 for key in keys] == [
        0,
        518626893,
        3926725453,
        2609142458,
        886781414,
        2458872384,
        1072037227,
        3708040257,
    ]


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
