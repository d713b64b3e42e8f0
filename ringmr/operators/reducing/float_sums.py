"""Exact sums of floats, many at a time.

A sum is held as layers: a few floats that add up to it with no rounding, the largest first.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_LAYERS_MAX = 8  # Each takes about 40 bits. Sums that span more are left to Python.
_MAGNITUDE_MAX = 2.0**1000


def layers_of(
    values: Floats, add: Callable[[Floats], Any], broadcast: Callable[[Floats], Floats]
) -> list[Floats] | None:
    """`add` gives all the sums, rounding as it may, and `broadcast` gives each value what its sum has.

    None if there is a NaN, an infinity, or too wide a range.
    """
    layers: list[Floats] = []
    with np.errstate(all="ignore"):
        while not layers or values.any():
            magnitudes = add(np.abs(values))
            if len(layers) == _LAYERS_MAX or not (magnitudes < _MAGNITUDE_MAX).all():
                return None
            # Adding a larger power of two rounds values to a grid on which their sum needs no rounding.
            grid = broadcast(np.ldexp(4.0, np.frexp(magnitudes)[1]))
            coarse = values + grid
            coarse -= grid
            layers.append(add(coarse))
            values = np.subtract(values, coarse, out=coarse)
    for at in reversed(range(len(layers) - 1)):
        layers[at : at + 2] = _sum_and_error(layers[at], layers[at + 1])
    return layers


def _sum_and_error(one: Floats, other: Floats) -> tuple[Floats, Floats]:
    both = one + other
    others_share = both - one
    return both, (one - (both - others_share)) + (other - others_share)


def rounded(layers: list[Floats]) -> Floats:
    """The floats nearest to the sums. The first layer is the rounded sum of the first two."""
    nearest = layers[0].copy()
    if len(layers) > 2:
        rows = np.flatnonzero(np.any(layers[2:], axis=0))
        nearest[rows] = list(map(math.fsum, zip(*(layer[rows].tolist() for layer in layers), strict=True)))
    return nearest
