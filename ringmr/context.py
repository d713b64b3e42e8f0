"""What a job's code can see and report while it runs: `ringmr.params` and `ringmr.count`."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

COUNTERS_MAX = 1000  # One more distinct name in a task fails the job.

Counts = dict[str, int | float]

_values: Mapping[str, Any] = {}
_counters: Counts = {}
_of_this_call: ContextVar[Counts] = ContextVar("counts")


class _Params(Mapping[str, Any]):
    """In a job's code, a mapping of the parameters that `params=` or `--param` gave the job."""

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


def has_param(name: str) -> bool:
    """As `name in params`, but quick enough to ask for each record."""
    return name in _values


def count(name: str, n: int | float = 1) -> None:
    """In a job's code, add `n` to one of the job's counters. A record that is mapped twice counts once."""
    try:
        _counters[name] += n
    except KeyError:
        _check_new(name, _counters)
        _counters[name] = 0 + n


def _check_new(name: str, counts: Counts) -> None:
    if not isinstance(name, str):
        raise TypeError(f"a counter's name is a str, not {type(name).__name__}") from None
    if len(counts) >= COUNTERS_MAX:
        raise ValueError(f"a job may have {COUNTERS_MAX} counters; yield keys to count more") from None


class _Forwarded(dict[str, int | float]):
    def __init__(self, send: Callable[[str, int | float], None]) -> None:
        self._send = send

    def __setitem__(self, name: str, n: int | float) -> None:
        self._send(name, n)


class _ByCall(_Forwarded):
    """Sends each count to the call that made it, if that call keeps its own."""

    def __init__(self, task: Counts) -> None:
        self._task = task

    def __setitem__(self, name: str, n: int | float) -> None:
        counts = _of_this_call.get(self._task)
        if name not in counts:
            _check_new(name, counts)
            counts.setdefault(name, 0)
        counts[name] += n


def separate_counts() -> None:
    """For the rest of the task. Until then `count` costs no more than a dict does."""
    global _counters
    if type(_counters) is dict:
        _counters = _ByCall(_counters)


@contextmanager
def counting_into(counts: Counts) -> Iterator[None]:
    """What this thread or coroutine counts goes there, until `add_counts` makes it the task's."""
    separate_counts()
    token = _of_this_call.set(counts)
    try:
        yield
    finally:
        _of_this_call.reset(token)


def add_counts(counts: Counts) -> None:
    for name, n in counts.items():
        count(name, n)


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
