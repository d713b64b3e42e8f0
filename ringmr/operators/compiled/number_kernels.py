"""Operations on arrays of numbers. Each gives None unless its result is sure to be Python's."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ringmr.data.columns.column import bounds_of
from ringmr.operators.compiled.tree import Constant, Display, UnsuitedRows
from ringmr.operators.compiled.vectors import Lists, Strings, Vector, taken
from ringmr.operators.flow.descending import inverted

Kernel = Callable[..., Vector | None]
_EXACT_IN_FLOAT = 1 << 53
_INDEX_MAX = 1 << 31
_DIGITS_MAX = 15  # So many are exact as a float, and so is their quotient by a power of ten.
_POWERS = np.array([10**power for power in range(_DIGITS_MAX + 2)])


def _number(vector: Vector) -> tuple[Any, int | None] | None:
    """An operand for numpy and, if it is of ints, their greatest magnitude. Ints are exact as floats."""
    if isinstance(vector, np.ndarray) and vector.dtype.kind != "b":
        found = vector, max(int(vector.max()), -int(vector.min())) if vector.dtype.kind == "i" else None
    elif isinstance(vector, Constant) and type(vector.value) in (int, float):
        found = vector.value, abs(vector.value) if type(vector.value) is int else None
    else:
        return None
    return found if (found[1] or 0) <= _EXACT_IN_FLOAT else None


def index_of(vector: Vector) -> Any:
    """An int or an array of them, or None."""
    if isinstance(vector, np.ndarray) and vector.dtype.kind == "i":
        return vector if max(int(vector.max()), -int(vector.min())) < _INDEX_MAX else None
    is_index = isinstance(vector, Constant) and type(vector.value) is int and abs(vector.value) < _INDEX_MAX
    return vector.value if is_index else None


def _finite(result: Any) -> Vector | None:
    is_sound = isinstance(result, np.ndarray) and (result.dtype.kind != "f" or np.isfinite(result).all())
    return result if is_sound else None


def numeric(function: Any, bound: Callable[[int, int], int] | None = None, floats: bool = True) -> Kernel:
    """A result of ints, which `bound` limits, must fit 64 bits."""

    def kernel(left: Vector, right: Vector) -> Vector | None:
        if not ((first := _number(left)) and (second := _number(right))):
            return None
        (a, a_max), (b, b_max) = first, second
        if a_max is None or b_max is None:
            if not floats:
                return None
        elif bound and bound(a_max, b_max) >= 1 << 63:
            return None
        try:
            with np.errstate(all="raise", under="ignore"):  # Division by zero, above all.
                return _finite(function(a, b))
        except FloatingPointError:
            return None

    return kernel


def unary(function: Any) -> Kernel:
    def kernel(vector: Vector, *rest: Vector) -> Vector | None:
        with np.errstate(all="ignore"):
            return None if rest or not (found := _number(vector)) else _finite(function(found[0]))

    return kernel


def whole(rounding: Any) -> Kernel:
    """Gives ints, as `round` and `math.floor` do."""

    def function(values: Any) -> Any:
        return rounding(values).astype(np.int64) if np.abs(values).max() <= _EXACT_IN_FLOAT else None

    return unary(function)


def choice(is_better: Any) -> Kernel:
    """`max` or `min` of two, which keeps the first unless the second is better."""

    def kernel(*vectors: Vector) -> Vector | None:
        if len(vectors) != 2 or not ((first := _number(vectors[0])) and (second := _number(vectors[1]))):
            return None
        if (first[1] is None) != (second[1] is None):  # The result would be of both types.
            return None
        return _finite(np.where(is_better(second[0], first[0]), second[0], first[0]))

    return kernel


def total(lists: Vector, *start: Vector) -> Vector | None:
    """Only of ints, since Python's sum of floats differs between its versions."""
    if start or not isinstance(lists, Lists) or not (count := int(lists.counts.sum())):
        return None
    found = _number(lists.flat())
    if not found or found[1] is None or found[1] * count >= 1 << 63:
        return None
    sums = bounds_of(np.broadcast_to(found[0], count))
    return np.diff(sums.take(bounds_of(lists.counts)))


def added_up(lists: Vector, start: Vector) -> Vector | None:
    sums, first = total(lists), _number(start)
    return None if sums is None or not first or first[1] is None else numeric(np.add)(start, sums)


def descending(keys: Vector) -> Vector | None:
    found = _number(keys)
    return found and Display(tuple, (Constant(inverted(0)[0]), -found[0]))


def parsed(kind: type, of_numbers: Kernel) -> Kernel:
    """`int` or `float`. Python itself reads the few strings that are not just digits, a sign and a point."""

    def kernel(text: Vector, *rest: Vector) -> Vector | None:
        if rest or not isinstance(text, Strings):
            return of_numbers(text, *rest)
        values, is_odd = _decimals(text, has_point=kind is float)
        if 4 * len(odd := np.flatnonzero(is_odd)) > len(values):
            return None
        is_bad = np.zeros(len(values), bool)
        for row, each in zip(odd.tolist(), taken(text, odd).objects, strict=True):
            try:
                values[row] = kind(each)
            except ValueError:
                is_bad[row] = True
            except OverflowError:
                return None
        if is_bad.any():
            raise UnsuitedRows(is_bad)
        return _finite(values)

    return kernel


def _decimals(text: Strings, has_point: bool) -> tuple[Any, Any]:
    """The numbers, and for which strings they are not known."""
    array = text.buffer.array
    is_negative = (array.take(text.starts) == ord("-")) & (text.sizes > 0)
    sizes = text.sizes - is_negative
    width = max(1, min(int(sizes.max()), _DIGITS_MAX))
    back = np.arange(1, width + 1)[:, None]  # A row for each place, from the last digit on.
    digits = array.take(text.ends - back, mode="clip") - np.uint8(ord("0"))
    digits *= back <= sizes
    is_odd = (sizes == 0) | (sizes > width)
    if has_point:
        is_point = digits == np.uint8(ord(".") - ord("0") + 256)
        digits *= ~is_point
        points = is_point.sum(0, np.uint8)
        is_odd |= (points > 1) | (points == sizes)
    is_odd |= (digits > 9).any(0)
    values = (_POWERS[:width].astype(float) @ digits).astype(np.int64)
    if has_point:  # The point has counted as a zero, so the digits before it are ten times too much.
        scale = _POWERS.take((is_point * (back - 1).astype(np.uint8)).sum(0, np.uint8), mode="clip")
        fraction = values % scale
        values = np.where(points, (values - fraction) // 10 + fraction, values) / scale
    return np.where(is_negative, -values, values), is_odd
