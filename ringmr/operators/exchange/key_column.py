"""Many keys in one buffer: hashing them, and finding the equal ones, with no Python step for each."""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ringmr.data.columns.building import column_of
from ringmr.data.columns.column import Column, Indexes, bounds_of
from ringmr.data.columns.nested import Tuples, joined
from ringmr.data.columns.ragged import Texts, bounds_by_nul, gather, windows
from ringmr.data.encoding.blocks import checksum
from ringmr.data.encoding.key_bytes import are_texts, as_json, decode_keys, encode_keys
from ringmr.operators.exchange.tuple_keys import decode_tuples, encode_tuples

Words = NDArray[np.uint64]

_LONG_BYTES = 256  # Longer keys are handled one by one, which their length pays for.
_FEW_ROWS = 64  # So few are quicker in a dict.
_ROUNDS_MAX = 4  # Of matching by hash. What is still unmatched was probably made to collide.
_CHUNK_WORDS = 1 << 15  # Few enough to stay in the processor's cache between passes.
# By a key's length: the bytes that are its own.
_MASKS = (np.tri(_LONG_BYTES + 1, _LONG_BYTES, -1, np.uint8) * np.uint8(255)).view(np.uint64)
_FACTORS = np.array([checksum(bytes([at])) | 1 for at in range(_LONG_BYTES // 8)], np.uint64)


def words_of(padded: bytes, starts: Indexes, lengths: Indexes, count: int) -> Words:
    """A row of `count` words for each range, with zeros past its length. The padding must cover them."""
    words: Words = windows(padded, 8 * count)[starts].view("<u8").reshape(-1, count)
    masks = np.ascontiguousarray(_MASKS[: 8 * count + 1, :count]).view(f"V{8 * count}")[:, 0]
    words &= masks.take(lengths, mode="clip").view(np.uint64).reshape(-1, count)
    return words


def _mixed(words: Words) -> Words:
    if (count := words.shape[1]) > 2:
        return words @ _FACTORS[:count]
    mixed: Words = words[:, 0] * _FACTORS[0]
    if count == 2:
        mixed += words[:, 1] * _FACTORS[1]
    return mixed


def hashed(words: Words) -> Words:
    """Words of zeros add nothing, so a key's hash does not depend on the width of its row."""
    folded = words >> np.uint64(29)
    folded ^= words
    hashes = _mixed(folded)
    hashes ^= hashes >> np.uint64(32)
    hashes *= _FACTORS[-1]
    hashes ^= hashes >> np.uint64(32)
    return hashes


def cells_of(words: Words, bits: int) -> Indexes:
    """For each row, a cell of a table with so many bits. It is quicker than a hash, and less even."""
    cells = _mixed(words)
    cells >>= np.uint64(64 - bits)
    return cells.view(np.intp)


def unequal_rows(some: Words, others: Words) -> NDArray[np.bool_]:
    """numpy is slow to reduce along short rows, so up to eight of a row's bools are read as one number."""
    differs, width = some != others, some.shape[1]
    merged = differs.view(f"u{min(8, width & -width)}")
    found: NDArray[np.bool_] = merged[:, 0] != 0
    for at in range(1, merged.shape[1]):
        found |= merged[:, at] != 0
    return found


def as_items(words: Words) -> NDArray[Any]:
    """Each row as one item, which is quicker to move."""
    return words.view(f"V{8 * words.shape[1]}")[:, 0]


def cells_in_round(hashes: Words, bits: int, round: int) -> Indexes:
    """Of a table with so many bits. Hashes that share a cell in one round seldom do in the next."""
    cells: Words = hashes * _FACTORS[round]
    cells >>= np.uint64(64 - bits)
    return cells.view(np.intp)


def _first_alike(hashes: Words, round: int) -> Indexes:
    """For each row, the first whose hash falls in the same cell of a table."""
    bits = len(hashes).bit_length() + (len(hashes) < _CHUNK_WORDS * 2)  # A small one has room in the cache.
    cells, table = cells_in_round(hashes, bits, round), np.empty(1 << bits, np.int32)
    table[cells[::-1]] = np.arange(len(hashes) - 1, -1, -1, dtype=np.int32)  # The last stays.
    firsts: Indexes = table.take(cells).astype(np.intp)
    return firsts


class _Band(NamedTuple):
    """Keys of about one length. No key outside it equals one in it."""

    rows: Indexes
    words: Words
    hashes: Words

    def unlike(self, others: Indexes) -> Indexes:
        """The places whose key is not the one at the place that `others` gives."""
        if (width := self.words.shape[1]) == 1:
            return np.flatnonzero(self.words.take(others) != self.words[:, 0])
        found, places = [others[:0]], np.flatnonzero(others != np.arange(len(others)))
        for at in range(0, len(places), step := _CHUNK_WORDS // width):
            own = places[at : at + step]
            differs = unequal_rows(self.words.take(own, axis=0), self.words.take(others.take(own), axis=0))
            found.append(own.take(np.flatnonzero(differs)))
        return np.concatenate(found)


def _match(band: _Band, firsts: Indexes) -> _Band:
    """Notes in `firsts` the first row with each row's words. Gives the few rows that are left."""
    for round in range(_ROUNDS_MAX):
        if len(band.rows) <= _FEW_ROWS:
            break
        alike = _first_alike(band.hashes, round)
        if len(band.rows) == len(firsts):
            firsts[:] = alike
        else:
            firsts[band.rows] = band.rows.take(alike)
        unlike = band.unlike(alike)
        band = _Band(band.rows.take(unlike), band.words.take(unlike, axis=0), band.hashes.take(unlike))
    return band


def first_rows(words: Words) -> Indexes:
    """For each row of words, the first that equals it."""
    firsts, seen = np.empty(len(words), np.intp), dict[bytes, int]()
    left = _match(_Band(np.arange(len(words)), words, hashed(words)), firsts)
    firsts[left.rows] = list(map(seen.setdefault, map(np.ndarray.tobytes, left.words), left.rows.tolist()))
    return firsts


class KeyColumn:
    def __init__(self, data: bytes, count: int, originals: Column | None = None) -> None:
        self.data = data
        self.count = count
        self.originals = originals

    @classmethod
    def of(cls, keys: list[Any]) -> "KeyColumn":
        data, originals = encode_keys(keys)
        return cls(data, len(keys), None if originals is None else column_of(originals))

    @classmethod
    def of_column(cls, keys: Column) -> "KeyColumn":
        found = None
        if isinstance(keys, Texts):  # They are a key's bytes already.
            found = bytes(keys.packed()), bounds_of(keys.sizes)
        elif keys.kind == "i":
            return cls(as_json(keys.tolist()), len(keys))
        elif isinstance(keys, Tuples) and all(each.kind in (Texts, "i") for each in keys.parts):
            found = encode_tuples(keys.parts)
        if found is None:
            return cls.of(keys.tolist())
        column = cls(found[0], len(keys))
        column._bounds = found[1]
        return column

    @classmethod
    def joined(cls, parts: Sequence["KeyColumn"]) -> "KeyColumn":
        originals = None
        if any(part.originals is not None for part in parts):
            originals = joined([part.as_column() for part in parts])
        whole = cls(b"".join([part.data for part in parts]), sum(part.count for part in parts), originals)
        if all("_bounds" in vars(part) for part in parts):  # Quicker than to search for them.
            offsets = accumulate((len(part.data) for part in parts), initial=0)
            ends = [part._bounds[1:] + offset for part, offset in zip(parts, offsets, strict=False)]
            whole._bounds = np.concatenate([[0], *ends])
        return whole

    @classmethod
    def within(cls, data: bytes, starts: Indexes, ends: Indexes) -> "KeyColumn":
        """These ranges of any bytes, to be hashed. A byte must follow each."""
        sizes = ends - starts + 1
        keys, bounds = np.array(gather(data, starts, sizes)), bounds_of(sizes)
        keys[bounds[1:] - 1] = 0
        column = cls(keys.tobytes(), len(starts))
        column._bounds = bounds
        return column

    def tolist(self) -> list[Any]:
        return decode_keys(self.data) if self.originals is None else self.originals.tolist()

    def as_column(self) -> Column:
        if self.originals is not None:
            return self.originals
        if are_texts(self.data):
            return self.as_bytes()
        fields = decode_tuples(self.data, self._bounds) if self.count > _FEW_ROWS else None
        return Tuples(fields) if fields else column_of(self.tolist())

    def as_bytes(self) -> Texts:
        """Only where the keys are strings can these be read as such."""
        return Texts(self.data, np.diff(self._bounds))

    @cached_property
    def _bounds(self) -> Indexes:
        return bounds_by_nul(self.data)

    def _bytes_at(self, rows: Indexes) -> list[bytes]:
        spans = map(slice, self._bounds.take(rows).tolist(), self._bounds.take(rows + 1).tolist())
        return list(map(self.data.__getitem__, spans))

    @cached_property
    def _bands(self) -> tuple[list[_Band], Indexes]:
        """And the rows that are too long for any. Bands keep a few long keys from widening every row."""
        bands, padded = [], self.data + bytes(_LONG_BYTES)
        rows, starts, lengths = np.arange(self.count), self._bounds[:-1], np.diff(self._bounds)
        lengths -= 1
        while len(rows) and lengths.min() <= _LONG_BYTES:
            longest = min(_LONG_BYTES, int(lengths.max()), 2 * int(lengths.sum()) // len(rows))
            width = max(1, -(-longest // 8))
            later = np.flatnonzero(lengths > 8 * width)
            own = np.flatnonzero(lengths <= 8 * width) if len(later) else slice(None)
            bands.append(_band(padded, rows[own], starts[own], lengths[own], width))
            rows, starts, lengths = rows.take(later), starts.take(later), lengths.take(later)
        return bands, rows

    @cached_property
    def hashes(self) -> Words:
        """The same on every machine, since it decides a key's slot."""
        bands, long = self._bands
        if len(bands) == 1 and not len(long):
            return bands[0].hashes
        hashes = np.empty(self.count, np.uint64)
        for band in bands:
            hashes[band.rows] = band.hashes
        hashes[long] = list(map(checksum, self._bytes_at(long)))
        return hashes

    def firsts(self) -> Indexes:
        """For each row, the first that has its key."""
        firsts, (bands, long) = np.empty(self.count, np.intp), self._bands
        rows = np.concatenate([long, *(_match(band, firsts).rows for band in bands)])
        seen: dict[bytes, int] = {}
        firsts[rows] = list(map(seen.setdefault, self._bytes_at(rows), rows.tolist()))
        return firsts

    def part(self, start: int, stop: int) -> "KeyColumn":
        originals = None if self.originals is None else self.originals[start:stop]
        return KeyColumn(self.data[self._bounds[start] : self._bounds[stop]], stop - start, originals)

    def take(self, rows: Indexes) -> "KeyColumn":
        starts, originals = self._bounds.take(rows), None if self.originals is None else self.originals[rows]
        sizes = self._bounds.take(rows + 1) - starts
        taken = KeyColumn(bytes(gather(self.data, starts, sizes)), len(rows), originals)
        taken._bounds = bounds_of(sizes)
        return taken


def _band(padded: bytes, rows: Indexes, starts: Indexes, lengths: Indexes, width: int) -> _Band:
    band = _Band(rows, np.empty((len(rows), width), np.uint64), np.empty(len(rows), np.uint64))
    for at in range(0, len(rows), step := _CHUNK_WORDS // width):
        chunk = slice(at, at + step)
        band.words[chunk] = words = words_of(padded, starts[chunk], lengths[chunk], width)
        band.hashes[chunk] = hashed(words)
    return band
