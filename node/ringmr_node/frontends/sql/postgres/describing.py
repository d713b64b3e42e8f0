"""The types of a query's parameters and columns, with no run of it. This is for a worker."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import duckdb
from msgspec.structs import replace

from ringmr.model.sql import unique_names
from ringmr_node.frontends.sql.compiler.catalog import columns_of, result_columns, user_errors
from ringmr_node.frontends.sql.compiler.compiler import compile_statement
from ringmr_node.frontends.sql.compiler.inserts import as_query
from ringmr_node.frontends.sql.compiler.pivot_values import first_missing
from ringmr_node.frontends.sql.model import Statement, Table
from ringmr_node.frontends.sql.postgres.data_types import BY_NAME, BY_OID, TEXT, Column, column_of
from ringmr_node.frontends.sql.postgres.parameters import MARK
from ringmr_node.frontends.sql.session import Connection, for_planning, no_rows, quoted, with_views
from ringmr_node.planner.sizing import Capacity

_MARKED = re.compile(rf"\('{MARK}(\d+)'\)")
_IN_ANY = re.compile(rf"\b(?:ANY|ALL|SOME)\s*\(\s*{_MARKED.pattern}\s*\)", re.IGNORECASE)
_ARITHMETIC = {"+", "-", "*", "/", "//", "%"}
_ALONE_MAX = 100  # So many parameters are tried one by one, if DuckDB cannot type them all at once.


@user_errors()
def columns_of_statement(statement: Statement, tables: dict[str, Table]) -> list[Column] | None:
    """None if they depend on the data, as those of a PIVOT may."""
    if statement.kind != "select":  # A listing, which has the same columns of text for any query.
        listing = compile_statement(replace(statement, text="SELECT 1", insert=None), {}, Capacity(1, 1))
        return list(map(Column, listing.graph.columns or []))
    if first_missing(statement.text):
        return None
    found = result_columns(statement.text, tables)
    return list(map(column_of, unique_names(each.name for each in found), (each.type for each in found)))


@user_errors()
def types_in_statement(statement: Statement, tables: dict[str, Table]) -> dict[int, int]:
    if statement.insert:
        statement, tables = as_query(statement, tables)
    views = {quoted(name): no_rows(dict(columns_of(table))) for name, table in tables.items()}
    return types_in(for_planning(), with_views(views, f"FROM ({statement.text}\n)"))


def types_in(connection: Connection, query: str, in_catalog: bool = False) -> dict[int, int]:
    """The OID that its place suggests for each marked parameter. Those with no such place are left out."""
    lists = set(map(int, _IN_ANY.findall(query)))
    query = _IN_ANY.sub(rf"('{MARK}\1')", query)  # The item that it is compared with gives the type.
    numbers = sorted(set(map(int, _MARKED.findall(query))))
    found = _bound(connection, _MARKED.sub(r"($\1)", query), in_catalog)
    for number in [each for each in numbers if each not in found][:_ALONE_MAX]:
        alone = _MARKED.sub("NULL", query.replace(f"('{MARK}{number}')", f"(${number})"))
        found |= _bound(connection, alone, in_catalog) or _by_other_operand(connection, alone, in_catalog)
        if number not in found and _takes_only_integers(connection, alone, number):
            found[number] = BY_NAME["int8"].oid
    return found | {number: BY_OID[found.get(number, TEXT.oid)].array or TEXT.array for number in lists}


def _parts(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        yield tree
    for each in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        yield from _parts(each)


def _called(connection: Connection, function: str, text: str) -> str:
    ((result,),) = connection.execute(f"SELECT {function}(?)", [text]).fetchall()
    return str(result)


def _kind(serialized: dict[str, Any]) -> str:
    if serialized["id"] in ("LIST", "ARRAY"):
        return _kind(serialized["type_info"]["child_type"]) + "[]"
    return str((serialized.get("type_info") or {}).get("alias") or serialized["id"])


def _bound(connection: Connection, query: str, in_catalog: bool) -> dict[int, int]:
    plan = json.loads(_called(connection, "json_serialize_plan", query))
    return {
        int(part["identifier"]): column_of("", _kind(part["return_type"]), in_catalog).oid
        for part in _parts(plan)
        if "identifier" in part and part["return_type"]["id"] not in ("NULL", "UNKNOWN", "INVALID")
    }


def _takes_only_integers(connection: Connection, query: str, number: int) -> bool:
    def takes(kind: str) -> bool:
        filled = query.replace(f"(${number})", f"CAST(1 AS {kind})")
        return not json.loads(_called(connection, "json_serialize_plan", filled))["error"]

    return not takes("VARCHAR") and takes("BIGINT")


def _by_other_operand(connection: Connection, query: str, in_catalog: bool) -> dict[int, int]:
    """DuckDB leaves `x + $1` open, where PostgreSQL takes the type of x. It does type `coalesce(x, $1)`."""
    syntax = json.loads(_called(connection, "json_serialize_sql", query))
    for part in _parts(syntax):
        operands = (
            [each.get("expression", each) for each in part.get("arguments") or part.get("children") or ()]
            if part.get("function_name") in _ARITHMETIC
            else []
        )
        if any(each.get("class") == "PARAMETER" for each in operands):
            part.clear()
            part |= {"class": "OPERATOR", "type": "OPERATOR_COALESCE", "alias": "", "children": operands}
    with suppress(duckdb.Error):
        found = _bound(
            connection, _called(connection, "json_deserialize_sql", json.dumps(syntax)), in_catalog
        )
        steps = {BY_NAME["date"].oid: "int4"} | {
            BY_NAME[name].oid: "interval" for name in ("timestamp", "timestamptz", "time")
        }
        return {number: BY_NAME[steps[oid]].oid if oid in steps else oid for number, oid in found.items()}
    return {}
