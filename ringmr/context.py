"""What a job's code can see and report while it runs: `ringmr.params` and `ringmr.count`."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

COUNTERS_MAX = 1000  # One more distinct name in a task fails the job.

_values: Mapping[str, Any] = {}
_counters: dict[str, int | float] = {}


class _Params(Mapping[str, Any]):
    def __getitem__(self, name: str) -> Any:
        return _values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(_values)

    def __len__(self) -> int:
        return len(_values)

    def __repr__(self) -> str:
        return f"ringmr.params({dict(_values)!r})"

    def __reduce__(self) -> str:
        # By name, so that a function which closed over it sees the job's parameters.
        return "params"


params: Mapping[str, Any] = _Params()


def count(name: str, n: int | float = 1) -> None:
    """Add `n` to one of the job's counters."""
    try:
        _counters[name] += n
    except KeyError:
        if not isinstance(name, str):
            raise TypeError(f"a counter's name is a str, not {type(name).__name__}") from None
        if len(_counters) >= COUNTERS_MAX:
            raise ValueError(f"a job may have {COUNTERS_MAX} counters; yield keys to count more") from None
        _counters[name] = 0 + n


class _Forwarded(dict[str, int | float]):
    def __init__(self, send: Callable[[str, int | float], None]) -> None:
        self._send = send

    def __setitem__(self, name: str, n: int | float) -> None:
        self._send(name, n)


def forward_counts(send: Callable[[str, int | float], None]) -> None:
    """In a process that the job's code started, whose own counters nobody would read."""
    global _counters
    _counters = _Forwarded(send)


@contextmanager
def job_context(values: Mapping[str, Any]) -> Iterator[dict[str, int | float]]:
    """Give job code these parameters, and collect what it counts."""
    global _values, _counters
    outer = _values, _counters
    _values, _counters = values, {}
    try:
        yield _counters
    finally:
        _values, _counters = outer
