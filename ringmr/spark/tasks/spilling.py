"""Holding, grouping and sorting a partition's elements: in memory as far as that goes, and then on disk.

Keys are whatever Python can hash or compare. Unless they spill, they keep the order of their first pairs.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce, total_ordering
from itertools import chain, islice
from operator import itemgetter
from typing import Any

from ringmr.data.encoding.frames import Columns
from ringmr.operators.exchange.grouping import ValuesOnDisk, group
from ringmr.operators.exchange.sorting import sorted_values
from ringmr.operators.exchange.table import PairTable
from ringmr.operators.flow.elements import Items
from ringmr.operators.reducing.reduction import Function
from ringmr.spark.tasks.steps import running

_RUN_MAX = (
    1024  # Elements between two looks at the memory. The first runs are shorter, in case they are large.
)
_HEADROOM_SHARE = 8  # Sorting, and writing what is held, take this part of the budget.


def _lengths() -> Iterator[int]:
    length = 1
    while True:
        yield length
        length = min(2 * length, _RUN_MAX)


def _runs(elements: Items) -> Iterator[list[Any]]:
    for length in _lengths():
        if not (run := list(islice(elements, length))):
            return
        yield run


def _is_tight() -> bool:
    scratch = running().scratch
    return bool(scratch.is_tight(scratch.budget // _HEADROOM_SHARE))


def held(elements: Items) -> Sequence[Any]:
    kept: list[Any] = []
    for run in _runs(elements):
        kept += run
        if len(kept) > _RUN_MAX and _is_tight():
            break
    else:
        return kept
    on_disk = ValuesOnDisk(running().scratch)
    for run in _runs(chain(_emptying(kept), elements)):
        on_disk.extend(run)
    running().scratch.note_spilled()
    return on_disk


def _emptying(values: list[Any]) -> Items:
    values.reverse()
    while values:
        yield values.pop()


def combined(create: Function, add: Function, _: int, pairs: Items) -> Items:
    """Before a shuffle, where a key may be given several times."""
    states: dict[Any, Any] = {}
    for length in _lengths():
        has_ended = True
        for key, value in islice(pairs, length):
            states[key] = add(states[key], value) if key in states else create(value)
            has_ended = False
        if has_ended:
            break
        if _is_tight():
            yield from states.items()
            states = {}
            running().scratch.note_spilled()
    yield from states.items()


def merged(merge: Function, partition: int, pairs: Items) -> Items:
    return ((key, reduce(merge, states)) for key, states in grouped(partition, pairs))


def grouped(_: int, pairs: Items) -> Iterator[tuple[Any, Sequence[Any]]]:
    groups: dict[Any, list[Any]] = {}
    for run in _runs(pairs):
        for key, value in run:
            groups.setdefault(key, []).append(value)
        if len(run) == _RUN_MAX and _is_tight():
            earlier = ((key, value) for key in list(groups) for value in _emptying(groups.pop(key)))
            return _grouped_on_disk(chain(earlier, pairs))
    return iter(groups.items())


def _grouped_on_disk(pairs: Items) -> Iterator[tuple[Any, Sequence[Any]]]:
    """The exchange brings equal hashes together, and Python then tells their keys apart."""
    scratch = running().scratch
    tables = (PairTable.of(Columns([hash(key) for key, _ in run], run)) for run in _runs(pairs))
    for alike in chain.from_iterable(found.groups() for found in group(tables, scratch)):
        groups: dict[Any, Any] = {}
        for run in _runs(iter(alike)) if isinstance(alike, ValuesOnDisk) else [alike]:
            own: dict[Any, list[Any]] = {}
            for key, value in run:
                own.setdefault(key, []).append(value)
            for key, values in own.items():
                groups.setdefault(key, [] if run is alike else ValuesOnDisk(scratch)).extend(values)
        yield from groups.items()


@total_ordering
@dataclass(frozen=True, slots=True)
class _Descending:
    key: Any

    def __lt__(self, other: "_Descending") -> Any:
        return other.key < self.key


def sorted_by_key(keyfunc: Function | None, ascending: bool, _: int, pairs: Items) -> Sequence[Any]:
    key: Callable[[Any], Any] = itemgetter(0) if keyfunc is None else lambda pair: keyfunc(pair[0])
    if isinstance(values := held(pairs), list):
        values.sort(key=key, reverse=not ascending)
        return values
    return sorted_values(values, key if ascending else lambda pair: _Descending(key(pair)), running().scratch)
