"""Threads that start with the job group, the tags and the local properties of the thread that made them."""

import threading
from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from typing import Any

# Never changed in place, so that threads can share a value.
local_properties: ContextVar[dict[str, str]] = ContextVar("local properties", default={})  # noqa: B039


def inheritable_thread_target(f: Callable[..., Any]) -> Callable[..., Any]:
    """The function, which in any thread has the local properties that this thread has now."""
    inherited = local_properties.get()

    @wraps(f)
    def inheriting(*arguments: Any, **keywords: Any) -> Any:
        local_properties.set(inherited)
        return f(*arguments, **keywords)

    return inheriting


class InheritableThread(threading.Thread):
    """A Thread with the local properties of the thread that starts it."""

    def __init__(self, target: Callable[..., Any] | None = None, *arguments: Any, **keywords: Any) -> None:
        super().__init__(None, target, *arguments, **keywords)

    def start(self) -> None:
        self.run = inheritable_thread_target(self.run)  # type: ignore[method-assign]
        super().start()
