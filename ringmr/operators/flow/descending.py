"""A key that sorts the other way round, so that a descending sort is an ordinary, stable one."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from ringmr.data.encoding.keys import canonical, order

_INVERSE = bytes(range(255, -1, -1))
_END = (1,)  # Sorts after any inverted key, so that a tuple comes after those that begin with it.


def inverted(key: Any) -> tuple[Any, ...]:
    kind, *rest = order(key := canonical(key))
    return (-kind, _negated(key)) if rest else (-kind,)


def _negated(key: Any) -> Any:
    if isinstance(key, str):
        key = key.encode(errors="surrogatepass")
    if isinstance(key, bytes):
        return (key.replace(b"\0", b"\0\1") + b"\0\0").translate(_INVERSE)
    if isinstance(key, tuple):
        return *map(inverted, key), _END
    if isinstance(key, time):
        key = datetime.combine(date(2000, 1, 1), key)
    if isinstance(key, datetime):
        key = key.replace(fold=0)  # As Python, within one zone, compares by the wall clock.
        key -= datetime(1970, 1, 1, tzinfo=None if key.utcoffset() is None else UTC)
    if isinstance(key, timedelta):
        return -key.days, -key.seconds, -key.microseconds, -getattr(key, "nanoseconds", 0)
    if isinstance(key, date):
        return -key.toordinal()
    return key.copy_negate() if isinstance(key, Decimal) else -key
