"""Pairs as columns, which is how they are grouped, combined and shuffled."""

from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from ringmr.compute.shuffle.key_column import Indexes, KeyColumn, Words, objects
from ringmr.encoding import frames

Values = NDArray[Any]  # Of int64, float64 or objects.


_NARROW_FROM = 256


def column_of(values: list[Any], shared: frames.Shared = None) -> Values:
    first, kind = values[0], type(values[0])
    if kind is int or kind is float:
        dtype = np.int64 if kind is int else np.float64
        with suppress(OverflowError):
            if shared == "object":
                return np.full(len(values), dtype(first))
            if shared or set(map(type, values)) == {kind}:
                return np.frombuffer(array("q" if kind is int else "d", values), dtype)
    return objects(values)


def _bounds_of(counts: Indexes) -> Indexes:
    bounds = np.zeros(len(counts) + 1, np.intp)
    np.cumsum(counts, out=bounds[1:])
    return bounds


class _Encoded(msgspec.Struct, array_like=True):
    keys: bytes
    count: int
    originals: memoryview | None
    counts: memoryview | None
    dtype: str
    values: memoryview


class Table:
    """Each key has one value or, with `counts`, so many. A key may occur again further on."""

    def __init__(self, keys: KeyColumn, values: Values, counts: Indexes | None = None) -> None:
        self.keys = keys
        self.values = values
        self.counts = None if keys.count == len(values) else counts

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def bounds(self) -> Indexes:
        """Where each key's values start, and where the last end."""
        return np.arange(len(self) + 1) if self.counts is None else _bounds_of(self.counts)

    @classmethod
    def joined(cls, parts: Sequence["Table"]) -> "Table":
        if len(parts) == 1:
            return parts[0]
        alike = len({part.values.dtype for part in parts}) == 1  # Ints must not turn into floats.
        values = np.concatenate([part.values for part in parts], dtype=None if alike else object)
        grouped = any(part.counts is not None for part in parts)
        counts = np.concatenate([np.diff(part.bounds) for part in parts]) if grouped else None
        return cls(KeyColumn.joined([part.keys for part in parts]), values, counts)

    def _values_of(self, rows: Indexes) -> tuple[Values, Indexes | None]:
        if self.counts is None:
            return self.values.take(rows), None
        counts = self.counts.take(rows)
        bounds = _bounds_of(counts)
        places = np.repeat(self.bounds.take(rows) - bounds[:-1], counts)
        places += np.arange(len(places))
        return self.values.take(places), counts

    def take(self, rows: Indexes) -> "Table":
        return Table(self.keys.take(rows), *self._values_of(rows))

    def grouped(self, ranks: Words) -> tuple["Table", Words]:
        """Each key once, with its values in order, and each key's rank. Keys go by the upper half of that."""
        order, starts = self.keys.gathered(ranks)
        values, counts = self._values_of(order)
        counts = np.diff(starts, append=len(order)) if counts is None else np.add.reduceat(counts, starts)
        firsts = order.take(starts)
        return Table(self.keys.take(firsts), values, counts), ranks.take(firsts)

    def groups(self) -> Iterator[list[Any]]:
        bounds = self.bounds.tolist()
        return map(self.values.tolist().__getitem__, map(slice, bounds, bounds[1:]))

    def part(self, start: int, stop: int) -> "Table":
        """By values, so a key at either end may keep only some of its own."""
        if self.counts is None:
            return Table(self.keys.part(start, stop), self.values[start:stop])
        first = int(np.searchsorted(self.bounds, start, "right")) - 1
        last = int(np.searchsorted(self.bounds, stop))
        counts = np.diff(self.bounds[first : last + 1].clip(start, stop))
        return Table(self.keys.part(first, last), self.values[start:stop], counts)

    def sample_bytes(self) -> int:
        """About how much one value takes, with its share of the keys."""
        sample = self.values[:: -(-len(self) // 8)].tolist()
        each = len(frames.pickled(sample)) // len(sample) if self.values.dtype == object else 8
        return each + len(self.keys.data) // len(self)

    def encode(self) -> bytes:
        keys, values = self.keys, self.values
        if values.dtype.kind == "i" and len(values) > _NARROW_FROM:  # Most ints need far fewer than 64 bits.
            values = values.astype(np.min_scalar_type(min(int(values.min()), ~int(values.max()), -1)))
        return msgspec.msgpack.encode(
            _Encoded(
                keys.data,
                keys.count,
                None if keys.originals is None else frames.pickled(keys.tolist()),
                None if self.counts is None else self.counts.astype("<u4").data,
                values.dtype.str,
                frames.pickled(values.tolist()) if values.dtype == object else values.data,
            )
        )

    @classmethod
    def decode(cls, data: bytes) -> "Table":
        found = msgspec.msgpack.decode(data, type=_Encoded)
        originals = None if found.originals is None else objects(frames.decode_column(found.originals))
        counts = None if found.counts is None else np.frombuffer(found.counts, "<u4").astype(np.intp)
        is_objects = np.dtype(found.dtype) == object
        values = (
            objects(frames.decode_column(found.values))
            if is_objects
            else np.frombuffer(found.values, found.dtype)
        )
        values = values.astype(np.int64, copy=False) if values.dtype.kind == "i" else values
        return cls(KeyColumn(found.keys, found.count, originals), values, counts)
