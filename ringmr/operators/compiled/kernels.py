"""Operations on arrays and on bytes. Each gives None unless its result is sure to be Python's."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import UNSET

from ringmr.operators.compiled.tree import Constant, Unsuited
from ringmr.operators.compiled.vectors import Buffer, Parts, Records, Strings, Vector, listed

Kernel = Callable[..., Vector | None]
_EXACT_IN_FLOAT = 1 << 53
_INDEX_MAX = 1 << 31
_NEEDLE_BYTES_MAX = 64  # Each byte takes a pass.
_STRIPPED_MAX = 16  # And so does each that is stripped from one end.
_ASCII_SPACES = "".join(each for each in map(chr, range(128)) if each.isspace())
_NONE = Constant(None)


def _number(vector: Vector) -> tuple[Any, int | None] | None:
    """An operand for numpy and, if it is of ints, their greatest magnitude."""
    if isinstance(vector, np.ndarray) and vector.dtype.kind != "b":
        return vector, max(int(vector.max()), -int(vector.min())) if vector.dtype.kind == "i" else None
    if isinstance(vector, Constant) and type(vector.value) in (int, float):
        return vector.value, abs(vector.value) if type(vector.value) is int else None
    return None


def numeric(function: Any, bound: Callable[[int, int], int] | None = None, floats: bool = True) -> Kernel:
    """Ints must be exact as floats, and their result, which `bound` limits, must fit 64 bits."""

    def kernel(left: Vector, right: Vector) -> Vector | None:
        if not ((first := _number(left)) and (second := _number(right))):
            return None
        (a, a_max), (b, b_max) = first, second
        if max(a_max or 0, b_max or 0) > _EXACT_IN_FLOAT:
            return None
        if a_max is None or b_max is None:
            if not floats:
                return None
        elif bound and bound(a_max, b_max) >= 1 << 63:
            return None
        try:
            with np.errstate(all="raise", under="ignore"):  # Division by zero, above all.
                result = function(a, b)
        except FloatingPointError:
            return None
        is_sound = isinstance(result, np.ndarray) and (result.dtype.kind != "f" or np.isfinite(result).all())
        return result if is_sound else None

    return kernel


def _index(vector: Vector) -> int | None:
    is_index = isinstance(vector, Constant) and type(vector.value) is int and abs(vector.value) < _INDEX_MAX
    return vector.value if is_index else None


def _needle(vector: Vector) -> bytes | None:
    """In UTF-8, one string's bytes are found in another's only where its characters are."""
    if not (isinstance(vector, Constant) and type(vector.value) is str):
        return None
    needle = vector.value.encode(errors="surrogatepass")
    return needle if len(needle) <= _NEEDLE_BYTES_MAX else None


def _has_at(text: Strings, needle: bytes, places: Any, is_possible: Any) -> Vector:
    for at, byte in enumerate(needle):
        is_possible &= text.buffer.array.take(places + at, mode="clip") == byte
    return is_possible


def starts_with(text: Vector, prefix: Vector) -> Vector | None:
    if not isinstance(text, Strings) or (needle := _needle(prefix)) is None:
        return None
    return _has_at(text, needle, text.starts, text.sizes >= len(needle))


def ends_with(text: Vector, suffix: Vector) -> Vector | None:
    if not isinstance(text, Strings) or (needle := _needle(suffix)) is None:
        return None
    return _has_at(text, needle, text.ends - len(needle), text.sizes >= len(needle))


def equal(left: Vector, right: Vector) -> Vector | None:
    if isinstance(left, Strings) and (needle := _needle(right)) is not None:
        return _has_at(left, needle, left.starts, left.sizes == len(needle))
    return numeric(np.equal)(left, right)


def unequal(left: Vector, right: Vector) -> Vector | None:
    return None if (same := equal(left, right)) is None else ~same


def contains(container: Vector, item: Vector) -> Vector | None:
    if isinstance(container, Records):
        if item.value in container.fields and container.may_lack:
            return [each is not UNSET for each in container.field(item.value)]
        return Constant(item.value in container.fields)
    if not isinstance(container, Strings) or not (needle := _needle(item)):
        return None
    places = np.append(container.buffer.find(needle), len(container.buffer.data))
    return places.take(np.searchsorted(places, container.starts)) + len(needle) <= container.ends


def truth(vector: Vector) -> Vector | None:
    if isinstance(vector, Strings | Parts):
        return (vector.sizes if isinstance(vector, Strings) else vector.counts) > 0
    return vector.astype(bool, copy=False) if isinstance(vector, np.ndarray) else None


def negation(vector: Vector) -> Vector | None:
    return None if (found := truth(vector)) is None else ~found


def identical(vector: Vector, singleton: Vector) -> Vector | None:
    is_never_none = isinstance(vector, np.ndarray | Strings | Parts)
    return Constant(False) if is_never_none and singleton.value is None else None


def length(vector: Vector) -> Vector | None:
    if isinstance(vector, Parts):
        return vector.counts
    return vector.sizes if isinstance(vector, Strings) and vector.buffer.is_ascii else None


def unpacked(vector: Vector, count: Vector) -> Vector | None:
    return vector if isinstance(vector, Parts) and (vector.counts == count.value).all() else None


def item(container: Vector, key: Vector) -> Vector | None:
    if isinstance(container, Records):
        field = container.field(key.value)
        if container.may_lack and UNSET in field:
            raise Unsuited
        return field
    if isinstance(key, Constant) and type(key.value) is slice:
        return _sliced(container, key.value)
    if (index := _index(key)) is None or (sizes := length(container)) is None:
        return None
    if sizes.min() <= (index if index >= 0 else ~index):
        raise Unsuited
    places = index if index >= 0 else sizes + index
    if isinstance(container, Parts):
        return container.at(container.firsts + places)
    return Strings(container.buffer, container.starts + places, container.starts + places + 1)


def _sliced(container: Vector, cut: slice) -> Vector | None:
    if cut.step is not None or (sizes := length(container)) is None:
        return None
    if any(each is not None and _index(Constant(each)) is None for each in (cut.start, cut.stop)):
        return None

    def place(index: int) -> Any:
        return np.minimum(sizes, index) if index >= 0 else np.maximum(sizes + index, 0)

    start = place(cut.start or 0)
    stop = sizes if cut.stop is None else np.maximum(start, place(cut.stop))
    if isinstance(container, Parts):
        return replace(container, firsts=container.firsts + start, counts=stop - start)
    return Strings(container.buffer, container.starts + start, container.starts + stop)


def get(container: Vector, key: Vector, default: Vector = _NONE) -> Vector | None:
    if not isinstance(container, Records):
        return None
    if key.value not in container.fields:
        return default
    field = container.field(key.value)
    if not container.may_lack:
        return field
    pairs = zip(field, listed(default, len(field)), strict=True)
    return [other if each is UNSET else each for each, other in pairs]


def split(text: Vector, separator: Vector = _NONE, *limit: Vector) -> Vector | None:
    if not isinstance(text, Strings) or limit:
        return None
    if isinstance(separator, Constant) and separator.value is None:
        if text.buffer.has_wide_spaces:
            return None
        starts, ends = text.buffer.words
        firsts = np.searchsorted(ends, text.starts, "right")
        counts = np.where(text.sizes > 0, np.searchsorted(starts, text.ends) - firsts, 0)
        return Parts(text, (starts, ends), firsts, counts)
    if (needle := _needle(separator)) is None or len(needle) != 1:  # Longer ones could overlap.
        return None
    places = text.buffer.find(needle)
    firsts = np.searchsorted(places, text.starts)
    parts = np.append(0, places + 1), np.append(places, len(text.buffer.data))
    return Parts(text, parts, firsts, np.searchsorted(places, text.ends) - firsts + 1)


def recased(change: Callable[[bytes], bytes]) -> Kernel:
    def kernel(text: Vector) -> Vector | None:
        if not (isinstance(text, Strings) and text.buffer.is_ascii):
            return None
        return Strings(Buffer(change(text.buffer.data)), text.starts, text.ends)

    return kernel


def stripped(left: bool, right: bool) -> Kernel:
    def kernel(text: Vector, characters: Vector = _NONE) -> Vector | None:
        if not (isinstance(text, Strings) and isinstance(characters, Constant)):
            return None
        if (unwanted := characters.value) is None and not text.buffer.has_wide_spaces:
            unwanted = _ASCII_SPACES
        if type(unwanted) is not str or not unwanted.isascii():
            return None
        is_unwanted = np.zeros(256, bool)
        is_unwanted[list(unwanted.encode())] = True
        starts, ends = text.starts.copy(), text.ends.copy()
        for is_wanted, edges, step, offset in (left, starts, 1, 0), (right, ends, -1, -1):
            if not is_wanted:
                continue
            rows = np.flatnonzero(starts < ends)
            for _ in range(_STRIPPED_MAX):
                rows = rows[is_unwanted.take(text.buffer.array.take(edges.take(rows) + offset))]
                if not len(rows):
                    break
                edges[rows] += step
                rows = rows[starts.take(rows) < ends.take(rows)]
            else:
                return None
        return Strings(text.buffer, starts, ends)

    return kernel
