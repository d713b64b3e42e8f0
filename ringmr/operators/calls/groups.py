"""Retrying a function of many elements at once, and finding the elements that make it raise."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextvars import copy_context
from functools import partial
from itertools import chain
from typing import Any

from ringmr import context
from ringmr.operators.calls.caller import Caller
from ringmr.operators.calls.results import held

Function = Callable[[Iterator[Any]], Iterable[Any]]
_END: Any = object()


class _Recording:
    """Items that can be read again. They are still read only as the function asks, so the task can split."""

    def __init__(self, caller: Caller, items: Iterator[Any]) -> None:
        self.marked: list[tuple[Any, Any]] = []
        self.error: Exception | None = None  # An earlier step's, which is no fault of this function.
        self._tracker = caller.tracker
        self._items = items
        self._context = copy_context()  # What earlier steps count must outlast this one's failed tries.

    def __iter__(self) -> Iterator[Any]:
        return chain((held(item) for item, _ in self.marked[:]), self.rest())

    def rest(self) -> Iterator[Any]:
        try:
            while (item := self._context.run(next, self._items, _END)) is not _END:
                self.marked.append((held(item), self._tracker.mark()))
                yield item
        except Exception as error:
            self.error = error


def guarded_results(caller: Caller, function: Function, items: Iterator[Any]) -> list[Any]:
    """All that `function(items)` gives. If it keeps raising, it gets halves of them, down to single ones."""
    recording = _Recording(caller, items)

    def attempt() -> list[Any]:
        try:
            return _listed(function, recording)
        except Exception:
            if recording.error is None:
                raise
            return []

    results, error = _outcome(caller, attempt, retry=True)
    if error:
        deque(recording.rest(), maxlen=0)
    if recording.error:
        raise recording.error
    if error and not recording.marked:
        raise error
    return _divided(caller, function, recording.marked, error) if error else results


def _outcome(
    caller: Caller, attempt: Callable[[], list[Any]], retry: bool
) -> tuple[list[Any], Exception | None]:
    """What a failed call has counted is dropped, since its items will be given to another."""
    counts: context.Counts = {}
    try:
        with context.counting_into(counts):
            results = caller.retried(attempt, retry=retry)
    except Exception as error:
        if not caller.may_set_aside(error):
            raise
        return [], error
    context.add_counts(counts)
    return results, None


def _listed(function: Function, items: Iterable[Any]) -> list[Any]:
    return [held(result) for result in function(iter(items))]


def _again(function: Function, marked: list[tuple[Any, Any]]) -> list[Any]:
    return _listed(function, (held(item) for item, _ in marked))


def _divided(
    caller: Caller, function: Function, marked: list[tuple[Any, Any]], error: Exception
) -> list[Any]:
    """The results without the items that raise on their own, given that all of them together did."""
    if len(marked) == 1:
        ((item, caller.tracker.shown),) = marked
        caller.set_aside(error, item)
        caller.tracker.shown = None
        return []
    results = []
    for half in (marked[: len(marked) // 2], marked[len(marked) // 2 :]):
        # Halving is itself a further try, so only a single item is retried.
        found, failure = _outcome(caller, partial(_again, function, half), retry=len(half) == 1)
        results += _divided(caller, function, half, failure) if failure else found
    return results
