"""Finding one string in many, and cutting them there. Each gives None unless it is sure to be exact."""

from typing import Any

import numpy as np

from ringmr.data.columns.column import Indexes, bounds_of
from ringmr.operators.compiled.buffer import Test, is_not_space
from ringmr.operators.compiled.number_kernels import Kernel, index_of
from ringmr.operators.compiled.text_kernels import ends_with, needle_of, starts_with, strings_of
from ringmr.operators.compiled.tree import Constant, Display, UnsuitedRows
from ringmr.operators.compiled.vectors import Lists, Parts, Strings, Vector

_NONE, _NO_LIMIT, _ZERO = Constant(None), Constant(-1), Constant(0)


def _may_overlap(needle: bytes) -> bool:
    return any(needle.startswith(needle[at:]) for at in range(1, len(needle)))


def _matches(text: Strings, needle: bytes) -> tuple[Indexes, Indexes, Indexes]:
    """Where it starts in the buffer and, for each string, the first of those within it and how many are."""
    places = text.buffer.find(needle)
    firsts = np.searchsorted(places, text.starts)
    return places, firsts, np.maximum(np.searchsorted(places, text.ends - (len(needle) - 1)) - firsts, 0)


def _match(text: Strings, needle: bytes, is_last: bool) -> tuple[Indexes, Any]:
    """The place of each string's first or last match, and whether it has one."""
    places, firsts, counts = _matches(text, needle)
    return np.append(places, 0).take(firsts + (counts - 1 if is_last else 0)), counts > 0


def parts_of(text: Strings, test: Test) -> Parts:
    starts, ends = text.buffer.runs(test)
    firsts = np.searchsorted(ends, text.starts, "right")
    counts = np.where(text.sizes > 0, np.searchsorted(starts, text.ends) - firsts, 0)
    return Parts(Strings(text.buffer, starts, ends), firsts, counts, text)


def _parts_between(text: Strings, needle: bytes) -> Parts | None:
    places, firsts, counts = _matches(text, needle)
    if len(needle) > 1:  # A match that reaches over a string's edge would cut its first or last part.
        touching = np.searchsorted(places, text.ends) - np.searchsorted(places, text.starts - len(needle) + 1)
        if (touching != counts).any():
            return None
    starts, ends = np.append(0, places + len(needle)), np.append(places, len(text.buffer.data))
    return Parts(Strings(text.buffer, starts, ends), firsts, counts + 1, text)


def _splitting(from_right: bool) -> Kernel:
    def kernel(given: Vector, separator: Vector = _NONE, limit: Vector = _NO_LIMIT) -> Vector | None:
        needle, by_spaces = needle_of(separator), isinstance(separator, Constant) and separator.value is None
        if not isinstance(most := index_of(limit), int):
            return None
        if not (by_spaces or (needle and not _may_overlap(needle))) or not (text := strings_of(given)):
            return None
        parts = _parts_between(text, needle) if needle else parts_of(text, is_not_space)
        if parts is None or most < 0:
            return parts
        counts, rows = np.minimum(parts.counts, most + 1), np.flatnonzero(parts.counts > most)
        firsts = parts.firsts + (parts.counts - counts if from_right else 0)
        flat, bounds = Parts(parts.items, firsts, counts, text).flat(), bounds_of(counts)
        if from_right:  # The part that is cut last has all that is left.
            flat.starts[bounds.take(rows)] = text.starts.take(rows)
        else:
            flat.ends[bounds.take(rows + 1) - 1] = text.ends.take(rows)
        return Lists.of(flat, counts)

    return kernel


split, rsplit = _splitting(from_right=False), _splitting(from_right=True)


def partitioning(from_right: bool) -> Kernel:
    def kernel(text: Vector, separator: Vector) -> Vector | None:
        if not isinstance(text, Strings) or not (needle := needle_of(separator)):
            return None
        (place, has_it), edge = _match(text, needle, from_right), text.starts if from_right else text.ends
        cuts = text.starts, np.where(has_it, place, edge), np.where(has_it, place + len(needle), edge)
        return Display(tuple, tuple(map(Strings, [text.buffer] * 3, cuts, (*cuts[1:], text.ends))))

    return kernel


def finding(from_right: bool, must_find: bool) -> Kernel:
    """`find` or `index`. Only in ASCII does an index count bytes."""

    def kernel(text: Vector, wanted: Vector, start: Vector = _ZERO, *rest: Vector) -> Vector | None:
        if rest or not (isinstance(text, Strings) and text.buffer.is_ascii and (needle := needle_of(wanted))):
            return None
        if (skipped := index_of(start)) is None or np.min(skipped) < 0:
            return None
        place, has_it = _match(Strings(text.buffer, text.starts + skipped, text.ends), needle, from_right)
        if must_find and not has_it.all():
            raise UnsuitedRows(~has_it)
        return np.where(has_it, place - text.starts, -1)

    return kernel


def count(text: Vector, wanted: Vector, *rest: Vector) -> Vector | None:
    if rest or not (isinstance(text, Strings) and (needle := needle_of(wanted))) or _may_overlap(needle):
        return None
    return _matches(text, needle)[2]


def without_prefix(text: Vector, prefix: Vector) -> Vector | None:
    if (has_it := starts_with(text, prefix)) is None:
        return None
    return Strings(text.buffer, text.starts + has_it * len(needle_of(prefix) or b""), text.ends)


def without_suffix(text: Vector, suffix: Vector) -> Vector | None:
    if (has_it := ends_with(text, suffix)) is None:
        return None
    return Strings(text.buffer, text.starts, text.ends - has_it * len(needle_of(suffix) or b""))
