"""Operations on the bytes of strings. Each gives None unless its result is sure to be Python's."""

from itertools import count
from operator import eq
from typing import Any

import numpy as np

from ringmr.data.columns.column import Indexes, bounds_of
from ringmr.data.columns.ragged import Texts, gather
from ringmr.operators.compiled.buffer import Buffer, Test
from ringmr.operators.compiled.number_kernels import Kernel, numeric
from ringmr.operators.compiled.tree import Constant, Display, Unsuited
from ringmr.operators.compiled.vectors import (
    Lists,
    Stored,
    Strings,
    Vector,
    concatenated,
    listed,
    taken,
    types_in,
)
from ringmr.operators.exchange.key_column import Words, words_of

_NEEDLE_BYTES_MAX = 64  # Each byte takes a pass.
_STRIPPED_MAX = 16  # And so does each that is stripped from one end.
_CHOICES_FEW = 16  # A table of more strings is made only for many more to look up.
_SPREAD = np.uint64(0x9E3779B97F4A7C15)
_JOINED_BYTES_MAX = 16 << 20
_ASCII_SPACES = "".join(each for each in map(chr, range(128)) if each.isspace())
_NONE = Constant(None)


def strings_of(vector: Vector) -> Strings | None:
    """Also from objects, for an operation that gains more than joining them costs."""
    if isinstance(vector, list | Stored) and types_in(vector) == {str}:
        vector = listed(vector, 0)
        if sum(map(len, vector)) > _JOINED_BYTES_MAX:
            raise Unsuited
        texts = Texts.of(vector)
        return Strings.of(texts) if texts else None
    return vector if isinstance(vector, Strings) else None


def needle_of(vector: Vector) -> bytes | None:
    """In UTF-8, one string's bytes are found in another's only where its characters are."""
    if not (isinstance(vector, Constant) and type(vector.value) is str):
        return None
    needle = vector.value.encode(errors="surrogatepass")
    return needle if len(needle) <= _NEEDLE_BYTES_MAX else None


def _has_at(text: Strings, needle: bytes, places: Any, is_possible: Any) -> Vector:
    for at, byte in enumerate(needle):
        is_possible &= text.buffer.array.take(places + at, mode="clip") == byte
    return is_possible


def starts_with(text: Vector, prefix: Vector = _NONE, *rest: Vector) -> Vector | None:
    if rest or not isinstance(text, Strings) or (needle := needle_of(prefix)) is None:
        return None
    return _has_at(text, needle, text.starts, text.sizes >= len(needle))


def ends_with(text: Vector, suffix: Vector = _NONE, *rest: Vector) -> Vector | None:
    if rest or not isinstance(text, Strings) or (needle := needle_of(suffix)) is None:
        return None
    return _has_at(text, needle, text.ends - len(needle), text.sizes >= len(needle))


def equal(left: Vector, right: Vector) -> Vector | None:
    if isinstance(left, Strings) and (needle := needle_of(right)) is not None:
        return _has_at(left, needle, left.starts, left.sizes == len(needle))
    if isinstance(left, Strings) and isinstance(right, Strings):
        return _are_equal(left, right)
    return numeric(np.equal)(left, right)


def _are_equal(left: Strings, right: Strings) -> Vector:
    """Lengths and last bytes tell most apart, also where many begin alike."""
    tails = (
        Strings(each.buffer, np.maximum(each.starts, each.ends - 8), each.ends) for each in (left, right)
    )
    found = (left.sizes == right.sizes) & np.equal(*map(_prefixes, tails))
    unsure = np.flatnonzero(found & (left.sizes > 8))
    found[unsure] = list(map(eq, taken(left, unsure).objects, taken(right, unsure).objects))
    return found


def unequal(left: Vector, right: Vector) -> Vector | None:
    return None if (same := equal(left, right)) is None else ~same


def contains(container: Vector, item: Vector) -> Vector | None:
    if isinstance(container, Constant) and type(container.value) in (tuple, list, set, frozenset, dict):
        return _among(item, container.value) if isinstance(item, Strings) else None
    if not isinstance(container, Strings) or not (needle := needle_of(item)):
        return None
    places = np.append(container.buffer.find(needle), len(container.buffer.data))
    return places.take(np.searchsorted(places, container.starts)) + len(needle) <= container.ends


def words_in(text: Strings, width: int) -> Words:
    """The first `width` words of eight bytes of each string."""
    return words_of(text.buffer.data + bytes(8 * width), text.starts, text.sizes, width)


def _prefixes(text: Strings) -> Any:
    """The first eight bytes of each as a number, which for a shorter string is all of it."""
    return words_in(text, 1)[:, 0]


def tagged_words(text: Strings, tags: Indexes) -> Words:
    """A row for each string, equal exactly where both they and their tags are. A tag has three bytes."""
    longest = min(int(text.sizes.max()), 3 * int(text.sizes.sum()) // len(text.sizes), _NEEDLE_BYTES_MAX)
    width = (longest + 10) // 8
    words = words_in(text, width)
    if len(long := np.flatnonzero(text.sizes > 8 * width - 3)):
        # Each of these gets a number, after a byte that UTF-8 never has.
        numbers = map(dict[str, int]().setdefault, taken(text, long).objects, count(0xFF, 0x100))
        words[long] = np.fromiter(numbers, np.uint64, len(long))[:, None]
    words[:, -1] |= (tags << 40).view(np.uint64)
    return words


def _among(text: Strings, choices: Any) -> Vector | None:
    if not 0 < len(choices) <= len(text.starts) // 8 + _CHOICES_FEW or not (
        known := strings_of(list(choices))
    ):
        return None
    own, wanted = _prefixes(text), _prefixes(known)
    bits = min(16, 6 + len(choices).bit_length())
    places, cells = ((each * _SPREAD >> np.uint64(64 - bits)).view(np.intp) for each in (own, wanted))
    table, is_crowded = np.full(1 << bits, ~np.uint64(0)), np.zeros(1 << bits, bool)  # No UTF-8 is all ones.
    table[cells] = wanted
    is_crowded[cells[(table.take(cells) != wanted) | (known.sizes >= 8)]] = True
    found = table.take(places) == own
    unsure = np.flatnonzero(is_crowded.take(places))
    found[unsure] = list(map(choices.__contains__, taken(text, unsure).objects))
    return found


def length(text: Strings) -> Vector:
    if text.buffer.is_ascii:
        return text.sizes
    later = text.buffer.continuations
    return text.sizes - (np.searchsorted(later, text.ends) - np.searchsorted(later, text.starts))


def recased(name: str) -> Kernel:
    def kernel(text: Vector) -> Vector | None:
        if not (isinstance(text, Strings) and (buffer := text.buffer.recased(name))):
            return None
        return Strings(buffer, text.starts, text.ends)

    return kernel


def replaced(text: Vector, old: Vector, new: Vector, *rest: Vector) -> Vector | None:
    before, after = needle_of(old), needle_of(new)
    if rest or not (isinstance(text, Strings) and before) or after is None or b"\0" in before + after:
        return None
    if len(before) == len(after) == 1:  # No string moves.
        return Strings(Buffer(text.buffer.data.replace(before, after)), text.starts, text.ends)
    if text.sizes.sum() * len(after) > _JOINED_BYTES_MAX or not _is_utf8(after):
        return None
    return Strings.before_nuls(bytes(text.as_column().packed()).replace(before, after))


def _is_utf8(data: bytes) -> bool:
    return data.decode(errors="ignore").encode() == data


def translated(text: Vector, table: Vector) -> Vector | None:
    """Of ASCII, to nothing or to one character of ASCII."""
    if not (isinstance(text, Strings) and isinstance(table, Constant) and type(table.value) is dict):
        return None
    codes, deleted = bytearray(range(256)), bytearray()
    for old, new in table.value.items():
        new = ord(new) if type(new) is str and len(new) == 1 else new
        if not all(type(each) is int and 0 < each < 128 for each in (old, old if new is None else new)):
            return None
        if new is None:
            deleted.append(old)
        else:
            codes[old] = new
    return Strings.before_nuls(bytes(text.as_column().packed()).translate(codes, deleted))


def all_are(test: Test) -> Kernel:
    """For a method such as `isdigit`, which holds if there are characters and it holds for each."""

    def kernel(text: Vector) -> Vector | None:
        if not isinstance(text, Strings):
            return None
        others = np.append(np.flatnonzero(~text.buffer.passing(test)), len(text.buffer.data))
        return (others.take(np.searchsorted(others, text.starts)) >= text.ends) & (text.sizes > 0)

    return kernel


def stripped(left: bool, right: bool) -> Kernel:
    def kernel(text: Vector, characters: Vector = _NONE) -> Vector | None:
        if not (isinstance(text, Strings) and isinstance(characters, Constant)):
            return None
        if (unwanted := characters.value) is None and not text.buffer.has_wide(str.isspace):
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


def _joined_lists(separator: Vector, lists: Lists) -> Vector | None:
    """Each item is packed with a NUL, which the separator replaces. A row's last is left out of its range."""
    between = needle_of(separator)
    if between is None or len(between) > 1 or between == b"\0" or not lists.counts.any():
        return None
    if not isinstance(items := lists.flat(), Strings):
        return None
    data, bounds = bytes(items.as_column().packed()), bounds_of(lists.counts)
    edges = bounds_of(items.sizes + len(between)).take(bounds)
    ends = np.maximum(edges[:-1], edges[1:] - len(between))
    return Strings(Buffer(data.replace(b"\0", between)), edges[:-1], ends)


def joined(separator: Vector, pieces: Vector) -> Vector | None:
    if isinstance(pieces, Lists):
        return _joined_lists(separator, pieces)
    if not (isinstance(pieces, Display) and pieces.kind is not dict and needle_of(separator) is not None):
        return None
    between = [each for piece in pieces.items for each in (separator, piece)][1:]
    return end_to_end(*(between if separator.value else pieces.items))


def end_to_end(*pieces: Vector) -> Vector | None:
    varying = [each for each in pieces if not isinstance(each, Constant)]
    if not (varying and all(isinstance(each, Strings) for each in varying)):
        return None
    size = len(varying[0].starts)
    if not isinstance(every := concatenated(list(pieces), [size] * len(pieces)), Strings):
        return None
    starts, sizes = (each.reshape(-1, size).T.ravel() for each in (every.starts, every.sizes))
    bounds, present = bounds_of(sizes)[:: len(pieces)], np.flatnonzero(sizes)
    if bounds[-1] > _JOINED_BYTES_MAX:
        raise Unsuited
    data = bytes(gather(every.buffer.data, starts.take(present), sizes.take(present)))
    return Strings(Buffer(data), bounds[:-1], bounds[1:])


def added(left: Vector, right: Vector) -> Vector | None:
    is_text = isinstance(left, Strings) or isinstance(right, Strings)
    return end_to_end(left, right) if is_text else numeric(np.add)(left, right)


def as_text(text: Vector, *rest: Vector) -> Vector | None:
    return text if isinstance(text, Strings) and not rest else None
