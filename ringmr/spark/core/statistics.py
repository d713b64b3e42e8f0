"""The actions that describe an RDD of numbers."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import partial, reduce
from itertools import pairwise
from typing import Any, Self

from ringmr.operators.flow.pipeline import Pipeline
from ringmr.spark.core.actions import Actions
from ringmr.spark.statcounter import StatCounter, of_partition
from ringmr.spark.tasks import elements
from ringmr.spark.tasks.hashing import portable_hash

_SKETCH_ERROR = 0.008  # The standard error of the aggregator "unique".
_ERROR_MIN = 0.000017  # Spark refuses to promise less.
_EVEN_WITHIN = 1e-10


class BoundedFloat(float):
    """A result with the interval that it lies in. ringmr always waits for the exact one."""

    confidence: float
    low: float
    high: float

    def __new__(cls, mean: float, confidence: float, low: float, high: float) -> Self:
        made = super().__new__(cls, mean)
        made.confidence, made.low, made.high = confidence, low, high
        return made

    @classmethod
    def _exactly(cls, value: float) -> Self:
        return cls(value, 1.0, float(value), float(value))


class Statistics(Actions):
    def stats(self) -> StatCounter:
        """The count, mean, variance and extremes, in one job."""
        return reduce(StatCounter.mergeStats, self._by_task("stats", of_partition).collect(), StatCounter())

    def mean(self) -> Any:
        """The arithmetic mean."""
        return self.stats().mean()

    def variance(self) -> Any:
        """The variance of the numbers as a whole population."""
        return self.stats().variance()

    def stdev(self) -> Any:
        """The square root of `variance`."""
        return self.stats().stdev()

    def sampleVariance(self) -> Any:
        """The variance of the numbers as a sample."""
        return self.stats().sampleVariance()

    def sampleStdev(self) -> Any:
        """The square root of `sampleVariance`."""
        return self.stats().sampleStdev()

    def histogram(self, buckets: int | Sequence[Any]) -> tuple[Sequence[Any], list[int]]:
        """The buckets' edges and counts, given their number or their edges. None and NaN are left out."""
        if isinstance(buckets, int):
            edges, width = self._even_edges(buckets)
        elif isinstance(buckets, list | tuple):
            edges, width = buckets, _width_between(buckets)
        else:
            raise TypeError(f"`histogram` takes a number of buckets or a list of edges, not {buckets!r:.100}")
        partials = self._by_task("histogram", partial(elements.in_buckets, edges, width)).collect()
        return edges, [sum(each) for each in zip([0] * (len(edges) - 1), *partials, strict=True)]

    def _even_edges(self, count: int) -> tuple[Sequence[Any], Any]:
        if count < 1:
            raise ValueError(f"a histogram has at least 1 bucket, not {count}")
        low, high = self.filter(elements.is_comparable).map(elements.both_ends).reduce(elements.widened)
        if count == 1 or low == high:
            return [low, high], None
        try:
            width = (high - low) / count
        except TypeError:
            raise TypeError("only numbers can be divided into even buckets; give the edges") from None
        if math.isinf(width):
            raise ValueError("infinite numbers cannot be divided into even buckets; give the edges")
        if int(width) * count == high - low:
            width = int(width)
        return [*(at * width + low for at in range(count)), high], width

    def countApprox(self, timeout: int, confidence: float = 0.95) -> int:
        """The exact count, however long that takes."""
        return self.count()

    def sumApprox(self, timeout: int, confidence: float = 0.95) -> BoundedFloat:
        """The exact sum, however long that takes."""
        return BoundedFloat._exactly(self.sum())

    def meanApprox(self, timeout: int, confidence: float = 0.95) -> BoundedFloat:
        """The exact mean, however long that takes."""
        return BoundedFloat._exactly(self.map(float).mean())

    def countApproxDistinct(self, relativeSD: float = 0.05) -> int:
        """About how many distinct elements there are, with at most that standard error."""
        if relativeSD < _ERROR_MIN:
            raise ValueError(f"`relativeSD` is at least {_ERROR_MIN:f}, not {relativeSD}")
        hashes = self.map(portable_hash)
        if relativeSD < _SKETCH_ERROR:
            return hashes.distinct().count()

        def estimate(data: Pipeline, _: None) -> Pipeline:
            return data._as_one("unique")

        return sum(hashes._each("countApproxDistinct", estimate, None).collect())


def _width_between(edges: Sequence[Any]) -> Any:
    """None unless they are evenly spaced numbers."""
    if (
        len(edges) < 2
        or not all(map(elements.is_comparable, edges))
        or any(a >= b for a, b in pairwise(edges))
    ):
        raise ValueError(
            f"a histogram needs two or more rising edges, with no None or NaN, not {edges!r:.100}"
        )
    with suppress(TypeError):
        widths = [high - low for low, high in pairwise(edges)]
        if max(widths) - min(widths) < _EVEN_WITHIN:
            return (edges[-1] - edges[0]) / len(widths)
    return None
