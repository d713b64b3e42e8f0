"""Seeing to it that a function's body runs: awaiting an async one, and refusing a generator out of place."""

import inspect
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ringmr.errors import BadInput
from ringmr.operators.calls.results import awaited, is_async, is_async_result, yields

_WARN_UNAWAITED = "_warn_unawaited_coroutine"
# Their functions read the step before, which on the event loop would hold up that step's own calls.
_NOT_ASYNC = "map_partitions", "pipeline"
_ADVICE = "for async calls, use `map` or `flat_map` with `concurrency`"


def check_runs(name: str, function: Any, *, may_yield: bool) -> None:
    if name in _NOT_ASYNC and is_async(function):
        raise BadInput(f"`{name}` takes a function that is not async; {_ADVICE}")
    if not may_yield and yields(function):
        raise BadInput(f"the function of `{name}` must return, not yield: a generator's body would never run")


def checked_result(name: str, result: Any, *, may_yield: bool) -> Any:
    """Awaited if need be. A lambda or a decorator can hide what `check_runs` looks for."""
    if name in _NOT_ASYNC and (inspect.iscoroutine(result) or inspect.isasyncgen(result)):
        if inspect.iscoroutine(result):
            result.close()  # Or Python would warn of it too.
        raise BadInput(f"the function of `{name}` returned the async {result.__name__}(); {_ADVICE}")
    result = awaited(result)
    if not may_yield and inspect.isgenerator(result):
        raise BadInput(f"the function of `{name}` returned a generator, whose body would never run")
    return result


@contextmanager
def all_awaited() -> Iterator[None]:
    """Only a function's first result is checked. Python notices any later coroutine that is dropped."""
    dropped: set[str] = set()
    hooks = vars(warnings)  # The warning itself would depend on the job's filters.
    warn = hooks[_WARN_UNAWAITED]
    hooks[_WARN_UNAWAITED] = lambda coroutine: dropped.add(coroutine.__name__)
    try:
        yield
    finally:
        hooks[_WARN_UNAWAITED] = warn
    if dropped:
        raise BadInput(
            f"the async {min(dropped)}() was called and never awaited; make its caller an `async def`"
        )


class CheckedCall:
    def __init__(self, name: str, function: Callable[..., Any], *, may_yield: bool) -> None:
        self.has_awaited = False
        self._name = name
        self._function = function
        self._may_yield = may_yield

    def __call__(self, *arguments: Any) -> Any:
        try:
            result = self._function(*arguments)
        except StopIteration as error:  # Whatever iterates would take it for the end of its input.
            raise RuntimeError("a function raised StopIteration") from error
        self.has_awaited = self.has_awaited or is_async_result(result)
        return checked_result(self._name, result, may_yield=self._may_yield)
