"""The table of operations. None of them changes anything, on any plain value.

An operation is Python's own function, mapped over the rows with no Python frame for each. It may also have a
kernel, which is used where the kernel's conditions hold.
"""

import json
import math
import operator
import posixpath
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date, datetime, timedelta
from functools import cache, partial, reduce
from itertools import combinations, islice, pairwise, repeat
from sys import getsizeof
from typing import Any, NamedTuple
from urllib.parse import parse_qs, unquote, urlparse, urlsplit

import numpy as np

from ringmr.data.encoding.keys import PLAIN
from ringmr.data.encoding.values import ATOMS
from ringmr.operators.compiled import container_kernels as containers
from ringmr.operators.compiled import join_table, json_fields
from ringmr.operators.compiled import number_kernels as numbers
from ringmr.operators.compiled import pattern_kernels as patterns
from ringmr.operators.compiled import search_kernels as searches
from ringmr.operators.compiled import text_kernels as texts
from ringmr.operators.compiled.number_kernels import Kernel, numeric, unary
from ringmr.operators.compiled.tree import Constant, Display, Unsuited, UnsuitedRows
from ringmr.operators.compiled.vectors import Vector, listed, types_in, unboxed
from ringmr.operators.flow.descending import inverted

_EXPONENT_MAX = 16
_COMBINATIONS_MAX = 1 << 18  # Of all rows together.
_RESULTS_BYTES_MAX = 64 << 20  # Judged by the first. The interpreter holds only one at a time.


class Operation(NamedTuple):
    function: Callable[..., Any]
    kernel: Kernel | None = None
    condition: Callable[..., bool] | None = None  # Of the arguments' vectors. Else they are unsuited.
    is_slow: bool = False  # Then it is called once for each distinct string.


def _repeats_nothing(*factors: Vector) -> bool:
    """A batch of repeated sequences might not fit in memory, though each would."""
    return all(types_in(each).isdisjoint((str, bytes, list, tuple)) for each in factors)


def _is_small_power(base: Vector, exponent: Vector) -> bool:
    return isinstance(exponent, Constant) and abs(exponent.value) <= _EXPONENT_MAX


def _has_few_combinations(items: Vector, count: Vector) -> bool:
    if not isinstance(count, Constant) or isinstance(items, Display):
        return False
    return sum(math.comb(len(each), count.value) for each in listed(items, 1)) <= _COMBINATIONS_MAX


def _is_unpackable(sequence: Vector, count: Vector) -> bool:
    """Then its items are those at its indexes."""
    return types_in(sequence) <= {list, tuple, str} and set(map(len, listed(sequence, 1))) == {count.value}


def _same(value: Any, *_: Any) -> Any:
    return value


def _only_of(*kinds: type) -> Operation:
    """It gives its argument, if that has one of these types."""

    def condition(target: Vector) -> bool:
        return types_in(target) <= set(kinds)

    return Operation(_same, lambda target: target if condition(target) else None, condition)


def _items_of(iterator: Callable[..., Iterator[Any]], kernel: Kernel | None = None) -> Operation:
    return Operation(lambda *arguments, **named: list(iterator(*arguments, **named)), kernel)


def _method(name: str) -> Callable[..., Any]:
    return lambda target, *arguments, **named: getattr(target, name)(*arguments, **named)


_ATTRIBUTES = "year month day hour minute second days seconds scheme netloc hostname path query"
_METHODS = """
    capitalize casefold count date decode encode endswith find format get group groupdict groups index isalnum
    isalpha isascii isdecimal isdigit islower isnumeric isoformat isoweekday isspace istitle isupper items
    join keys lower lstrip most_common partition removeprefix removesuffix replace rfind rpartition rsplit
    rstrip split splitlines startswith strftime strip swapcase timestamp title total_seconds translate upper
    values weekday difference intersection isdisjoint issubset issuperset union end span start zfill rindex
"""
_METHOD_KERNELS: dict[str, Kernel] = {
    "endswith": texts.ends_with,
    "startswith": texts.starts_with,
    "get": containers.get,
    "join": texts.joined,
    "count": searches.count,
    "find": searches.finding(from_right=False, must_find=False),
    "rfind": searches.finding(from_right=True, must_find=False),
    "index": searches.finding(from_right=False, must_find=True),
    "rindex": searches.finding(from_right=True, must_find=True),
    "partition": searches.partitioning(from_right=False),
    "rpartition": searches.partitioning(from_right=True),
    "removeprefix": searches.without_prefix,
    "removesuffix": searches.without_suffix,
    "replace": texts.replaced,
    "split": searches.split,
    "rsplit": searches.rsplit,
    "translate": texts.translated,
    "strip": texts.stripped(left=True, right=True),
    "lstrip": texts.stripped(left=True, right=False),
    "rstrip": texts.stripped(left=False, right=True),
    **{name: texts.recased(name) for name in ("lower", "upper")},
    **{name: texts.all_are(getattr(str, name)) for name in ("isalnum", "isalpha", "isdigit")},
}
_WITHOUT_KERNELS: list[Any] = [
    *(all, any, ascii, chr, divmod, frozenset, isinstance, ord, repr, sorted, str.maketrans),
    *(re.compile, re.escape, re.fullmatch, re.match, re.search),
    *(re.Pattern.fullmatch, re.Pattern.match, re.Pattern.search),
    *(math.cos, math.exp, math.hypot, math.isnan, math.log, math.log1p, math.log2, math.log10, math.sin),
    *(math.acos, math.asin, math.atan, math.atan2, math.degrees, math.pow, math.radians, math.tan),
    *(json.dumps, parse_qs, posixpath.basename, posixpath.dirname, posixpath.splitext, zlib.crc32),
    *(date, timedelta, date.fromisoformat, datetime.fromisoformat, datetime.fromtimestamp),
]
_FUNCTIONS: dict[Any, Operation] = {
    **{each: Operation(each) for each in _WITHOUT_KERNELS},
    **{each: Operation(each, is_slow=True) for each in (datetime.strptime, unquote, urlparse, urlsplit)},
    abs: Operation(abs, unary(np.abs)),
    bool: Operation(bool, containers.truth),
    float: Operation(float, numbers.parsed(float, unary(np.float64))),
    format: Operation(format, texts.as_text),
    int: Operation(int, numbers.parsed(int, numbers.whole(np.trunc))),
    len: Operation(len, containers.length),
    list: Operation(list, containers.as_list),
    max: Operation(max, numbers.choice(np.greater)),
    min: Operation(min, numbers.choice(np.less)),
    round: Operation(round, numbers.whole(np.rint)),
    str: Operation(str, texts.as_text),
    sum: Operation(sum, numbers.total),
    json.loads: Operation(json.loads, None, json_fields.are_shallow),
    tuple: Operation(tuple, containers.as_tuple),
    math.ceil: Operation(math.ceil, numbers.whole(np.ceil)),
    math.floor: Operation(math.floor, numbers.whole(np.floor)),
    math.sqrt: Operation(math.sqrt, unary(np.sqrt)),
    **{each: Operation(each, patterns.find_all) for each in (re.findall, re.Pattern.findall)},
    **{each: Operation(each, patterns.split) for each in (re.split, re.Pattern.split)},
    **{each: Operation(each, patterns.substituted) for each in (re.sub, re.Pattern.sub)},
    **{each: Operation(each, containers.made_of_items(each)) for each in (Counter, dict, set)},
    pairwise: _items_of(pairwise, containers.paired),
    enumerate: _items_of(enumerate, containers.enumerated),
    combinations: _items_of(combinations)._replace(condition=_has_few_combinations),
    range: Operation(range, containers.ranged),
    reversed: _items_of(reversed),
    zip: _items_of(zip, containers.zipped),
}
CALLABLE: dict[Any, str] = {each: each.__qualname__ for each in _FUNCTIONS}  # By what a job's code calls.
# These may take any time, however short their arguments are.
SEARCHING = {
    name
    for each, name in CALLABLE.items()
    if each is getattr(re, each.__name__, None) or name.startswith("Pattern.")
}

OPERATIONS: dict[str, Operation] = {
    "+": Operation(operator.add, texts.added),
    "-": Operation(operator.sub, numeric(np.subtract)),
    "*": Operation(operator.mul, numeric(np.multiply, operator.mul), _repeats_nothing),
    "/": Operation(operator.truediv, numeric(np.true_divide)),
    "//": Operation(operator.floordiv, numeric(np.floor_divide)),
    "%": Operation(operator.mod, numeric(np.remainder)),
    "**": Operation(operator.pow, None, _is_small_power),
    "&": Operation(operator.and_, numeric(np.bitwise_and, floats=False)),
    "|": Operation(operator.or_),
    "^": Operation(operator.xor),
    ">>": Operation(operator.rshift),
    "<": Operation(operator.lt, numeric(np.less)),
    "<=": Operation(operator.le, numeric(np.less_equal)),
    ">": Operation(operator.gt, numeric(np.greater)),
    ">=": Operation(operator.ge, numeric(np.greater_equal)),
    "==": Operation(operator.eq, texts.equal),
    "!=": Operation(operator.ne, texts.unequal),
    "[]": Operation(operator.getitem, containers.item),
    "[:]": Operation(lambda whole, start, stop: whole[start:stop], containers.sliced),
    "added up": Operation(partial(reduce, operator.add), numbers.added_up),
    "contains": Operation(operator.contains, containers.contains),
    "is": Operation(operator.is_, containers.identical),
    "not": Operation(operator.not_, containers.negation),
    "negative": Operation(operator.neg, unary(np.negative)),
    "slice": Operation(slice),
    "immutable": _only_of(*ATOMS, tuple),  # Before `+=`.
    "sequence": _only_of(list, tuple),
    "mapping": _only_of(dict),  # After `**`.
    "plain key": _only_of(*PLAIN),
    "row of key": Operation(join_table.JoinTable.row_of, join_table.rows_of),
    "value in row": Operation(join_table.JoinTable.value_at, join_table.values_at),
    "descending": Operation(inverted, numbers.descending),
    "fields of JSON": Operation(json_fields.loads, json_fields.loaded, json_fields.are_shallow),
    "set in any order": Operation(set, containers.distinct),
    "str.__str__": Operation(str.__str__, texts.as_text),
    "unpack": Operation(_same, containers.unpacked, _is_unpackable),
    **{name: _FUNCTIONS[each] for each, name in CALLABLE.items()},
    **{f".{name}()": Operation(_method(name), _METHOD_KERNELS.get(name)) for name in _METHODS.split()},
    **{f".{name}": Operation(operator.attrgetter(name)) for name in _ATTRIBUTES.split()},
}


def applied(name: str, arguments: Sequence[Vector], size: int, keywords: Mapping[str, Any]) -> Vector:
    function, kernel, condition, is_slow = OPERATIONS[name]
    is_constant = all(isinstance(each, Constant) for each in arguments)
    if kernel and not (is_constant or keywords) and (result := kernel(*arguments)) is not None:
        return result
    if condition and not condition(*arguments):
        raise Unsuited
    # A set tells two NaNs apart by their identity, so each row needs one of its own.
    if is_constant and (value := function(*(each.value for each in arguments), **keywords)) == value:
        return Constant(value)
    if name.endswith("()") and len(kinds := types_in(arguments[0])) == 1:
        function = getattr(kinds.pop(), name[1:-2])
    if keywords:
        function = partial(function, **keywords)
    if is_slow and all(types_in(each) == {str} for each in arguments):
        function = cache(function)
    columns = (
        repeat(each.value, size) if isinstance(each, Constant) else listed(each, size) for each in arguments
    )
    return unboxed(_results(map(function, *columns), size))


def _results(calls: Iterator[Any], size: int) -> list[Any]:
    results, failed = list[Any](), list[int]()
    while len(results) < size:
        try:
            results.extend(calls if results else islice(calls, 1))  # It keeps what comes before an error.
        except Exception:
            failed.append(len(results))
            results.append(None)
        if getsizeof(results[0]) * size > _RESULTS_BYTES_MAX:
            raise Unsuited
    if failed:
        raise UnsuitedRows(np.bincount(failed, minlength=size) > 0)
    return results
