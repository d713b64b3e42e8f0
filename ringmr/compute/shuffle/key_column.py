"""Many keys in one buffer: hashing them, and finding the equal ones, with no Python step for each."""

from collections.abc import Sequence
from functools import cached_property
from operator import ne
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ringmr.encoding.blocks import checksum
from ringmr.encoding.key_bytes import decode_keys, encode_keys

Indexes = NDArray[np.intp]
Words = NDArray[np.uint64]

_LONG_BYTES = 96  # Longer keys are handled one by one, which their length pays for.
_MASKS = np.array([(1 << 8 * length) - 1 for length in range(9)], np.uint64)
# By a key's length: its bytes after the first eight, and its NUL.
_TAIL_MASKS = (np.tri(_LONG_BYTES + 1, _LONG_BYTES, -8, np.uint8) * np.uint8(255)).view(np.uint64)
_CHUNK_ROWS = 8192  # Few enough for their bytes to stay in the processor's cache between passes.
_MULTIPLIERS = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)


def objects(items: list[Any]) -> NDArray[Any]:
    return np.fromiter(items, object, len(items))


def _mixed(words: Words) -> Words:
    words = words * _MULTIPLIERS[0]
    words ^= words >> np.uint64(32)
    words *= _MULTIPLIERS[1]
    words ^= words >> np.uint64(32)
    return words


class KeyColumn:
    def __init__(self, data: bytes, count: int, originals: NDArray[Any] | None = None) -> None:
        self.data = data
        self.count = count
        self.originals = originals

    @classmethod
    def of(cls, keys: list[Any]) -> "KeyColumn":
        data, originals = encode_keys(keys)
        return cls(data, len(keys), None if originals is None else objects(originals))

    @classmethod
    def joined(cls, parts: Sequence["KeyColumn"]) -> "KeyColumn":
        originals = None
        if any(part.originals is not None for part in parts):
            originals = np.concatenate([objects(part.tolist()) for part in parts])
        return cls(b"".join([part.data for part in parts]), sum(part.count for part in parts), originals)

    def tolist(self) -> list[Any]:
        return decode_keys(self.data) if self.originals is None else list(self.originals)

    @cached_property
    def _padded(self) -> bytes:
        return self.data + bytes(_LONG_BYTES + 8)

    @cached_property
    def _bounds(self) -> Indexes:
        bounds = np.zeros(self.count + 1, np.intp)
        np.add(np.flatnonzero(np.frombuffer(self.data, np.uint8) == 0), 1, out=bounds[1:])
        return bounds

    @cached_property
    def _lengths(self) -> Indexes:
        return np.diff(self._bounds) - 1

    def words(self, rows: Indexes | slice, offset: int) -> Words:
        """Eight bytes of each key, with zeros past its end."""
        at_every_byte = np.ndarray(len(self.data), "<u8", self._padded, offset, (1,))
        words: Words = at_every_byte[self._bounds[:-1][rows]]
        words &= _MASKS.take(self._lengths[rows] - offset if offset else self._lengths[rows], mode="clip")
        return words

    @cached_property
    def _first_words(self) -> Words:
        return self.words(slice(None), 0)

    def _bytes_at(self, rows: Indexes) -> list[bytes]:
        spans = map(slice, self._bounds[rows].tolist(), self._bounds[rows + 1].tolist())
        return list(map(self.data.__getitem__, spans))

    @cached_property
    def hashes(self) -> Words:
        """The same on every machine, since it decides a key's slot."""
        hashes, long = _mixed(self._first_words), np.flatnonzero(self._lengths > 8)
        for at in range(0, len(long), _CHUNK_ROWS):
            rows = long[at : at + _CHUNK_ROWS]
            lengths, mixed = self._lengths.take(rows), hashes.take(rows)
            tails = self._tails(rows, lengths)
            for index in range((min(int(lengths.max()), _LONG_BYTES) - 1) // 8):
                np.copyto(mixed, _mixed(mixed ^ tails[:, index]), where=lengths > 8 * index + 8)
            hashes[rows] = mixed
        rows = np.flatnonzero(self._lengths > _LONG_BYTES)
        hashes[rows] = list(map(checksum, self._bytes_at(rows)))
        return hashes

    def _tails(self, rows: Indexes, lengths: Indexes) -> Words:
        """A row of words for each key: its bytes from the ninth on, and zeros past what `lengths` gives."""
        lengths = np.minimum(lengths, _LONG_BYTES)
        width = max(1, int(lengths.max()) // 8)
        at_every_byte = np.ndarray(len(self.data), f"V{8 * width}", self._padded, 8, (1,))
        tails: Words = at_every_byte[self._bounds.take(rows)].view("<u8").reshape(-1, width)
        tails &= np.ascontiguousarray(_TAIL_MASKS[:, :width]).take(lengths, axis=0)
        return tails

    def part(self, start: int, stop: int) -> "KeyColumn":
        originals = None if self.originals is None else self.originals[start:stop]
        return KeyColumn(self.data[self._bounds[start] : self._bounds[stop]], stop - start, originals)

    def take(self, rows: Indexes) -> "KeyColumn":
        sizes = self._lengths[rows] + 1
        width = int(sizes.max(initial=1))
        if width > _LONG_BYTES:
            data = b"".join(self._bytes_at(rows))
        else:
            windows = sliding_window_view(np.frombuffer(self._padded, np.uint8), width)[self._bounds[rows]]
            data = windows[np.arange(width, dtype=np.uint8) < sizes.astype(np.uint8)[:, None]].tobytes()
        return KeyColumn(data, len(rows), None if self.originals is None else self.originals[rows])

    def gathered(self, ranks: Words) -> tuple[Indexes, Indexes]:
        """An order of the rows that puts equal keys together, and where in it each key starts.

        Keys go by the upper half of their rank, which is a hash, and equal keys keep their order. One
        sort of plain numbers does both, since each row's number takes the place of its rank's low bits.
        """
        low = np.uint64((1 << self.count.bit_length()) - 1)
        packed = ranks & ~low
        packed |= np.arange(self.count, dtype=np.uint64)
        packed.sort()
        order = (packed & low).view(np.intp)
        is_first = np.ones(self.count, bool)
        np.greater(packed[1:] ^ packed[:-1], low, out=is_first[1:])
        if (collisions := self._collisions(order, ~is_first[1:])).size:
            self._separate(order, is_first, collisions)
        return order, np.flatnonzero(is_first)

    def _collisions(self, order: Indexes, alike: NDArray[np.bool_]) -> Indexes:
        """The places in `order` whose key differs from the next, though their hashes are alike."""
        words = self._first_words.take(order)
        found = [np.flatnonzero((words[1:] != words[:-1]) & alike)]
        places = np.flatnonzero((words[1:] > _MASKS[7]) & alike)
        unsure = [places[:0]]
        for at in range(0, len(places), _CHUNK_ROWS):
            chunk = places[at : at + _CHUNK_ROWS]
            rows = order.take(chunk)
            lengths = self._lengths.take(rows)
            unequal = self._tails(rows, lengths) != self._tails(order.take(chunk + 1), lengths)
            found.append(chunk[np.flatnonzero(unequal) // unequal.shape[1]])
            unsure.append(chunk[lengths > _LONG_BYTES])
        places = np.concatenate(unsure)
        differ = map(ne, self._bytes_at(order[places]), self._bytes_at(order[places + 1]))
        return np.concatenate([*found, places[np.fromiter(differ, bool, len(places))]])

    def _separate(self, order: Indexes, is_first: NDArray[np.bool_], collisions: Indexes) -> None:
        starts = np.append(np.flatnonzero(is_first), self.count)
        for run in np.unique(np.searchsorted(starts, collisions, "right")):
            at, rows = starts[run - 1], order[starts[run - 1] : starts[run]]
            by_key: dict[bytes, list[int]] = {}
            for key, row in zip(self._bytes_at(rows), rows.tolist(), strict=True):
                by_key.setdefault(key, []).append(row)
            for its_rows in by_key.values():
                order[at : at + len(its_rows)], is_first[at] = its_rows, True
                at += len(its_rows)
