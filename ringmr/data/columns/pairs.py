"""Pairs in order as two columns, on their way through a sort or into a result."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import msgspec

from ringmr.data.columns import nested
from ringmr.data.columns.building import column_of
from ringmr.data.columns.column import Column, Encoded, Indexes
from ringmr.data.encoding import frames

_LISTED_BYTES = 128 << 10  # Made into objects at a time: few enough to stay in the processor's cache.


def listed_at_a_time(sample_bytes: int) -> int:
    return max(1, _LISTED_BYTES // (16 + sample_bytes))


@dataclass(frozen=True, slots=True)
class PairColumns:
    keys: Column
    values: Column

    @classmethod
    def of(cls, columns: frames.Columns) -> Self:
        return cls(column_of(columns.keys), column_of(columns.values, columns.shared))

    @classmethod
    def joined(cls, parts: Sequence["PairColumns"]) -> Self:
        return cls(
            nested.joined([part.keys for part in parts]), nested.joined([part.values for part in parts])
        )

    @classmethod
    def decode(cls, data: bytes) -> Self:
        return cls(*map(nested.decode, msgspec.msgpack.decode(data, type=tuple[Encoded, Encoded])))

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, rows: Indexes | slice) -> Self:
        return type(self)(self.keys[rows], self.values[rows])

    def part(self, start: int, stop: int) -> Self:
        return self[start:stop]

    def lists(self) -> Iterator[frames.Columns]:
        step = listed_at_a_time(self.sample_bytes())
        parts = (self[at : at + step] for at in range(0, len(self), step))
        return (frames.Columns(part.keys.tolist(), part.values.tolist()) for part in parts)

    def sample_bytes(self) -> int:
        return self.keys.sample_bytes() + self.values.sample_bytes()

    def encode(self) -> bytes:
        return msgspec.msgpack.encode((self.keys.encode(), self.values.encode()))


class ResultColumns(PairColumns):
    """Encoded as a frame, which is what clients read."""

    def encode(self) -> bytes:
        return msgspec.msgpack.encode((self.keys.in_frame(), self.values.in_frame()))
