"""Pairs as columns, which is how they are grouped, combined and shuffled."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from ringmr.data.columns import nested
from ringmr.data.columns.building import column_of
from ringmr.data.columns.column import Array, Column, Encoded, Indexes, bounds_of, places_in
from ringmr.data.columns.pairs import listed_at_a_time
from ringmr.data.encoding.frames import Columns
from ringmr.operators.exchange.key_column import KeyColumn, Words


def runs_of(values: Column, bounds: Indexes) -> Iterator[list[Any]]:
    """The values between each two bounds. Few become objects at a time."""

    def between(first: int, last: int) -> Iterator[list[Any]]:
        ends = (bounds[first : last + 1] - bounds[first]).tolist()
        listed = values[bounds[first] : bounds[last]].tolist()
        return iter([listed]) if last - first == 1 else map(listed.__getitem__, map(slice, ends, ends[1:]))

    step = listed_at_a_time(values.sample_bytes()) if len(values) else 1
    marks = np.searchsorted(bounds, np.arange(step, len(values), step))
    cuts = sorted({0, *marks.tolist(), len(bounds) - 1})
    return chain.from_iterable(map(between, cuts, cuts[1:]))


class _Encoded(msgspec.Struct, array_like=True):
    keys: bytes
    count: int
    originals: Encoded | None
    counts: Encoded | None
    values: Encoded


class PairTable:
    """Each key has one value or, with `counts`, so many. A key may occur again further on."""

    def __init__(self, keys: KeyColumn, values: Column, counts: Indexes | None = None) -> None:
        self.keys = keys
        self.values = values
        self.counts = None if keys.count == len(values) else counts

    @classmethod
    def of(cls, columns: Columns) -> "PairTable":
        return cls(KeyColumn.of(columns.keys), column_of(columns.values, columns.shared))

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def bounds(self) -> Indexes:
        """Where each key's values start, and where the last end."""
        return np.arange(len(self) + 1) if self.counts is None else bounds_of(self.counts)

    @classmethod
    def joined(cls, parts: Sequence["PairTable"]) -> "PairTable":
        if len(parts) == 1:
            return parts[0]
        grouped = any(part.counts is not None for part in parts)
        counts = np.concatenate([part.sizes for part in parts]) if grouped else None
        keys = KeyColumn.joined([part.keys for part in parts])
        return cls(keys, nested.joined([part.values for part in parts]), counts)

    @property
    def sizes(self) -> Indexes:
        return np.ones(len(self), np.intp) if self.counts is None else self.counts

    def places_of(self, rows: Indexes) -> Indexes:
        """Where the values of these keys are."""
        if self.counts is None:
            return rows
        return places_in(self.bounds.take(rows), self.counts.take(rows))

    def take(self, rows: Indexes) -> "PairTable":
        counts = None if self.counts is None else self.counts.take(rows)
        return PairTable(self.keys.take(rows), self.values[self.places_of(rows)], counts)

    def grouped(self) -> "Grouped":
        return Grouped.of(self.keys, self.values, self.counts)

    def groups(self) -> Iterator[list[Any]]:
        return runs_of(self.values, self.bounds)

    def part(self, start: int, stop: int) -> "PairTable":
        """By values, so a key at either end may keep only some of its own."""
        if self.counts is None:
            return PairTable(self.keys.part(start, stop), self.values[start:stop])
        first = int(np.searchsorted(self.bounds, start, "right")) - 1
        last = int(np.searchsorted(self.bounds, stop))
        counts = np.diff(self.bounds[first : last + 1].clip(start, stop))
        return PairTable(self.keys.part(first, last), self.values[start:stop], counts)

    def sample_bytes(self) -> int:
        """About how much one value takes, with its share of the keys."""
        return self.values.sample_bytes() + len(self.keys.data) // len(self)

    def encode(self) -> bytes:
        keys = self.keys
        originals = None if keys.originals is None else keys.originals.encode()
        counts = None if self.counts is None else Array(self.counts).encode()
        return msgspec.msgpack.encode(
            _Encoded(keys.data, keys.count, originals, counts, self.values.encode())
        )

    @classmethod
    def decode(cls, data: bytes) -> "PairTable":
        found = msgspec.msgpack.decode(data, type=_Encoded)
        originals = None if found.originals is None else nested.decode(found.originals)
        counts = None if found.counts is None else Array.decode(found.counts).array
        return cls(KeyColumn(found.keys, found.count, originals), nested.decode(found.values), counts)


@dataclass(frozen=True)
class Grouped:
    """Each key of a table once. Its values are still in input order, which is all that a sum needs."""

    keys: KeyColumn
    ranks: Words
    values: Column
    sizes: Indexes | None  # Of the runs of values that have one key. None if each value is a run.
    numbers: Indexes  # For each run, its key's place in `keys`.

    @classmethod
    def of(cls, keys: KeyColumn, values: Column, sizes: Indexes | None) -> "Grouped":
        """Keys go by hash. Slots are ranges of hashes, so keys have one order however many there are."""
        firsts = keys.firsts()
        rows = np.flatnonzero(firsts == np.arange(len(firsts)))
        # Bare numbers sort fastest, so each key's row takes the place of its rank's low bits.
        low = np.uint64((1 << len(firsts).bit_length()) - 1)
        ranks = keys.hashes.take(rows) & ~low | rows.view(np.uint64)
        ranks.sort()
        rows, numbers = (ranks & low).view(np.intp), np.empty(len(firsts), np.intp)
        if ((ranks[1:] ^ ranks[:-1]) <= low).any():  # Rarely, the bits that were left out decide.
            rows = rows.take(np.argsort(keys.hashes.take(rows), kind="stable"))
        numbers[rows] = np.arange(len(rows))
        return cls(keys.take(rows), ranks, values, sizes, numbers.take(firsts))

    @cached_property
    def owners(self) -> Indexes:
        """For each value, its key's place."""
        return self.numbers if self.sizes is None else np.repeat(self.numbers, self.sizes)

    @cached_property
    def counts(self) -> Indexes:
        return np.bincount(self.numbers, self.sizes).astype(np.intp, copy=False)

    def table(self) -> PairTable:
        """With each key's values together, in order."""
        numbers = self.numbers
        if self.keys.count == len(numbers):
            order = nested.inverse_of(numbers)
        else:  # numpy sorts 16 bits at a time in linear time.
            order = np.argsort(numbers.astype(np.uint16), kind="stable")
            if self.keys.count > 1 << 16:
                order = order.take(np.argsort((numbers >> 16).astype(np.uint16).take(order), kind="stable"))
        if self.sizes is not None:
            order = places_in(bounds_of(self.sizes).take(order), self.sizes.take(order))
        return PairTable(self.keys, self.values[order], self.counts)
