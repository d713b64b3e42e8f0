"""Calling a step's function for each item, when calls are paced or retried, or items may be set aside."""

from collections.abc import Callable, Iterator
from typing import Any

from ringmr.operators.calls.caller import SOURCE, Caller
from ringmr.operators.calls.paced import Paced, overlaps
from ringmr.operators.calls.results import held, is_async

Place = Any


class Results:
    """Each item with its call's result, in order, and without the items that were set aside."""

    def __init__(
        self,
        caller: Caller,
        step: object,
        function: Callable[..., Any],
        arguments: Callable[[Any], tuple[Any, ...]],
        *,
        is_iterated: bool,
        names_items: bool = True,
        on_error: Callable[[BaseException, Any], None] | None = None,
    ) -> None:
        """With `names_items`, a bad record that comes from no file is shown as the item itself."""
        self.place: Place = None  # Where reading runs ahead: that of the latest item given.
        self.reads_ahead = caller.overlaps and overlaps(function)
        self._caller = caller
        self._paced = function if isinstance(function, Paced) else Paced(function, None, None)
        self._pacer = caller.pacer(step, self._paced.rate)
        self._arguments = arguments
        self._is_iterated = is_iterated
        self._names_items = names_items
        self._on_error = on_error  # In place of setting the item aside.

    def of(
        self, items: Iterator[Any], place: Callable[[], Place] = lambda: None
    ) -> Iterator[tuple[Any, Any]]:
        return self._overlapped(items, place) if self.reads_ahead else self._singly(items)

    def _singly(self, items: Iterator[Any]) -> Iterator[tuple[Any, Any]]:
        call, function = self._caller.call, self._paced.function
        for item in items:
            arguments = self._arguments(item)
            try:
                result = call(function, *arguments, is_iterated=self._is_iterated, pacer=self._pacer)
            except Exception as error:
                self._set_aside(error, item)
            else:
                yield item, result

    def _overlapped(self, items: Iterator[Any], place: Callable[[], Place]) -> Iterator[tuple[Any, Any]]:
        from ringmr.operators.calls.window import Call, Window

        function, mark = self._paced.function, self._caller.tracker.mark
        concurrency = self._paced.concurrency or 1
        window = Window(
            self._caller, function, is_async(function), self._is_iterated, concurrency, self._pacer
        )
        # The step before may yield one object again and again, changed each time.
        calls = (Call(item, self._arguments(item), mark(), place()) for item in map(held, items))
        for call in window.in_order(calls):
            self.place = call.place
            if call.error is None:
                yield call.item, call.result
            else:
                self._set_aside(call.error, call.item)

    def _set_aside(self, error: BaseException, item: Any) -> None:
        if self._on_error:
            return self._on_error(error, item)
        self._caller.set_aside(error, item if self._names_items else SOURCE)
