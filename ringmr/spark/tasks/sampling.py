"""Samples. They draw the numbers that PySpark draws, so a seed gives the same sample as there."""

import math
from collections.abc import Mapping
from itertools import repeat
from random import Random
from typing import Any

from ringmr.operators.flow.elements import Items

_DISCARDED = 10
_MULTIPLIED_BELOW = 20  # For a larger mean, a product of uniform numbers would come too near to zero.


def _generator(seed: int, partition: int) -> Random:
    generator = Random(seed ^ partition)
    for _ in range(_DISCARDED):
        generator.randrange(2)
    return generator


def _poisson(generator: Random, mean: float) -> int:
    """The number of arrivals in one unit of time."""
    arrivals = 0
    if mean < _MULTIPLIED_BELOW:
        floor, running = math.exp(-mean), 1.0
        while (running := running * generator.random()) > floor:
            arrivals += 1
    else:
        elapsed = 0.0
        while (elapsed := elapsed + generator.expovariate(mean)) < 1:
            arrivals += 1
    return arrivals


def sampled(replaces: bool, fraction: float, seed: int, partition: int, elements: Items) -> Items:
    if not replaces:
        return between(0, fraction, seed, partition, elements)
    generator = _generator(seed, partition)
    return (copy for each in elements for copy in repeat(each, _poisson(generator, fraction)))


def between(low: float, high: float, seed: int, partition: int, elements: Items) -> Items:
    draw = _generator(seed, partition).random
    return (each for each in elements if low <= draw() < high)


def by_key(replaces: bool, fractions: Mapping[Any, float], seed: int, partition: int, pairs: Items) -> Items:
    generator = _generator(seed, partition)
    for key, value in pairs:
        copies = _poisson(generator, fractions[key]) if replaces else generator.random() < fractions[key]
        yield from repeat((key, value), copies)
