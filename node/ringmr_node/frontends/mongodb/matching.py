"""MongoDB's query language, and its order for `sort`, on documents that `extended_json.typed` has read."""

import math
import operator
import re
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from typing import Any

from ringmr.data.documents.extended_json import MARKS, Long, Special, Unsupported, typed
from ringmr.errors import BadInput
from ringmr_node.frontends.mongodb.ordering import NUMBERS, UNDEFINED, encode
from ringmr_node.frontends.scripts import pcre
from ringmr_node.frontends.scripts.collation import reversing

Matcher = Callable[[Any], bool]
Test = Callable[[list[Any]], bool]  # Of everything that a path reaches.

_MISSING = object()
_COMPARISONS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
_LOGICAL: dict[str, Callable[[Iterable[bool]], bool]] = {
    "$and": all,
    "$or": any,
    "$nor": lambda each: not any(each),
}
_FLAGS = {"i": re.IGNORECASE, "m": re.MULTILINE, "s": re.DOTALL, "x": re.VERBOSE, "u": re.NOFLAG}
_TYPES = {
    1: "double",
    2: "string",
    3: "object",
    4: "array",
    5: "binData",
    7: "objectId",
    8: "bool",
    9: "date",
    10: "null",
    11: "regex",
    16: "int",
    17: "timestamp",
    18: "long",
    19: "decimal",
    -1: "minKey",
    127: "maxKey",
}
_TYPE_OF = {float: 1, str: 2, dict: 3, list: 4, bool: 8, type(None): 10, Long: 18, Decimal: 19}
_NUMBER_TYPES = ("double", "int", "long", "decimal")


def _type_of(value: Any) -> str | None:
    if type(value) is Special:
        if value.kind not in _TYPES.values():
            raise Unsupported(value)
        return value.kind
    if type(value) is int:
        return "int" if -(1 << 31) <= value < 1 << 31 else "long"
    return None if value is _MISSING else _TYPES[_TYPE_OF[type(value)]]


def steps_of(path: str) -> list[str]:
    if marks := MARKS.intersection(steps := path.split(".")):
        raise BadInput(f"`{min(marks)}` in {path!r:.80} names a type and is no field; leave it out")
    return steps


def _reached(value: Any, path: list[str]) -> list[Any]:
    """A step into an array is an index, and also a step into each object in it."""
    for at, step in enumerate(path):
        if type(value) is list:
            is_index = step.isascii() and step.isdigit() and len(step) < 10
            found = _reached(value[int(step)], path[at + 1 :]) if is_index and int(step) < len(value) else []
            objects = (each for each in value if type(each) is dict and (step in each or not is_index))
            found += [leaf for each in objects for leaf in _reached(each, path[at:])]
            return [_MISSING] if is_index and not found else found
        value = value.get(step, _MISSING) if type(value) is dict else _MISSING
    return [value]


def _candidates(found: list[Any]) -> Iterator[Any]:
    for value in found:
        yield value
        if type(value) is list:
            yield from value


def _encoded(value: Any) -> bytes:
    return encode(None if value is _MISSING else value)


def _is_nan(value: Any) -> bool:
    return type(value) is float and math.isnan(value)


def _comparison(compare: Callable[[Any, Any], bool], operand: Any) -> Matcher:
    """Only values of one type compare, and NaN only with itself. MinKey and MaxKey compare with all."""
    if _is_nan(operand):
        return lambda value: _is_nan(value) and compare(0, 0)
    if type(operand) in (int, float, Long, str):
        kinds = (str,) if type(operand) is str else NUMBERS
        return lambda value: compare(value, operand) if type(value) in kinds else _passed_over(value)
    bound, is_outermost = _encoded(operand), _type_of(operand) in ("minKey", "maxKey")

    def matches(value: Any) -> bool:
        encoded = _encoded(value)
        return (is_outermost or (encoded[0] == bound[0] and not _is_nan(value))) and compare(encoded, bound)

    return matches


def _passed_over(value: Any) -> bool:
    """False, for a value of another type. One that cannot be read might have matched."""
    if type(value) is Special and value.kind == "invalid":
        raise Unsupported(value)
    return False


def _is_regex(operand: Any) -> bool:
    return type(operand) is Special and operand.kind == "regex"


def _regex(pattern: Any, options: Any = "") -> Matcher:
    if _is_regex(pattern):
        pattern, options = pattern.content[0], options or pattern.content[1]
    if type(pattern) is not str or type(options) is not str or not set(options) <= set(_FLAGS):
        raise BadInput(f"`$regex` takes text, and `$options` some of the letters {''.join(_FLAGS)}")
    try:
        search = pcre.compiled(pattern, sum(_FLAGS[letter] for letter in set(options))).search
    except (re.error, OverflowError, ValueError) as error:
        raise BadInput(f"the `$regex` {pattern!r:.80} is not valid, or not supported: {error}") from None
    itself = [pattern, "".join(sorted(options))]
    return lambda value: (
        bool(search(value)) if type(value) is str else _is_regex(value) and value.content == itself
    )


def _is_operators(condition: Any) -> bool:
    return type(condition) is dict and any(name.startswith("$") for name in condition)


def _of_value(name: str, operand: Any, siblings: dict[str, Any]) -> Matcher | None:
    """For the operators that look at one value, which may be an array's element."""
    match name, operand:
        case "$eq", _:
            return _comparison(operator.eq, operand)
        case "$gt" | "$gte" | "$lt" | "$lte", _:
            return _comparison(_COMPARISONS[name], operand)
        case "$in", list() if not any(map(_is_operators, operand)):
            wanted, patterns = set(map(_encoded, operand)), list(map(_regex, filter(_is_regex, operand)))
            if patterns:
                return lambda value: _encoded(value) in wanted or any(matches(value) for matches in patterns)
            return lambda value: _encoded(value) in wanted
        case "$regex", _:
            return _regex(operand, siblings.get("$options", ""))
        case "$mod", [int() | float() as divisor, int() | float() as rest] if 1 <= abs(divisor) < math.inf:
            size = abs(int(divisor))
            return lambda value: (
                type(value) in NUMBERS
                and abs(value) < math.inf
                and abs(int(value)) % size * (-1 if value < 0 else 1) == int(rest)
            )
        case "$type", _:
            given = operand if type(operand) is list else [operand]
            names = {_TYPES.get(each, each) if type(each) in (str, int, Long) else None for each in given}
            if names <= {"number", *_TYPES.values()}:
                names.update(_NUMBER_TYPES if "number" in names else ())
                return lambda value: _type_of(value) in names
    return None


def _element_matcher(condition: dict[str, Any]) -> Matcher:
    if _is_operators(condition) and _LOGICAL.keys().isdisjoint(condition):
        test = _test(condition, iter)
        return lambda element: test([element])
    matches = _matcher(condition)
    return lambda element: type(element) is dict and matches(element)


def _operator(
    name: str, operand: Any, siblings: dict[str, Any], values_in: Callable[[list[Any]], Iterator[Any]]
) -> Test:
    if name not in ("$regex", "$not", "$elemMatch") and _is_operators(operand):
        raise BadInput(f"`{next(iter(operand)):.40}` is not supported as a value")
    if matches := _of_value(name, operand, siblings):
        return lambda found: any(map(matches, values_in(found)))
    match name, operand:
        case ("$ne", _) | ("$nin", list()):
            opposite = _operator("$eq" if name == "$ne" else "$in", operand, siblings, values_in)
            return lambda found: not opposite(found)
        case "$not", _ if _is_operators(operand) or _is_regex(operand):
            opposite = _test(operand, values_in)
            return lambda found: not opposite(found)
        case "$exists", _:
            wanted = operand not in (False, None)
            return lambda found: any(value is not _MISSING for value in found) == wanted
        case "$size", int() | float() if type(operand) is not bool and operand >= 0 and operand % 1 == 0:
            return lambda found: any(type(value) is list and len(value) == operand for value in found)
        case "$all", list():
            tests = [_test(each, values_in) for each in operand]
            return lambda found: bool(tests) and all(test(found) for test in tests)
        case "$elemMatch", dict():
            fits = _element_matcher(operand)
            return lambda found: any(type(value) is list and any(map(fits, value)) for value in found)
        case "$options", _ if "$regex" in siblings:
            return lambda found: True
    raise BadInput(f"`{name:.40}` with {operand!r:.80} is not supported in a query")


def _test(condition: Any, values_in: Callable[[list[Any]], Iterator[Any]] = _candidates) -> Test:
    operators = (
        condition if _is_operators(condition) else {"$regex" if _is_regex(condition) else "$eq": condition}
    )
    tests = [_operator(name, operand, operators, values_in) for name, operand in operators.items()]
    return tests[0] if len(tests) == 1 else lambda found: all(test(found) for test in tests)


def _clause(name: str, condition: Any) -> Matcher:
    if name in _LOGICAL:
        if type(condition) is not list or set(map(type, condition)) != {dict}:
            raise BadInput(f"`{name}` takes a list of one or more queries")
        join, parts = _LOGICAL[name], list(map(_matcher, condition))
        return lambda document: join(part(document) for part in parts)
    if name.startswith("$"):
        raise BadInput(f"`{name:.40}` is not supported in a query")
    path, test = steps_of(name), _test(condition)
    return lambda document: test(_reached(document, path))


def _matcher(query: dict[str, Any]) -> Matcher:
    clauses = [_clause(name, condition) for name, condition in query.items() if name != "$comment"]
    return clauses[0] if len(clauses) == 1 else lambda document: all(clause(document) for clause in clauses)


def matcher(query: bytes) -> Matcher | None:
    """None for the query that every document matches."""
    try:
        return _matcher(given) if (given := typed(query)) else None
    except RecursionError:
        raise BadInput("the query is nested too deeply") from None
    except Unsupported as error:
        raise BadInput(f"in the query, {error}") from None


def rank(document: Any, sort: dict[str, int]) -> bytes:
    """An array counts as its element that comes first, and an empty one as less than null."""
    parts = []
    for name, direction in sort.items():
        found = _reached(document, name.split(".")) or [None]
        values = [_encoded(each) for value in found for each in (value if type(value) is list else [value])]
        parts.append(min(values or [UNDEFINED]) if direction > 0 else reversing(max(values or [UNDEFINED])))
    return b"".join(parts)
