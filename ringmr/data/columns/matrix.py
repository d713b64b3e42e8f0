"""A column of small numpy arrays that have one shape and type."""

from collections.abc import Hashable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from ringmr.data.columns.column import Column, Encoded, Indexes
from ringmr.data.encoding import frames
from ringmr.data.encoding.matrices import decode_matrix, encode_matrix, stacked

_ARRAY_BYTES = 128  # What each takes as an object, beside its elements.


class Matrix(Column):
    """Each value is a row."""

    name: ClassVar[str] = "matrix"

    def __init__(self, rows: NDArray[Any]) -> None:
        self._rows = rows

    @classmethod
    def of(cls, arrays: list[Any]) -> Self | None:
        rows = stacked(arrays)
        return None if rows is None else cls(rows)

    @classmethod
    def concatenated(cls, parts: Sequence[Self]) -> Self:
        return cls(np.concatenate([part._rows for part in parts]))

    @classmethod
    def decode(cls, encoded: Encoded) -> Self:
        return cls(decode_matrix(encoded.data))

    @property
    def kind(self) -> Hashable:
        return self._rows.dtype.str, self._rows.shape[1:]

    @property
    def packed_bytes(self) -> int:
        return self._rows.nbytes

    @property
    def unpacked_bytes(self) -> int:
        return self._rows.nbytes + _ARRAY_BYTES * len(self)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, rows: Indexes | slice) -> Self:
        return type(self)(self._rows[rows] if isinstance(rows, slice) else self._rows.take(rows, axis=0))

    def tolist(self) -> list[Any]:
        return list(self._rows.copy())  # A job may change them.

    def sample_bytes(self) -> int:
        return self._rows.nbytes // len(self)

    def encode(self) -> Encoded:
        return Encoded(self.name, memoryview(encode_matrix(self._rows)))

    def in_frame(self) -> bytes:
        return frames.MATRIX_MARK + encode_matrix(self._rows)
