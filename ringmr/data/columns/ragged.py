"""Columns whose values are bytes of different lengths in one buffer: strings, and pickles."""

from collections.abc import Hashable, Sequence
from copy import copy
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from ringmr.data.columns.column import Array, Column, Encoded, Indexes, bounds_of
from ringmr.data.encoding import frames
from ringmr.data.encoding.blocks import Bytes
from ringmr.data.encoding.row_pickles import HEAD_BYTES, TAIL_BYTES, Glossary, load_rows

_CHUNK_BYTES = 512 << 10  # Few enough to stay in the processor's cache between the two copies.
_SPARSE = 8  # A buffer with so many times the bytes that are wanted of it is not worth keeping, or copying.


def windows(buffer: Any, width: int) -> NDArray[Any]:
    """The `width` bytes that begin at each byte of the buffer."""
    return np.ndarray(len(buffer) - width + 1, f"V{width}", buffer, 0, (1,))


def gather(buffer: Bytes, starts: Indexes, sizes: Indexes) -> memoryview:
    """These ranges end to end. None is empty.

    One width of bytes is copied for each, in order, so what a short range has too many is overwritten.
    """
    if not len(sizes):
        return memoryview(b"")
    bounds, widest = bounds_of(sizes), int(sizes.max())
    if (total := int(bounds[-1])) == widest * len(sizes):
        return windows(buffer, widest)[starts].view(np.uint8).data
    width = min(widest, 2 * total // len(sizes) + 16)
    places, output, last = bounds[:-1], np.empty(total + width, np.uint8), len(buffer) - width
    source, target = windows(buffer, width), windows(output, width)
    for at in range(0, len(sizes), step := max(1, _CHUNK_BYTES // (width + 64))):
        target[places[at : at + step]] = source[np.minimum(starts[at : at + step], last)]
    # Left are the longer ranges, and those at the very end of the buffer.
    rows = np.flatnonzero(starts > last if width == widest else (starts > last) | (sizes > width))
    _copy_exactly(buffer, starts.take(rows), sizes.take(rows), output, places.take(rows))
    return output[:total].data


def _copy_exactly(buffer: Bytes, starts: Indexes, sizes: Indexes, output: Any, places: Indexes) -> None:
    """A range of one to two widths is its first width of bytes and its last, so few copies move them all."""
    while len(sizes):
        width = int(sizes.min())
        rows, later = np.flatnonzero(sizes <= 2 * width), np.flatnonzero(sizes > 2 * width)
        source, target, step = windows(buffer, width), windows(output, width), max(1, _CHUNK_BYTES // width)
        for at in range(0, len(rows), step):
            start, place, size = (each.take(rows[at : at + step]) for each in (starts, places, sizes))
            target[place] = source[start]
            target[place + size - width] = source[start + size - width]
        starts, places, sizes = starts.take(later), places.take(later), sizes.take(later)


def bounds_by_nul(data: Bytes) -> Indexes:
    """Where rows start that each end in the only NUL that they have, and where the last one ends."""
    nuls = np.flatnonzero(np.frombuffer(data, np.uint8) == 0)
    bounds = np.zeros(len(nuls) + 1, np.intp)
    np.add(nuls, 1, out=bounds[1:])
    return bounds


class Ragged(Column):
    """Choosing rows copies no bytes until they are needed."""

    name: ClassVar[str]
    _swelling: ClassVar[int]  # How many times its bytes a value may take as Python objects.

    def __init__(self, buffer: Bytes, sizes: Indexes) -> None:
        self.buffer = buffer
        self.sizes = sizes
        self._starts: Indexes | None = None
        self._is_packed = True  # Whether the rows fill the buffer in order.
        self._is_in_order = True  # Whether they fill a part of it so.

    @property
    def starts(self) -> Indexes:
        if self._starts is None:
            self._starts = bounds_of(self.sizes)[:-1]
        return self._starts

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, rows: Indexes | slice) -> Self:
        chosen = copy(self)
        chosen.sizes, chosen._starts, chosen._is_packed = self.sizes[rows], self.starts[rows], False
        chosen._is_in_order = self._is_in_order and isinstance(rows, slice) and rows.step is None
        return chosen

    def packed(self) -> Bytes:
        if self._is_packed:
            return self.buffer
        starts, sizes = self.starts, self.sizes
        if self._is_in_order and len(sizes):
            return memoryview(self.buffer)[starts[0] : starts[-1] + sizes[-1]]
        return gather(self.buffer, starts, sizes)

    @property
    def packed_bytes(self) -> int:
        return int(self.sizes.sum())

    @property
    def unpacked_bytes(self) -> int:
        return self._swelling * self.packed_bytes

    def sample_bytes(self) -> int:
        return self.packed_bytes // len(self)

    def encode(self) -> Encoded:
        return Encoded(self.name, memoryview(self.packed()), [Array(self.sizes).encode()])


class Texts(Ragged):
    """Each string as UTF-8 and a NUL."""

    name = "texts"
    _swelling = 6
    _has_nuls = True  # Or else any byte follows each string in the buffer.

    @classmethod
    def within(cls, buffer: Bytes, starts: Indexes, lengths: Indexes) -> Self:
        """These ranges, which a byte follows and which hold no NUL."""
        texts = cls(buffer, lengths + 1)
        texts._starts, texts._is_packed, texts._is_in_order, texts._has_nuls = starts, False, False, False
        return texts if texts._is_dense else cls(texts.packed(), texts.sizes)

    @property
    def _is_dense(self) -> bool:
        return len(self.buffer) <= _SPARSE * self.packed_bytes

    def packed(self) -> Bytes:
        if self._has_nuls or not len(self):
            return super().packed()
        packed = np.asarray(super().packed())
        packed[np.cumsum(self.sizes) - 1] = 0
        return packed.data

    def ranges(self) -> tuple[Bytes, Indexes]:
        """Bytes that hold the strings and not too much else, and where each starts in them."""
        return (self.buffer, self.starts) if self._is_dense else (self.packed(), bounds_of(self.sizes)[:-1])

    @classmethod
    def of(cls, strings: list[str]) -> Self | None:
        """None if one has a NUL or a lone surrogate."""
        try:
            data = "\0".join(strings).encode() + b"\0"
        except UnicodeError:
            return None
        sizes = np.diff(bounds_by_nul(data))
        return cls(data, sizes) if len(sizes) == len(strings) else None

    @classmethod
    def concatenated(cls, parts: Sequence[Self]) -> Self:
        return cls(*_end_to_end(parts))

    @classmethod
    def decode(cls, encoded: Encoded) -> Self:
        return cls(encoded.data, Array.decode(encoded.parts[0]).array)

    def in_frame(self) -> bytes:
        return frames.TEXT_MARK + self.packed()

    def tolist(self) -> list[Any]:
        return frames.decode_texts(self.packed())


class Pickles(Ragged):
    """Each value as a RowPickler wrote it."""

    name = "pickles"
    _swelling = 24

    def __init__(self, buffer: Bytes, sizes: Indexes, glossary: Glossary) -> None:
        super().__init__(buffer, sizes)
        self.glossary = glossary

    @classmethod
    def of(cls, pickles: list[bytes], glossary: Glossary) -> Self:
        whole = np.fromiter(map(len, pickles), np.intp, len(pickles))
        sizes = whole - (HEAD_BYTES + TAIL_BYTES)
        return cls(gather(b"".join(pickles), bounds_of(whole)[:-1] + HEAD_BYTES, sizes), sizes, glossary)

    @classmethod
    def concatenated(cls, parts: Sequence[Self]) -> Self:
        return cls(*_end_to_end(parts), parts[0].glossary)

    @classmethod
    def decode(cls, encoded: Encoded) -> Self:
        sizes, glossary = map(Array.decode, encoded.parts)
        return cls(encoded.data, sizes.array, tuple(glossary.tolist()))

    @property
    def kind(self) -> Hashable:
        return self.glossary

    def encode(self) -> Encoded:
        encoded = super().encode()
        encoded.parts.append(Array.of_objects(list(self.glossary)).encode())
        return encoded

    def in_frame(self) -> bytes:
        return frames.rows_column(self.packed(), self.glossary)

    def tolist(self) -> list[Any]:
        return load_rows(self.packed(), self.glossary)


def _end_to_end(parts: Sequence[Ragged]) -> tuple[bytes, Indexes]:
    return b"".join([part.packed() for part in parts]), np.concatenate([part.sizes for part in parts])


def share_glossaries(columns: Sequence[Column]) -> None:
    """A glossary may stand in for one that it begins with, which makes their columns one kind."""
    pickles = [column for column in columns if isinstance(column, Pickles)]
    longest_first = sorted(dict.fromkeys(each.glossary for each in pickles), key=len, reverse=True)
    for each in pickles:
        each.glossary = next(one for one in longest_first if one[: len(each.glossary)] == each.glossary)
