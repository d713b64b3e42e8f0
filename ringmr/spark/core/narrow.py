"""The steps that need no shuffle."""

import json
import random
import sys
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import accumulate, pairwise
from operator import itemgetter
from typing import Any, Self

from ringmr.operators.flow.pipeline import Pipeline
from ringmr.operators.reducing.reduction import Function
from ringmr.spark.core.lineage import Lineage, NarrowStep, after
from ringmr.spark.plan.exact import cuts_of, each_partition
from ringmr.spark.plan.files import TextSource
from ringmr.spark.tasks import elements, sampling


def _seed_or_any(seed: int | None) -> int:
    return random.randrange(sys.maxsize) if seed is None else seed


class Narrow(Lineage):
    def map(self, f: Function, preservesPartitioning: bool = False) -> Self:
        """`f(element)` in place of each element."""
        base = self._base
        if (
            f is json.loads
            and isinstance(text := base.source, TextSource)
            and not (self._steps or base.cache)
        ):
            # The nodes' own reader of JSON Lines is several times as fast.
            parsed = after(
                base, "map", lambda lines: lines.map(f), lambda: text.parsed() or text.free().map(f)
            )
            return self._at(replace(parsed, free_parents=()))
        return self._each("map", Pipeline.map, f, preservesPartitioning)

    def flatMap(self, f: Function, preservesPartitioning: bool = False) -> Self:
        """All that `f(element)` yields or lists."""
        return self._each("flatMap", Pipeline.flat_map, f, preservesPartitioning)

    def filter(self, f: Function) -> Self:
        """The elements for which `f` is true."""
        return self._each("filter", Pipeline.filter, f, True)

    def keyBy(self, f: Function) -> Self:
        """`(f(element), element)` for each element."""
        return self._each("keyBy", Pipeline.key_by, f)

    def keys(self) -> Self:
        """The first field of each element."""
        return self._each("keys", Pipeline.map, itemgetter(0))

    def values(self) -> Self:
        """The second field of each element."""
        return self._each("values", Pipeline.map, itemgetter(1))

    def mapValues(self, f: Function) -> Self:
        """`(key, f(value))` for each pair. The partitioner stays."""

        def exact(pairs: Pipeline, f: Function) -> Pipeline:
            return pairs.map(partial(elements.value_mapped, f))

        return self._then(NarrowStep("mapValues", f, exact, Pipeline.map_values), True)

    def flatMapValues(self, f: Function) -> Self:
        """`(key, each)` for all that `f(value)` yields or lists. The partitioner stays."""

        def exact(pairs: Pipeline, f: Function) -> Pipeline:
            return pairs.flat_map(partial(elements.value_flat_mapped, f))

        return self._then(NarrowStep("flatMapValues", f, exact, Pipeline.flat_map_values), True)

    def mapPartitions(self, f: Function, preservesPartitioning: bool = False) -> Self:
        """All that `f(iterator)` gives for each partition."""
        return self._by_partition("mapPartitions", partial(elements.without_number, f), preservesPartitioning)

    def mapPartitionsWithIndex(self, f: Function, preservesPartitioning: bool = False) -> Self:
        """All that `f(index, iterator)` gives for each partition."""
        return self._by_partition("mapPartitionsWithIndex", f, preservesPartitioning)

    def mapPartitionsWithSplit(self, f: Function, preservesPartitioning: bool = False) -> Self:
        """The old name of `mapPartitionsWithIndex`."""
        warnings.warn("`mapPartitionsWithSplit` is now `mapPartitionsWithIndex`", FutureWarning, stacklevel=2)
        return self.mapPartitionsWithIndex(f, preservesPartitioning)

    def glom(self) -> Self:
        """Each partition as one list."""
        return self._by_partition("glom", elements.in_one_list)

    def pipe(self, command: str, env: Mapping[str, str] | None = None, checkCode: bool = False) -> Self:
        """The lines that a program prints, given each partition as lines. `env` is its whole environment."""
        return self._by_partition("pipe", partial(elements.piped, command, dict(env or {}), checkCode))

    def sample(self, withReplacement: bool, fraction: float, seed: int | None = None) -> Self:
        """Each element with that probability or, with replacement, so many times on average."""
        if not fraction >= 0:
            raise ValueError(f"the fraction of a sample must be nonnegative, not {fraction}")
        choose = partial(sampling.sampled, withReplacement, fraction, _seed_or_any(seed))
        return self._by_partition("sample", choose, True)

    def sampleByKey(
        self, withReplacement: bool, fractions: Mapping[Any, float], seed: int | None = None
    ) -> Self:
        """As `sample`, with a fraction for each key."""
        if min(fractions.values(), default=0) < 0:
            raise AssertionError(
                f"the fractions of a sample must be nonnegative, not {min(fractions.values())}"
            )
        choose = partial(sampling.by_key, withReplacement, fractions, _seed_or_any(seed))
        return self._by_partition("sampleByKey", choose, True)

    def randomSplit(self, weights: Sequence[float], seed: int | None = None) -> list[Self]:
        """An RDD for each weight. Each element is in one of them."""
        if not (all(weight >= 0 for weight in weights) and (total := sum(weights)) > 0):
            raise ValueError(f"weights must be nonnegative, with a positive sum, not {weights!r:.100}")
        edges, seed = accumulate((weight / total for weight in weights), initial=0.0), _seed_or_any(seed)
        choices = (partial(sampling.between, low, high, seed) for low, high in pairwise(edges))
        return [self._by_partition("randomSplit", choose, True) for choose in choices]

    def zipWithUniqueId(self) -> Self:
        """`(element, id)`. Of n partitions, the k-th has the ids k, k + n, k + 2n and so on."""
        count = self.getNumPartitions()
        return self._by_partition("zipWithUniqueId", partial(elements.numbered, range(count), count))

    def zipWithIndex(self) -> Self:
        """`(element, index)`, counting from 0. With several partitions, a job first counts their elements."""
        if self.getNumPartitions() < 2:
            return self.zipWithUniqueId()
        parent = self._fresh_node()
        counting = self._at(parent)._by_partition("zipWithIndex", elements.counted)

        @cache
        def starts() -> tuple[int, ...]:
            return cuts_of(self._driver.collect(counting._node(), is_counted=False))

        def exact(data: Pipeline) -> Pipeline:
            return each_partition(data, "zipWithIndex", partial(elements.numbered, starts(), 1))

        return self._at(after(parent, "zipWithIndex", exact, None))
