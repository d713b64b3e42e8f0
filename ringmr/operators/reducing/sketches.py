"""Summaries of bounded size that merge. Each is exact while it is small, and the same on a retry.

A job may keep one for each of millions of keys, so a state is plain data no larger than its values.
"""

import heapq
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from operator import add, itemgetter
from random import Random
from typing import Any, Protocol

from ringmr.data.encoding import frames
from ringmr.data.encoding.blocks import checksum
from ringmr.data.encoding.keys import canonical_keys, order
from ringmr.errors import BadInput
from ringmr.operators.reducing.ranking import has_nan
from ringmr.operators.reducing.sums import subtotal, total

_UNIQUE_HASHES = 16_384  # The standard error is one over the root of this.
_TOP_COUNTERS_MIN = 10_000
_FOLDED_POINTS = 2_000  # Keeping so many of some sorted values moves a rank by one in so many at most.
_MERGED_POINTS = 20_000
_MERGED_AT_ONCE = 16


class Sketch(Protocol):
    def fold(self, values: Sequence[Any]) -> Any: ...

    def merge(self, states: Sequence[Any]) -> Any: ...

    def finish(self, state: Any) -> Any: ...


class Unique:
    """The smallest hashes of the values. How closely they lie tells how many there are in all."""

    def fold(self, values: Sequence[Any]) -> list[int]:
        from ringmr.data.encoding.key_bytes import encode_keys  # Which loads numpy.

        distinct = set(encode_keys(list(values))[0].split(b"\0")[:-1])
        return sorted(map(checksum, distinct))[:_UNIQUE_HASHES]

    def merge(self, states: Sequence[Any]) -> list[int]:
        hashes: set[int] = set()
        for state in states:
            hashes.update(state)
            if len(hashes) > 4 * _UNIQUE_HASHES:
                hashes = set(sorted(hashes)[:_UNIQUE_HASHES])
        return sorted(hashes)[:_UNIQUE_HASHES]

    def finish(self, state: list[int]) -> int:
        return len(state) if len(state) < _UNIQUE_HASHES else round((len(state) - 1) * 2**64 / state[-1])


_Tally = tuple[dict[Any, Any], dict[Any, Any]]


@dataclass(frozen=True, slots=True)
class Top:
    """Misra and Gries's counters, which decide what is kept, and beside them all that was seen of each."""

    size: int
    _add = staticmethod(add)

    @property
    def _capacity(self) -> int:
        return max(_TOP_COUNTERS_MIN, 10 * self.size)

    def fold(self, values: Sequence[Any]) -> _Tally:
        counts = dict(Counter(canonical_keys(list(values))))
        return self._trimmed(counts, counts)

    def _trimmed(self, credit: dict[Any, Any], seen: dict[Any, Any]) -> _Tally:
        if len(credit) <= self._capacity:
            return credit, seen
        *kept, (_, floor) = sorted(credit.items(), key=itemgetter(1), reverse=True)[: self._capacity + 1]
        return {value: n - floor for value, n in kept}, {value: seen[value] for value, _ in kept}

    def merge(self, states: Sequence[Any]) -> _Tally:
        credit: dict[Any, Any] = {}
        seen: dict[Any, Any] = {}
        for its_credit, its_seen in states:
            for value, own, count in zip(
                canonical_keys(list(its_credit)), its_credit.values(), its_seen.values(), strict=True
            ):
                credit[value] = credit.get(value, 0) + own
                seen[value] = self._add(seen.get(value, 0), count)
            if len(credit) > 8 * self._capacity:
                credit, seen = self._trimmed(credit, seen)
        return credit, seen

    def finish(self, state: _Tally) -> list[tuple[Any, Any]]:
        return heapq.nsmallest(self.size, state[1].items(), lambda entry: (-entry[1], order(entry[0])))


class WeightedTop(Top):
    @staticmethod
    def _add(one: Any, other: Any, /) -> Any:
        return subtotal([one, other])

    def fold(self, values: Sequence[Any]) -> _Tally:
        for value in values:
            if not (isinstance(value, tuple) and len(value) == 2 and _is_weight(value[0])):
                raise BadInput(
                    f"weighted_top takes (weight, item) with no weight below 0, not {value!r:.100}"
                )
        weights: dict[Any, list[Any]] = {}
        for (weight, _), item in zip(values, canonical_keys([item for _, item in values]), strict=True):
            weights.setdefault(item, []).append(weight)
        seen = {item: subtotal(each) for item, each in weights.items()}
        return self._trimmed(_totals(seen), seen)

    def finish(self, state: _Tally) -> list[tuple[Any, Any]]:
        return super().finish((state[0], _totals(state[1])))


def _totals(subtotals: dict[Any, Any]) -> dict[Any, Any]:
    return {item: each if type(each) in (int, float) else total([each]) for item, each in subtotals.items()}


def _is_weight(weight: Any) -> bool:
    return hasattr(weight, "__float__") and bool(weight >= 0)


@dataclass(frozen=True, slots=True)
class Sample:
    """How many values there were, and a uniform choice of them. The data seeds the choosing."""

    size: int

    def fold(self, values: Sequence[Any]) -> tuple[int, list[Any]]:
        if len(values) <= self.size:
            return len(values), list(values)
        random = _seeded_by(len(values), values[:: -(-len(values) // 8)])
        return len(values), [values[at] for at in sorted(random.sample(range(len(values)), self.size))]

    def merge(self, states: Sequence[Any]) -> tuple[int, list[Any]]:
        ends = list(accumulate(count for count, _ in states))
        if len(ends) == 1 or ends[-1] <= self.size:
            return ends[-1], [value for _, values in states for value in values]
        random = _seeded_by(ends, states[0][1][:1], states[-1][1][-1:])
        shares = Counter(bisect_right(ends, at) for at in random.sample(range(ends[-1]), self.size))
        chosen = (random.sample(states[index][1], shares[index]) for index in sorted(shares))
        return ends[-1], list(chain.from_iterable(chosen))

    def finish(self, state: tuple[int, list[Any]]) -> list[Any]:
        return state[1]


def _seeded_by(*data: Any) -> Random:
    return Random(checksum(frames.pickled(list(data))))


_Points = list[tuple[Any, int]]  # In order: a value, and how many it stands for, itself being the last.


@dataclass(frozen=True, slots=True)
class Quantiles:
    size: int

    def fold(self, values: Sequence[Any]) -> _Points:
        if has_nan(values):
            raise BadInput("quantile(n) cannot rank NaN; leave such values out")
        return _thinned(sorted(values), range(1, len(values) + 1), _FOLDED_POINTS)

    def merge(self, states: Sequence[Any], rows: range | None = None) -> _Points:
        """As a tree, so that a value is thinned only a few times however many states there are."""
        rows = range(len(states)) if rows is None else rows
        step = -(-len(rows) // _MERGED_AT_ONCE)
        parts: Iterable[_Points] = (
            states[rows[at]] if step == 1 else self.merge(states, rows[at : at + step])
            for at in range(0, len(rows), step)
        )
        values, weights = zip(*sorted(chain.from_iterable(parts), key=itemgetter(0)), strict=True)
        return _thinned(values, list(accumulate(weights)), _MERGED_POINTS)

    def finish(self, state: _Points) -> list[Any]:
        ranks = list(accumulate(weight for _, weight in state))
        wanted = ((ranks[-1] - 1) * part // (self.size - 1) + 1 for part in range(self.size))
        return [state[bisect_left(ranks, rank)][0] for rank in wanted]


def _thinned(values: Sequence[Any], ranks: Sequence[int], most: int) -> _Points:
    """The first and last values stay, and between them those at even steps of rank."""
    kept: Sequence[int] = range(len(values))
    if len(values) > most:
        kept = sorted({bisect_left(ranks, ranks[-1] * part // most) for part in range(most + 1)})
    before = [0, *(ranks[at] for at in kept)]
    return [(values[at], ranks[at] - earlier) for at, earlier in zip(kept, before, strict=False)]
