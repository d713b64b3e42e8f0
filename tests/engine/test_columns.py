"""Every kind of column gives back the values that it was made of."""

from collections import Counter, defaultdict, namedtuple
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import partial
from random import Random
from types import SimpleNamespace
from uuid import UUID

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ringmr.data.columns import nested
from ringmr.data.columns.building import column_of
from ringmr.data.columns.matrix import Matrix
from ringmr.data.columns.pairs import PairColumns, ResultColumns
from ringmr.data.columns.ragged import gather
from ringmr.data.encoding import frames
from ringmr.data.encoding.collectors import Collector
from ringmr.data.encoding.frames import Columns
from ringmr.data.encoding.text import json_lines
from ringmr.operators.exchange.grouping import group
from ringmr.operators.exchange.key_column import KeyColumn
from ringmr.operators.exchange.table import PairTable
from support import oracle
from support.tables import Cramped, table_of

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


def test_a_value_counts_as_it_was_when_it_came():
    def pairs():
        shared = {"seen": []}
        for number in range(4):
            shared["seen"].append(number if number != 2 else Fraction(2))  # Which cannot be a row's pickle.
            yield "k", shared

    assert table_of(pairs()).values.tolist() == [{"seen": list(range(n))} for n in range(1, 5)]


@given(st.lists(batches, min_size=1))
def test_values_keep_their_types(tmp_path, batches):
    tables = [PairTable.decode(table_of([("k", value) for value in batch]).encode()) for batch in batches]
    (found,) = group(tables, Cramped(tmp_path, 1000))
    assert oracle.exactly(next(found.grouped.table().groups())) == oracle.exactly(
        [v for batch in batches for v in batch]
    )


@pytest.mark.parametrize("edge", [2**bits + step for bits in (7, 15, 31, 62) for step in (-1, 0, 1)])
def test_ints_survive_being_sent_narrow(edge):
    for values in ([0, edge] * 200, [-edge, 0] * 200):
        decoded = PairTable.decode(table_of([("k", value) for value in values]).encode())
        assert (decoded.values.tolist(), decoded.values.array.dtype) == (values, np.int64)


@given(
    st.lists(st.lists(st.sampled_from(ASSORTED))),
    st.integers(1, 9),
    st.booleans(),
)
def test_each_collecting_loop_keeps_values_as_they_are(batches, limit, pickles):
    rows = Collector(pickles=pickles)
    for batch in filter(None, batches):
        pairs = iter([("k", value) for value in batch])
        while rows.take(pairs, limit):
            pass
        columns = rows.drain()
        assert oracle.exactly(column_of(columns.values, columns.shared).tolist()) == oracle.exactly(batch)


def test_records_share_the_names_of_their_fields():
    records = [{"identifier": at, "description": "x", "visit": Visit("a", [])} for at in range(100)]
    rows, pairs = Collector(pickles=True), iter([("k", record) for record in records])
    parts = [PairTable.of(rows.drain()) for size in (1, 4, 95) if rows.take(pairs, size)]
    table = PairTable.decode(PairTable.joined(parts).encode())
    assert table.values.tolist() == records
    assert table.encode().count(b"description") == 6  # Five before it is known, and the glossary's.


@pytest.mark.parametrize("make", [Counter, partial(defaultdict, int), lambda: np.zeros(2, int)])
def test_counters_and_arrays_count_as_they_were(make):
    def pairs(shared):
        for _ in range(3):
            shared[0] += 1
            yield "k", shared

    values = PairTable.decode(table_of(pairs(make())).encode()).values.tolist()
    assert [(type(value), value[0]) for value in values] == [(type(make()), n) for n in (1, 2, 3)]


@given(st.lists(st.sampled_from(ASSORTED), min_size=1, max_size=4), st.booleans())
def test_ending_a_take_early_loses_no_pair(kinds, pickles):
    values = [value for value in kinds for _ in range(50)]
    rows, pairs = Collector(pickles=pickles), (("k", value) for value in values)
    rows.is_full = True
    assert sum(iter(lambda: rows.take(pairs, 1000) == 1, False)) == len(values)
    assert oracle.exactly(PairTable.of(rows.drain()).values.tolist()) == oracle.exactly(values)


def test_decimals_that_are_not_finite_are_written_as_floats_are():
    assert json_lines(["a"], [[Decimal("NaN"), Decimal("-Infinity"), 1]]) == b'["a",[NaN,-Infinity,1]]\n'


def test_a_value_that_holds_itself_or_shares_a_part_keeps_that():
    looped, shared = Visit("a", []), SimpleNamespace(left=[])
    looped.clicks.append(looped)
    shared.right = shared.left
    (first,), (second,) = (
        PairTable.decode(table_of([("k", v)]).encode()).values.tolist() for v in (looped, shared)
    )
    assert first.clicks[0] is first
    assert second.left is second.right


def test_frames_stay_small_when_a_few_values_are_huge():
    values = [b"x" * (2_000_000 if at % 97 == 5 else 1) for at in range(1000)]
    encoded = [frame for frame, _ in frames.encode_bounded(Columns(list(range(1000)), values))]
    assert max(map(len, encoded)) <= 4 * frames.FRAME_BYTES
    assert [value for frame in encoded for value in frames.decode(frame).values] == values


@pytest.mark.parametrize("seed", range(40))
def test_gathering_is_slicing_and_joining(seed):
    random = Random(seed)
    data = random.randbytes(random.choice([1, 20, 5000]))
    longest = random.choice([1, 9, 60])
    starts = [
        random.randrange(len(data)) for _ in range(random.choice([1, 50, 20_000 * (seed % 8 == 0) + 2]))
    ]
    sizes = [random.randint(1, min(len(data) - at, random.choice([longest] * 20 + [3000]))) for at in starts]
    expected = b"".join(data[at : at + size] for at, size in zip(starts, sizes, strict=True))
    assert bytes(gather(data, np.array(starts), np.array(sizes))) == expected


def _column_with_its_values(random):
    count = random.randint(1, 30)
    draw = [partial(random.randint, -5, 1 << 40), random.random, partial(random.choice, ["", "é", "abc"])]
    draw.append(partial(random.choice, [None, 1, True, "a"]))
    match random.choice([list, set, dict, "lists", "arrays"]):
        case "lists":
            item = random.choice(draw)
            values = [[item() for _ in range(random.choice([0, 0, 1, 5]))] for _ in range(count)]
            items = column_of([*(each for value in values for each in value), item()])[:-1]
            return nested.Lists(items, np.array(list(map(len, values)))), values
        case "arrays":
            shape, dtype = random.choice([(3,), (2, 2)]), random.choice(["f4", "f8", "i2", "?"])
            values = [np.full(shape, random.randint(0, 9), dtype) for _ in range(count)]
            return Matrix.of(values), values
        case container:
            fields = [[each() for _ in range(count)] for each in random.choices(draw, k=2)]
            names = random.choice([("a", "b"), ("b", "a"), (1, 2), (True, 2)]) if container is dict else ()
            rows = zip(*fields, strict=True)
            values = [container(zip(names, row, strict=True) if names else row) for row in rows]
            return nested.Containers(container, list(map(column_of, fields)), names), values


@pytest.mark.parametrize("seed", range(150))
def test_columns_of_containers_and_arrays_keep_their_values(seed):
    def shown(values):
        return [sorted(map(repr, each)) if type(each) is set else repr(each) for each in values]

    random = Random(seed)
    parts = [_column_with_its_values(random) for _ in range(random.randint(1, 4))]
    column, expected = nested.joined([part for part, _ in parts]), [v for _, each in parts for v in each]
    for _ in range(2):
        rows = random.choices(range(len(expected)), k=random.randint(1, 9))
        expected = [expected[row] for row in rows] + expected[1:]
        column = nested.joined([column[np.array(rows)], column[1:]])
        for value in column.tolist():  # As a job may.
            value.fill(1) if isinstance(value, np.ndarray) else value.clear()
        assert column.sample_bytes() >= 0
        frame = ResultColumns(column, column).encode()
        assert shown(frames.decode(frame).values) == shown(expected)
        column = PairColumns.decode(PairColumns(column, column).encode()).values
        assert shown(column.tolist()) == shown(expected)


@pytest.mark.parametrize("seed", range(60))
def test_keys_have_the_same_bytes_as_columns_and_as_objects(seed):
    random = Random(seed)
    texts = ["", "a", "é\x7f\u2028/", "long" * 30, random.choice(['"', "\\", "\n", "\x1f", " ", " ", " "])]
    fields = random.choices([texts, texts, [0, -1, 10, 2**63 - 1], [0.5, 1.0]], [3, 3, 3, 1], k=seed % 3 + 1)
    keys = [tuple(map(random.choice, fields)) for _ in range(random.choice([2, 40]))]
    if seed % 6 == 0:
        keys = [key for (key,) in keys]
    found, expected = KeyColumn.of_column(column_of(keys)[1:]), KeyColumn.of(keys[1:])
    assert (found.data, found.hashes.tolist()) == (expected.data, expected.hashes.tolist())
    assert oracle.exactly(found.as_column().tolist()) == oracle.exactly(keys[1:])
