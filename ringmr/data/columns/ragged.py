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


def windows(buffer: Any, width: int) -> NDArray[Any]:
    """The `width` bytes that begin at each byte of the buffer."""
    return np.ndarray(len(buffer) - width + 1, f"V{width}", buffer, 0, (1,))


def gather(buffer: Bytes, starts: Indexes, sizes: Indexes) -> memoryview:
    """These ranges end to end. None is empty.

    A range of one to two widths is its first width of bytes and its last, so a few copies move them all.
    """
    if not len(sizes):
        return memoryview(b"")
    width, widest = int(sizes.min()), int(sizes.max())
    if width == widest:
        return windows(buffer, width)[starts].view(np.uint8).data
    places, output = bounds_of(sizes)[:-1], np.empty(sizes.sum(), np.uint8)
    while True:
        later = sizes > 2 * width
        is_last = widest <= 2 * width
        rows = slice(None) if is_last else np.flatnonzero(~later)
        source, target = windows(buffer, width), windows(output, width)
        ranges, step = (starts[rows], places[rows], sizes[rows] - width), max(1, _CHUNK_BYTES // (width + 64))
        for at in range(0, len(ranges[0]), step):
            start, place, rest = (each[at : at + step] for each in ranges)
            target[place] = source[start]
            target[place + rest] = source[start + rest]
        if is_last:
            return output.data
        rows = np.flatnonzero(later)
        starts, places, sizes = starts.take(rows), places.take(rows), sizes.take(rows)
        width = int(sizes.min())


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
        return chosen

    def packed(self) -> Bytes:
        return self.buffer if self._is_packed else gather(self.buffer, self.starts, self.sizes)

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
