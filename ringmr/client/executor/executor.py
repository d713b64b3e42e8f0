"""The executor as its users see it."""

from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from types import TracebackType
from typing import Any, ParamSpec, TypeVar

from ringmr.client.executor.backlog import Call
from ringmr.client.executor.dispatcher import Dispatcher

P = ParamSpec("P")
T = TypeVar("T")


class Executor(futures.Executor):
    """From `ring.executor()`. It runs calls on the ring's workers, and is safe to use from any thread."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> futures.Future[T]:
        """Schedule `fn(*args, **kwargs)`. The arguments are pickled later, when the call is sent."""
        self._dispatcher.add(call := Call(fn, args, kwargs))
        return call.future

    def map(
        self,
        fn: Callable[..., T],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
        **others: Any,
    ) -> Iterator[T]:
        """As the built-in `map`. Calls are batched by how long they take, whatever the `chunksize`."""
        if chunksize < 1:
            raise ValueError("chunksize must be >= 1.")
        return super().map(fn, *iterables, timeout=timeout, **others)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Take no more calls. `cancel_futures` cancels those that have not begun. The ring stays open."""
        self._dispatcher.shut(cancel_futures)
        if wait:
            try:
                self._dispatcher.join()
            except KeyboardInterrupt:
                self.abort()
                raise

    def abort(self) -> None:
        """Shut down at once. Waiting calls are cancelled, and running ones end with BrokenExecutor."""
        self._dispatcher.abort("the executor was aborted while the call ran")
        self._dispatcher.join()

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if isinstance(error, KeyboardInterrupt):  # Ctrl-C does not reach the workers, as it does a pool's.
            self.abort()
        self.shutdown()
