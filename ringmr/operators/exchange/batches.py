"""What the exchange asks of a batch of records, and the batch that is made of pair columns."""

from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from itertools import repeat
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from ringmr.data.columns.building import column_of
from ringmr.data.columns.column import Indexes
from ringmr.data.columns.nested import joined
from ringmr.data.columns.pairs import PairColumns
from ringmr.data.encoding.frames import FRAME_BYTES, Encodable
from ringmr.data.encoding.keys import are_regular, order
from ringmr.operators.exchange.ordering import in_order, rough_ranks

_SORTING_BYTES = 128  # For each pair, beyond the pair itself.


class Boundary(NamedTuple):
    """The start of a range. Equal keys are divided by where they come from, so one key can fill many."""

    key: Any
    origin: int


class KeyedBatch(Encodable, Protocol):
    """Records in order, each with a key."""

    piece_bytes: ClassVar[int]  # Sent at a time, for one slot.
    sample_keys: ClassVar[int]  # A task's sample has between this many and twice as many.

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self: ...

    @classmethod
    def decode(cls, data: bytes) -> Self: ...

    @property
    def nbytes(self) -> int: ...

    @property
    def working_bytes(self) -> int:
        """About what reordering it takes, beyond what it takes now."""

    def take(self, rows: Indexes) -> Self: ...

    def keys_at(self, rows: slice) -> list[Any]: ...

    def rank(self, row: int) -> Any:
        """What compares as the row does in `in_key_order`."""

    def in_key_order(self) -> Self:
        """Equal keys keep their order."""

    def partitions(self, count: int) -> Indexes:
        """For each row, its key modulo `count`. The keys are hashes, or the numbers of partitions."""

    def ranges(self, bounds: list[Boundary], origin: int) -> Indexes:
        """For each row, how many of the boundaries it has reached, given that it comes from `origin`."""

    def as_sent(self) -> Self:
        """Without what only served to choose each row's slot."""


class PairBatch(PairColumns):
    piece_bytes: ClassVar[int] = FRAME_BYTES
    sample_keys: ClassVar[int] = 48

    @property
    def nbytes(self) -> int:
        return 8 * len(self) + self.keys.packed_bytes + self.values.packed_bytes

    @property
    def working_bytes(self) -> int:
        return _SORTING_BYTES * len(self) + self.keys.unpacked_bytes + self.values.packed_bytes

    def take(self, rows: Indexes) -> Self:
        return self[rows]

    def keys_at(self, rows: slice) -> list[Any]:
        return self.keys[rows].tolist()

    def rank(self, row: int) -> Any:
        return order(self.keys_at(slice(row, row + 1))[0])

    def in_key_order(self) -> Self:
        return self[in_order(self.keys)]

    def partitions(self, count: int) -> Indexes:
        return np.array([key % count for key in self.keys.tolist()])

    def ranges(self, bounds: list[Boundary], origin: int) -> Indexes:
        keys = joined([column_of([bound.key for bound in bounds]), self.keys]) if bounds else self.keys
        edges, ranks = np.split(rough_ranks(keys), [len(bounds)])
        ranges = np.searchsorted(edges, ranks)
        unsure = np.flatnonzero(np.append(edges, ranks[:1]).take(ranges) == ranks)
        ranges[unsure] = _exact_ranges(self.keys[unsure].tolist(), bounds, origin)
        return ranges

    def as_sent(self) -> Self:
        return self


def _exact_ranges(keys: list[Any], bounds: list[Boundary], origin: int) -> list[int]:
    def among(keys: list[Any], edges: list[Any]) -> list[int]:
        ranges = map(bisect_right, repeat(edges), keys)
        # A key equal to a boundary falls before it if it comes from earlier in the input.
        earlier: dict[Any, int] = {}
        for index, (edge, bound) in enumerate(zip(edges, bounds, strict=True)):
            if origin < bound.origin:
                earlier.setdefault(edge, index)
        return list(map(earlier.get, keys, ranges) if earlier else ranges)

    edges = [bound.key for bound in bounds]
    if are_regular(keys) and are_regular(edges):
        with suppress(TypeError):  # Mixed types.
            return among(keys, edges)
    return among(list(map(order, keys)), list(map(order, edges)))
