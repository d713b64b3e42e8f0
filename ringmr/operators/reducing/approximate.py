"""Whether two answers are the same but for float rounding and the order of a collection."""

import cmath
from collections import deque
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from decimal import Decimal
from numbers import Complex, Rational
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ringmr.data.encoding.values import ATOMS

_DOUBLE_TOLERANCE = 1e-9
_SINGLE_TOLERANCE = 1e-3
_UNORDERED_MAX = 300  # Longer collections are compared only by length, unless they are of numbers.


def alike(one: Any, other: Any, slack: float) -> bool:
    """`slack` is the difference between two floats that never counts. In doubt, they are alike."""
    if _is_number(one) and _is_number(other):
        if isinstance(one, Rational) and isinstance(other, Rational):
            return bool(one == other)
        single = isinstance(one, np.float32 | np.float16) or isinstance(other, np.float32 | np.float16)
        tolerance = _SINGLE_TOLERANCE if single else _DOUBLE_TOLERANCE
        close = cmath.isclose(complex(one), complex(other), rel_tol=tolerance, abs_tol=slack)
        return close or bool(one != one and other != other)
    if isinstance(one, str | bytes) and type(one) is type(other):
        return sorted(one) == sorted(other)  # It may be a set, joined.
    if _is_numeric_array(one) and _is_numeric_array(other):
        return _alike_numbers(one, other, slack)
    ones, others = _parts(one), _parts(other)
    if ones is not None and others is not None:
        return len(ones) == len(others) and _matched(ones, others, slack, isinstance(one, dict))
    if type(one) is type(other) and type(one) not in ATOMS:
        return True  # An object of the job's own may hold floats, and its `==` knows no rounding.
    return bool(one == other)


def _is_numeric_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "biuf"


def _alike_numbers(ones: NDArray[Any], others: NDArray[Any], slack: float) -> bool:
    single = any(each.dtype in (np.float16, np.float32) for each in (ones, others))
    tolerance = _SINGLE_TOLERANCE if single else _DOUBLE_TOLERANCE
    return ones.size == others.size and np.allclose(
        np.sort(ones, axis=None), np.sort(others, axis=None), tolerance, slack, equal_nan=True
    )


def _is_number(value: Any) -> bool:
    return isinstance(value, Complex | Decimal)


def _parts(value: Any) -> list[Any] | None:
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, np.ndarray):
        return list(value.flat)
    if isinstance(value, list | tuple | set | frozenset | deque):
        return list(value)
    if is_dataclass(value):
        return [getattr(value, each.name) for each in fields(value) if each.compare]
    return None


def _matched(ones: list[Any], others: list[Any], slack: float, by_key: bool) -> bool:
    if by_key and all(type(each) is tuple and len(each) == 2 for each in others):
        found = dict(others)
        return all(key in found and alike(value, found[key], slack) for key, value in ones)
    if len(ones) > _UNORDERED_MAX:
        numbers = {*map(type, ones), *map(type, others)} <= {int, float}
        return not numbers or _alike_numbers(np.array(ones, float), np.array(others, float), slack)
    for one in ones:
        at = next((at for at, other in enumerate(others) if alike(one, other, slack)), None)
        if at is None:
            return False
        del others[at]
    return True


def largest_float(value: Any) -> float:
    if isinstance(value, float | np.floating):
        return abs(float(value)) if cmath.isfinite(value) else 0.0
    if _is_numeric_array(value):
        return float(np.abs(value[np.isfinite(value)], dtype=float).max(initial=0))
    return max(map(largest_float, (_parts(value) or ())[:_UNORDERED_MAX]), default=0.0)


def nudged(value: Any, signs: Iterator[int]) -> Any:
    """With each float moved by about what rounding could move it."""
    if isinstance(value, float | np.floating) or (isinstance(value, np.ndarray) and value.dtype.kind == "f"):
        return value * (1 + next(signs) * 64 * float(np.finfo(np.asarray(value).dtype).eps))
    if type(value) is dict:
        return {key: nudged(each, signs) for key, each in value.items()}
    if isinstance(value, tuple) or type(value) is list:
        return getattr(value, "_make", type(value))(nudged(each, signs) for each in value)
    return value
