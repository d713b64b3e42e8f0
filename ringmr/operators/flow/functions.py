"""Refusing a function whose body a plain call does not run: an async one, or a generator out of place."""

import inspect
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from ringmr.errors import BadInput

_WARN_UNAWAITED = "_warn_unawaited_coroutine"
_ADVICE = "ringmr does not await. Use a plain function, which may call `asyncio.run`"


def _innermost(function: Any) -> Any:
    """Through partials and callable objects. Not through decorators, which may do the awaiting."""
    while isinstance(function, partial):
        function = function.func
    return function if inspect.isroutine(function) else type(function).__call__


def check_runs(name: str, function: Any, *, may_yield: bool) -> None:
    inner = _innermost(function)
    if inspect.iscoroutinefunction(inner) or inspect.isasyncgenfunction(inner):
        raise BadInput(f"`{name}` takes a function that is not async: {_ADVICE}")
    if not may_yield and inspect.isgeneratorfunction(inner):
        raise BadInput(f"the function of `{name}` must return, not yield: a generator's body would never run")


def checked_result(name: str, result: Any, *, may_yield: bool) -> Any:
    """A lambda or a decorator can hide what `check_runs` looks for."""
    if inspect.iscoroutine(result):
        result.close()  # Or Python would warn of it too.
    if inspect.iscoroutine(result) or inspect.isasyncgen(result):
        raise BadInput(f"the function of `{name}` returned the async {result.__name__}(): {_ADVICE}")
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
        raise BadInput(f"the async {min(dropped)}() was called and never awaited: {_ADVICE}")


def with_checked_result(name: str, function: Callable[..., Any], *, may_yield: bool) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        try:
            return checked_result(name, function(*arguments), may_yield=may_yield)
        except StopIteration as error:  # Whatever iterates would take it for the end of its input.
            raise RuntimeError("a function raised StopIteration") from error

    return call
