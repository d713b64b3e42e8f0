"""Tables that know which rows of the input they come from, and cutting them to a size."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple, Self

import pyarrow as pa

from ringmr.data.formats.arrow import plain_schema
from ringmr.data.formats.tables import joined
from ringmr.model.schema import merged
from ringmr.operators.batches.known_types import check_one_type


class Origin(NamedTuple):
    """Where some neighbouring rows of a piece come from."""

    rows: int
    path: str | None
    first: int | None  # A row of that file or, in text, a line.
    last: int | None
    is_exact: bool = True  # Whether they are those very rows, in order.

    def part(self, start: int, stop: int) -> "Origin":
        if self.is_exact and self.first is not None:
            return Origin(stop - start, self.path, self.first + start, self.first + stop - 1)
        return self._replace(rows=stop - start)


@dataclass(frozen=True, slots=True)
class Piece:
    table: pa.Table
    origins: list[Origin]

    def __len__(self) -> int:
        return len(self.table)

    def __sizeof__(self) -> int:
        return int(self.table.nbytes)

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def part(self, start: int, stop: int) -> "Piece":
        origins, at = [], 0
        for origin in self.origins:
            if at < stop and start < at + origin.rows:
                origins.append(origin.part(max(0, start - at), min(origin.rows, stop - at)))
            at += origin.rows
        return Piece(self.table.slice(start, stop - start), origins)

    def derived(self, table: pa.Table) -> "Piece":
        """Any row of it may come from any of these."""
        return Piece(table, [spanning(len(table), self.origins[0], self.origins[-1])])

    @property
    def label(self) -> str:
        first, last = self.origins[0], self.origins[-1]
        if not first.path or first.first is None:
            return f"in a batch of {len(self):,} rows"
        if first.path == last.path and last.last is not None:
            return f"in the batch from rows {first.first} to {last.last} of {first.path}"
        end = f"to row {last.last} of {last.path}" if last.path and last.last else "on"
        return f"in the batch from row {first.first} of {first.path} {end}"


def spanning(rows: int, first: Origin, last: Origin) -> Origin:
    return Origin(rows, first.path, first.first, last.last if first.path == last.path else None, False)


def resized(pieces: Iterable[Piece], size: int, bytes_max: int | None) -> Iterator[Piece]:
    """Each has `size` rows, but for the last and any that reach `bytes_max` first. It reads no further."""
    held, rows, held_bytes = list[Piece](), 0, 0
    for piece in pieces:
        start = 0
        while start < len(piece):
            stop = min(len(piece), start + size - rows)
            held.append(piece.part(start, stop))
            rows, start = rows + stop - start, stop
            held_bytes += held[-1].table.nbytes if bytes_max else 0
            if rows == size or (bytes_max and held_bytes >= bytes_max):
                yield _joined(held)
                held, rows, held_bytes = [], 0, 0
    if held:
        yield _joined(held)


def _joined(pieces: list[Piece]) -> Piece:
    if any(each.table.schema != pieces[0].table.schema for each in pieces):
        for name, kind in reduce(merged, (plain_schema(each.table.schema) for each in pieces)).items():
            check_one_type(name, kind)
    return Piece(joined([each.table for each in pieces]), [o for each in pieces for o in each.origins])
