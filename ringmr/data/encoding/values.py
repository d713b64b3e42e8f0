"""Values count as they were when yielded, so whatever could still change is copied."""

from collections import Counter, defaultdict
from copy import deepcopy
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from ringmr.errors import BadInput

ATOMS: frozenset[type] = frozenset(
    {str, int, float, bool, bytes, type(None), complex, Decimal, date, datetime, time, timedelta}
)
_all_atoms = ATOMS.issuperset
_DEPTH_MAX = 6  # Past this, deepcopy takes over, which copes with cycles.


def snapshot(value: Any, depth: int = 0) -> Any:
    kind: Any = type(value)
    if kind is tuple:
        if _all_atoms(map(type, value)):
            return value
    elif kind is dict:
        if _all_atoms(map(type, value.values())):
            return value.copy()
    elif kind is list or kind is set:
        if _all_atoms(map(type, value)):
            return value.copy()
    elif kind in ATOMS:
        return value
    elif kind is Counter:
        if _all_atoms(map(type, value.values())) and not vars(value):
            dict.update(copy := dict.__new__(kind), value)  # Its own `copy` is written in Python.
            return copy
    elif kind is defaultdict:
        if _all_atoms(map(type, value.values())):
            return value.copy()
    elif kind.__name__ == "ndarray" and kind.__module__ == "numpy" and not value.dtype.hasobject:
        return value.copy("K")
    try:
        return _copy_tree(value, depth)
    except _TooDeep:
        if depth:
            raise
        return _deepcopy(value)


class _TooDeep(Exception):
    pass


def _copy_tree(value: Any, depth: int) -> Any:
    kind = type(value)
    if depth == _DEPTH_MAX:
        raise _TooDeep
    if kind is dict:
        return {k: v if type(v) in ATOMS else snapshot(v, depth + 1) for k, v in value.items()}
    if kind is list or kind is tuple:
        return kind([v if type(v) in ATOMS else snapshot(v, depth + 1) for v in value])
    return _deepcopy(value)


def _deepcopy(value: Any) -> Any:
    try:
        return deepcopy(value)
    except TypeError as error:
        raise BadInput(f"the value {value!r:.100} cannot be stored: {error}") from None
