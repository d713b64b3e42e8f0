"""Operations on lists, tuples and records. Each gives None unless its result is sure to be Python's."""

from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import UNSET

from ringmr.data.columns import nested
from ringmr.data.columns.column import Array, Column, bounds_of, places_in
from ringmr.operators.compiled import text_kernels
from ringmr.operators.compiled.number_kernels import Kernel, index_of
from ringmr.operators.compiled.tree import Constant, Display, UnsuitedRows
from ringmr.operators.compiled.vectors import (
    Lists,
    Records,
    Stored,
    Strings,
    Vector,
    lacking,
    listed,
    spelled_out,
    taken,
    unboxed,
)
from ringmr.operators.exchange.key_column import first_rows

_FIELDS_MAX = 8
_ITEMS_MAX = 1 << 18  # Of all rows' ranges together.
_NONE, _ZERO = Constant(None), Constant(0)


def _name(container: Vector, key: Vector) -> str | None:
    """That of a field which is looked for in records."""
    is_field = isinstance(container, Records) and isinstance(key, Constant) and type(key.value) is str
    return key.value if is_field and key.value in container.names else None


def _is_sequence(vector: Vector) -> bool:
    return isinstance(vector, Display) and vector.kind is not dict


def _require(is_suited: Any) -> None:
    if not is_suited.all():
        raise UnsuitedRows(~is_suited)


def contains(container: Vector, item: Vector) -> Vector | None:
    if (name := _name(container, item)) is None:
        return text_kernels.contains(container, item)
    if name in container.fields and container.may_lack:
        return ~lacking(container.field(name))
    return Constant(name in container.fields)


def truth(vector: Vector) -> Vector | None:
    if isinstance(vector, Strings | Lists):
        return (vector.sizes if isinstance(vector, Strings) else vector.counts) > 0
    if isinstance(vector, Display):
        return Constant(bool(vector.items))
    return vector.astype(bool, copy=False) if isinstance(vector, np.ndarray) else None


def negation(vector: Vector) -> Vector | None:
    if isinstance(found := truth(vector), Constant):
        return Constant(not found.value)
    return None if found is None else ~found


def identical(vector: Vector, singleton: Vector) -> Vector | None:
    is_never_none = isinstance(vector, np.ndarray | Strings | Lists | Display | Records)
    return Constant(False) if is_never_none and singleton.value is None else None


def length(vector: Vector) -> Vector | None:
    if isinstance(vector, Lists):
        return vector.counts
    if _is_sequence(vector):
        return Constant(len(vector.items))
    return text_kernels.length(vector) if isinstance(vector, Strings) else None


def _indexed_length(vector: Vector) -> Any:
    """None for strings in which an index does not count bytes."""
    if isinstance(vector, Strings):
        is_narrow = vector.buffer.is_ascii or (text_kernels.length(vector) == vector.sizes).all()
        return vector.sizes if is_narrow else None
    return vector.counts if isinstance(vector, Lists) else None


def unpacked(vector: Vector, count: Vector) -> Vector | None:
    if _is_sequence(vector) and len(vector.items) == count.value:
        return vector
    if isinstance(vector, Lists):
        _require(vector.counts == count.value)
        return vector
    if not isinstance(vector, list) or not set(map(type, vector)) <= {list, tuple, str}:
        return None
    _require(np.fromiter(map(len, vector), np.intp, len(vector)) == count.value)
    return vector


def as_list(vector: Vector) -> Vector | None:
    if _is_sequence(vector):
        return Display(list, vector.items)
    return vector if isinstance(vector, Lists) else None


def as_tuple(vector: Vector) -> Vector | None:
    if _is_sequence(vector):
        return Display(tuple, vector.items)
    if not (isinstance(vector, Lists) and 0 < (count := vector.counts.max()) <= _FIELDS_MAX):
        return None
    is_even = vector.counts.min() == count
    return Display(tuple, tuple(vector.at(vector.firsts + at) for at in range(count))) if is_even else None


def item(container: Vector, key: Vector) -> Vector | None:
    if (name := _name(container, key)) is not None:
        field = container.field(name)
        if container.may_lack:
            _require(~lacking(field))
        return unboxed(field)
    if isinstance(container, Display) and container.kind is dict and isinstance(key, Constant):
        return dict(zip(container.names, container.items, strict=True))[key.value]
    if isinstance(key, Constant) and type(key.value) is slice:
        cut = key.value
        return sliced(container, Constant(cut.start), Constant(cut.stop)) if cut.step is None else None
    if (index := index_of(key)) is None:
        return None
    if _is_sequence(container):
        return container.items[index] if isinstance(key, Constant) else None
    if (sizes := _indexed_length(container)) is None:
        return None
    places = index + sizes * (index < 0)
    _require((places >= 0) & (places < sizes))
    if isinstance(container, Lists):
        return container.at(container.firsts + places)
    return Strings(container.buffer, container.starts + places, container.starts + places + 1)


def sliced(container: Vector, *ends: Vector) -> Vector | None:
    if _is_sequence(container) and all(isinstance(each, Constant) for each in ends):
        return Display(container.kind, container.items[ends[0].value : ends[1].value])
    if (sizes := _indexed_length(container)) is None:
        return None

    def place(end: Vector, default: Any) -> Any:
        if (index := default if isinstance(end, Constant) and end.value is None else index_of(end)) is None:
            return None
        if isinstance(index, int):
            return np.minimum(sizes, index) if index >= 0 else np.maximum(sizes + index, 0)
        return np.where(index >= 0, np.minimum(sizes, index), np.maximum(sizes + index, 0))

    if (start := place(ends[0], 0)) is None or (stop := place(ends[1], sizes)) is None:
        return None
    stop = np.maximum(start, stop)
    if isinstance(container, Lists):
        return replace(container, firsts=container.firsts + start, counts=stop - start)
    return Strings(container.buffer, container.starts + start, container.starts + stop)


def get(container: Vector, key: Vector, default: Vector = _NONE) -> Vector | None:
    if (name := _name(container, key)) is None:
        return None
    if name not in container.fields:
        return default
    field = container.field(name)
    if not container.may_lack:
        return field
    pairs = zip(field, listed(default, len(field)), strict=True)
    return [other if each is UNSET else each for each, other in pairs]


def distinct(lists: Vector) -> Vector | None:
    """Lists stand for the sets, which are only iterated or measured."""
    if not (isinstance(lists, Lists) and lists.counts.any() and isinstance(items := lists.flat(), Strings)):
        return None
    if max(len(lists.counts), len(items.starts)) >= 1 << 24:
        return None
    owners = np.repeat(np.arange(len(lists.counts)), lists.counts)
    firsts = first_rows(text_kernels.tagged_words(items, owners))
    kept = np.flatnonzero(firsts == np.arange(len(firsts)))
    return Lists.of(taken(items, kept), np.diff(np.searchsorted(kept, bounds_of(lists.counts))))


def made_of_items(container: type) -> Kernel:
    """`set`, `dict` or `Counter`, put off until the objects are needed. A shuffle may merge them first."""

    def kernel(given: Vector, *rest: Vector) -> Vector | None:
        if _is_sequence(given) and len(given.items) == 1:
            items = _atoms(given.items[0], is_pair=container is dict)
            counts = np.ones(len(items or ()), np.intp)
        elif isinstance(given, Lists) and given.counts.any():
            items, counts = _atoms(given.flat(), is_pair=container is dict), given.counts
        else:
            return None
        return None if rest or not items else Stored(nested.Lists(items, counts, None, container), True)

    return kernel


def _atoms(vector: Vector, is_pair: bool = False) -> Column | None:
    """Strings or numbers, or else pairs of them."""
    if is_pair:
        if not (_is_sequence(vector) and len(vector.items) == 2 and (keys := _atoms(vector.items[0]))):
            return None
        values = _atoms(spelled_out(vector.items[1], len(keys)))
        return values and nested.Tuples([keys, values])
    if isinstance(vector, np.ndarray) and vector.dtype.kind != "b":
        return Array(vector)
    text = text_kernels.strings_of(vector)
    return text.as_column() if text else None


def paired(vector: Vector) -> Vector | None:
    """`itertools.pairwise`."""
    return zipped(vector, sliced(vector, Constant(1), _NONE))


def zipped(*vectors: Vector) -> Vector | None:
    if not all(isinstance(each, Lists) for each in vectors):
        return None
    counts = np.min([each.counts for each in vectors], 0)
    return Lists.of(Display(tuple, tuple(replace(each, counts=counts).flat() for each in vectors)), counts)


def enumerated(vector: Vector, start: Vector = _ZERO) -> Vector | None:
    if not isinstance(vector, Lists) or (first := index_of(start)) is None:
        return None
    return zipped(_counting(first, vector.counts), vector)


def ranged(*vectors: Vector) -> Vector | None:
    """Its result is only ever iterated, so lists can stand for ranges."""
    start, stop, *step = map(index_of, vectors if vectors[1:] else (_ZERO, *vectors))
    if step or start is None or stop is None:
        return None
    counts = np.maximum(stop - start, 0)
    return _counting(start, counts) if counts.sum() <= _ITEMS_MAX else None


def _counting(start: Any, counts: Any) -> Lists:
    return Lists.of(places_in(np.broadcast_to(start, len(counts)), counts), counts)
