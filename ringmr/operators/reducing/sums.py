"""Sums that do not depend on how their values are grouped: exact on the way, and rounded once at the end."""

import cmath
import decimal
import math
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import reduce
from itertools import chain, islice, tee
from operator import itemgetter, neg
from typing import Any

_WHOLE = frozenset({int, bool})
_REAL = _WHOLE | {float, Fraction}
_PLAIN = _REAL | {complex, decimal.Decimal}
_PLAIN_OR_TUPLE = _PLAIN | {tuple}
_FLOAT = frozenset({float})
_FLOAT_INTS = 1 << 53  # A float holds any int up to this.
_HEADROOM = 2.0**64  # No sum overflows once its values are divided by this.
_UNROUNDED = decimal.Context(decimal.MAX_PREC, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX)
_ARRAYS_AT_ONCE = 256
_ELEMENTS_AT_ONCE = 1 << 17  # Adding them takes a few copies.
_WIDE = {"b": "int64", "i": "int64", "u": "int64", "f": "float64", "c": "complex128"}  # By a dtype's kind.


class Addends(list[Any]):
    """Stands for the exact sum of its items, which no one float holds."""

    def __truediv__(self, power_of_two: float) -> "Addends":
        return Addends(each / power_of_two for each in self)


def addable(value: Any) -> Any:
    """In a type wide enough to be added in. Refuses what is plainly no number."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, tuple):
        return tuple(map(addable, value))
    if hasattr(getattr(value, "dtype", None), "kind"):
        return _widened(value)
    if type(value).__name__ == "DataFrame" and type(value).__module__.startswith("pandas"):
        return value.apply(_widened)
    if isinstance(value, int | float):
        return 0 + value
    if type(value) in (str, bytes, list, dict, set, type(None)):
        raise TypeError(f"a sum or a mean adds numbers or tuples of them, not {value!r:.100}")
    if isinstance(value, Counter) and min(value.values(), default=0) < 0:
        raise ValueError(
            f"`+` of Counters drops counts below one, so a sum with {value!r:.100} would depend on how the "
            "job is divided; yield each key with its count, and sum those"
        )
    return value


def _widened(value: Any) -> Any:
    """A numpy scalar, or any kind of array."""
    if (kind := value.dtype.kind) not in _WIDE:
        return value
    if value.shape == () and type(value).__module__ == "numpy":
        return value.item()
    if getattr(value.dtype, "itemsize", 0) >= (16 if kind == "c" else 8):
        return value
    # The types of pandas that allow for missing values have numpy's names with a capital.
    return value.astype(_WIDE[kind].title() if hasattr(value.dtype, "na_value") else _WIDE[kind])


def subtotal(values: Sequence[Any]) -> Any:
    """What can take the place of these values in a sum. Of tuples, field by field."""
    return _sum(values, is_final=False)


def total(values: Sequence[Any]) -> Any:
    """The sum of values and subtotals."""
    return _sum(values, is_final=True)


def mean(amount: Any, count: int, subtotals: Iterable[Any]) -> Any:
    """Finite even where `amount`, the total of the subtotals, is beyond the range of floats."""
    if isinstance(amount, tuple):
        copies = enumerate(tee(subtotals, len(amount)))  # They may be on disk, and are seldom needed.
        return tuple(mean(amount[at], count, map(itemgetter(at), copy)) for at, copy in copies)
    if type(amount) in (float, complex) and cmath.isinf(amount):
        return total([each / _HEADROOM for each in subtotals]) / count * _HEADROOM
    numpy: Any = sys.modules.get("numpy")
    has_floats = numpy and type(amount) is numpy.ndarray and amount.dtype.kind in "fc"
    if has_floats and numpy.count_nonzero(is_beyond := numpy.isinf(amount)):
        within = total([each / _HEADROOM for each in subtotals]) / count * _HEADROOM
        return numpy.where(is_beyond, within, amount / count)
    return amount / count


def _sum(values: Sequence[Any], is_final: bool) -> Any:
    kinds = set(map(type, values))
    if kinds <= _WHOLE:
        return sum(values)
    if kinds == _FLOAT:
        return _nearest(values) if is_final else _packed(_float_addends(values))
    if not (kinds <= _PLAIN or isinstance(values, list | tuple)):  # On disk, and perhaps each is large.
        values = [reduce(lambda state, value: subtotal([state, value]), values)]
        kinds = set(map(type, values))
    if Addends in kinds:
        values = list(chain.from_iterable(map(_unpacked, values)))
        kinds = set(map(type, values))
    if _are_wide_arrays(values, kinds):
        return _sum_of_arrays(values, is_final)
    if not kinds <= _PLAIN_OR_TUPLE:
        values = list(map(addable, values))
        kinds = set(map(type, values))
    if kinds == _FLOAT:
        return _nearest(values) if is_final else _packed(_float_addends(values))
    if tuple in kinds:
        return tuple(_sum(field, is_final) for field in _fields(values, kinds))
    if float in kinds and kinds <= _REAL:
        floats = [value for value in values if type(value) is float]
        rest = sum(value for value in values if type(value) is not float)
        return _nearest(floats, rest) if is_final else Addends([rest, *_float_addends(floats)])
    if complex in kinds and kinds <= _REAL | {complex}:
        real = _sum([value.real for value in values], is_final)
        imaginary = _sum([value.imag for value in values], is_final)
        if is_final:
            return complex(real, imaginary)
        return Addends([*_unpacked(real), *(complex(0, each) for each in _unpacked(imaginary))])
    if (numpy := sys.modules.get("numpy")) and kinds - {int, bool, float, complex} == {numpy.ndarray}:
        return _sum_of_arrays(values, is_final)
    if decimal.Decimal in kinds:
        with decimal.localcontext(_UNROUNDED):
            return sum(values)
    return _by_operator(values)


def _are_wide_arrays(values: Sequence[Any], kinds: set[type]) -> bool:
    """Whether `addable` would leave them as they are, which is quicker to ask of all at once."""
    numpy = sys.modules.get("numpy")
    if not numpy or kinds != {numpy.ndarray}:
        return False
    return all(value.ndim and value.dtype.char in "dl" for value in values)


def _by_operator(values: Sequence[Any]) -> Any:
    try:
        return sum(values)
    except TypeError:  # Not all that adds can be added to 0.
        return sum(islice(values, 1, None), values[0])


def _fields(values: Sequence[Any], kinds: set[type]) -> list[Sequence[Any]]:
    first = next(value for value in values if type(value) is tuple)
    if kinds != {tuple} or set(map(len, values)) != {len(first)}:
        raise TypeError(f'"sum" needs every value to be a tuple of {len(first)} fields, like {first!r:.100}')
    return list(zip(*values, strict=True))


def _packed(addends: list[Any]) -> Any:
    return addends[0] if len(addends) == 1 else Addends(addends)


def _unpacked(state: Any) -> list[Any]:
    return state if type(state) is Addends else [state]


def _float_addends(floats: Sequence[float]) -> list[float]:
    """The sum, and then each time what rounding has left out of it."""
    try:
        addends = [math.fsum(floats)]
        while math.isfinite(addends[0]) and (rest := math.fsum(chain(floats, map(neg, addends)))):
            addends.append(rest)
    except ValueError:  # Both infinities.
        return [math.nan]
    except OverflowError:  # Later values may bring it back into range.
        return list(floats)
    return addends


def _nearest(floats: Sequence[float], rest: int | Fraction = 0) -> float:
    if type(rest) is int and abs(rest) <= _FLOAT_INTS:
        try:
            return math.fsum(chain(floats, [rest]) if rest else floats) + 0.0
        except (ValueError, OverflowError):
            pass
    # As in Python, an int that is beyond the range of floats cannot be added to one.
    zero = 0.0 * rest if type(rest) is int else 0.0
    if beyond := sum((value for value in floats if not math.isfinite(value)), zero):
        return beyond
    return quotient(*sum(map(Fraction, floats), rest).as_integer_ratio())


def quotient(above: int, below: int) -> float:
    """The nearest float, which may be an infinity."""
    try:
        return above / below
    except OverflowError:
        return math.inf if above > 0 else -math.inf


def _sum_of_arrays(values: Sequence[Any], is_final: bool) -> Any:
    import numpy as np

    if len(values) == 1 and values[0].dtype != object:
        return values[0]
    if len(values) > _ARRAYS_AT_ONCE:
        starts = range(0, len(values), _ARRAYS_AT_ONCE)
        return _sum([subtotal(values[at : at + _ARRAYS_AT_ONCE]) for at in starts], is_final)
    size = np.size(values[0])
    layouts = {(value.shape, value.dtype.char) if type(value) is np.ndarray else None for value in values}
    if layouts == {((size,), "d")} and 0 < size * len(values) <= _ELEMENTS_AT_ONCE:
        return _packed(_sum_of_rows(np.array(values), is_final))  # Vectors of floats are the usual case.
    arrays = np.broadcast_arrays(*values)
    kinds, flat = {array.dtype.kind for array in arrays}, [array.ravel() for array in arrays]
    if not len(flat[0]) or not kinds <= {*"iufcO"}:
        return _by_operator(values)
    dtype, step = None if kinds in ({"f"}, {"i"}) else object, _ELEMENTS_AT_ONCE // len(flat)
    blocks = [
        _sum_of_rows(np.array([each[at : at + step] for each in flat], dtype), is_final)
        for at in range(0, len(flat[0]), step)
    ]
    layers = (
        np.concatenate([each[at] if at < len(each) else np.zeros(len(each[0])) for each in blocks])
        for at in range(max(map(len, blocks)))
    )
    return _packed([layer.reshape(arrays[0].shape) for layer in layers])


def _sum_of_rows(rows: Any, is_final: bool) -> list[Any]:
    """As arrays that add up to it."""
    import numpy as np

    from ringmr.operators.reducing.float_sums import layers_of, rounded

    if rows.dtype.kind == "i" and max(int(rows.max()), -int(rows.min())) * len(rows) < 1 << 63:
        return [rows.sum(axis=0)]
    if rows.dtype == float and (layers := layers_of(rows, lambda each: each.sum(axis=0), np.asarray)):
        return [rounded(layers)] if is_final else layers
    sums = np.fromiter((_sum(each, is_final) for each in rows.T.tolist()), object, rows.shape[1])
    kinds = set(map(type, sums))
    if kinds in ({float}, {complex}) or (kinds == {int} and -(1 << 63) <= sums.min() <= sums.max() < 1 << 63):
        return [sums.astype(kinds.pop())]
    return [sums]
