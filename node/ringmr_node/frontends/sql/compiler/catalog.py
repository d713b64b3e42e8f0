"""What only DuckDB can say: whether a query is valid, its types, and what kind each function is."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any, NamedTuple

import duckdb
import msgspec
import pyarrow as pa
from duckdb.sqltypes import DuckDBPyType

from ringmr.data.formats.arrow import arrow_type
from ringmr.errors import BadInput, TooLarge
from ringmr.model.schema import Type
from ringmr.model.sql import folded
from ringmr_node.frontends.sql.model import Table
from ringmr_node.frontends.sql.session import Connection, for_planning, no_rows, quoted

_VIEWS_KEPT = 64
_JSON_COLUMNS = ["key", "value", "type", "atom", "id", "parent", "fullkey", "path"]
# The only ones allowed, with their columns.
TABLE_FUNCTIONS = {name: [name] for name in ("range", "generate_series", "unnest")} | {
    "json_each": _JSON_COLUMNS,
    "json_tree": _JSON_COLUMNS,
}


class TypedColumn(NamedTuple):
    name: str
    type: str


class Functions(NamedTuple):
    aggregates: frozenset[str]
    volatile: frozenset[str]
    expanding: frozenset[str]  # They make several rows of one.


@contextmanager
def user_errors() -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        raise BadInput(str(error)) from None
    except RecursionError:
        raise TooLarge("the query is nested too deeply") from None


@cache
def functions() -> Functions:
    listed = for_planning().sql(
        "SELECT DISTINCT lower(function_name), function_type, stability, macro_definition"
        " FROM duckdb_functions() WHERE function_type IN ('aggregate', 'macro') OR stability = 'VOLATILE'"
    )
    rows = listed.fetchall()
    calls = {
        name: set(re.findall(r'(\w+)"?\(', body.lower()))
        for name, _, _, body in rows
        if body and "SELECT" not in body
    }

    def with_macros(names: set[str]) -> frozenset[str]:
        more = {name for name, called in calls.items() if called & names} - names
        return with_macros(names | more) if more else frozenset(names)

    return Functions(
        with_macros({name for name, kind, _, _ in rows if kind == "aggregate"}),
        with_macros(
            {name for name, kind, stability, _ in rows if (kind, stability) == ("scalar", "VOLATILE")}
        ),
        with_macros({"unnest", "unlist"}),
    )


def columns_in(sql: str) -> list[TypedColumn]:
    """Binds the query without running it."""
    relation = for_planning().sql(sql)
    return list(map(TypedColumn, relation.columns, map(str, relation.types)))


def value_of(expression: str) -> Any:
    return for_planning().execute(f"SELECT {expression}").fetchall()[0][0]


@lru_cache(256)
def type_id(kind: str) -> str:
    """Such as "list" or "decimal"."""
    return str(for_planning().sqltype(kind).id)


def parts_of_type(kind: str) -> list[tuple[str, str]]:
    """The names and types of a struct's fields, or of a list's items."""
    parts = for_planning().sqltype(kind).children
    return [(name, str(each)) for name, each in parts if isinstance(each, DuckDBPyType)]


def readable(kind: Type) -> Type:
    """With JSON for each object whose keys DuckDB could not tell apart as the fields of a struct."""
    if isinstance(kind, list):
        return list(map(readable, kind))
    if not isinstance(kind, dict):
        return kind
    names = {folded(name) for name in kind if name and "\0" not in name}
    return {name: readable(each) for name, each in kind.items()} if len(names) == len(kind) > 0 else "json"


def _with_json(kind: Type) -> pa.DataType:
    if isinstance(kind, dict):
        return pa.struct({name: _with_json(each) for name, each in kind.items()})
    if isinstance(kind, list):
        return (pa.list_ if len(kind) == 1 else pa.map_)(*map(_with_json, kind))
    return pa.json_() if kind == "json" else arrow_type(kind)


def columns_of(table: Table) -> list[TypedColumn]:
    """One for each column of its schema. Names that differ only in case get a number."""
    return _columns_of(msgspec.msgpack.encode((table.schema, table.declared)))


@lru_cache(256)
def _columns_of(encoded: bytes) -> list[TypedColumn]:
    schema, declared = msgspec.msgpack.decode(encoded)
    schema |= dict.fromkeys(declared, "null")
    fields = pa.schema({name: _with_json(readable(kind)) for name, kind in schema.items()})
    relation = for_planning().from_arrow(pa.Table.from_batches([], fields))
    found = zip(relation.columns, relation.types, schema, strict=True)
    return [TypedColumn(name, declared.get(stored, str(kind))) for name, kind, stored in found]


def result_columns(query: str, tables: dict[str, Table]) -> list[TypedColumn]:
    """As DuckDB alone would answer, or its own error, which names near matches."""
    connection = for_planning()
    try:
        _define_views(connection, tables)
        return [TypedColumn(*row[:2]) for row in connection.execute(f"DESCRIBE {query}").fetchall()]
    except duckdb.Error as error:
        raise BadInput(_without_describe(str(error))) from None


@lru_cache(1)
def _views_in(connection: Connection) -> dict[bytes, tuple[str, list[TypedColumn]]]:
    """By folded name. The one that was used last is last."""
    return {}


def _define_views(connection: Connection, tables: dict[str, Table]) -> None:
    """Empty ones. They stay, since making them takes longer than checking most queries."""
    views = _views_in(connection)
    for name, table in tables.items():
        if views.pop(folded(name), None) != (view := (name, columns_of(table))):
            connection.execute(f"CREATE OR REPLACE VIEW {quoted(name)} AS {no_rows(dict(view[1]))}")
        views[folded(name)] = view
    while len(views) > max(_VIEWS_KEPT, len(tables)):
        connection.execute(f"DROP VIEW {quoted(views.pop(next(iter(views)))[0])}")


def _without_describe(message: str) -> str:
    """The message quotes the line, with a mark below it."""
    return re.sub(r"(LINE 1: )DESCRIBE (.*\n) {9}", r"\1\2", message)
