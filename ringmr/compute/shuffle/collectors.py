"""The inner loop that receives a job's pairs. It does as little as it can for each."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from ringmr.encoding.frames import Columns, Shared
from ringmr.encoding.keys import canonical_keys
from ringmr.encoding.values import ATOMS, snapshot
from ringmr.errors import BadInput

Pairs = Iterator[Any]
_SHORT = 8  # Longer sequences are checked faster in one call.
_UNSEEN: Any = object()


def as_pair(item: Any) -> Sequence[Any]:
    if isinstance(item, tuple | list) and len(item) == 2:
        return item
    raise BadInput(f"expected a (key, value) pair but got {item!r:.100}; write `yield key, value`")


class Rows:
    """Keeps pairs in order. A value of a `plain` type is kept as it is, and any other as `admit` gives it."""

    def __init__(self, plain: frozenset[type] = ATOMS, admit: Callable[[Any], Any] = snapshot) -> None:
        self.keys: list[Any] = []
        self.values: list[Any] = []
        self._plain = plain
        self._admit = admit
        self._first = _UNSEEN
        self._shared: Shared = "object"

    def take(self, pairs: Pairs, limit: int) -> int:
        """Consume up to `limit` pairs, and say how many.

        Each loop hands the rest to the next, which assumes less, at the first pair that does not suit it.
        """
        before, pairs = len(self.keys), islice(pairs, limit)
        if self._shared == "object":
            pairs = self._take_constant(pairs)
        if self._shared == "type":
            pairs = self._take_numbers(pairs)
        self._take_any(pairs)
        return len(self.keys) - before

    def _take_constant(self, pairs: Pairs) -> Pairs:
        """Many jobs yield one value, such as 1, every time."""
        keys, first = self.keys, self._first
        try:
            for pair in pairs:
                try:
                    key, value = pair
                except (TypeError, ValueError):
                    as_pair(pair)
                if value is not first:
                    if first is not _UNSEEN or type(as_pair(pair)[1]) not in self._plain:
                        self._shared = "type" if type(first) in (int, float) else None
                        return chain([pair], pairs)
                    self._first = first = value
                keys.append(key)
            return pairs
        finally:
            self.values += [first] * (len(keys) - len(self.values))

    def _take_numbers(self, pairs: Pairs) -> Pairs:
        keys, values, kind = self.keys, self.values, type(self._first)
        for pair in pairs:
            try:
                key, value = pair
            except (TypeError, ValueError):
                as_pair(pair)
            if type(value) is not kind:
                self._shared = None
                return chain([pair], pairs)
            keys.append(key)
            values.append(value)
        return pairs

    def _take_any(self, pairs: Pairs) -> None:
        keys, values, plain, admit = self.keys, self.values, self._plain, self._admit
        flat = (tuple, list) if admit is snapshot else ()  # The commonest values are spared its call.
        for pair in pairs:
            try:
                key, value = pair if type(pair) is tuple else as_pair(pair)
            except ValueError:
                as_pair(pair)
            if (kind := type(value)) in flat and len(value) < _SHORT:
                for field in value:
                    if type(field) not in plain:
                        value = admit(value)
                        break
                else:
                    if kind is list:
                        value = value.copy()
            elif kind not in plain:
                value = admit(value)
            keys.append(key)
            values.append(value)

    def drain(self, check_keys: bool = True) -> Columns:
        """Hand over what was collected, and start empty."""
        keys = canonical_keys(self.keys) if check_keys else self.keys
        columns = Columns(keys, self.values, self._shared)
        self.keys, self.values = [], []
        return columns
