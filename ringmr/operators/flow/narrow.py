"""Narrow steps: each wraps an iterator in another, so a run of them works on one record at a time.

That is what lets a failure name its record, and a task stop early, however many steps are fused.
"""

import heapq
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice, starmap
from operator import itemgetter
from types import GeneratorType
from typing import Any

from xxhash import xxh3_64_intdigest

from ringmr.data.encoding.collectors import as_pair
from ringmr.data.encoding.values import snapshot
from ringmr.errors import BadInput
from ringmr.operators.calls.caller import current
from ringmr.operators.calls.each import Results
from ringmr.operators.calls.groups import guarded_results
from ringmr.operators.calls.paced import Paced
from ringmr.operators.calls.results import awaited, is_async, is_async_result
from ringmr.operators.flow.descending import inverted
from ringmr.operators.flow.elements import Items
from ringmr.operators.flow.functions import CheckedCall, checked_result
from ringmr.operators.reducing.ranking import rank
from ringmr.operators.reducing.reduction import Function

# Where an item comes from, in terms that depend neither on tasks and slots nor on the steps still to come:
# which parent of each union it has come through, and then a key or a position among all records.
Place = tuple[tuple[int, ...], object]
_LISTS = frozenset({list, tuple, GeneratorType})


class Stream:
    """Items on their way through fused steps. `place` tells a step where the current one comes from."""

    def __init__(self, runs: Iterable[Iterable[Any]], place: Callable[["Transform"], Place]) -> None:
        self.items: Items = chain.from_iterable(self._to_the_end(runs))
        self.place = place
        self.known: Any = (
            None  # The KnownTypes of the tables that its rows come from, if those are to be kept.
        )
        self._ended = False

    def _to_the_end(self, runs: Iterable[Iterable[Any]]) -> Iterator[Iterable[Any]]:
        yield from runs
        self._ended = True

    def check_ended(self) -> None:
        """`map` and `filter` are fast, but take a StopIteration from the user's function for the end."""
        if not self._ended:
            raise RuntimeError("a function raised StopIteration")

    def checked(self) -> Items:
        return chain(self.items, iter(self.check_ended, None))


Transform = Callable[[Stream], Stream]


@dataclass(frozen=True, slots=True)
class EachItem:
    wrap: Callable[[Any, Items], Items]
    argument: Any

    def __call__(self, stream: Stream) -> Stream:
        stream.items = self.wrap(self.argument, stream.items)
        return stream


@dataclass(frozen=True, slots=True)
class EachCall:
    """Calls the user's function for each item. Only its first result is checked, so the rest cost no more."""

    name: str
    wrap: Callable[[Function, Items], Items]
    function: Function
    may_yield: bool = False

    def __call__(self, stream: Stream) -> Stream:
        if current().guards or isinstance(self.function, Paced):
            return self._with_care(stream)
        items, checked = stream.items, CheckedCall(self.name, self.function, may_yield=self.may_yield)

        def runs(first: Any) -> Iterator[Items]:
            yield self.wrap(checked, iter([first]))
            yield self.wrap(checked if checked.has_awaited else self.function, items)

        # No item passes through a generator, whose frames would limit how many steps can be fused.
        stream.items = chain.from_iterable(chain.from_iterable(map(runs, islice(items, 1))))
        return stream

    def _with_care(self, stream: Stream) -> Stream:
        """The calls are made first, and `wrap` is then given their results."""
        arguments, is_iterated = _CALLED_WITH.get(self.wrap, (_item, False))
        results = Results(
            current(),
            self,
            self.function,
            arguments,
            is_iterated=is_iterated,
            names_items=self.name != "mapper",
        )
        live_place = stream.place

        def outputs(item: Any, result: Any) -> Items:
            result = checked_result(self.name, result, may_yield=self.may_yield)
            return self.wrap(lambda *_: result, iter([item]))

        def place(asker: Transform) -> Place:
            branch, within = results.place
            return branch or live_place(asker)[
                0
            ], within  # In a task, only the asker's step knows its branch.

        stream.items = chain.from_iterable(
            starmap(outputs, results.of(stream.items, lambda: live_place(self)))
        )
        stream.place = place if results.reads_ahead else live_place
        return stream


@dataclass(frozen=True, slots=True)
class SortKey(EachCall):
    """Its first result needs no check, since the sort refuses whatever is unfit to be a key."""

    def __call__(self, stream: Stream) -> Stream:
        if current().guards or is_async(self.function):
            return self._with_care(stream)
        return EachItem(self.wrap, self.function)(stream)


@dataclass(frozen=True, slots=True)
class WholeTask:
    """A function of all of a task's items. It may read ahead, or leave some unread."""

    function: Callable[[Items], Iterable[Any]]

    def __call__(self, stream: Stream) -> Stream:
        return Stream((self._results(each.checked()) for each in [stream]), stream.place)

    def _results(self, items: Items) -> Iterable[Any]:
        results = checked_result("map_partitions", self.function(items), may_yield=True)
        # Iterating these gives only their letters, keys or columns.
        is_one_value = isinstance(results, str | bytes | Mapping) or hasattr(results, "columns")
        if is_one_value or not isinstance(results, Iterable):
            raise BadInput(
                f"the function of `map_partitions` must yield or return a list, not {results!r:.100}"
            )
        return results


@dataclass(frozen=True, slots=True)
class JobsWholeTask(WholeTask):
    """The function is the job's own, and so may be retried."""

    def _results(self, items: Items) -> Iterable[Any]:
        plain = partial(WholeTask._results, self)
        return guarded_results(current(), plain, items) if current().guards else plain(items)


@dataclass(frozen=True, slots=True)
class Sampling:
    """Chooses by a hash of where an item comes from, so the choice is the same however tasks split."""

    fraction: float
    seed: int
    earlier: int = 0  # Samples on the way here. With one seed, a second would keep all that the first kept.

    def __call__(self, stream: Stream) -> Stream:
        stream.items = self._chosen(stream.items, stream.place)
        return stream

    def _chosen(self, items: Items, place: Callable[[Transform], Place]) -> Items:
        threshold, last, number = self.fraction * 2**64, None, 0
        salt = xxh3_64_intdigest(repr((self.seed, self.earlier)).encode())
        for item in items:
            here = place(self)
            last, number = here, number + 1 if here == last else 0
            if xxh3_64_intdigest(repr((*here, number)).encode(), salt) < threshold:
                yield item


def flat_map(function: Function, items: Items) -> Items:
    return chain.from_iterable(map(function, items))


def pairs(items: Items) -> Items:
    return (item if type(item) is tuple and len(item) == 2 else as_pair(item) for item in items)


def key_of(pair: Any) -> Any:
    return as_pair(pair)[0]


def field(index: int, items: Items) -> Items:
    return map(itemgetter(index), pairs(items))


def map_values(function: Function, items: Items) -> Items:
    return ((key, function(value)) for key, value in pairs(items))


def flat_map_values(function: Function, items: Items) -> Items:
    return ((key, each) for key, value in pairs(items) for each in function(value))


def key_by(function: Function, items: Items) -> Items:
    return ((function(item), item) for item in items)


def key_by_descending(function: Function, items: Items) -> Items:
    return ((inverted(function(item)), item) for item in items)


def with_key(key: Any, items: Items) -> Items:
    return ((key, item) for item in items)


def with_value(value: Any, items: Items) -> Items:
    return ((item, value) for item in items)


def finalize(function: Function, items: Items) -> Items:
    return ((key, function(key, value)) for key, value in pairs(items))


def mapped(mapper: Function, items: Items) -> Items:
    return chain.from_iterable(emitted(mapper(key, value)) for key, value in items)


def emitted(result: Any) -> Iterable[Any]:
    if result is None:
        return ()
    if type(result) in _LISTS or (
        isinstance(result, Iterable) and not isinstance(result, str | bytes | Mapping | Awaitable)
    ):
        return result  # type: ignore[no-any-return]
    if is_async_result(result):
        return emitted(awaited(result))
    raise BadInput(f"the mapper returned {result!r:.100}; it must yield (key, value) pairs")


def _item(item: Any) -> tuple[Any, ...]:
    return (item,)


def _value(pair: Any) -> tuple[Any, ...]:
    return (as_pair(pair)[1],)


def _key_and_value(pair: Any) -> tuple[Any, ...]:
    return tuple(as_pair(pair))


# What each gives its function, if not just the item, and whether it iterates the result.
_CALLED_WITH: dict[Any, tuple[Callable[[Any], tuple[Any, ...]], bool]] = {
    flat_map: (_item, True),
    map_values: (_value, False),
    flat_map_values: (_value, True),
    finalize: (_key_and_value, False),
    mapped: (_key_and_value, True),
}


def counted(items: Items) -> list[int]:
    return [sum(1 for _ in items)]


def dropped(_: None, items: Items) -> Items:
    return (item for item in items if False)


def first(count: int, items: Items) -> Items:
    return islice(items, count)


def largest(count: int, key: Function | None, items: Items) -> list[Any]:
    if count and key and (current().guards or is_async(key)):
        keyed = Results(current(), None, key, _item, is_iterated=False).of(map(snapshot, items))
        return [item for item, _ in heapq.nlargest(count, keyed, lambda pair: rank(pair[1]))]
    ranked = rank if key is None else lambda item: rank(key(item))
    return heapq.nlargest(count, (snapshot(item) for item in items), ranked) if count else []
