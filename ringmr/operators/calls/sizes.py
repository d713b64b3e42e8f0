"""About how much memory a value holds, at a small cost whatever its size."""

import sys
from inspect import getgeneratorlocals
from itertools import islice
from types import GeneratorType
from typing import Any

_SAMPLE = 16  # A longer container is judged by so many of its values.


def size_of(value: Any, depth: int = 4) -> int:
    if type(value) in (str, bytes, int, float):
        return sys.getsizeof(value)
    if type(value) is GeneratorType:  # Of values that have all been made.
        value = list(getgeneratorlocals(value).values())
    if type(value).__name__ == "ndarray":  # A view counts too.
        return int(value.nbytes)
    size = sys.getsizeof(value)
    parts = value if isinstance(value, dict | list | tuple) else getattr(value, "__dict__", None)
    if depth and parts:
        some = list(islice(parts.values() if hasattr(parts, "values") else parts, _SAMPLE))
        size += sum(size_of(each, depth - 1) for each in some) * len(parts) // len(some)
    return size
