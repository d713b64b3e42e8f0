"""Running a function's result to its end, and holding values that their maker may still change."""

import inspect
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from functools import partial
from types import GeneratorType
from typing import Any

from ringmr.data.encoding.values import ATOMS, snapshot
from ringmr.operators.calls.paced import Paced

_PLAIN = ATOMS | {tuple, list, dict}


def held(value: Any) -> Any:
    """A copy, if one can be made. Between two steps, a value need not be one that can be stored."""
    kind = type(value)
    if kind in ATOMS:
        return value
    if kind is tuple:
        return value if ATOMS.issuperset(map(type, value)) else tuple(map(held, value))
    if isinstance(value, Sequence) and not isinstance(value, list | tuple | bytearray):
        return value  # Such as a group that is on disk.
    try:
        return snapshot(value)
    except Exception:
        return value


def _innermost(function: Any) -> Any:
    """Through partials and callable objects. Not through decorators, which may do the awaiting."""
    while isinstance(function, partial | Paced):
        function = function.func if isinstance(function, partial) else function.function
    return function if inspect.isroutine(function) else type(function).__call__


def is_async(function: Any) -> bool:
    inner = _innermost(function)
    return inspect.iscoroutinefunction(inner) or inspect.isasyncgenfunction(inner)


def yields(function: Any) -> bool:
    inner = _innermost(function)
    return inspect.isgeneratorfunction(inner) or inspect.isasyncgenfunction(inner)


def is_async_result(result: Any) -> bool:
    return type(result) not in ATOMS and (inspect.isawaitable(result) or inspect.isasyncgen(result))


def awaited(result: Any) -> Any:
    """What a plain function would have given: a coroutine's value, or a generator for an async one."""
    if not is_async_result(result):
        return result
    from ringmr.operators.calls.loop import wait_for

    if inspect.isawaitable(result):
        return awaited(wait_for(result))
    return _pulled(result)


def _pulled(values: AsyncIterator[Any]) -> Iterator[Any]:
    from ringmr.operators.calls.loop import wait_for

    end = object()
    while (value := wait_for(anext(values, end))) is not end:
        yield value


def completed(result: Any, is_iterated: bool) -> Any:
    """With all that it yields already made, so that a call which fails half way has given nothing."""
    if type(result) in _PLAIN:
        return result
    if is_async_result(result):
        from ringmr.operators.calls.loop import wait_for

        return wait_for(completed_async(result, is_iterated))
    is_lazy = isinstance(result, Iterable) and not isinstance(result, Sequence | Mapping)
    if type(result) is GeneratorType or (is_iterated and is_lazy):
        return _again([held(value) for value in result])
    return result


async def completed_async(result: Any, is_iterated: bool) -> Any:
    while inspect.isawaitable(result):
        result = await result
    if inspect.isasyncgen(result):
        return _again([held(value) async for value in result])
    return completed(result, is_iterated)


def _again(values: list[Any]) -> Iterator[Any]:
    yield from values
