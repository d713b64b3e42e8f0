"""How rows leave DuckDB as Arrow and come back with their types, in a shuffle or in a result.

A type that Arrow lacks, or that DuckDB does not give back as it was, travels as a stand-in.
"""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from duckdb.sqltypes import DuckDBPyType

from ringmr.errors import BadInput
from ringmr.model.sql import Form
from ringmr_node.frontends.sql.compiler.parameters import literal
from ringmr_node.frontends.sql.hashing import COMPARATORS
from ringmr_node.frontends.sql.session import for_planning

# In a type as DuckDB prints it, a field's name is quoted or has a space after it.
_PARTS = re.compile(
    r"""(?:"[^"]*")+ ?|\b(?:ENUM|GEOMETRY)\((?:'[^']*'|, )*\)|\b(?:UNION|TUPLE|STRUCT)\("""
    r"|\bTIME WITH TIME ZONE|\b\w+\b(?! )"
)
_IN_SHUFFLES = {"INTERVAL": "VARCHAR"}  # Arrow's intervals hold the hours of only 292 years.
_IN_RESULTS = dict.fromkeys(
    ("UHUGEINT", "BIT", "BIGNUM", "TIME WITH TIME ZONE", "UUID", "JSON", "ENUM"), "VARCHAR"
) | {"VARIANT": "JSON", '"NULL"': "INTEGER"}
_CHANGED_BY_ARROW = {"ENUM", "JSON", "TUPLE", *_IN_SHUFFLES}
_REFUSED = ("TYPE", "AGGREGATE_STATE")
_FORMS = {kind: kind for kind in ("hugeint", "uhugeint", "uuid", "variant", "geometry")}
_FORMS |= {"time with time zone": "timetz", "tuple": "tuple", "array": "tuple"}
_ARROW_HOURS_MAX = (1 << 63) // (3600 * 10**9)


class ResultColumn(NamedTuple):
    sql: str
    declared: str | None  # Its type, if a later query could not tell that from Arrow's.


def _name(part: str) -> str:
    return part if part.startswith('"') else part.partition("(")[0]


def _names(kind: str) -> set[str]:
    return set(map(_name, _PARTS.findall(kind)))


def _replaced(kind: str, stand_ins: Mapping[str, str]) -> str:
    return _PARTS.sub(lambda part: stand_ins.get(_name(part[0]), part[0]), kind)


def _cast(sql: str, kind: str) -> str:
    return f"CAST({sql} AS {kind})"


def _parts(kind: DuckDBPyType) -> list[tuple[str, DuckDBPyType]]:
    if kind.id not in ("list", "array", "map", "struct", "tuple", "union"):
        return []
    return [(name, each) for name, each in kind.children if isinstance(each, DuckDBPyType)]


def _walk(kind: DuckDBPyType) -> Iterator[str]:
    yield kind.id
    for _, each in _parts(kind):
        yield from _walk(each)


def _form(kind: DuckDBPyType) -> Form:
    parts = [_form(each) for _, each in _parts(kind)]
    return Form(_FORMS.get(kind.id, ""), parts if any(each != Form() for each in parts) else [])


@lru_cache(256)
def form_of(kind: str) -> Form:
    return _form(for_planning().sqltype(kind))


@lru_cache(256)
def ids_in(kind: str) -> frozenset[str]:
    """Of the type and of all its parts, such as "list" and "varchar"."""
    return frozenset(_walk(for_planning().sqltype(kind)))


def _unfit(kind: str, refused: tuple[str, ...]) -> str | None:
    parts = _PARTS.findall(kind)
    return (
        "empty row()"
        if "TUPLE" in parts
        else next((each for each in map(_name, parts) if each in refused), None)
    )


def check_sent(kind: str) -> None:
    if unfit := _unfit(kind, _REFUSED):
        raise BadInput(f"one task cannot send another the {unfit} in this query; cast it to VARCHAR")


def sent(id: str, kind: str) -> str:
    """The column as a shuffle carries it."""
    check_sent(kind)
    sql, stand_in = id, _replaced(kind, _IN_SHUFFLES)
    if "UNION" in _names(kind):
        sql = _mapped(sql, for_planning().sqltype(kind), ["union"], _without_null_member)
    return id if (sql, stand_in) == (id, kind) else f"{_cast(sql, stand_in)} AS {id}"


def received(id: str, kind: str, is_stored: bool) -> str:
    """The column with its own type again. With `is_stored`, it is a declared column of a result."""
    if not is_stored and _CHANGED_BY_ARROW.isdisjoint(_names(kind)):
        return id
    as_json = _replaced(kind, {"VARIANT": "JSON"})
    return f"{_cast(_cast(id, as_json) if is_stored and as_json != kind else id, kind)} AS {id}"


def stored(id: str, name: str, kind: str) -> ResultColumn:
    if unfit := _unfit(kind, ("UNION", *_REFUSED)):  # Neither Parquet nor a DataFrame has unions.
        raise BadInput(f"a result cannot hold the {unfit} in the column {name}; cast it to VARCHAR")
    sql, names = _cast(id, kind), _names(kind)
    if "VARIANT" in names:
        as_json = _cast(sql, _replaced(kind, {"VARIANT": "JSON"}))
        message = literal(
            f"a result holds the VARIANT in the column {name} as JSON, which would change one of its values; "
            "cast it to the value's own type, or to JSON"
        )
        changes = f"{_cast(as_json, kind)} IS DISTINCT FROM {sql}"
        sql = f"CASE WHEN {changes} THEN error({message}) ELSE {as_json} END"
    stand_in = kind if kind == '"NULL"' else _replaced(kind, _IN_RESULTS)
    if stand_in != kind:
        sql = _cast(sql, stand_in)
    if "INTERVAL" in names:
        sql = _cast(
            _mapped(sql, for_planning().sqltype(stand_in), ["interval"], _with_hours_as_days), stand_in
        )
    is_inferable = stand_in == kind and "STRUCT" not in _PARTS.findall(kind) and form_of(kind) == Form()
    return ResultColumn(sql, None if is_inferable else kind)


def _with_hours_as_days(sql: str, kind: DuckDBPyType) -> str:
    """An equal interval, with no more hours than Arrow holds."""
    days = f"hour({sql}) // 24"
    carried = f"{sql} - to_hours({days} * 24) + to_days({days})"
    return f"CASE WHEN abs(hour({sql})) < {_ARROW_HOURS_MAX} THEN {sql} ELSE {carried} END"


def _without_null_member(sql: str, kind: DuckDBPyType) -> str:
    """Arrow cannot tell a union whose member is NULL from one that is NULL itself."""
    members = (
        _mapped(f"union_extract({sql}, {literal(name)})", each, ["union"], _without_null_member)
        for name, each in _parts(kind)[1:]
    )
    is_lost = " AND ".join([f"{sql} IS NOT NULL", *(f"{each} IS NULL" for each in members)])
    message = literal("one task cannot send another a UNION whose member is NULL; cast it to VARCHAR")
    return f"CASE WHEN {is_lost} THEN error({message}) ELSE {sql} END"


def comparable(sql: str, kind: str) -> str | None:
    """A value whose sort key is in the order in which ORDER BY puts the given one, if there is such."""
    ids = ids_in(kind)
    if ids.isdisjoint(COMPARATORS):
        return sql
    if "union" in ids:
        return None
    return _mapped(
        sql, for_planning().sqltype(kind), COMPARATORS, lambda of, each: f"{COMPARATORS[each.id]}({of})"
    )


def _mapped(
    sql: str, kind: DuckDBPyType, ids: Collection[str], convert: Callable[[str, DuckDBPyType], str]
) -> str:
    """With `convert` applied to the parts of these types. Structs become tuples, and arrays lists."""
    if kind.id in ids:
        return convert(sql, kind)
    if not any(each in ids for each in _walk(kind)):
        return sql
    parts, item = [each for _, each in _parts(kind)], "__item"

    def row(of: str) -> str:
        fields = (
            _mapped(f"struct_extract_at({of}, {at})", each, ids, convert) for at, each in enumerate(parts, 1)
        )
        return f"row({', '.join(fields)})"

    if kind.id == "map":
        return f"map_from_entries(list_transform(map_entries({sql}), lambda {item}: {row(item)}))"
    if kind.id in ("list", "array"):
        return f"list_transform({sql}, lambda {item}: {_mapped(item, parts[0], ids, convert)})"
    return f"CASE WHEN {sql} IS NOT NULL THEN {row(sql)} END"
