"""The one event loop of a process, on which all of a job's async code runs, and the threads beside it."""

import asyncio
import os
import sys
import threading
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")


@cache
def _loop() -> asyncio.AbstractEventLoop:
    """It has a thread of its own, so that calls go on while the task's other steps work."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="event loop", daemon=True).start()
    return loop


@cache
def threads() -> ThreadPoolExecutor:
    """A thread starts only when none is idle, so the steps' own limits bound their number."""
    return ThreadPoolExecutor(sys.maxsize, "call")


os.register_at_fork(after_in_child=_loop.cache_clear)
os.register_at_fork(after_in_child=threads.cache_clear)


def start(coroutine: Coroutine[Any, Any, T]) -> Future[T]:
    return asyncio.run_coroutine_threadsafe(coroutine, _loop())


def soon(callback: Callable[[], object]) -> None:
    _loop().call_soon_threadsafe(callback)


def wait_for(awaitable: Awaitable[T]) -> T:
    """From any thread but the loop's."""

    async def caught() -> tuple[Any, BaseException | None]:
        try:
            return await awaitable, None
        except BaseException as error:  # A SystemExit would end the loop.
            return None, error

    result, error = start(caught()).result()
    if error is not None:
        raise error
    return result  # type: ignore[no-any-return]
