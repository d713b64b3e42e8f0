"""The aggregator "stats". Its state is exact, so a small spread of large numbers is not lost.

A state is the count, the sum, the least, the greatest and the moments: a denominator, and the sums of the
numerators and of their squares. After a NaN or an infinity, the moments are None. The sum of floats is None
while the moments give it.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from itertools import repeat
from operator import mul
from typing import Any

from ringmr.operators.reducing.ranking import greatest, least
from ringmr.operators.reducing.sums import Addends, addable, quotient, subtotal, total

_ROOT_BITS = 128  # Of a square root after the point: far more than a float keeps.


def fold(values: Sequence[Any]) -> tuple[Any, ...]:
    if not (kinds := set(map(type, values))) <= {int, float}:
        values = list(map(addable, values))
        if odd := [value for value in values if not hasattr(value, "as_integer_ratio")]:
            raise TypeError(f'"stats" takes real numbers, not {odd[0]!r:.100}')
    if kinds == {int}:
        amount = sum(values)
        return len(values), amount, min(values), max(values), (1, amount, sum(map(mul, values, values)))
    try:
        below, aboves = _over_one_denominator(values, kinds, low := min(values))
    except (ValueError, ArithmeticError):
        return len(values), subtotal(values), least(values), greatest(values), None
    moments = below, sum(aboves), sum(map(mul, aboves, aboves))
    return len(values), None if kinds == {float} else subtotal(values), low, max(values), moments


def _over_one_denominator(values: Sequence[Any], kinds: set[type], low: Any) -> tuple[int, list[int]]:
    """Raises for a NaN or an infinity."""
    if kinds == {float}:  # Scaling is three times as fast as asking each for its ratio.
        smallest = low if low > 0 else min(filter(None, map(abs, values)), default=1.0)
        scale = max(1.0, 1 / math.ulp(smallest))
        with suppress(ValueError, OverflowError):  # Also for too wide a range.
            return int(scale), list(map(math.trunc, map(mul, values, repeat(scale))))
    ratios = [value.as_integer_ratio() for value in values]
    common = math.lcm(*{below for _, below in ratios})
    return common, [above * (common // below) for above, below in ratios]


def merge(states: Sequence[Any]) -> tuple[Any, ...]:
    if len(states) == 1 and states[0][1] is None:
        return tuple(states[0])
    counts, amounts, lows, highs, moments = zip(*states, strict=True)
    amount = None
    if any(each is not None for each in amounts):
        amount = total(
            [
                Addends([Fraction(own[1], own[0]), 0.0]) if each is None else each
                for each, own in zip(amounts, moments, strict=True)
            ]
        )
    if None in moments:
        return sum(counts), amount, least(lows), greatest(highs), None
    common, aboves, squares = math.lcm(*[each[0] for each in moments]), 0, 0
    for below, own, own_squares in moments:
        factor = common // below
        aboves += own * factor
        squares += own_squares * factor * factor
    return sum(counts), amount, min(lows), max(highs), (common, aboves, squares)


def finish(state: tuple[Any, ...]) -> dict[str, Any]:
    count, amount, low, high, moments = state
    if amount is None:
        amount = quotient(moments[1], moments[0])
    variance: Any = math.nan
    mean, stdev = amount / count, math.nan
    if moments:
        common, aboves, squares = moments
        above, below = count * squares - aboves**2, (count * common) ** 2
        if mean in (math.inf, -math.inf):  # Only the sum is beyond the range of floats.
            mean = quotient(aboves, count * common)
        is_exact = type(amount) not in (int, float) and isinstance(amount, Decimal | Fraction)
        variance = type(amount)(above) / below if is_exact else quotient(above, below)
        # From the exact ratio, since the variance may be beyond the range of floats when its root is not.
        stdev = quotient(math.isqrt(above << 2 * _ROOT_BITS), count * common << _ROOT_BITS)
    dispersion = {"variance": variance, "stdev": stdev}
    return {"count": count, "sum": amount, "min": low, "max": high, "mean": mean, **dispersion}
