"""Values that are folded as they come, or kept without a copy, still count as they were when yielded."""

import functools
import heapq
import operator
import weakref
from collections import Counter, defaultdict, deque, namedtuple
from copy import deepcopy
from dataclasses import dataclass, field
from enum import Enum
from functools import reduce
from random import Random

import numpy as np
import pytest

from ringmr.data.encoding.collectors import Collector
from ringmr.data.encoding.values import FORMS, deep_copy, owns_its_parts, snapshot
from ringmr.errors import JobFailed
from ringmr.operators.exchange import running_totals
from ringmr.operators.exchange.running_totals import RunningTotals
from ringmr.operators.exchange.state import has_state
from ringmr.operators.exchange.stepping import Stepper
from ringmr.operators.flow.folding import Fold, as_values
from ringmr.operators.reducing.reduction import Reduction, TwoAtATime
from support import oracle
from support.tables import Cramped

Pair = namedtuple("Pair", "number inner")
Suit = Enum("Suit", "CLUBS")


@dataclass
class Box:
    inner: object


@dataclass(frozen=True, slots=True)
class SlottedBox:
    inner: object


class Plain:
    def __init__(self, inner):
        self.inner = inner

    def __repr__(self):
        return f"Plain({getattr(self, 'inner', None)!r})"


WRAPPERS = [
    lambda inner: [0, inner],
    lambda inner: (inner, Suit.CLUBS, (1, 2)),
    lambda inner: {"inner": inner},
    lambda inner: defaultdict(list, inner=inner),
    lambda inner: deque([inner]),
    lambda inner: {Plain(inner): 1},
    lambda inner: Counter([(Plain(inner), 1)]),
    lambda inner: Pair(1, inner),
    Box,
    SlottedBox,
    Plain,
]
# Each makes a value, and then changes it.
LEAVES = [
    (lambda n: [n], lambda each: each.append(-1)),
    (lambda n: {n}, set.clear),
    (lambda n: {"n": n}, dict.clear),
    (lambda n: Counter(n=n), lambda each: each.update("x")),
    (lambda n: np.full(2, n), lambda each: each.fill(-1)),
    (lambda n: bytearray([n % 256]), bytearray.clear),
    (Plain, lambda each: vars(each).clear()),
    (Box, lambda each: setattr(each, "inner", -1)),
]
KEYS = [0, 1, 1.0, True, "a", ("a", 1), ("a", 1.0), None, float("nan"), np.int64(0), (float("nan"),)]


def hostile_pairs(seed, count, seen):
    """It keeps some part of some values, or the pair, and changes that as soon as it can."""
    random = Random(seed)
    for number in range(count):
        make, change = random.choice(LEAVES)
        held = [make(number)]
        way = random.choice(["nothing", "leaf", "view", "attributes", "weakly", "pair"])
        kept = held[0] if way in ("leaf", "view", "pair") else None
        if way == "view" and isinstance(kept, np.ndarray):
            held[0] = kept[:]
        elif way == "attributes" and isinstance(held[0], Plain):
            kept, change = vars(held[0]), dict.clear
        elif way == "weakly" and not isinstance(held[0], list | dict | bytearray):
            kept = weakref.ref(held[0])
        for wrap in random.choices(WRAPPERS, k=random.choice([0, 0, 1, 2, 8])):
            held.append(wrap(held.pop()))
        key = float("nan") if random.random() < 0.05 else random.choice(KEYS)
        seen.append((key, repr(held[0])))
        if way == "pair":
            pair, kept = (key, [held.pop()]), None
            yield pair
            pair[1].clear()
        else:
            yield key, [held.pop()]
        if (kept := kept() if isinstance(kept, weakref.ref) else kept) is not None:
            change(kept)


def poured(reduction, runs, scratch):
    """What a task hands to its shuffle."""
    stepper = Stepper(rows := Collector())
    totals, drained = RunningTotals.of(reduction, stepper, scratch), []
    if totals is None:
        return [pair for pairs in runs for pair in pairs]
    for pairs in runs:
        drained += stepper.steps(totals.unfolded(pairs))
    drained += stepper.steps(totals.drain())
    stepper.close()
    return [pair for columns in [*drained, rows.drain()] for pair in zip(*columns, strict=True)]


def by_key(pairs):
    groups = {}
    for key, value in pairs:
        plain = key.item() if isinstance(key, np.generic) else key
        groups.setdefault(oracle.identity(plain), []).append(value)
    return groups


def folding(function):
    return Reduction(TwoAtATime(function), TwoAtATime(function))


@pytest.fixture
def eager(monkeypatch):
    """From the third pair on, and whatever the function returns."""
    monkeypatch.setattr(running_totals, "_PAIRS_BEFORE", 2)
    monkeypatch.setattr(running_totals, "_TOTALS_CHECKED", 0)
    monkeypatch.setattr(running_totals, "_STEP", 7)


@pytest.mark.parametrize("seed", range(12))
def test_a_folded_value_counts_as_it_was_when_yielded(eager, monkeypatch, tmp_path, seed):
    monkeypatch.setattr(running_totals, "_KEYS_MAX", 3 if seed % 4 == 3 else 100)
    seen, add = [], operator.iadd
    runs = (hostile_pairs(f"{seed} {run}", count, seen) for run, count in enumerate([1, 0, 140, 60]))
    if seed % 2:
        fold = Fold([], add, add)
        reduction, runs = Reduction(fold.reduce, fold.combine), (as_values(None, run) for run in runs)
    else:
        reduction = folding(add)
    pairs = poured(reduction, runs, Cramped(tmp_path, 0 if seed % 3 else 1000))
    found = {key: list(map(repr, reduction.reducer(key, values))) for key, values in by_key(pairs).items()}
    assert found == by_key(seen)
    assert seed % 4 == 3 or len(pairs) < len(seen) / 4


@pytest.mark.parametrize("seed", range(3))
def test_a_collected_value_counts_as_it_was_when_yielded(seed):
    seen, rows = [], Collector()
    rows.take(hostile_pairs(seed, 500, seen), 1000)
    assert [repr(value) for (value,) in rows.values] == [shown for _, shown in seen]


def test_the_fold_cannot_change_what_the_job_still_holds(eager, tmp_path):
    def drain_into(total, value):
        total.append(value.pop())
        return total

    shared = [7]
    pairs = poured(folding(drain_into), [(("k", shared) for _ in range(50))], Cramped(tmp_path, 1000))
    assert (shared, reduce(operator.add, by_key(pairs)[oracle.identity("k")])) == ([7], [7] * 50)


LATE_BUFFERS = {
    "global": "buffer = np.zeros(1)\ndef out(): return buffer",
    "default": "def out(buffer=np.zeros(1)): return buffer",
    "closure": "out = (lambda buffer: lambda: buffer)(np.zeros(1))",
    "made on first use": "b = None\ndef out():\n global b\n if b is None: b = np.zeros(1)\n return b",
    "function's attribute": "def out():\n if not hasattr(out, 'b'): out.b = np.zeros(1)\n return out.b",
    "class's attribute": "class Pool:\n _b = np.zeros(1)\ndef out(): return Pool._b",
    "cache": "import functools\nout = functools.cache(lambda: np.zeros(1))",
    "bound method": "import functools\nout = functools.partial({0: np.zeros(1)}.get, 0)",
}
HOLDERS = [
    (lambda inner: (inner,), lambda outer: outer[0]),
    (lambda inner: [[inner]], lambda outer: outer[0][0]),
    (lambda inner: {"sum": inner}, lambda outer: outer["sum"]),
    (Box, lambda outer: outer.inner),
]


@pytest.fixture(autouse=True)
def as_in_a_new_worker():
    FORMS.clear()


def sums_of(add, wrap, unwrap, tmp_path):
    given = ((n % 3, wrap(np.full(1, 1.0 + n % 3))) for n in range(900))
    totals = Counter()
    for key, value in poured(folding(add), [given], Cramped(tmp_path, 1 << 30)):
        totals[key] += unwrap(value)[0]
    return totals


@pytest.mark.parametrize("source", LATE_BUFFERS.values(), ids=LATE_BUFFERS)
def test_a_buffer_that_is_first_reused_late_mixes_up_no_keys(eager, tmp_path, source):
    exec(source, names := {"__name__": "job", "np": np})
    out = names["out"]
    for wrap, unwrap in HOLDERS:

        def add(one, other, wrap=wrap, unwrap=unwrap):
            return wrap(np.add(unwrap(one), unwrap(other), out=out() if unwrap(one) > 100 else None))

        assert sums_of(add, wrap, unwrap, tmp_path) == {0: 300, 1: 600, 2: 900}


def test_a_buffer_of_a_values_own_class_mixes_up_no_keys(eager, tmp_path):
    class Vector(Plain):
        buffer = np.zeros(1)

        def __add__(self, other):
            return Vector(np.add(self.inner, other.inner, out=self.buffer if self.inner > 100 else None))

    assert sums_of(operator.add, Vector, lambda each: each.inner, tmp_path) == {0: 300, 1: 600, 2: 900}


def test_ordinary_combiners_have_no_state():
    @dataclass
    class Totals:
        count: int = 0
        seen: set = field(default_factory=set)

        def __add__(self, other):
            self.count += other.count
            return Totals(self.count, self.seen | other.seen)

    limit = 10
    ordinary = [
        *(operator.add, max, set.union, np.maximum, Counter.__add__, Totals, Pair, Box, _extended),
        lambda a, b: Totals(a.count + b.count),
        lambda a, b: heapq.nlargest(limit, a + b, key=operator.itemgetter(1)),
        lambda a, b: (np.sum([a[0], b[0]], axis=0), Counter(a[1]) + b[1]),
        functools.partial(max, key=len),
    ]
    assert [each for each in ordinary if has_state(each)] == []


@pytest.mark.parametrize("wrap", [lambda buffer: buffer, lambda buffer: (buffer,)])
def test_a_function_that_returns_its_own_buffer_mixes_up_no_keys(tmp_path, wrap):
    buffer = np.zeros(1)

    def add(one, other):
        return wrap(np.add(np.sum(one), np.sum(other), out=buffer))

    given = ((n % 3, wrap(np.full(1, n % 3))) for n in range(3000))
    totals = Counter()
    for key, value in poured(folding(add), [given], Cramped(tmp_path, 1000)):
        totals[key] += np.sum(value)
    assert totals == {0: 0, 1: 1000, 2: 2000}


def test_a_value_that_nothing_else_holds_is_not_copied():
    made, rows = [], Collector()

    def new(number):
        made.append(id(value := Plain([np.zeros(1), {number}])))
        return number, value

    rows.take(map(new, range(20)), 20)
    assert list(map(id, rows.values))[1:] == made[1:]


@pytest.mark.parametrize("wrap", [Pair._make, lambda fields: Box(Pair(*fields)), SlottedBox, Counter, set])
def test_common_values_are_copied_without_deepcopy(monkeypatch, wrap):
    monkeypatch.setattr("ringmr.data.encoding.values.deepcopy", None)
    value = wrap((np.float64(1), (2, Suit.CLUBS)))
    assert snapshot(value) == value


def test_copies_keep_what_deepcopy_keeps():
    for value in ([[0]] * 2, Plain([[0]] * 2)):
        assert not owns_its_parts(value)
        one, other = getattr(copy := deep_copy(value), "inner", copy)
        assert one is other
    one, other = snapshot(Plain([[0]] * 2)).inner
    assert one is other
    cycle = Box(Plain(None))
    cycle.inner.inner = cycle
    copy = snapshot(cycle)
    assert copy.inner.inner is copy is not cycle
    for wrap in WRAPPERS:
        value = wrap(frozenset([(1, 2)]))
        assert repr(snapshot(value)) == repr(deepcopy(value))


def test_folding_on_a_ring(ring):
    def add(total, more):
        if more[0] == refused:
            raise ValueError("no more")
        return total + more

    refused = -1
    numbers = ring.range(30_000).map(lambda n: (n % 3 if n % 2 else 0, [n]))
    job = numbers.reduce_by_key(lambda a, b: operator.iadd(a, b)).submit()
    expected = {key: [n for n in range(30_000) if (n % 3 if n % 2 else 0) == key] for key in range(3)}
    assert dict(job.result()) == expected

    states = numbers.aggregate_by_key({"all": []}, _extended, lambda a, b: _extended(a, b["all"]))
    assert dict(states.collect()) == {key: {"all": values} for key, values in expected.items()}

    refused = 2500
    with pytest.raises(JobFailed, match="no more") as caught:
        numbers.reduce_by_key(add).collect()
    assert "in add" in caught.value.traceback


def _extended(state, more):
    state["all"] += more
    return state
