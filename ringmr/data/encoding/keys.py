"""Keys: which values may be one, when two are the same key, and their order.

Functions take whole lists and test their types once, so that ordinary keys cost no Python step each.
"""

from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import chain
from operator import ne
from typing import Any

from ringmr.context import has_param
from ringmr.data.encoding.text import from_numpy
from ringmr.errors import BadInput

NAN = float("nan")  # All NaNs become this object, which a dict finds by identity.
# A job with this parameter refuses a key that would lose its class, as an IntEnum would.
KEEPS_CLASSES = "ringmr.keys.keep_classes"
PLAIN = frozenset({str, int, bytes, bool})
_DATES = (date, time, timedelta)
_REGULAR = PLAIN | {float, tuple, date, datetime, type(None)}
_BASES: dict[type, Any] = {str: str.__str__, int: int.__int__, float: float.__float__, bytes: bytes}


def canonical(key: Any) -> Any:
    """The key in the form that dicts treat rightly. Refuses what cannot be a key."""
    kind = type(key)
    if kind in PLAIN or key is None:
        return key
    if kind is tuple:
        return key if PLAIN.issuperset(map(type, key)) else tuple(map(canonical, key))
    if kind is float:
        return key if key == key else NAN
    if isinstance(key, Decimal):
        return NAN if key.is_nan() else key
    if isinstance(key, _DATES):
        return key if key == key else NAN
    if isinstance(key, tuple) and hasattr(key, "_make"):
        return key._make(map(canonical, key))
    if has_param(KEEPS_CLASSES):
        raise BadInput(f"a {kind.__name__} cannot be a key in a job that keeps the classes of its keys")
    if isinstance(key, tuple):
        return tuple(map(canonical, key))
    for base, convert in _BASES.items():
        if isinstance(key, base):
            return canonical(convert(key))
    if kind.__module__ == "numpy" and key.shape == () and type(item := from_numpy(key)) is not kind:
        return canonical(item)
    advice = "; make it a tuple" if isinstance(key, list | set | frozenset | dict) else ""
    raise BadInput(
        f"a {kind.__name__} cannot be a key or part of one: {key!r:.100}{advice}. Keys are None, bool, "
        "int, float, Decimal, str, bytes, dates and tuples of these"
    )


def are_regular(keys: list[Any]) -> bool:
    """Whether all keys are canonical, and none is or holds NaN."""
    kinds = set(map(type, keys))
    if not kinds <= _REGULAR or (float in kinds and any(map(ne, keys, keys))):
        return False
    if tuple not in kinds:
        return True
    tuples = keys if len(kinds) == 1 else [key for key in keys if type(key) is tuple]
    return are_regular(list(chain.from_iterable(tuples)))


def canonical_keys(keys: list[Any]) -> list[Any]:
    return keys if are_regular(keys) else list(map(canonical, keys))


def order(key: Any) -> tuple[Any, ...]:
    """A sort key that compares any two keys, and agrees with `<` wherever that works without NaN."""
    if isinstance(key, str):
        return 3, key
    if isinstance(key, int | float | Decimal):
        return (1, key) if key == key else (2,)
    if key is None:
        return (0,)
    if isinstance(key, tuple):
        return 11, tuple(map(order, key))
    if isinstance(key, bytes):
        return 4, key
    if isinstance(key, datetime):
        return 6 if key.utcoffset() is None else 7, key
    if isinstance(key, time):
        return 8 if key.utcoffset() is None else 9, key
    return 5 if isinstance(key, date) else 10, key


def sorted_positions(keys: list[Any]) -> list[int]:
    """The indexes of `keys` in key order. Equal keys keep their order."""
    if are_regular(keys):
        try:
            return sorted(range(len(keys)), key=keys.__getitem__)
        except TypeError:
            pass  # Mixed types.
    return sorted(range(len(keys)), key=list(map(order, keys)).__getitem__)
