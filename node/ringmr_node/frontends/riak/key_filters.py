"""Key filters: transforms of a key, and then a predicate."""

import operator
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote_plus

from ringmr.data.documents.extended_json import decoded
from ringmr.errors import BadInput
from ringmr_node.frontends.scripts import pcre
from ringmr_node.frontends.scripts.script import library

Step = Callable[[Any], Any]

_TRANSFORMS: dict[str, Step] = {
    "int_to_string": lambda number: f"{number:d}",
    "string_to_int": lambda text: int(text, 10),
    "float_to_string": lambda number: repr(float(number)),
    "string_to_float": float,
    "to_upper": str.upper,
    "to_lower": str.lower,
    "urldecode": unquote_plus,
}
_COMPARISONS = {
    "greater_than": operator.gt,
    "less_than": operator.lt,
    "greater_than_eq": operator.ge,
    "less_than_eq": operator.le,
    "eq": operator.eq,
    "neq": operator.ne,
}


class NoSuchToken(Exception):
    """The key has too few tokens, and so does not match."""


def _token(separators: str, number: int) -> Step:
    find = re.compile(f"[^{re.escape(separators)}]+").findall

    def token(text: str) -> Any:
        if len(tokens := find(text)) < number:
            raise NoSuchToken
        return tokens[number - 1]

    return token


def _transform(given: Any) -> Step | None:
    match given:
        case [str(name)] if name in _TRANSFORMS:
            return _TRANSFORMS[name]
        case ["tokenize", str(separators), int(number)] if separators and number > 0:
            return _token(separators, number)
    return None


def _bytewise(text: str) -> str:
    """A character for each byte, since Riak matches bytes."""
    return str.encode(text, errors="surrogatepass").decode("latin-1")


def _predicate(given: Any) -> Step:
    match given:
        case [str(name), str() | int() | float() as operand] if name in _COMPARISONS:
            return lambda value: _COMPARISONS[name](value, operand)
        case ["between", low, high] | ["between", low, high, True]:
            return lambda value: low <= value <= high
        case ["between", low, high, False]:
            return lambda value: low < value < high
        case ["matches", str(pattern)]:
            search = pcre.compiled(_bytewise(pattern), re.ASCII).search
            return lambda value: search(_bytewise(value))
        case ["set_member", *members] if all(isinstance(each, str | int | float) for each in members):
            return set(members).__contains__
        case ["similar_to", str(text), int(edits)] if 0 <= edits < 1 << 31:
            distance = library("rapidfuzz.distance").Levenshtein.distance
            return lambda value: distance(value, text, score_cutoff=edits) <= edits
        case ["starts_with", str(prefix)]:
            return lambda value: str.startswith(value, prefix)
        case ["ends_with", str(suffix)]:
            return lambda value: str.endswith(value, suffix)
        case ["and" | "or" as name, *lists] if lists:
            join, chains = all if name == "and" else any, list(map(_chain, lists))
            return lambda value: join(chain(value) for chain in chains)
        case ["not", filters]:
            opposite = _chain(filters)
            return lambda value: not opposite(value)
    raise BadInput(f"{given!r:.100} is not a key filter, or its arguments are wrong")


def _chain(filters: Any) -> Step:
    if not isinstance(filters, list) or not filters or _transform(filters[-1]):
        raise BadInput(f"{filters!r:.100} is not a list of key filters that ends in a predicate")
    steps = [
        (transform, False) if (transform := _transform(each)) else (_predicate(each), True)
        for each in filters
    ]

    def passes(value: Any) -> bool:
        try:
            for step, decides in steps:
                if not decides:
                    value = step(value)
                elif not step(value):
                    return False
        except NoSuchToken:
            return False
        return True

    return passes


def key_filter(filters: bytes) -> Step | None:
    """None if there are no filters."""
    try:
        return _chain(given) if (given := decoded(filters)) else None
    except (re.error, OverflowError, RecursionError) as error:
        raise BadInput(f"the key filters are not valid: {error}") from None
