"""A value that is sent to the ring once, for any number of jobs."""

import pickle
from functools import cached_property
from typing import IO, Any, Generic, TypeVar

from ringmr.shipping import broadcast
from ringmr.spark.errors import java_error

T = TypeVar("T")


class Broadcast(Generic[T]):
    """From `sc.broadcast(value)`. A function that refers to it carries only its name."""

    def __init__(self, inner: broadcast.Broadcast[T]) -> None:
        self._inner = inner

    def __reduce__(self) -> tuple[Any, ...]:
        return Broadcast, (self._inner,)

    @cached_property
    def value(self) -> T:
        """The object. Each worker loads it when it is first read."""
        if self._inner._is_released:
            raise java_error("the broadcast was destroyed")
        return self._inner.value

    def unpersist(self, blocking: bool = False) -> None:
        """There is nothing to do: workers let go of it when their job ends, and it can be used again."""

    def destroy(self, blocking: bool = False) -> None:
        """Free its space on the ring. No later job can use it."""
        self._inner.release()

    def dump(self, value: T, f: IO[bytes]) -> None:
        """Pickle the value into the file, and close that."""
        with f:
            pickle.dump(value, f)

    def load(self, file: IO[bytes]) -> Any:
        """What `dump` wrote."""
        return pickle.load(file)

    def load_from_path(self, path: str) -> Any:
        """What `dump` wrote to that file."""
        with open(path, "rb") as file:
            return self.load(file)
