"""Comparing values that may be or hold NaN.

NaN is neither less nor greater than anything, so Python's `max` and `sorted` give it whatever place the
order of their input leads to. Here it has one place, and all else compares as in Python.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import date
from functools import total_ordering
from itertools import chain
from numbers import Number
from operator import ne
from typing import Any

_NEVER_NAN = frozenset({int, str, bytes, bool, type(None)})
_NUMBERS = _NEVER_NAN | {float}


@total_ordering
class _End:
    """Comes after everything else, or before."""

    def __init__(self, is_last: bool) -> None:
        self._is_last = is_last

    def __gt__(self, other: object) -> bool:
        return self._is_last and other is not self


_FIRST, _LAST = _End(is_last=False), _End(is_last=True)


def _is_nan(value: Any) -> bool:
    """Also a Decimal's and numpy's, and NaT."""
    return (isinstance(value, Number | date) or type(value).__name__ == "datetime64") and bool(value != value)


def has_nan(values: Sequence[Any]) -> bool:
    kinds = set(map(type, values))
    if kinds <= _NUMBERS:
        return float in kinds and any(map(ne, values, values))
    if kinds == {tuple}:
        return has_nan(list(chain.from_iterable(values)))
    return any(has_nan(value) if isinstance(value, tuple | list) else _is_nan(value) for value in values)


def rank(value: Any, nan: _End = _LAST) -> Any:
    """A sort key in which NaN comes last."""
    if type(value) in _NUMBERS:
        return value if value == value else nan
    if isinstance(value, tuple | list):
        if _NEVER_NAN.issuperset(map(type, value)) or type(value).__lt__ not in (tuple.__lt__, list.__lt__):
            return value
        fields = [rank(field, nan) for field in value]
        return tuple(fields) if isinstance(value, tuple) else fields
    return nan if _is_nan(value) else value


def check_comparable(chosen: Any, values: Iterable[Any]) -> Any:
    """Among sets and other partial orders, which value is chosen would depend on how they are grouped."""
    if type(chosen) not in _NUMBERS:
        with suppress(TypeError):  # A class may define `<` alone.
            for value in values:
                if not (value <= chosen or value >= chosen):
                    raise ValueError(
                        f"neither of {chosen!r:.100} and {value!r:.100} is the greater, so they have no "
                        "maximum or minimum; yield (number, value), with a number that orders them"
                    )
    return chosen


def greatest(values: Sequence[Any]) -> Any:
    """NaN if there is one, as for a sum."""
    return max(values, key=rank) if has_nan(values) else check_comparable(max(values), values)


def least(values: Sequence[Any]) -> Any:
    """NaN if there is one, as for a sum."""
    if has_nan(values):
        return min(values, key=lambda value: rank(value, _FIRST))
    return check_comparable(min(values), values)


def sorted_by(key: Callable[[Any], Any], values: Sequence[Any]) -> list[Any]:
    """As `sorted`, with NaN after all else."""
    keys = list(map(key, values))
    if has_nan(keys):
        keys = list(map(rank, keys))
    return list(map(values.__getitem__, sorted(range(len(keys)), key=keys.__getitem__)))
