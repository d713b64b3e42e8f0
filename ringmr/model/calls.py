"""The limits on how a job's functions are called, and the permits by which a rate is kept."""

from math import floor, inf
from typing import Annotated, Any

from msgspec import Meta, Struct

from ringmr.errors import BadInput

CONCURRENCY_MAX = 10_000
RETRIES_MAX = 1000
ERRORS_MAX = 10_000  # Their records are kept in the job's register.
AHEAD_SECONDS_MAX = 0.2  # No permit is issued for a later time, so a new issuer need wait only so long.
LATE_SECONDS_MAX = 0.15  # A permit that is not used so soon after its time is dropped.
BEAT_SECONDS = 0.05  # So often a task that waits says that it is not stuck.
_CREDIT_SECONDS = 0.02  # Of unused time, so much is made up for, since asking takes time too.

Concurrency = Annotated[int, Meta(ge=1, le=CONCURRENCY_MAX)]
Rate = Annotated[float, Meta(gt=0, le=1e9)]
Retries = Annotated[int, Meta(ge=0, le=RETRIES_MAX)]
Errors = Annotated[int, Meta(ge=0, le=ERRORS_MAX)]


def check_whole(name: str, given: Any, least: int, most: int) -> None:
    if type(given) is not int or not least <= given <= most:
        raise BadInput(f"`{name}` is a whole number from {least} to {most:,}, not {given!r:.100}")


def check_pace(concurrency: Any, rate: Any) -> None:
    if concurrency is not None:
        check_whole("concurrency", concurrency, 1, CONCURRENCY_MAX)
    is_number = isinstance(rate, int | float) and not isinstance(rate, bool)
    if rate is not None and not (is_number and 0 < rate < inf):
        raise BadInput(f"`rate` is a number of calls a second, above 0, not {rate!r:.100}")


def check_guards(retries: Any, max_errors: Any) -> None:
    check_whole("retries", retries, 0, RETRIES_MAX)
    check_whole("max_errors", max_errors, 0, ERRORS_MAX)


class Permits(Struct, frozen=True, array_like=True):
    """So many calls may start, at that rate, the first after `delay` seconds. With none, ask again then."""

    count: int
    delay: float
    rate: float = 1.0


class Schedule:
    """Hands out each of a step's starting times once."""

    def __init__(self, first: float) -> None:
        self.next = first

    def take(self, rate: float, wanted: int, now: float) -> Permits:
        self.next = max(self.next, now - _CREDIT_SECONDS)
        delay = self.next - now
        if delay > AHEAD_SECONDS_MAX:
            return Permits(0, delay - AHEAD_SECONDS_MAX / 2)
        count = min(wanted, 1 + floor((AHEAD_SECONDS_MAX - delay) * rate))
        self.next += count / rate
        return Permits(count, delay, rate)
