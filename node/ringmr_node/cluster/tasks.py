"""Owning asyncio tasks, and waking loops."""

import asyncio
from collections.abc import Awaitable, Coroutine, Iterable
from contextlib import suppress
from typing import Any, TypeVar

from ringmr.errors import RingError

T = TypeVar("T")


class Supervisor:
    """Every background task of a node. One that raises ends `failure`, which stops the node loudly."""

    def __init__(self) -> None:
        self.failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._tasks: dict[asyncio.Task[Any], None] = {}
        self._closed = False

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._tasks[task] = None
        task.add_done_callback(self._ended)
        if self._closed:
            task.cancel()
        return task

    def fail(self, error: BaseException) -> None:
        if not self.failure.done():
            self.failure.set_exception(error)

    def _ended(self, task: asyncio.Task[Any]) -> None:
        del self._tasks[task]
        if not task.cancelled() and (error := task.exception()):
            self.fail(error)

    async def close(self) -> None:
        self._closed = True
        while self._tasks:
            for task in self._tasks:
                task.cancel()
            await asyncio.wait(list(self._tasks), timeout=1)


class Alarm:
    """Wakes a loop early. Any number of rings before it wakes count as one."""

    def __init__(self) -> None:
        self._event = asyncio.Event()
        self.ring = self._event.set

    async def wait(self, seconds: float | None = None) -> None:
        timer = None if seconds is None else asyncio.get_running_loop().call_later(seconds, self.ring)
        try:
            await self._event.wait()
        finally:
            self._event.clear()
            if timer:
                timer.cancel()


def now() -> float:
    return asyncio.get_running_loop().time()


async def outcomes(calls: Iterable[Awaitable[T]]) -> list[T | RingError]:
    """Run calls side by side. A peer's error is a result; any other is ours, and is raised."""
    results: list[Any] = await asyncio.gather(*calls, return_exceptions=True)
    for result in results:
        if isinstance(result, BaseException) and not isinstance(result, RingError):
            raise result
    return results


async def all_of(calls: Iterable[Awaitable[T]]) -> list[T]:
    """Run calls side by side to their end, and raise the first error."""
    results: list[Any] = await outcomes(calls)
    for result in results:
        if isinstance(result, RingError):
            raise result
    return results


async def quietly(call: Awaitable[object]) -> None:
    """For work that a later round repeats if a peer fails it."""
    with suppress(RingError):
        await call
