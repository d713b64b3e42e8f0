"""The batch that is an Arrow table. It avoids `pa.array` and `to_numpy`, which import pandas."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ringmr.data.columns.column import Indexes, bounds_of
from ringmr.data.formats import arrow
from ringmr.operators.exchange.batches import Boundary

_FEW_BOUNDS = 16  # Comparing with each of so few is quicker than a search.


@dataclass(frozen=True, slots=True)
class ArrowBatch:
    """Where a key is needed, it is the last column: a hash to partition by, or bytes to sort by."""

    piece_bytes: ClassVar[int] = 4 << 20  # Before compression.
    sample_keys: ClassVar[int] = 256  # Its tasks are few and large.
    table: pa.Table

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(pa.concat_tables([part.table for part in parts]))

    @classmethod
    def decode(cls, data: bytes) -> Self:
        return cls(arrow.decode(data))

    def encode(self) -> bytes:
        return arrow.encode(self.table)

    def __len__(self) -> int:
        return len(self.table)

    @property
    def nbytes(self) -> int:
        return int(self.table.nbytes)

    working_bytes = nbytes

    def sample_bytes(self) -> int:
        # Half the true size, so that a batch a little over `piece_bytes` is still one piece.
        return self.nbytes // len(self) // 2

    def part(self, start: int, stop: int) -> Self:
        return type(self)(self.table.slice(start, stop - start))

    def take(self, rows: Indexes) -> Self:
        return type(self)(self.table.take(_integers(rows)))

    @property
    def _keys(self) -> pa.ChunkedArray:
        return self.table.column(self.table.num_columns - 1)

    def keys_at(self, rows: slice) -> list[Any]:
        keys = self._keys  # Taking from it would first join its chunks.
        return [keys[row].as_py() for row in range(len(self))[rows]]

    def rank(self, row: int) -> Any:
        return self._keys[row].as_py()

    def in_key_order(self) -> Self:
        return type(self)(self.table.take(pc.sort_indices(self._keys)))

    def partitions(self, count: int) -> Indexes:
        partitions: Indexes = (_numbers(self._keys) % count).astype(np.intp)
        return partitions

    def ranges(self, bounds: list[Boundary], origin: int) -> Indexes:
        # A NUL more makes the next greater key, which leaves an equal key before the boundary.
        starts = [b"", *(bound.key + b"\0" * (origin < bound.origin) for bound in bounds)]
        buffers = bounds_of(np.array(list(map(len, starts)))).astype(np.int32), b"".join(starts)
        edges = pa.Array.from_buffers(pa.binary(), len(starts), [None, *map(pa.py_buffer, buffers)])
        ranges = np.zeros(len(self), np.intp)
        if len(bounds) <= _FEW_BOUNDS:
            for edge in edges[1:]:
                ranges += self._reach(edge)
            return ranges
        for bit in reversed(range(len(bounds).bit_length())):  # A binary search, for all rows at once.
            steps = np.minimum(1 << bit, len(bounds) - ranges)
            ranges += steps * self._reach(edges.take(_integers(ranges + steps)))
        return ranges

    def _reach(self, edges: pa.Array | pa.Scalar) -> np.ndarray[Any, Any]:
        return _numbers(pc.greater_equal(self._keys, edges).cast(pa.uint8()))

    def as_sent(self) -> Self:
        return type(self)(self.table.remove_column(self.table.num_columns - 1))


def _integers(numbers: Indexes) -> pa.Array:
    return pa.Array.from_buffers(pa.int64(), len(numbers), [None, pa.py_buffer(numbers)])


def _numbers(column: pa.ChunkedArray) -> np.ndarray[Any, Any]:
    return np.concatenate([np.from_dlpack(chunk) for chunk in column.chunks])
