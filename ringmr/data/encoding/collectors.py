"""The inner loop that receives a job's pairs. It does as little as it can for each."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from sys import getrefcount
from typing import Any, Literal

from ringmr.data.encoding.frames import Columns
from ringmr.data.encoding.row_pickles import RowPickler, load_written
from ringmr.data.encoding.values import ATOMS, UNSHARED, owns_its_parts, snapshot
from ringmr.errors import BadInput

Pairs = Iterator[Any]
_Shared = Literal["object", "type", "pickled"] | None
_SHORT = 8  # Longer tuples are pickled faster than they are checked.
_UNSEEN: Any = object()
_NO_PAIRS: Pairs = iter(())


def as_pair(item: Any) -> Sequence[Any]:
    if isinstance(item, tuple | list) and len(item) == 2:
        return item
    raise BadInput(f"expected a (key, value) pair but got {item!r:.100}; write `yield key, value`")


class Collector:
    """Keeps pairs in order, each value as it was when it came.

    A value of a `plain` type, or a tuple of such, is kept as it is, and any other as `admit` gives it. With
    `pickles`, values may be kept as pickles, which costs less than copying them does.
    """

    def __init__(
        self, plain: frozenset[type] = ATOMS, admit: Callable[[Any], Any] = snapshot, *, pickles: bool = False
    ) -> None:
        self.keys: list[Any] = []
        self.values: list[Any] = []
        self.is_full = False  # Another thread may set it, and a take then ends after its next pair.
        self.ended_early = False  # Whether that ended the latest take.
        self._plain = plain
        self._admit = admit
        self._first = _UNSEEN
        self._pickles = pickles
        self._written: list[bytes] = []
        self._pickler = RowPickler(self._written.append)
        self._shared: _Shared = "object"

    @property
    def are_flat(self) -> bool:
        """Whether all values so far were of one plain type, or short tuples of plain ones."""
        return self._shared in ("object", "type")

    def take(self, pairs: Pairs, limit: int) -> int:
        """Consume up to `limit` pairs, and say how many.

        Each loop hands the rest to the next, which assumes less, at the first pair that does not suit it.
        """
        before, pairs, self.ended_early = len(self.keys), islice(pairs, limit), False
        if self._shared == "object":
            pairs = self._take_constant(pairs)
        if self._shared == "type" and type(self._first) in (int, float):
            pairs = self._take_numbers(pairs)
        if self._shared == "type":
            pairs = (self._take_tuples if type(self._first) is tuple else self._take_atoms)(pairs)
        if self._shared == "pickled":
            pairs = self._take_pickles(pairs)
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
                    if first is not _UNSEEN:
                        self._shared = "type"
                        return chain([pair], pairs)
                    self._first = first = as_pair(pair)[1]
                    if type(first) not in self._plain:
                        return self._go_on(pair, pairs, "type" if type(first) is tuple else "pickled")
                keys.append(key)
                if self.is_full:
                    self.ended_early = True
                    break
            return _NO_PAIRS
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
                return self._go_on(pair, pairs, None if type(value) in self._plain else "pickled")
            keys.append(key)
            values.append(value)
            if self.is_full:
                self.ended_early = True
                break
        return _NO_PAIRS

    def _take_atoms(self, pairs: Pairs) -> Pairs:
        keys, values, kind = self.keys, self.values, type(self._first)
        for pair in pairs:
            try:
                key, value = pair if type(pair) is tuple else as_pair(pair)  # Two letters are no pair.
            except ValueError:
                as_pair(pair)
            if type(value) is not kind:
                return self._go_on(pair, pairs, None if type(value) in self._plain else "pickled")
            keys.append(key)
            values.append(value)
            if self.is_full:
                self.ended_early = True
                break
        return _NO_PAIRS

    def _take_tuples(self, pairs: Pairs) -> Pairs:
        keys, values, plain = self.keys, self.values, self._plain
        for pair in pairs:
            try:
                key, value = pair
            except (TypeError, ValueError):
                as_pair(pair)
            if type(value) is not tuple or len(value) > _SHORT:
                return self._go_on(pair, pairs, "pickled")
            for field in value:
                if type(field) not in plain:
                    return self._go_on(pair, pairs, "pickled")
            keys.append(key)
            values.append(value)
            if self.is_full:
                self.ended_early = True
                break
        return _NO_PAIRS

    def _go_on(self, pair: Any, pairs: Pairs, shared: _Shared) -> Pairs:
        self._shared = shared if shared != "pickled" or self._pickles else None
        if self._shared == "pickled":
            try:
                for value in self.values:
                    self._pickler.dump(value)
                self.values = []
            except Exception:
                self._shared = None
        return chain([pair], pairs)

    def _take_pickles(self, pairs: Pairs) -> Pairs:
        keys, dump = self.keys, self._pickler.dump
        for pair in pairs:
            try:
                key, value = pair if type(pair) is tuple else as_pair(pair)
            except ValueError:
                as_pair(pair)
            try:
                dump(value)
            except Exception:  # If the value is at fault, `admit` says so.
                self._unpickle()
                return chain([pair], pairs)
            keys.append(key)
            if self.is_full:
                self.ended_early = True
                break
        if self._written:
            self._pickler.study(value)
        self.values += self._written
        self._written.clear()
        if len(self.values) != len(keys):
            self._unpickle()
        return _NO_PAIRS

    def _unpickle(self) -> None:
        self.values = load_written(self.values + self._written, len(self.keys), self._pickler.glossary)
        self._written.clear()
        self._shared = None

    def _take_any(self, pairs: Pairs) -> None:
        keys, values, plain, admit = self.keys, self.values, self._plain, self._admit
        for pair in pairs:
            try:
                key, value = pair if type(pair) is tuple else as_pair(pair)
            except ValueError:
                as_pair(pair)
            if type(value) not in plain:
                del pair  # Our own references must not count.
                if not (admit is snapshot and getrefcount(value) == UNSHARED and owns_its_parts(value)):
                    value = admit(value)
            values.append(value)
            keys.append(key)
            if self.is_full:
                self.ended_early = True
                break

    def drain(self) -> Columns:
        """Hand over what was collected, and start empty. The keys are as they came."""
        columns = Columns(
            self.keys, self.values, self._pickler.glossary if self._shared == "pickled" else self._shared
        )
        self.keys, self.values = [], []
        return columns
