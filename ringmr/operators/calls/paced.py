"""A function together with how many calls of it may overlap, and how many may start in a second."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ringmr.model.calls import check_pace


@dataclass(frozen=True, slots=True)
class Paced:
    function: Callable[..., Any]
    concurrency: int | None  # In each worker.
    rate: float | None  # Over the whole ring.

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)

    def __ringmr_fingerprint__(self) -> Callable[..., Any]:
        """Its pace changes no result."""
        return self.function


def paced(function: Any, concurrency: int | None, rate: float | None) -> Any:
    """Those that are given replace any that the function has."""
    check_pace(concurrency, rate)
    if isinstance(function, Paced):
        return Paced(function.function, concurrency or function.concurrency, rate or function.rate)
    return function if concurrency is None and rate is None else Paced(function, concurrency, rate)


def overlaps(function: Any) -> bool:
    return isinstance(function, Paced) and (function.concurrency or 1) > 1
