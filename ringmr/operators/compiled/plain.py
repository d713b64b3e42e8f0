"""Plain data: values with which no operation can run any code of the user's, or change anything."""

import builtins
import re
from collections import Counter
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from itertools import chain
from json import JSONDecodeError
from operator import attrgetter
from types import NoneType
from typing import Any


def is_error_class(value: Any) -> bool:
    return type(value) is type and issubclass(value, Exception) and value.__module__ == "builtins"


_ATOMS = {NoneType, bool, int, float, str, bytes, Decimal, date, timedelta, timezone}
_ATOMS |= {re.Pattern, re.RegexFlag}
_CONTAINERS = {tuple, list, set, frozenset}
_CLASSES = {bool, int, float, str, bytes, list, tuple, dict}  # For `isinstance`, and the next for `except`.
_CLASSES |= {JSONDecodeError, *(each for each in vars(builtins).values() if is_error_class(each))}
_DEPTH_MAX = 8  # It also ends the walk of a value that holds itself.
_VALUES_MAX = 1 << 24  # At one depth. Shared parts could multiply without end.


def are_plain(values: list[Any]) -> bool:
    for _ in range(_DEPTH_MAX):
        if (kinds := set(map(type, values))) <= _ATOMS:
            return True
        inner: list[Any] = []
        for kind in kinds - _ATOMS:
            own: list[Any] = values if len(kinds) == 1 else [each for each in values if type(each) is kind]
            if kind in (*_CONTAINERS, dict, Counter):
                if sum(map(len, own)) > _VALUES_MAX:
                    return False
                inner += chain.from_iterable(own)
                if kind not in _CONTAINERS:
                    inner += chain.from_iterable(map(dict.values, own))
            elif kind in (datetime, time):
                inner += map(attrgetter("tzinfo"), own)
            elif kind is slice:
                inner += map(attrgetter("start", "stop", "step"), own)
            elif not (kind is type and _CLASSES.issuperset(own)):
                return False
        values = inner
    return False
