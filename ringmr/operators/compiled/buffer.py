"""The bytes of many strings, and what can be found out about all of them at once."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from ringmr.data.columns.column import Indexes

Test = Callable[[str], Any]  # Of one character.
_ASCII = bytes(range(128))


@lru_cache(64)
def _table_for(test: Test) -> bytes:
    return bytes(bool(test(chr(code))) for code in range(128)).ljust(256, b"\0")


class Buffer:
    """Valid UTF-8. A line feed is added, so that a byte follows every string in it."""

    def __init__(self, data: bytes) -> None:
        self.data = data + b"\n"
        self.array = np.frombuffer(self.data, np.uint8)
        self.is_ascii = data.isascii()
        self._runs: dict[Test, tuple[Indexes, Indexes]] = {}

    @cached_property
    def _wide(self) -> tuple[list[str], Any]:
        """The distinct characters beyond ASCII, and the code of each that occurs, in order."""
        text = "" if self.is_ascii else self.data.translate(None, _ASCII).decode()
        codes = np.frombuffer(text.encode("utf-32-le"), "<u4")
        return list(map(chr, np.flatnonzero(np.bincount(codes)).tolist())), codes

    @cached_property
    def continuations(self) -> Indexes:
        """The places of the bytes that do not begin a character."""
        return np.flatnonzero(self.array & np.uint8(0xC0) == 0x80)

    def has_wide(self, test: Test) -> bool:
        return not self.is_ascii and any(map(test, self._wide[0]))

    def has_any(self, test: Test) -> bool:
        return (any(_table_for(test)) and 1 in self.data.translate(_table_for(test))) or self.has_wide(test)

    def passing(self, test: Test) -> Any:
        """For each byte, whether its character passes the test."""
        found = np.frombuffer(self.data.translate(_table_for(test)), bool)
        if not self.has_wide(test):
            return found
        (characters, codes), found = self._wide, found.copy()
        passes = np.zeros(ord(characters[-1]) + 1, bool)
        passes[list(map(ord, filter(test, characters)))] = True
        found[self.array > 127] = np.repeat(passes.take(codes), 2 + (codes > 0x7FF) + (codes > 0xFFFF))
        return found

    def runs(self, test: Test) -> tuple[Indexes, Indexes]:
        """Where each run of characters that pass the test starts and ends."""
        if test not in self._runs:
            passes = np.zeros(len(self.array) + 2, bool)
            passes[1:-1] = self.passing(test)
            edges = np.flatnonzero(passes[1:] != passes[:-1])
            self._runs[test] = edges[::2].copy(), edges[1::2].copy()
        return self._runs[test]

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

    def recased(self, name: str) -> "Buffer | None":
        """By `lower` or `upper`. None if a string would move, or a letter depends on its neighbours."""
        change = getattr(str, name)
        if not self.has_wide(lambda each: change(each) != each):
            return Buffer(getattr(self.data, name)())
        if self.has_wide(lambda each: len(change(each).encode()) != len(each.encode()) or each == "Σ"):
            return None
        return Buffer(change(self.data.decode()).encode())


def is_not_space(character: str) -> bool:
    return not character.isspace()
