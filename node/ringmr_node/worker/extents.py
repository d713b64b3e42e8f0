"""The pieces that a task reads of a shuffle. There may be a million, so they stay encoded until needed."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from ringmr_node.worker.protocol import Extent, Piece

decode_pieces = msgspec.msgpack.Decoder(list[Piece]).decode


class Listing(NamedTuple):
    """Some pieces of one attempt's output."""

    folder: str  # Of its job's pieces on this node.
    attempt: int
    pieces: bytes  # As msgpack.
    inline: bytes | None  # All of the output, if it has no file.


class Extents(Sequence[Extent]):
    """Quick to go through. Its length, or any item but the first, takes a walk through all of it."""

    def __init__(self, listings: list[Listing]) -> None:
        self._listings = listings

    def __iter__(self) -> Iterator[Extent]:
        for folder, attempt, pieces, inline in self._listings:
            path = f"{folder}/{attempt:x}"
            for each in decode_pieces(pieces):
                data = inline and inline[each.offset : each.offset + each.size]
                yield Extent(path, each.offset, each.size, each.checksum, each.records, data)

    def __len__(self) -> int:
        return sum(len(decode_pieces(each.pieces)) for each in self._listings)

    def __getitem__(self, at: Any) -> Any:
        return next(iter(self)) if at == 0 and self._listings else list(self)[at]
