"""A `reduce_by_key` that only puts containers together gives what its function gives."""

import operator
import os
import random
from collections import Counter, defaultdict
from functools import reduce

import pytest

from ringmr.operators.compiled.combiners import containers_merged_by


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (operator.add, (list, Counter)),
        (lambda a, b: a + b, (list, Counter)),
        (lambda a, b: a | b, (set, dict)),
        (lambda a, b: a.union(b), (set,)),
        (set.union, (set,)),
        (lambda a, b: b + a, ()),
        (lambda a, b: a + a, ()),
        (lambda a, b: a & b, ()),
        (lambda a, b: (a + b)[:3], ()),
        (lambda a, b: (a + b, a)[1], ()),
    ],
)
def test_what_a_function_merges(function, expected):
    assert containers_merged_by(function) == expected


VALUES = {
    "lists": (lambda words: words[1:], operator.add),
    "displays": (lambda words: [words[-1], len(words)], lambda a, b: a + b),
    "sets": (lambda words: set(words[1:]), lambda a, b: a | b),
    "one each": (lambda words: {len(words[-1])}, set.union),
    "dicts": (lambda words: {words[-1]: len(words)}, operator.or_),
    "counters": (lambda words: Counter(words[1:]), operator.add),
    "counters by maximum": (lambda words: Counter(words[1:]), operator.or_),
    "backwards": (lambda words: words[2:3], lambda a, b: b + a),
    "interpreted lists": (lambda words: [hash(len(words))], operator.add),
    "interpreted sets": (lambda words: {words[-1]} if hash(len(words)) % 9 else frozenset("x"), operator.or_),
}
QUICK = "displays", "counters", "interpreted lists"


@pytest.fixture(scope="module")
def lines(tmp_path_factory):
    """Large enough to be compiled."""
    chance, path = random.Random(0), tmp_path_factory.mktemp("merged") / "in.txt"
    words = ["a", "é", "bb", "long" * 60, "x" * 500]
    found = [
        [f"k{chance.randrange(3000)}", *chance.choices(words, k=chance.randrange(4))] for _ in range(12_000)
    ]
    path.write_text("".join(" ".join(each) + "\n" for each in found))
    os.utime(path, (0, 0))
    return path, found


def exactly(value):
    return type(value), value if isinstance(value, set | frozenset) else repr(value)


@pytest.mark.parametrize("key_length", [2, pytest.param(5, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "kind", [each if each in QUICK else pytest.param(each, marks=pytest.mark.slow) for each in VALUES]
)
def test_merged_containers(ring, lines, kind, key_length):
    (path, records), (make, merge), groups = lines, VALUES[kind], defaultdict(list)
    for words in records:
        groups[words[0][:key_length]].append(make(words))
    pairs = ring.dataset(path).map(str.split).map(lambda words: (words[0][:key_length], make(words)))
    found = {key: exactly(value) for key, value in pairs.reduce_by_key(merge).collect()}
    is_same = found == {key: exactly(reduce(merge, values)) for key, values in groups.items()}
    assert is_same
