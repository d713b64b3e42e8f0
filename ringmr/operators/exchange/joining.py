"""Bringing together what several sides have for each key, and joining two of them."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np

from ringmr.data.columns.column import Array
from ringmr.data.columns.nested import Tuples
from ringmr.data.encoding.collectors import Collector, as_pair
from ringmr.data.encoding.keys import PLAIN, canonical, canonical_keys
from ringmr.operators.exchange.grouping import InMemory, OnDisk, ValuesOnDisk, group
from ringmr.operators.exchange.spill import Scratch, resident
from ringmr.operators.exchange.stepping import Stepper
from ringmr.operators.exchange.table import PairTable, runs_of
from ringmr.operators.flow.elements import Items

Sides = tuple[Sequence[Any], ...]  # One key's values on each side.


class _Several(list[Any]):
    """The values of a key that has more than one. Most have one, which is quicker to reach by itself."""


BroadcastIndex = dict[Any, Any]
_MISSING: Any = object()
_FEW_VALUES = 16  # So few are held in memory, since a join reads them again for each of the other side's.


def tagged(sides: Iterable[Iterable[PairTable]]) -> Iterator[PairTable]:
    """With its side's number before each value, which then goes through grouping and spilling like any."""
    for side, tables in enumerate(sides):
        for table in tables:
            yield PairTable(
                table.keys, Tuples([Array(np.full(len(table), side)), table.values]), table.counts
            )


def untagged(found: InMemory | OnDisk, count: int, scratch: Scratch) -> Iterator[Sides]:
    """The `count` sides of each key that was found."""
    if isinstance(found, OnDisk):
        return iter([_sides_on_disk(found.values, count, scratch)])
    table, sides = found.grouped.table(), []
    assert isinstance(table.values, Tuples)
    tags, values = table.values.parts
    assert isinstance(tags, Array)
    for side in range(count):
        places = np.flatnonzero(tags.array == side)
        sides.append(runs_of(values[places], np.searchsorted(places, table.bounds)))
    return zip(*sides, strict=True)


def _sides_on_disk(values: ValuesOnDisk, count: int, scratch: Scratch) -> Sides:
    sides = [ValuesOnDisk(scratch) for _ in range(count)]
    for frame in values.frames():
        for side, run in groupby(frame.values, itemgetter(0)):
            sides[side].extend([value for _, value in run])
    return tuple(list(side) if len(side) <= _FEW_VALUES else side for side in sides)


def joined(groups: Iterable[tuple[Any, Sides]], optional: tuple[int, ...]) -> Items:
    """A key that only an `optional` side has drops out. Any other is matched with None."""
    no_left, no_right = (() if side in optional else (None,) for side in (1, 0))
    for key, (lefts, rights) in groups:
        for left in lefts or no_left:
            for right in rights or no_right:
                yield key, (left, right)


def lookup_of(tables: Iterable[PairTable], scratch: Scratch) -> BroadcastIndex | None:
    """None if it would take over half of the memory that is free."""
    lookup: BroadcastIndex = {}
    before = resident()
    for table in tables:
        keys = canonical_keys(table.keys.tolist())
        if table.counts is None and lookup.keys().isdisjoint(keys):  # A piece has no key twice.
            lookup.update(zip(keys, table.values.tolist(), strict=True))
        else:
            for key, values in zip(keys, table.groups(), strict=True):
                if type(known := lookup.get(key, _MISSING)) is not _Several:
                    known = lookup[key] = _Several(() if known is _MISSING else (known,))
                known += values
        if scratch.is_tight(resident() - before):
            return None
    return lookup


def looked_up(items: Items, lookup: BroadcastIndex, side: int, optional: tuple[int, ...]) -> Items:
    """Join with the broadcast `side`, with no shuffle."""
    find, unmatched = lookup.get, _MISSING if 1 - side in optional else None
    for item in items:
        key, value = item if type(item) is tuple and len(item) == 2 else as_pair(item)
        found = find(key if type(key) in PLAIN else canonical(key), unmatched)
        if type(found) is _Several:
            for other in found:
                yield key, ((value, other) if side else (other, value))
        elif found is not _MISSING:
            yield key, ((value, found) if side else (found, value))


def joined_on_disk(
    items: Items, broadcast: Iterable[PairTable], side: int, optional: tuple[int, ...], scratch: Scratch
) -> Items:
    """The same, for a broadcast side that turned out too large for memory."""
    sides = [_tables_of(items, scratch.budget), broadcast]
    for found in group(tagged(sides if side else sides[::-1]), scratch):
        yield from joined(zip(found.key_list(), untagged(found, 2, scratch), strict=True), optional)


def _tables_of(items: Items, budget: int) -> Iterator[PairTable]:
    rows = Collector(pickles=True)
    yield from map(PairTable.of, Stepper(rows, budget).steps(items))
    if rows.keys:
        yield PairTable.of(rows.drain())
