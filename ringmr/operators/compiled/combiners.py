"""Which numpy kernels a function of two values stands for, as in `reduce_by_key(lambda a, b: a + b)`."""

import operator
from collections import Counter
from typing import Any

from ringmr.operators.compiled.calls import Translator
from ringmr.operators.compiled.tree import Assign, Block, Branch, Constant, Display, Emit, Value, Variable

_KERNELS = {"+": "plus", "max": "maximum", "min": "minimum"}
_CHOOSING = {">": "maximum", ">=": "maximum", "<": "minimum", "<=": "minimum"}
_MERGING: dict[str, tuple[type, ...]] = {"+": (list, Counter), "|": (set, dict), ".union()": (set,)}
_OPERATORS = (operator.add, "+"), (operator.or_, "|"), (set.union, ".union()")


def kernels_of(function: Any) -> str | tuple[str, ...] | None:
    """One for numbers, or one for each field of tuples of so many numbers.

    "maximum" and "minimum" hold only without NaN, and where equal numbers are alike, unlike 0.0 and -0.0.
    """
    if function is operator.add:
        return "plus"
    left, right = Variable(), Variable()
    match _block_of(function, left, right):
        case [Assign(test, name, (one, other)), Branch(condition, [Emit(chosen)], [Emit(otherwise)])]:
            if condition is test and {one, other} == {chosen, otherwise} == {left, right}:
                kernel = _CHOOSING.get(name)
                return (
                    kernel if chosen is one or not kernel else {"maximum": "minimum"}.get(kernel, "maximum")
                )
        case [*steps, Emit(result)]:
            return _by_field(steps, result, left, right)
    return None


def containers_merged_by(function: Any) -> tuple[type, ...]:
    """Those of which it gives one with all the items of its first argument, and then all of its second."""
    name = next((name for known, name in _OPERATORS if known is function), None)
    left, right = Variable(), Variable()
    match None if name else _block_of(function, left, right):
        case [Assign(target, operation, (one, other), keywords), Emit(result)]:
            if (one, other, result) == (left, right, target) and not keywords:
                name = operation
    return _MERGING.get(name or "", ())


def _block_of(function: Any, left: Value, right: Value) -> Block | None:
    try:
        translator = Translator()
        translator.call(function, [left, right], translator.emit)
    except Exception:
        return None
    return translator.block


def _by_field(steps: list[Any], result: Value, left: Value, right: Value) -> str | tuple[str, ...] | None:
    fields = result.items if isinstance(result, Display) and result.kind is tuple else ()
    # Which argument each value is, and which field of it.
    parts: dict[Value, tuple[Value, int | None]] = {left: (left, None), right: (right, None)}
    kernels: dict[Value, tuple[str, int | None]] = {}
    for step in steps:
        match step:
            case Assign(target, "unpack", (whole, Constant(count))) if (
                whole in parts and parts[whole][1] is None and fields and count == len(fields)
            ):
                parts[target] = parts[whole]
            case Assign(target, "[]", (whole, Constant(int() as at))) if (
                whole in parts and parts[whole][1] is None and 0 <= at < len(fields)
            ):
                parts[target] = parts[whole][0], at
            case Assign(target, name, (one, other), keywords) if (
                name in _KERNELS and not keywords and one in parts and other in parts
            ):
                place = parts[one][1]
                is_paired = {parts[one], parts[other]} == {(left, place), (right, place)}
                if not is_paired or (place is None) == bool(fields):
                    return None
                kernels[target] = _KERNELS[name], place
            case _:
                return None
    if not fields:
        return kernels[result][0] if result in kernels else None
    if [kernels[each][1] if each in kernels else None for each in fields] != list(range(len(fields))):
        return None
    return tuple(kernels[each][0] for each in fields)
