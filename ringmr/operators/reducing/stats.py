"""The aggregator "stats". Its state is exact, so a small spread of large numbers is not lost."""

import math
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from operator import mul
from typing import Any

from ringmr.operators.reducing.ranking import greatest, least
from ringmr.operators.reducing.sums import addable, quotient, subtotal, total

_ROOT_BITS = 128  # Of a square root after the point: far more than a float keeps.

# A denominator, and the sums of the numerators and of their squares. None after a NaN or an infinity.
_Moments = tuple[int, int, int] | None


def fold(values: Sequence[Any]) -> tuple[Any, ...]:
    if not (kinds := set(map(type, values))) <= {int, float}:
        values = list(map(addable, values))
        if odd := [value for value in values if not hasattr(value, "as_integer_ratio")]:
            raise TypeError(f'"stats" takes real numbers, not {odd[0]!r:.100}')
    try:
        below, aboves = (1, values) if kinds == {int} else _over_one_denominator(values, kinds)
    except (ValueError, OverflowError):
        return len(values), subtotal(values), least(values), greatest(values), None
    moments = below, sum(aboves), sum(map(mul, aboves, aboves))
    return len(values), subtotal(values), min(values), max(values), moments


def _over_one_denominator(values: Sequence[Any], kinds: set[type]) -> tuple[int, list[int]]:
    """Raises for a NaN or an infinity."""
    if kinds == {float}:  # Scaling is three times as fast as asking each for its ratio.
        scale = max(1.0, 1 / math.ulp(min(filter(None, map(abs, values)), default=1.0)))
        with suppress(ValueError, OverflowError):  # Also for too wide a range.
            return int(scale), [math.trunc(value * scale) for value in values]
    ratios = [value.as_integer_ratio() for value in values]
    common = math.lcm(*{below for _, below in ratios})
    return common, [above * (common // below) for above, below in ratios]


def merge(states: Sequence[Any]) -> tuple[Any, ...]:
    counts, amounts, lows, highs, moments = zip(*states, strict=True)
    merged: _Moments = None
    if None not in moments:
        common = math.lcm(*{below for below, _, _ in moments})
        merged = (
            common,
            sum(amount * (common // below) for below, amount, _ in moments),
            sum(squares * (common // below) ** 2 for below, _, squares in moments),
        )
    return sum(counts), total(amounts), least(lows), greatest(highs), merged


def finish(state: tuple[Any, ...]) -> dict[str, Any]:
    count, amount, low, high, moments = state
    variance: Any = math.nan
    stdev = math.nan
    if moments:
        common, aboves, squares = moments
        above, below = count * squares - aboves**2, (count * common) ** 2
        is_exact = isinstance(amount, Decimal | Fraction)
        variance = type(amount)(above) / below if is_exact else quotient(above, below)
        # From the exact ratio, since the variance may be beyond the range of floats when its root is not.
        stdev = quotient(math.isqrt(above << 2 * _ROOT_BITS), count * common << _ROOT_BITS)
    spread = {"variance": variance, "stdev": stdev}
    return {"count": count, "sum": amount, "min": low, "max": high, "mean": amount / count, **spread}
