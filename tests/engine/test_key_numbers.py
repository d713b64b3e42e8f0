"""A key's number stands for that very key, whatever the cache has held before."""

import random

import numpy as np
import pytest

from ringmr.data.columns.building import column_of
from ringmr.data.columns.ragged import Texts
from ringmr.operators.exchange import key_numbers
from ringmr.operators.exchange.key_column import KeyColumn, first_rows
from ringmr.operators.exchange.key_numbers import KeyNumbers
from ringmr.operators.exchange.tuple_keys import decode_tuples


def text(chance):
    """Many share their first words, and some are too long for the cache."""
    return "a" * chance.choice([0, 0, 0, 1, 7, 8, 8, 15, 16, 23, 70]) + chance.choice(["", "b", "é"])


def number(chance):
    return chance.choice([0, 1, -1, 97, 2**63 - 1, -(2**63)])


KINDS = {
    "texts": text,
    "ints": number,
    "tuples": lambda chance: (text(chance), number(chance), text(chance)[-1:]),
    "singles": lambda chance: (number(chance),),
    "mixed": lambda chance: chance.choice([1, 1.0, True, None, "", "1", (1,), 2.5]),
}


def as_given(chance, keys):
    if chance.random() < 0.3:
        return KeyColumn.of(keys)
    if isinstance(column := column_of(keys), Texts) and chance.random() < 0.5:
        return Texts.within(bytes(column.packed()).replace(b"\0", b"a"), column.starts, column.sizes - 1)
    return column


@pytest.mark.parametrize("words", [32, 1 << 12])
@pytest.mark.parametrize("kind", KINDS)
def test_numbers_stand_for_their_keys(monkeypatch, kind, words):
    monkeypatch.setattr(key_numbers, "_ROWS_MIN", 1)
    monkeypatch.setattr(key_numbers, "_CACHE_WORDS", words)
    numbers, spared = KeyNumbers(uses_cache=True), 0
    for seed in range(20):
        chance, given, found = random.Random(seed), [], []
        for _ in range(8):
            make = KINDS[kind] if chance.random() < 0.8 else chance.choice(list(KINDS.values()))
            given += (keys := [make(chance) for _ in range(chance.choice([1, 3, 60]))])
            found += numbers.add(as_given(chance, keys))[0].tolist()
        known = numbers.drain().tolist()
        assert [known[each] for each in found] == given
        assert repr(list(dict.fromkeys(known))) == repr(list(dict.fromkeys(given)))  # 1 is not 1.0 here.
        spared += len(given) - len(known)
    assert spared > 0


@pytest.mark.parametrize("width", [1, 2, 3, 6, 9])
def test_the_first_equal_row_is_found(width):
    words, seen = np.random.default_rng(width).integers(0, 3, (5000, width)).astype(np.uint64), {}
    assert first_rows(words).tolist() == [
        seen.setdefault(tuple(r), at) for at, r in enumerate(words.tolist())
    ]


@pytest.mark.parametrize(
    "odd", [True, 1.0, 1, 2**31, -(2**31), np.float64(1), np.int32(1), b"iiii", "g", None, [1], len], ids=repr
)
def test_a_column_of_numbers_keeps_each_type(odd):
    for usual in 105, -0.0:  # The first is the byte that marks an int.
        values = [usual, usual, odd, usual]
        assert [(type(each), each) for each in column_of(values).tolist()] == [(type(v), v) for v in values]


@pytest.mark.parametrize("seed", range(150))
def test_tuples_come_back_from_their_bytes(seed):
    chance = random.Random(seed)
    texts, ints = ["", "a", ",", "]", "1,2", "é["], [0, -1, 12, 2**40]
    fields = chance.choices([texts, ints], k=chance.randrange(1, 4))
    keys = [tuple(map(chance.choice, fields)) for _ in range(80)]
    odd = [
        None,
        7,
        "",
        "[1]",
        (),
        (1,),
        ("",),
        ("", ""),
        (1, 2, 3, 4),
        keys[0][::-1],
        (*keys[0], 1),
        keys[0][1:],
    ]
    odd += [(*keys[0][:-1], last) for last in (None, '"', 2**70, "1", 1)] + [(None, *keys[0][1:])]
    for _ in range(seed % 3):
        keys[chance.choice([0, 1, 40, -1])] = chance.choice(odd)
    column = KeyColumn.of(keys).as_column()
    assert repr(column.tolist()) == repr(keys)
    if not seed % 3:
        encoded = KeyColumn.of(keys)
        assert decode_tuples(encoded.data, encoded._bounds)
