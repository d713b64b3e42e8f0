"""A Bloom filter with all of a key's bits in one word. It is never stored, so Python's hash will do."""

from array import array
from collections.abc import Iterable
from itertools import combinations

_KEYS_IN_WORD = 3  # About one in 30 other keys then passes.
_PATTERNS = [1 << a | 1 << b | 1 << c for a, b, c in combinations(range(30), 3)]

Probe = tuple[str, int, int]  # A key, its hash and its bits.


def probes(keys: Iterable[str]) -> list[Probe]:
    patterns, count = _PATTERNS, len(_PATTERNS)
    return [(key, (hashed := hash(key)) & 0x3FFF_FFFF, patterns[(hashed >> 32) % count]) for key in keys]


def bytes_for(keys: int) -> int:
    return 4 * (keys // _KEYS_IN_WORD + 1)


class Bloom:
    def __init__(self, keys: int) -> None:
        self._words = array("I", bytes(bytes_for(keys)))

    def add(self, added: list[Probe]) -> None:
        words, count = self._words, len(self._words)
        for _, hashed, bits in added:
            words[hashed % count] |= bits

    def passing(self, asked: list[Probe]) -> list[str]:
        """Every key that was added, and a few others."""
        words, count = self._words, len(self._words)
        return [key for key, hashed, bits in asked if words[hashed % count] & bits == bits]
