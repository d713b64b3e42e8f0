"""One value for each row.

A vector is a Constant, a Display of vectors, a list of objects, an array of bools, int64s or finite float64s,
or one of the classes here. NaN is kept in lists, because containers compare it by its identity.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, repeat
from typing import Any

import numpy as np
from msgspec import UNSET

from ringmr.data.columns.column import Indexes, bounds_of
from ringmr.data.columns.ragged import Texts, gather
from ringmr.operators.compiled.tree import Constant, Display, Unsuited

Vector = Any
_WIDE_SPACES = [each for each in map(chr, range(128, 0x3001)) if each.isspace()]


class Buffer:
    """Valid UTF-8 with no NUL. A line feed is added, so that a byte follows every string in it."""

    def __init__(self, data: bytes) -> None:
        self.data = data + b"\n"
        self.array = np.frombuffer(self.data, np.uint8)
        self.is_ascii = data.isascii()
        self.text = "" if self.is_ascii else data.decode()

    @cached_property
    def has_wide_spaces(self) -> bool:
        return any(each in self.text for each in _WIDE_SPACES)

    @cached_property
    def words(self) -> tuple[Indexes, Indexes]:
        """Where each run without ASCII white space starts and ends. For Python, 28 to 31 are spaces too."""
        is_space = np.ones(len(self.array) + 1, bool)
        np.logical_or(self.array - np.uint8(9) < 5, self.array - np.uint8(28) < 5, out=is_space[1:])
        edges = np.flatnonzero(is_space[1:] != is_space[:-1])
        return edges[::2].copy(), edges[1::2].copy()

    def find(self, needle: bytes) -> Indexes:
        """Every place where it starts, overlapping or not."""
        reach = max(0, len(self.array) - len(needle) + 1)
        is_candidate = self.array[:reach] == needle[0]
        if len(needle) > 1:
            is_candidate &= self.array[len(needle) - 1 :] == needle[-1]
        places = np.flatnonzero(is_candidate)
        for at in range(1, len(needle) - 1):
            places = places[self.array.take(places + at) == needle[at]]
        return places


@dataclass(frozen=True)
class Strings:
    """Ranges of a buffer."""

    buffer: Buffer
    starts: Indexes
    ends: Indexes

    @cached_property
    def sizes(self) -> Indexes:
        return self.ends - self.starts

    def as_column(self) -> Texts:
        sizes = self.sizes + 1
        packed = np.asarray(gather(self.buffer.data, self.starts, sizes))
        packed[np.cumsum(sizes) - 1] = 0
        return Texts(packed.tobytes(), sizes)

    @cached_property
    def objects(self) -> list[str]:
        return str(self.as_column().buffer, "utf-8").split("\0")[:-1] if len(self.starts) else []


@dataclass(frozen=True)
class Parts:
    """What `split` gives: for each string, `counts` of the buffer's parts, cut to fit in that string."""

    whole: Strings
    parts: tuple[Indexes, Indexes]
    firsts: Indexes
    counts: Indexes

    def at(self, places: Indexes, rows: Indexes | slice = slice(None)) -> Strings:
        starts, ends = (each.take(places) for each in self.parts)
        np.maximum(starts, self.whole.starts[rows], out=starts)
        np.minimum(ends, self.whole.ends[rows], out=ends)
        return Strings(self.whole.buffer, starts, ends)

    def flat(self) -> Strings:
        bounds = bounds_of(self.counts)
        places = np.repeat(self.firsts - bounds[:-1], self.counts)
        places += np.arange(len(places))
        starts, ends = (each.take(places) for each in self.parts)
        rows = np.flatnonzero(self.counts)  # Only a string's first and last part can reach beyond it.
        first, last = bounds.take(rows), bounds.take(rows + 1) - 1
        starts[first] = np.maximum(starts.take(first), self.whole.starts.take(rows))
        ends[last] = np.minimum(ends.take(last), self.whole.ends.take(rows))
        return Strings(self.whole.buffer, starts, ends)

    @cached_property
    def objects(self) -> list[list[str]]:
        bounds = bounds_of(self.counts).tolist()
        return list(map(self.flat().objects.__getitem__, map(slice, bounds, bounds[1:])))


@dataclass(frozen=True)
class Records:
    """Dicts, with only the fields that are read. One that no record has is left out."""

    fields: dict[str, Vector]
    may_lack: bool = False  # Then each field is a list, with UNSET for a record that lacks it.
    rows: Indexes | None = None  # Those that are chosen.

    def field(self, name: str) -> Vector:
        return self.fields[name] if self.rows is None else taken(self.fields[name], self.rows)

    def dicts(self, size: int) -> list[dict[str, Any]]:
        columns = {name: listed(self.field(name), size) for name in self.fields}
        return [{n: each[at] for n, each in columns.items() if each[at] is not UNSET} for at in range(size)]


def listed(vector: Vector, size: int) -> list[Any]:
    if isinstance(vector, list):
        return vector
    if isinstance(vector, Strings | Parts):
        return vector.objects
    if isinstance(vector, np.ndarray):
        return list(vector.tolist())
    if isinstance(vector, Constant):
        return [vector.value] * size
    if not isinstance(vector, Display):
        raise Unsuited
    rows = zip(*(listed(each, size) for each in vector.items), strict=True) if vector.items else [()] * size
    if vector.kind is dict:
        return list(map(dict, map(zip, repeat(vector.names), rows)))
    return list(rows if vector.kind is tuple else map(list, rows))


def taken(vector: Vector, rows: Indexes) -> Vector:
    match vector:
        case list():
            if 2 * len(rows) < len(vector):
                return list(map(vector.__getitem__, rows.tolist()))
            return np.fromiter(vector, object, len(vector)).take(rows).tolist()
        case np.ndarray():
            return vector.take(rows)
        case Strings(buffer, starts, ends):
            return Strings(buffer, starts.take(rows), ends.take(rows))
        case Parts(whole, parts, firsts, counts):
            return Parts(taken(whole, rows), parts, firsts.take(rows), counts.take(rows))
        case Display():
            return replace(vector, items=tuple(taken(each, rows) for each in vector.items))
        case Records():
            return replace(vector, rows=rows if vector.rows is None else vector.rows.take(rows))
    return vector


def concatenated(vectors: list[Vector], sizes: list[int]) -> Vector:
    first = vectors[0]
    if len(shapes := set(map(_shape, vectors))) == 1 and shapes != {None}:
        match first:
            case np.ndarray():
                return np.concatenate(vectors)
            case Strings():
                starts = np.concatenate([each.starts for each in vectors])
                return Strings(first.buffer, starts, np.concatenate([each.ends for each in vectors]))
            case Display():
                fields = zip(*(each.items for each in vectors), strict=True)
                return replace(first, items=tuple(concatenated(list(each), sizes) for each in fields))
        return first
    return list(chain.from_iterable(map(listed, vectors, sizes)))


def _shape(vector: Vector) -> object:
    """Equal for vectors that can be joined as they are."""
    match vector:
        case np.ndarray():
            return vector.dtype.str
        case Strings():
            return vector.buffer
        case Display():
            return vector.kind, len(vector.items), vector.names
        case Constant():
            return id(vector.value)
    return None
