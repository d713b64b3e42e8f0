"""Calling the asyncio client from sync code, even where an event loop is already running."""

import asyncio
import threading
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import suppress
from contextvars import ContextVar
from functools import wraps
from queue import SimpleQueue
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

import uvloop

from ringmr.errors import RingError

P = ParamSpec("P")
T = TypeVar("T")
_Call = tuple[Callable[[], Any], asyncio.Future[Any]]
_caller: ContextVar[SimpleQueue[_Call | None] | None] = ContextVar("caller", default=None)
_END: Any = object()
UNWIND_SECONDS = 5.0  # How long interrupted work may take to undo what it has begun.


async def off_loop(work: Callable[[], T]) -> T:
    """Run blocking work in the sync caller's own thread, which its iterators may be tied to."""

    def call() -> T:
        try:
            return work()
        except StopIteration as error:  # An asyncio future cannot carry it, and would never end.
            raise RuntimeError("a function raised StopIteration") from error

    if (calls := _caller.get()) is None:
        return await asyncio.to_thread(call)
    # Not a concurrent Future: Ctrl-C in the caller's thread can leave its lock held, and the loop then stops.
    result: asyncio.Future[T] = asyncio.get_running_loop().create_future()
    calls.put((call, result))
    return await result


def _settle(result: asyncio.Future[Any], value: Any, error: Exception | None) -> None:
    if result.cancelled():
        return
    if error is None:
        result.set_result(value)
    else:
        result.set_exception(error)


async def in_caller(work: Callable[[], T]) -> T:
    """Run quick work in the caller's thread, by which Jupyter tells the cell that output belongs to."""
    return work() if _caller.get() is None else await off_loop(work)


class LoopRunner:
    """An event loop in a thread of its own."""

    def __init__(self) -> None:
        self._loop = uvloop.new_event_loop()
        self._unfinished: set[AsyncGenerator[Any, None]] = set()
        self._abandoning = asyncio.Lock()
        self._thread = threading.Thread(target=self._loop.run_forever, name="ringmr", daemon=True)
        self._thread.start()

    @property
    def closed(self) -> bool:
        return not self._thread.is_alive()

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        if self.closed:
            work.close()
            raise RingError("the connection is closed; read results inside the `with` block")
        calls: SimpleQueue[_Call | None] = SimpleQueue()
        unwound = threading.Event()

        async def serve() -> T:
            _caller.set(calls)
            try:
                return await work
            finally:
                unwound.set()

        outcome = asyncio.run_coroutine_threadsafe(serve(), self._loop)
        outcome.add_done_callback(lambda _: calls.put(None))
        try:
            for call, result in iter(calls.get, None):
                if not result.cancelled():
                    try:
                        self._loop.call_soon_threadsafe(_settle, result, call(), None)
                    except Exception as error:
                        self._loop.call_soon_threadsafe(_settle, result, None, error)
        except BaseException:  # Ctrl-C. Let the work undo what it has begun.
            outcome.cancel()
            unwound.wait(UNWIND_SECONDS)
            raise
        return outcome.result()

    def start(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        """Run it in the background."""
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def iterate(self, items: AsyncGenerator[T, None]) -> Iterator[T]:
        async def step() -> T:
            return await anext(items, _END)

        self._unfinished.add(items)
        try:
            while (item := self.run(step())) is not _END:
                yield item
            if items not in self._unfinished:
                raise RingError("the connection was closed before the stream had ended")
            self._unfinished.discard(items)
        finally:
            if items in self._unfinished:
                asyncio.run_coroutine_threadsafe(self._abandon([items]), self._loop)

    async def _abandon(self, streams: list[AsyncGenerator[Any, None]]) -> None:
        """One at a time, and outermost first. The loop's own shutdown would close nested ones at once."""
        async with self._abandoning:
            for stream in streams:
                with suppress(RuntimeError):  # Another thread is still reading it.
                    await stream.aclose()
                self._unfinished.discard(stream)

    def close(self, last: Coroutine[Any, Any, None] | None = None) -> None:
        """End the streams that were left unread, run `last`, and stop."""
        self.run(self._abandon(list(self._unfinished)))
        if last:
            self.run(last)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


class SyncWrapper(Generic[T]):
    """Stands for an object of the asyncio client."""

    def __init__(self, runner: LoopRunner, inner: T) -> None:
        self._runner = runner
        self._inner = inner

    def __repr__(self) -> str:
        return repr(self._inner)

    def _repr_html_(self) -> str | None:
        return getattr(self._inner, "_repr_html_", lambda: None)()


def blocking(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[Any, P], T]:
    """An asyncio method as that of a sync object, which has a `_runner` and the asyncio one as `_inner`."""

    @wraps(method)
    def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        runner: LoopRunner = self._runner
        return runner.run(method(self._inner, *args, **kwargs))

    return call
