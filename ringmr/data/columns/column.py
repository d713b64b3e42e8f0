"""What every kind of column can do, and the plainest kind: an array of numbers or of objects."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from ringmr.data.encoding import frames

Indexes = NDArray[np.intp]
_NARROW_FROM = 256


def bounds_of(sizes: Indexes) -> Indexes:
    """Where each of such runs starts, and where the last one ends."""
    bounds = np.zeros(len(sizes) + 1, np.intp)
    np.cumsum(sizes, out=bounds[1:])
    return bounds


def places_in(starts: Indexes, sizes: Indexes) -> Indexes:
    """Every place in these runs, one run after another."""
    places = np.repeat(starts - bounds_of(sizes)[:-1], sizes)
    places += np.arange(len(places))
    return places


class Encoded(Struct, array_like=True):
    """A column in a piece."""

    kind: str
    data: memoryview
    parts: list["Encoded"] = []


class Column(ABC):
    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __getitem__(self, rows: Indexes | slice) -> Self: ...

    @abstractmethod
    def tolist(self) -> list[Any]: ...

    @abstractmethod
    def encode(self) -> Encoded: ...

    @classmethod
    @abstractmethod
    def concatenated(cls, parts: Sequence[Self]) -> Self:
        """Of parts that have one `kind`."""

    @property
    def kind(self) -> Hashable:
        return type(self)

    @property
    def packed_bytes(self) -> int:
        """About what is copied when columns are joined or encoded."""
        return 0

    @property
    def unpacked_bytes(self) -> int:
        """About the most that those bytes take as Python objects."""
        return 0

    def sample_bytes(self) -> int:
        """About how much one value takes when it is encoded."""
        sample = self[:: -(-len(self) // 8)].tolist()
        return frames.pickled_size(sample) // len(sample)

    def in_frame(self) -> bytes | memoryview:
        """As `frames.decode_column` reads it, which needs no numpy."""
        return frames.objects_column(self.tolist())


class Array(Column):
    """Of int64, float64 or objects."""

    def __init__(self, array: NDArray[Any]) -> None:
        self.array = array
        self._pickled_bytes = 0  # If it is known.

    @classmethod
    def of_objects(cls, items: list[Any]) -> Self:
        return cls(np.fromiter(items, object, len(items)))

    @classmethod
    def concatenated(cls, parts: Sequence[Self]) -> Self:
        if all(part.is_repeated for part in parts) and len({part.array[0] for part in parts}) == 1:
            return cls.repeated(parts[0].array[0], sum(map(len, parts)))
        return cls(np.concatenate([part.array for part in parts]))

    @classmethod
    def repeated(cls, number: int, count: int) -> Self:
        """It takes no memory. Many jobs yield 1 for every key."""
        return cls(np.broadcast_to(np.int64(number), count))

    @property
    def is_repeated(self) -> bool:
        return self.kind == "i" and self.array.strides == (0,) and len(self) > 0

    @classmethod
    def decode(cls, encoded: Encoded) -> Self:
        if encoded.kind == "objects":
            column = cls.of_objects(frames.decode_column(encoded.data))
            column._pickled_bytes = len(encoded.data)
            return column
        array = np.frombuffer(encoded.data, encoded.kind)
        return cls(array.astype(np.int64 if array.dtype.kind == "i" else np.float64))

    @property
    def kind(self) -> str:
        return self.array.dtype.kind

    @property
    def packed_bytes(self) -> int:
        if self.kind != "O" or not len(self):
            return 0
        return self._pickled_bytes or self.sample_bytes() * len(self)

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, rows: Indexes | slice) -> Self:
        if self.is_repeated and not isinstance(rows, slice):
            return self.repeated(self.array[0], len(rows))
        return type(self)(self.array[rows] if isinstance(rows, slice) else self.array.take(rows))

    def tolist(self) -> list[Any]:
        items: list[Any] = self.array.tolist()
        return items

    def sample_bytes(self) -> int:
        return super().sample_bytes() if self.kind == "O" else 8

    def _narrow(self) -> NDArray[Any]:
        """Most ints need far fewer than 64 bits."""
        array, dtype = self.array, self.array.dtype
        if self.kind == "i" and len(array) > _NARROW_FROM:
            dtype = np.min_scalar_type(min(int(array.min()), ~int(array.max()), -1))
        return np.ascontiguousarray(array, dtype.newbyteorder("<"))

    def encode(self) -> Encoded:
        if self.kind == "O":
            return Encoded("objects", frames.pickled(self.tolist()))
        array = self._narrow()
        return Encoded(array.dtype.str, array.data)

    def in_frame(self) -> bytes | memoryview:
        if self.kind == "O":
            return super().in_frame()
        array = self._narrow()
        return frames.NUMBER_MARKS[self.kind, array.itemsize] + array.data
