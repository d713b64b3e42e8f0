"""A plain sequential loop that says what a job's answer is. It shares no code with ringmr."""

from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from functools import cmp_to_key

from hypothesis import strategies as st

_ZONES = [None, UTC, timezone(timedelta(hours=2))]
_TRICKY_KEYS = [
    *(None, True, False, 0, 1, 1.0, -0.0, 0.5, Decimal("0.5"), Decimal("1.00"), Decimal("NaN")),
    *(2**63, -(2**63), 2**64, float(2**64), 10**400, float("inf"), Decimal("Infinity")),
    *("", "1", "a", "a\0", "\0", "a\n", "\xff", "null", "[1]", "\ud800", "é", "🜂", b"", b"a", b"\xff"),
    *("x" * 7, "x" * 8, "x" * 9, "x" * 96, "x" * 97, "x" * 200 + "a", "x" * 200 + "b"),
    date(2020, 1, 1),
    *(datetime(2020, 1, 1, hour, tzinfo=zone) for hour in (0, 2) for zone in _ZONES),
]
_atoms = st.sampled_from(_TRICKY_KEYS) | st.integers(-3, 3) | st.floats() | st.text("ab\0é", max_size=10)
keys = st.recursive(_atoms, lambda inner: st.lists(inner, max_size=3).map(tuple), max_leaves=4)
values = st.recursive(
    _atoms | st.builds(bytearray, st.binary(max_size=2)) | st.frozensets(st.integers(0, 3)),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.lists(inner, max_size=3).map(tuple)
        | st.dictionaries(st.integers(0, 3), inner, max_size=2)
    ),
    max_leaves=4,
)
# Lists whose keys are all of one plain type take the fast paths.
key_lists = st.one_of(
    st.lists(kind, max_size=40)
    for kind in (
        keys,
        st.text("abé", max_size=12),
        st.text("ab", max_size=3).map(("x" * 94).__add__),
        st.integers(-3, 3) | st.integers(2**63 - 2, 2**63 + 1),
        st.floats() | st.integers(-2, 2) | st.integers(2**53, 2**53 + 2),
        st.tuples(st.text("ab", max_size=2), st.integers(0, 2) | st.none()),
        st.text("ab", max_size=3).map(("x" * 254).__add__),
        st.floats(),
        st.binary(max_size=2),
        st.tuples(st.sampled_from([date(2024, 1, 1), date.max]), st.booleans() | st.integers(0, 1)),
        st.sampled_from([0.5, Decimal("0.5"), 0.1, Decimal("0.1"), 2.0, 2, -1e-20, 1e22, 10**22]),
        st.tuples(st.integers(0, 1), st.sampled_from([0.0, -0.0, 0.5, 1.0, 1e300, float("nan")])),
    )
)


def identity(key):
    """Equal for keys that are one key."""
    if isinstance(key, tuple):
        return tuple(map(identity, key))
    return (identity, "NaN") if key != key else key


def exactly(value):
    """Equal only for values of the same types throughout."""
    if isinstance(value, list | tuple):
        return type(value), [exactly(item) for item in value]
    if isinstance(value, dict):
        return dict, [(exactly(key), exactly(item)) for key, item in value.items()]
    if value != value:
        return "NaN"
    return type(value), repr(value) if isinstance(value, float | Decimal | datetime) else value


def grouped(pairs):
    groups = {}
    for key, value in pairs:
        groups.setdefault(identity(key), (key, []))[1].append(value)
    return list(groups.values())


def by_key(pairs):
    found = {identity(key): exactly((key, value)) for key, value in pairs}
    assert len(found) == len(pairs), "a key occurs twice"
    return found


def _kind(key):
    if isinstance(key, datetime):
        return 6 if key.tzinfo is None else 7
    if isinstance(key, int | float | Decimal):
        return 1 if key == key else 2
    return {type(None): 0, str: 3, bytes: 4, date: 5, tuple: 8}[type(key)]


def _compare(left, right):
    if _kind(left) != _kind(right) or _kind(left) in (0, 2):
        return _kind(left) - _kind(right)
    if isinstance(left, tuple):
        return next(filter(None, map(_compare, left, right)), len(left) - len(right))
    return (left > right) - (left < right)


def in_key_order(pairs):
    return sorted(pairs, key=cmp_to_key(lambda left, right: _compare(left[0], right[0])))
