"""Which partition Spark gives a key, and at which one it begins to deal out a partition's elements."""

import sys
from typing import Any

_WORD, _LONG = (1 << 32) - 1, (1 << 64) - 1
_SCALAS_ARRAY_SEED = 0x3C074A61


def portable_hash(x: Any) -> int:
    """Spark's default partition function. Only in a worker are the hashes of text the same each time."""
    if isinstance(x, tuple):
        mixed = 0x345678
        for field in x:
            mixed = (mixed ^ portable_hash(field)) * 1_000_003 & sys.maxsize
        return mixed ^ len(x)
    return 0 if x is None else hash(x)


def first_target(partition: int, count: int) -> int:
    """Spark draws it from a xorshift generator, seeded with a MurmurHash3 of the partition's number."""
    data = partition.to_bytes(8)
    low = _murmur(data, _SCALAS_ARRAY_SEED)
    state = _murmur(data, low) << 32 | low
    state ^= state << 21 & _LONG
    state ^= state >> 35
    state ^= state << 4 & _LONG
    drawn = state & _WORD >> 1
    return drawn % count if count & (count - 1) else drawn * count >> 31  # As Java's `nextInt`.


def _murmur(data: bytes, state: int) -> int:
    for at in range(0, len(data), 4):
        word = int.from_bytes(data[at : at + 4], "little") * 0xCC9E2D51 & _WORD
        state ^= _rotated(word, 15) * 0x1B873593 & _WORD
        state = _rotated(state, 13) * 5 + 0xE6546B64 & _WORD
    state ^= len(data)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        state = (state ^ state >> shift) * factor & _WORD
    return state


def _rotated(word: int, bits: int) -> int:
    return (word << bits | word >> 32 - bits) & _WORD
