"""The aggregator "stats". Its state is exact, so a small spread of large numbers is not lost."""

import math
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from operator import mul
from typing import Any

from ringmr.compute.reducing.ranking import greatest, least
from ringmr.compute.reducing.sums import addable, quotient, subtotal, total

# A denominator, and the sums of the numerators and of their squares. None after a NaN or an infinity.
_Moments = tuple[int, int, int] | None


def fold(values: Sequence[Any]) -> tuple[Any, ...]:
    if not (kinds := set(map(type, values))) <= {int, float}:
        values = list(map(addable, values))
        if odd := [value for value in values if not hasattr(value, "as_integer_ratio")]:
            raise TypeError(f'"stats" takes real numbers, not {odd[0]!r:.100}')
    return len(values), subtotal(values), least(values), greatest(values), _moments(values, kinds)


def _moments(values: Sequence[Any], kinds: set[type]) -> _Moments:
    try:
        below, aboves = (1, values) if kinds == {int} else _over_one_denominator(values, kinds)
    except (ValueError, OverflowError):
        return None
    return below, sum(aboves), sum(map(mul, aboves, aboves))


def _over_one_denominator(values: Sequence[Any], kinds: set[type]) -> tuple[int, list[int]]:
    if kinds == {float}:  # Scaling is three times as fast as asking each for its ratio.
        scale = max(1.0, 1 / math.ulp(min(filter(None, map(abs, values)), default=1.0)))
        if math.isfinite(scale * max(map(abs, values))):
            return int(scale), list(map(math.trunc, map(scale.__mul__, values)))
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
    if moments:
        common, aboves, squares = moments
        above, below = count * squares - aboves**2, (count * common) ** 2
        is_exact = isinstance(amount, Decimal | Fraction)
        variance = type(amount)(above) / below if is_exact else quotient(above, below)
    spread = {"variance": variance, "stdev": math.sqrt(variance)}
    return {"count": count, "sum": amount, "min": low, "max": high, "mean": amount / count, **spread}
