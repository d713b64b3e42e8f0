"""Columns made of columns: tuples and other containers, and values of several kinds."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np

from ringmr.data.columns.column import Array, Column, Encoded, Indexes, bounds_of, places_in
from ringmr.data.columns.matrix import Matrix
from ringmr.data.columns.ragged import Pickles, Texts, share_glossaries
from ringmr.data.encoding import frames

_MADE_OF_LISTS = list, set, dict, Counter
_CONTAINER_BYTES = 200  # About what an empty one takes.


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

    def in_frame(self) -> bytes:
        return frames.fields_column(tuple, (), [field.in_frame() for field in self.parts])

    def sample_bytes(self) -> int:
        return sum(field.sample_bytes() for field in self.parts)

    def encode(self) -> Encoded:
        return Encoded("tuples", memoryview(b""), [field.encode() for field in self.parts])


class Containers(_Nested):
    """Lists or sets that are made of as many items, or dicts with the same `names`, field by field."""

    def __init__(self, container: type, fields: list[Column], names: tuple[Any, ...] = ()) -> None:
        self.container = container
        self.parts = fields
        self.names = names

    @classmethod
    def concatenated(cls, parts: Sequence[Self]) -> Self:
        fields = zip(*(part.parts for part in parts), strict=True)
        return cls(parts[0].container, list(map(joined, fields)), parts[0].names)

    @property
    def kind(self) -> Hashable:
        return self.container, len(self.parts), repr(self.names)  # 1 and True are not the same name.

    @property
    def unpacked_bytes(self) -> int:
        return super().unpacked_bytes + _CONTAINER_BYTES * len(self)

    def __len__(self) -> int:
        return len(self.parts[0])

    def __getitem__(self, rows: Indexes | slice) -> Self:
        return type(self)(self.container, [field[rows] for field in self.parts], self.names)

    def tolist(self) -> list[Any]:
        return frames.from_fields(self.container, self.names, [field.tolist() for field in self.parts])

    def in_frame(self) -> bytes:
        return frames.fields_column(self.container, self.names, [field.in_frame() for field in self.parts])

    def sample_bytes(self) -> int:
        return sum(8 + field.sample_bytes() for field in self.parts)

    def encode(self) -> Encoded:
        shape = frames.pickled([self.container, self.names])
        return Encoded("containers", shape, [field.encode() for field in self.parts])


class Lists(Column):
    """Each is so many of the `items`, from its start. Choosing rows copies no items until they are needed."""

    def __init__(
        self, items: Column, sizes: Indexes, starts: Indexes | None = None, container: type = list
    ) -> None:
        """With no `starts`, the lists fill the items in order. Each value is `container` of its list."""
        self.container = container
        self.items = items
        self.sizes = sizes
        self._is_packed = starts is None
        self.starts = bounds_of(sizes)[:-1] if starts is None else starts

    @classmethod
    def concatenated(cls, parts: Sequence[Self]) -> Self:
        sizes = np.concatenate([part.sizes for part in parts])
        return cls(joined([part.flat() for part in parts]), sizes, None, parts[0].container)

    @property
    def kind(self) -> Hashable:
        return Lists, self.container

    def flat(self) -> Column:
        """The items of one list after another."""
        return self.items if self._is_packed else self.items[places_in(self.starts, self.sizes)]

    @property
    def packed_bytes(self) -> int:
        return 8 * len(self) + 8 * len(items := self.flat()) + items.packed_bytes

    @property
    def unpacked_bytes(self) -> int:
        return _CONTAINER_BYTES * len(self) + 8 * self.packed_bytes

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, rows: Indexes | slice) -> Self:
        return type(self)(self.items, self.sizes[rows], self.starts[rows], self.container)

    def tolist(self) -> list[Any]:
        if self.container is dict and isinstance(pairs := self.items, Tuples) and (self.sizes == 1).all():
            keys, values = (part[self.starts].tolist() for part in pairs.parts)
            return [{key: value} for key, value in zip(keys, values, strict=True)]
        bounds = bounds_of(self.sizes).tolist()
        lists = map(self.flat().tolist().__getitem__, map(slice, bounds, bounds[1:]))
        return list(lists if self.container is list else map(self.container, lists))

    def sample_bytes(self) -> int:
        sample = self[:: -(-len(self) // 64)]
        return sample.packed_bytes // len(sample)

    def encode(self) -> Encoded:
        container = memoryview(bytes([_MADE_OF_LISTS.index(self.container)]))
        return Encoded("lists", container, [self.flat().encode(), Array(self.sizes).encode()])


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

    def __getitem__(self, rows: Indexes | slice) -> Any:
        """Rows that are all of one kind, such as one side of a join, are a column of that kind."""
        chosen, start = self._rows[rows], 0
        first, last = (chosen.min(), chosen.max()) if len(chosen) else (-1, -1)
        for part in self.parts:
            if start <= first and last < start + len(part):
                return part[chosen - start]
            start += len(part)
        return type(self)(self.parts, chosen)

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

    def in_frame(self) -> bytes | memoryview:
        return apart[0][1].in_frame() if len(apart := self._apart()) == 1 else super().in_frame()

    def encode(self) -> Encoded:
        if len(apart := self._apart() or [(self._rows, self.parts[0][:0])]) == 1:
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
    if encoded.kind == "containers":
        container, names = frames.decode_column(encoded.data)
        return Containers(container, list(map(decode, encoded.parts)), names)
    if encoded.kind == "lists":
        items, sizes = encoded.parts
        return Lists(decode(items), Array.decode(sizes).array, None, _MADE_OF_LISTS[encoded.data[0]])
    if encoded.kind == Matrix.name:
        return Matrix.decode(encoded)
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
