"""Columns made of columns: tuples field by field, and values of several kinds."""

from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np

from ringmr.data.columns.column import Array, Column, Encoded, Indexes
from ringmr.data.columns.ragged import Pickles, Texts, share_glossaries


class _Nested(Column):
    parts: list[Column]

    @property
    def packed_bytes(self) -> int:
        return sum(part.packed_bytes + 8 * len(part) for part in self.parts)

    @property
    def unpacked_bytes(self) -> int:
        return sum(part.unpacked_bytes + 40 * len(part) for part in self.parts)


class Tuples(_Nested):
    def __init__(self, fields: list[Column]) -> None:
        self.parts = fields

    @classmethod
    def concatenated(cls, parts: Sequence[Self]) -> Self:
        return cls(list(map(joined, zip(*(part.parts for part in parts), strict=True))))

    @property
    def kind(self) -> Hashable:
        return len(self.parts)

    def __len__(self) -> int:
        return len(self.parts[0])

    def __getitem__(self, rows: Indexes | slice) -> Self:
        return type(self)([field[rows] for field in self.parts])

    def tolist(self) -> list[Any]:
        return list(zip(*[field.tolist() for field in self.parts], strict=True))

    def sample_bytes(self) -> int:
        return sum(field.sample_bytes() for field in self.parts)

    def encode(self) -> Encoded:
        return Encoded("tuples", memoryview(b""), [field.encode() for field in self.parts])


class Mixed(_Nested):
    """`rows` count through the parts end to end."""

    def __init__(self, parts: list[Column], rows: Indexes) -> None:
        self.parts = parts
        self._rows = rows

    @classmethod
    def concatenated(cls, parts: Sequence[Column]) -> Self:
        """Of parts of any kinds. It keeps one part of each kind."""
        by_kind: dict[Hashable, list[tuple[Indexes, Column]]] = {}
        start = 0
        for part in parts:
            for places, each in part._apart() if isinstance(part, Mixed) else [(np.arange(len(part)), part)]:
                by_kind.setdefault(each.kind, []).append((places + start, each))
            start += len(part)
        order = np.concatenate([places for alike in by_kind.values() for places, _ in alike])
        return cls([joined([each for _, each in alike]) for alike in by_kind.values()], inverse_of(order))

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, rows: Indexes | slice) -> Self:
        return type(self)(self.parts, self._rows[rows])

    def _apart(self) -> list[tuple[Indexes, Column]]:
        """The values of each kind that is present, and their places."""
        found, start = [], 0
        for part in self.parts:
            if len(places := np.flatnonzero((self._rows >= start) & (self._rows < start + len(part)))):
                found.append((places, part[self._rows.take(places) - start]))
            start += len(part)
        return found

    def tolist(self) -> list[Any]:
        if len(apart := self._apart()) == 1:
            return apart[0][1].tolist()
        values = np.empty(len(self), object)
        for places, part in apart:
            values[places] = Array.of_objects(part.tolist()).array
        return Array(values).tolist()

    def encode(self) -> Encoded:
        if len(apart := self._apart()) == 1:
            return apart[0][1].encode()
        labels = np.empty(len(self), "<u2")
        for label, (places, _) in enumerate(apart):
            labels[places] = label
        return Encoded("mixed", labels.data, [part.encode() for _, part in apart])


def joined(parts: Sequence[Column]) -> Column:
    parts = list(filter(len, parts)) or parts[:1]
    if len(parts) == 1:
        return parts[0]
    share_glossaries(parts)
    return (type(parts[0]) if len({part.kind for part in parts}) == 1 else Mixed).concatenated(parts)


def decode(encoded: Encoded) -> Column:
    if encoded.kind == "tuples":
        return Tuples(list(map(decode, encoded.parts)))
    if encoded.kind == "mixed":
        places = np.argsort(np.frombuffer(encoded.data, "<u2"), kind="stable")
        return Mixed(list(map(decode, encoded.parts)), inverse_of(places))
    if encoded.kind == Pickles.name:
        return Pickles.decode(encoded)
    return Texts.decode(encoded) if encoded.kind == Texts.name else Array.decode(encoded)


def inverse_of(order: Indexes) -> Indexes:
    inverse = np.empty_like(order)
    inverse[order] = np.arange(len(order))
    return inverse
