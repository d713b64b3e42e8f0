"""One value for each row.

A vector is a Constant, a Display of vectors, a list of objects, an array of bools, int64s or finite float64s,
or one of the classes here. NaN is kept in lists, because containers compare it by its identity.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, repeat
from operator import is_
from typing import Any

import numpy as np
from msgspec import UNSET

from ringmr.data.columns import nested
from ringmr.data.columns.building import numbers_in
from ringmr.data.columns.column import Array, Column, Indexes, bounds_of, places_in
from ringmr.data.columns.ragged import Texts, bounds_by_nul
from ringmr.operators.compiled.buffer import Buffer
from ringmr.operators.compiled.plain import are_plain
from ringmr.operators.compiled.tree import Constant, Display, Unsuited

Vector = Any
_PACKED_BYTES_MAX = 32 << 20  # Many rows may share a range, of which the interpreter holds one copy.


@dataclass(frozen=True)
class Strings:
    """Ranges of a buffer. None holds a NUL."""

    buffer: Buffer
    starts: Indexes
    ends: Indexes

    @classmethod
    def of(cls, texts: Texts) -> "Strings":
        bounds = bounds_of(texts.sizes)
        return cls(Buffer(bytes(texts.packed())), bounds[:-1], bounds[1:] - 1)

    @classmethod
    def before_nuls(cls, data: bytes) -> "Strings":
        bounds = bounds_by_nul(data)
        return cls(Buffer(data), bounds[:-1], bounds[1:] - 1)

    @cached_property
    def sizes(self) -> Indexes:
        return self.ends - self.starts

    def as_column(self) -> Texts:
        if self.sizes.sum() > _PACKED_BYTES_MAX:
            raise Unsuited
        return Texts.within(self.buffer.data, self.starts, self.sizes)

    @cached_property
    def objects(self) -> list[str]:
        return self.as_column().tolist()


@dataclass(frozen=True)
class Lists:
    """For each row, `counts` of the items from `firsts` on."""

    items: Vector
    firsts: Indexes
    counts: Indexes

    @classmethod
    def of(cls, items: Vector, counts: Indexes) -> "Lists":
        return Lists(items, bounds_of(counts)[:-1], counts)

    def at(self, places: Indexes) -> Vector:
        """One item for each row."""
        return taken(self.items, places)

    def flat(self) -> Vector:
        ends = self.firsts + self.counts
        if isinstance(items := self.items, Strings) and len(ends) and (ends[:-1] == self.firsts[1:]).all():
            run = slice(self.firsts[0], ends[-1])
            return Strings(items.buffer, items.starts[run].copy(), items.ends[run].copy())
        return taken(items, places_in(self.firsts, self.counts))

    @cached_property
    def objects(self) -> list[list[Any]]:
        bounds = bounds_of(self.counts).tolist()
        return list(map(listed(self.flat(), bounds[-1]).__getitem__, map(slice, bounds, bounds[1:])))


@dataclass(frozen=True)
class Parts(Lists):
    """What `split` gives. The items are parts of the whole buffer, which are cut to fit in each string."""

    whole: Strings

    def at(self, places: Indexes) -> Strings:
        starts, ends = self.items.starts.take(places), self.items.ends.take(places)
        np.maximum(starts, self.whole.starts, out=starts)
        np.minimum(ends, self.whole.ends, out=ends)
        return Strings(self.whole.buffer, starts, ends)

    def flat(self) -> Strings:
        flat: Strings = super().flat()
        bounds, rows = bounds_of(self.counts), np.flatnonzero(self.counts)
        first, last = bounds.take(rows), bounds.take(rows + 1) - 1  # Only these can reach beyond a string.
        flat.starts[first] = np.maximum(flat.starts.take(first), self.whole.starts.take(rows))
        flat.ends[last] = np.minimum(flat.ends.take(last), self.whole.ends.take(rows))
        return flat


@dataclass(frozen=True)
class Records:
    """Dicts, with only the fields that are read."""

    names: Sequence[str]  # Of those fields.
    fields: dict[str, Vector]  # One that no record has is left out.
    may_lack: bool = False  # Then each field is a list, with UNSET for a record that lacks it.
    rows: Indexes | None = None  # Those that are chosen.
    read_whole: Callable[[Indexes], list[Any]] | None = None  # For a step that needs some rows whole.

    def field(self, name: str) -> Vector:
        return self.fields[name] if self.rows is None else taken(self.fields[name], self.rows)

    def dicts(self, size: int) -> list[dict[str, Any]]:
        """As much of each as any step reads."""
        if self.read_whole:
            return self.read_whole(np.arange(size) if self.rows is None else self.rows)
        found = listed(Display(dict, tuple(map(self.field, self.fields)), tuple(self.fields)), size)
        if self.may_lack:
            return [{name: each for name, each in row.items() if each is not UNSET} for row in found]
        return found


def lacking(field: list[Any]) -> Any:
    return np.frombuffer(bytes(map(is_, field, repeat(UNSET))), bool)


@dataclass(frozen=True)
class Stored:
    """A column of any values. It can be passed on as it is, and used only if they are plain."""

    column: Column
    is_plain: bool = False  # If that is known.

    @cached_property
    def objects(self) -> list[Any]:
        values = self.column.tolist()
        if not (self.is_plain or are_plain(values)):
            raise Unsuited
        return values


def vector_of(column: Column) -> Vector:
    if isinstance(column, Texts):
        return Strings.of(column)
    if isinstance(column, Array) and column.kind != "O" and np.isfinite(column.array).all():
        return column.array
    if isinstance(column, nested.Tuples):
        return Display(tuple, tuple(map(vector_of, column.parts)))
    if isinstance(column, nested.Lists) and column.container is list:
        return Lists.of(vector_of(column.flat()), column.sizes)
    if isinstance(column, nested.Containers) and column.container is not set and are_plain([column.names]):
        return Display(column.container, tuple(map(vector_of, column.parts)), column.names)
    return Stored(column)


def unboxed(vector: Vector) -> Vector:
    """A list as an array, if it can be one."""
    numbers = numbers_in(vector) if isinstance(vector, list) and vector else None
    return numbers if numbers is not None and np.isfinite(numbers).all() else vector


def types_in(vector: Vector) -> set[type]:
    match vector:
        case np.ndarray():
            return {type(vector.dtype.type(0).item())}
        case Strings() | Lists() | Records():
            return {str if isinstance(vector, Strings) else list if isinstance(vector, Lists) else dict}
        case Constant() | Display():
            return {type(vector.value) if isinstance(vector, Constant) else vector.kind}
    return set(map(type, vector.objects if isinstance(vector, Stored) else vector))


def listed(vector: Vector, size: int) -> list[Any]:
    match vector:
        case list():
            return vector
        case Strings() | Lists() | Stored():
            return vector.objects
        case np.ndarray():
            return vector.tolist()  # type: ignore[no-any-return]
        case Constant():
            return [vector.value] * size
        case Records():
            return vector.dicts(size)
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
        case Parts(items, firsts, counts, whole):
            return Parts(items, firsts.take(rows), counts.take(rows), taken(whole, rows))
        case Lists(items, firsts, counts):
            return Lists(items, firsts.take(rows), counts.take(rows))
        case Display():
            return replace(vector, items=tuple(taken(each, rows) for each in vector.items))
        case Records():
            return replace(vector, rows=rows if vector.rows is None else vector.rows.take(rows))
        case Stored():
            is_listed = "objects" in vars(vector)
            return taken(vector.objects, rows) if is_listed else replace(vector, column=vector.column[rows])
    return vector


def concatenated(vectors: list[Vector], sizes: list[int]) -> Vector:
    first = vectors[0]
    if all(isinstance(each, Constant) and each.value is first.value for each in vectors):
        return first
    if any(isinstance(each, Constant) for each in vectors):
        vectors = list(map(spelled_out, vectors, sizes))
    if len(shapes := set(map(_shape, vectors))) > 1 or shapes == {None}:
        return list(chain.from_iterable(map(listed, vectors, sizes)))
    if isinstance(first := vectors[0], Display):
        fields = zip(*(each.items for each in vectors), strict=True)
        return replace(first, items=tuple(concatenated(list(each), sizes) for each in fields))
    if isinstance(first, np.ndarray):
        return np.concatenate(vectors)
    buffers = list(dict.fromkeys(each.buffer for each in vectors))
    offsets = dict(zip(buffers, bounds_of(np.array([len(each.data) for each in buffers])), strict=False))
    return Strings(
        Buffer(b"".join(each.data for each in buffers)) if buffers[1:] else first.buffer,
        np.concatenate([each.starts + offsets[each.buffer] for each in vectors]),
        np.concatenate([each.ends + offsets[each.buffer] for each in vectors]),
    )


def spelled_out(vector: Vector, size: int) -> Vector:
    """A constant number or string in the form that others of its type have."""
    if not isinstance(vector, Constant):
        return vector
    if type(value := vector.value) in (bool, int, float) and abs(value) < 1 << 63:
        return np.full(size, value)
    if type(value) is str and (texts := Texts.of([value])):
        return taken(Strings.of(texts), np.zeros(size, np.intp))
    return Display(tuple, tuple(map(Constant, value))) if type(value) is tuple else vector


def _shape(vector: Vector) -> object:
    """Equal for vectors that can be joined as they are."""
    match vector:
        case np.ndarray():
            return vector.dtype.str
        case Strings():
            return str
        case Display():
            return vector.kind, len(vector.items), repr(vector.names)
    return None
