"""The functions of Erlang's module riak_kv_mapreduce, on JSON."""

from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import Any

from ringmr.data.documents.extended_json import decoded, key_text
from ringmr.data.encoding.text import finite_json, to_json
from ringmr.errors import BadInput
from ringmr_node.frontends.scripts.collation import Order, encode
from ringmr_node.frontends.scripts.script import Threw, printable

ERLANG = Order(b"\4", b"\3", b"\5", b"\2", b"\10", b"\7", b"\6")


def _found(values: list[Any]) -> list[Any]:
    return [value for value in values if not (isinstance(value, dict) and "not_found" in value)]


def _number(value: Any) -> Any:
    if type(value) not in (int, float):
        raise TypeError(f"{to_json(value).decode():.100} is not a number")
    return value


def _pairs(values: list[Any]) -> Iterator[tuple[Any, Any]]:
    for value in _found(values):
        match value:
            case dict():
                yield from value.items()
            case [str() | int() | float() as name, amount]:
                yield name, amount
            case list():
                yield from _pairs(value)
            case _:
                raise TypeError(f"{to_json(value).decode():.100} is not a pair or an object")


def _plist_sum(values: list[Any]) -> list[Any]:
    totals: dict[Any, Any] = {}
    for name, amount in _pairs(values):
        totals[name] = totals.get(name, 0) + _number(amount)
    return list(totals.items())


def _count(values: list[Any]) -> list[int]:
    for value in values:
        if type(value) is int and value != 1:
            raise TypeError(
                f"Riak would add the integer {value} to the count; "
                "to add, use reduce_sum, and to count, have the phase before give 1"
            )
    return [len(values)]


def _identity(value: Any) -> list[Any]:
    match value:
        case [_, _] | [_, _, _]:
            return list(value)
    raise TypeError(f"{to_json(value).decode():.100} is not a bucket and a key")


_FUNCTIONS: dict[str, Callable[[Any], list[Any]]] = {
    "map_identity": lambda stored: [stored],
    "map_object_value": lambda stored: [stored["values"][0]["data"]],
    "reduce_identity": lambda values: list(map(_identity, values)),
    "reduce_set_union": lambda values: list(dict(zip(map(key_text, values), values, strict=True)).values()),
    "reduce_sort": lambda values: sorted(values, key=KEYS["reduce_sort"]),
    "reduce_sum": lambda values: [sum(map(_number, _found(values)))],
    "reduce_count_inputs": _count,
    "reduce_string_to_integer": lambda values: [
        each if type(each) is int else int(each, 10) for each in _found(values)
    ],
    "reduce_plist_sum": _plist_sum,
}


# For the reduces that several tasks can share: a value's key in the exchange.
KEYS: dict[str, Callable[[Any], Any]] = {
    "reduce_set_union": lambda value: key_text(value).decode(),
    "reduce_plist_sum": itemgetter(0),
    "reduce_sort": lambda value: encode(value, ERLANG),
}


def named(kind: str, name: str) -> Callable[[Any], list[Any]]:
    if name not in _FUNCTIONS or not name.startswith(kind):
        known = ", ".join(each for each in _FUNCTIONS if each.startswith(kind))
        raise BadInput(f"riak_kv_mapreduce has no {kind} function {name!r:.80}; it has {known}")
    return _FUNCTIONS[name]


def results(kind: str, name: str, arguments: list[Any]) -> list[bytes]:
    """As a script's, from the first argument of each call."""
    function, found = named(kind, name), list[bytes]()
    try:
        for argument in arguments:
            found.append(finite_json(function(argument)))
    except (TypeError, ValueError, OverflowError) as error:
        raise Threw(printable(error), len(found)) from None
    return found


def instead_of_missing(arg: bytes, keydata: bytes) -> list[bytes] | None:
    """What `map_object_value` gives for a key that does not exist, if its argument says."""
    match decoded(arg):
        case "filter_notfound":
            return []
        case "include_keydata":
            return [keydata]
        case {"sub": value}:
            return list(map(to_json, value if isinstance(value, list) else [value]))
    return None
