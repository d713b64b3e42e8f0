"""Grouping finds the keys that a dict finds, with and without spilling."""

from datetime import UTC, datetime
from random import Random
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ringmr.data.encoding.keys import canonical_keys
from ringmr.operators.exchange import key_column
from ringmr.operators.exchange.grouping import InMemory, ValuesOnDisk, group
from ringmr.operators.exchange.key_column import KeyColumn
from ringmr.operators.exchange.sorting import sorted_values
from ringmr.operators.exchange.table import PairTable
from ringmr.operators.flow.descending import inverted
from support import oracle
from support.tables import Cramped, table_of


def regrouped(pairs, scratch, size):
    tables = [PairTable.decode(table_of(pairs[at : at + size]).encode()) for at in range(0, len(pairs), size)]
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
    monkeypatch.setattr(key_column, "hashed", lambda words: words[:, 0] & np.uint64(1))
    monkeypatch.setattr(key_column, "checksum", lambda data: 0)
    pairs = [(key, at) for at, key in enumerate(keys * 2)]
    assert oracle.by_key(regrouped(pairs, Cramped(tmp_path, looks), 7)) == oracle.by_key(
        oracle.grouped(pairs)
    )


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


def test_keys_come_in_one_order_whether_or_not_they_spill(tmp_path):
    pairs = [(number % 200, number) for number in range(600)]
    spilled = regrouped(pairs[::-1], Cramped(tmp_path, 3), 50)
    assert [key for key, _ in spilled] == [key for key, _ in regrouped(pairs, Cramped(tmp_path, 1000), 50)]
