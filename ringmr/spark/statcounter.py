"""The count, mean, variance and extremes of some numbers, in one pass."""

import math
from collections.abc import Iterable
from copy import deepcopy
from typing import Any, Self

import numpy as np

_LOPSIDED = 10  # If one side has so many times the other's values, its mean is only corrected.


class StatCounter:
    """What `rdd.stats()` gives. The values may also be numpy arrays, which count element by element."""

    def __init__(self, values: Iterable[Any] | None = None) -> None:
        self.n = 0
        self.mu: Any = 0.0
        self.m2: Any = 0.0  # The sum of the squared distances from the mean.
        self.maxValue: Any = -math.inf
        self.minValue: Any = math.inf
        for value in () if values is None else values:
            self.merge(value)

    def __repr__(self) -> str:
        shown = {name: getattr(self, name)() for name in ("count", "mean", "stdev", "max", "min")}
        return f"({', '.join(f'{name}: {figure}' for name, figure in shown.items())})"

    def merge(self, value: Any) -> Self:
        """Add one value, by Welford's method."""
        self.n += 1
        distance = value - self.mu
        self.mu = self.mu + distance / self.n
        self.m2 = self.m2 + distance * (value - self.mu)
        if type(self.mu) is not float or not self.minValue <= value <= self.maxValue:  # numpy is slow.
            self._reach(value, value)
        return self

    def _reach(self, low: Any, high: Any) -> None:
        self.minValue, self.maxValue = np.minimum(self.minValue, low), np.maximum(self.maxValue, high)

    def mergeStats(self, other: "StatCounter") -> Self:
        """Add all the values of another."""
        if not isinstance(other, StatCounter):
            raise TypeError(f"`mergeStats` takes a StatCounter, not a {type(other).__name__}")
        if not (self.n and other.n):
            vars(self).update(vars(other if other.n else self))
            return self
        total, gap = self.n + other.n, other.mu - self.mu
        few, many = (self, other) if self.n < other.n else (other, self)
        if few.n * _LOPSIDED < many.n:
            mean = many.mu + (few.mu - many.mu) * few.n / total
        else:
            mean = (self.mu * self.n + other.mu * other.n) / total
        self.m2 = self.m2 + (other.m2 + gap * gap * self.n * other.n / total)
        self.n, self.mu = total, mean
        self._reach(other.minValue, other.maxValue)
        return self

    def copy(self) -> Self:
        return deepcopy(self)

    def count(self) -> int:
        """The number of values."""
        return self.n

    def mean(self) -> Any:
        """The arithmetic mean."""
        return self.mu

    def sum(self) -> Any:
        """The count times the mean."""
        return self.n * self.mu

    def min(self) -> Any:
        """The smallest value."""
        return self.minValue

    def max(self) -> Any:
        """The largest value."""
        return self.maxValue

    def variance(self) -> Any:
        """Of the values as a whole population."""
        return self.m2 / self.n if self.n else math.nan

    def sampleVariance(self) -> Any:
        """Divided by one less than the count."""
        return self.m2 / (self.n - 1) if self.n > 1 else math.nan

    def stdev(self) -> Any:
        """The square root of `variance`."""
        return np.sqrt(self.variance())

    def sampleStdev(self) -> Any:
        """The square root of `sampleVariance`."""
        return np.sqrt(self.sampleVariance())

    def asDict(self, sample: bool = False) -> dict[str, Any]:
        """As in PySpark, the spread is that of a sample unless `sample` is true."""
        variance = self.variance() if sample else self.sampleVariance()
        figures = {name: getattr(self, name)() for name in ("count", "mean", "sum", "min", "max")}
        return figures | {"stdev": np.sqrt(variance), "variance": variance}


def of_partition(_: int, values: Iterable[Any]) -> list[StatCounter]:
    return [StatCounter(values)]
