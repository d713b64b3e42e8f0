"""The table of operations. None of them changes anything, on any value that a file can hold.

An operation is Python's own function, mapped over the rows with no Python frame for each. It may also have a
kernel, which is used where the kernel's conditions hold.
"""

import json
import math
import operator
import re
from collections.abc import Callable, Sequence
from itertools import repeat
from sys import getsizeof
from typing import Any, NamedTuple

import numpy as np

from ringmr.operators.compiled import kernels
from ringmr.operators.compiled.kernels import Kernel, numeric
from ringmr.operators.compiled.tree import Constant, Display, Unsuited
from ringmr.operators.compiled.vectors import Parts, Strings, Vector, listed

_EXPONENT_MAX = 16
_RESULTS_BYTES_MAX = 64 << 20  # Judged by the first. The interpreter holds only one at a time.


class Operation(NamedTuple):
    function: Callable[..., Any]
    kernel: Kernel | None = None
    condition: Callable[..., bool] | None = None  # Of the arguments' vectors. Else they are unsuited.


def types_in(vector: Vector) -> set[type]:
    if isinstance(vector, np.ndarray):
        return {type(vector.dtype.type(0).item())}
    if isinstance(vector, Strings | Parts):
        return {str if isinstance(vector, Strings) else list}
    if isinstance(vector, Constant | Display):
        return {type(vector.value) if isinstance(vector, Constant) else vector.kind}
    return set(map(type, vector))


def _repeats_nothing(*factors: Vector) -> bool:
    """A batch of repeated sequences might not fit in memory, though each would."""
    return all(types_in(each).isdisjoint((str, bytes, list, tuple)) for each in factors)


def _is_small_power(base: Vector, exponent: Vector) -> bool:
    return isinstance(exponent, Constant) and abs(exponent.value) <= _EXPONENT_MAX


def _is_unpackable(sequence: Vector, count: Vector) -> bool:
    """Then its items are those at its indexes."""
    rows = listed(sequence, 1)
    return types_in(rows) <= {list, tuple, str} and set(map(len, rows)) == {count.value}


def _same(value: Any, *_: Any) -> Any:
    return value


def _check(condition: Callable[[Vector], bool]) -> Operation:
    """It gives its argument, if that meets the condition."""
    return Operation(_same, lambda target: target if condition(target) else None, condition)


def _method(name: str) -> Callable[..., Any]:
    return lambda target, *arguments: getattr(target, name)(*arguments)


_METHODS = """
    capitalize casefold count date endswith find format get index isalnum isalpha isascii isdecimal isdigit
    islower isnumeric isoformat isspace istitle isupper join lower lstrip partition removeprefix removesuffix
    replace rfind rpartition rsplit rstrip split splitlines startswith strftime strip swapcase title translate
    upper weekday
"""
_METHOD_KERNELS: dict[str, Kernel] = {
    "endswith": lambda text, *rest: kernels.ends_with(text, *rest) if len(rest) == 1 else None,
    "startswith": lambda text, *rest: kernels.starts_with(text, *rest) if len(rest) == 1 else None,
    "get": kernels.get,
    "lower": kernels.recased(bytes.lower),
    "upper": kernels.recased(bytes.upper),
    "split": kernels.split,
    "strip": kernels.stripped(left=True, right=True),
    "lstrip": kernels.stripped(left=True, right=False),
    "rstrip": kernels.stripped(left=False, right=True),
}
_FUNCTIONS: list[Any] = [
    *(abs, ascii, divmod, float, format, int, isinstance, list, max, min, ord, repr, round, set, sorted),
    *(str, sum, tuple, json.loads, re.findall, re.split, re.sub),
    *(re.Pattern.findall, re.Pattern.split, re.Pattern.sub),
    *(math.ceil, math.cos, math.exp, math.floor, math.isnan, math.log, math.log2, math.log10, math.sin),
    math.sqrt,
]

OPERATIONS: dict[str, Operation] = {
    "+": Operation(operator.add, numeric(np.add)),
    "-": Operation(operator.sub, numeric(np.subtract)),
    "*": Operation(operator.mul, numeric(np.multiply, operator.mul), _repeats_nothing),
    "/": Operation(operator.truediv, numeric(np.true_divide)),
    "//": Operation(operator.floordiv, numeric(np.floor_divide, floats=False)),
    "%": Operation(operator.mod, numeric(np.remainder, floats=False)),
    "**": Operation(operator.pow, None, _is_small_power),
    "&": Operation(operator.and_),
    "|": Operation(operator.or_),
    "^": Operation(operator.xor),
    ">>": Operation(operator.rshift),
    "<": Operation(operator.lt, numeric(np.less)),
    "<=": Operation(operator.le, numeric(np.less_equal)),
    ">": Operation(operator.gt, numeric(np.greater)),
    ">=": Operation(operator.ge, numeric(np.greater_equal)),
    "==": Operation(operator.eq, kernels.equal),
    "!=": Operation(operator.ne, kernels.unequal),
    "[]": Operation(operator.getitem, kernels.item),
    "contains": Operation(operator.contains, kernels.contains),
    "is": Operation(operator.is_, kernels.identical),
    "not": Operation(operator.not_, kernels.negation),
    "negative": Operation(operator.neg),
    "bool": Operation(bool, kernels.truth),
    "len": Operation(len, kernels.length),
    "slice": Operation(slice),
    "immutable": _check(lambda target: types_in(target).isdisjoint((list, set, dict))),  # Before `+=`.
    "sequence": _check(lambda target: types_in(target) <= {list, tuple}),
    "str.__str__": Operation(str.__str__, lambda text: text if isinstance(text, Strings) else None),
    "unpack": Operation(_same, kernels.unpacked, _is_unpackable),
    **{function.__qualname__: Operation(function) for function in _FUNCTIONS},
    **{f".{name}()": Operation(_method(name), _METHOD_KERNELS.get(name)) for name in _METHODS.split()},
    **{
        f".{name}": Operation(operator.attrgetter(name))
        for name in ("year", "month", "day", "hour", "minute")
    },
}
# By the identity of what a job's code calls.
CALLABLE = {id(each): each.__qualname__ for each in (*_FUNCTIONS, bool, len)}


def applied(name: str, arguments: Sequence[Vector], size: int) -> Vector:
    function, kernel, condition = OPERATIONS[name]
    is_constant = all(isinstance(each, Constant) for each in arguments)
    if kernel and not is_constant and (result := kernel(*arguments)) is not None:
        return result
    if condition and not condition(*arguments):
        raise Unsuited
    if is_constant:
        return Constant(function(*(each.value for each in arguments)))
    if name.endswith("()") and len(kinds := types_in(arguments[0])) == 1:
        function = getattr(kinds.pop(), name[1:-2])
    columns = (repeat(each.value) if isinstance(each, Constant) else listed(each, size) for each in arguments)
    results = map(function, *columns)
    if getsizeof(first := next(results)) * size > _RESULTS_BYTES_MAX:
        raise Unsuited
    return [first, *results]
