"""A table's columns as plain data, which a node can keep and merge with no table library.

A schema maps each column's name to its type, in order. A type is one of:

    "int64", "double", "string", "bool", "date32[day]", "timestamp[us, tz=UTC]", "decimal128(15, 2)", ...
                     a scalar, as Arrow prints it
    "null"           no value has been seen
    "json"           values of several kinds; a table holds each as JSON text
    [T]              a list
    [K, V]           a map
    {name: T, ...}   a struct

On the way to a table that is written out, a column's type may also be one that `exact_type` makes. It says
how Arrow lays the values out, as a dictionary or a tensor for example.

`tables.arrow_schema` gives the same in Arrow's terms.
"""

import re
from typing import Any

import msgspec
from xxhash import xxh3_64_hexdigest

Type = Any
Schema = dict[str, Type]
DECLARED = b"ringmr.sql"  # In the metadata of a query's column: its type in SQL.
_REQUIRED, _OPTIONAL = "!", "?"  # The first letter of an exact type.


def schema_id(schema: Schema) -> str:
    return xxh3_64_hexdigest(msgspec.msgpack.encode(schema))


def exact_type(plain: Type, field: str, is_required: bool) -> str:
    """`field` is Arrow's own description, with no spaces."""
    return f"{_REQUIRED if is_required else _OPTIONAL}{field} {msgspec.json.encode(plain).decode()}"


def field_in(kind: Type) -> str | None:
    is_exact = isinstance(kind, str) and kind.startswith((_REQUIRED, _OPTIONAL))
    return kind[1:].partition(" ")[0] if is_exact else None


def plain(kind: Type) -> Type:
    return msgspec.json.decode(kind.partition(" ")[2]) if field_in(kind) else kind


def merged(first: Schema, second: Schema) -> Schema:
    """The columns of both, each with a type that holds the values of both."""
    if not (first and second):
        return first | second
    return {name: widened(first.get(name, "null"), second.get(name, "null")) for name in first | second}


def fits(kind: Type, present: Type) -> bool:
    """Whether a column stays what it is, but for its width, when it gets values of that type."""
    if isinstance(kind, dict) and isinstance(present, dict):
        return all(name in present and fits(each, present[name]) for name, each in kind.items())
    if isinstance(kind, list) and isinstance(present, list) and len(kind) == len(present):
        return all(map(fits, kind, present))
    if present in ("null", wider := widened(present, kind)):
        return True
    same = (
        r"u?int\d+ int64|float double|decimal\w+\(\d+(, \d+\)) decimal\w+\(\d+\1|(timestamp|duration).* \2.*"
    )
    return bool(re.fullmatch(same, f"{present} {wider}"))


def widened(first: Type, second: Type) -> Type:
    if first != second and (field_in(first) or field_in(second)):
        other = second if first == "null" else first
        if "null" in (first, second) and other.startswith(_OPTIONAL):
            return other
        first, second = plain(first), plain(second)
    if first == second or "null" in (first, second):
        return second if first == "null" else first
    if isinstance(first, dict) and isinstance(second, dict):
        return merged(first, second)
    if isinstance(first, list) and isinstance(second, list) and len(first) == len(second):
        return list(map(widened, first, second))
    both = f"{first} {second}"
    if re.fullmatch(r"(?:(?:u?int(?:8|16|32)|int64) ?){2}", both):
        return "int64"
    if re.fullmatch(r"(?:(?:u?int\d+|float|double) ?){2}", both) and re.search("float|double", both):
        return "double"
    if re.fullmatch(r"(?:(?:decimal128\(38|decimal256\(39), 0\) ?){2}", both):
        return "decimal256(39, 0)"
    if scales := re.fullmatch(r"decimal128\(\d+, (\d+)\) decimal128\(\d+, (\d+)\)", both):
        return f"decimal128(38, {max(map(int, scales.groups()))})"
    if stamps := re.fullmatch(r"(timestamp|duration)\[(\w+)(.*?)\] \1\[(\w+)\3\]", both):
        unit = max(stamps[2], stamps[4], key=["s", "ms", "us", "ns"].index)
        return f"{stamps[1]}[{unit}{stamps[3]}]"
    return "json"
