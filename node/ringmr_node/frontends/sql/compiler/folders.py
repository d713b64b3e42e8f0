"""Which partition folders a query cannot need, found from its text before the other columns are known."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache

import duckdb
import msgspec

from ringmr.data.formats.partitions import folder_fields
from ringmr.model.schema import Schema
from ringmr_node.frontends.sql.compiler.catalog import columns_of, functions
from ringmr_node.frontends.sql.compiler.dialect import Syntax, folded, printed, syntax_of
from ringmr_node.frontends.sql.model import Table
from ringmr_node.frontends.sql.session import for_planning, quoted

# Their values are settled only when the query is compiled.
_CLOCKS = {"now", "today", "age", "ago", "transaction_timestamp", "get_current_timestamp", "get_current_time"}
_ROW_BY_ROW = {"COLUMN_REF", "CONSTANT", "FUNCTION", "COMPARISON", "CONJUNCTION", "OPERATOR", "BETWEEN"}
_ROW_BY_ROW |= {"CAST", "CASE", "TYPE"}

# The text of each column that a file's folders give. None if they lack one, which its rows may then have.
Row = tuple[str | None, ...] | None
Values = list[Row]


def folder_values(paths: Iterable[str], names: list[str]) -> Values:
    @cache
    def of(folder: str) -> Row:
        found = folder_fields(folder)
        return tuple(map(found.get, names)) if found.keys() >= set(names) else None

    return [of(path[: path.rfind("/") + 1]) for path in paths]


def passing(conditions: list[str], columns: dict[str, str], values: Values, alias: str = "t") -> set[int]:
    """The places of the rows that may meet all the conditions. `columns` has DuckDB's types."""
    items = [
        f"CAST(__row[{at}] AS {kind}) AS {quoted(name)}" for at, (name, kind) in enumerate(columns.items(), 1)
    ]
    rows = f"SELECT {', '.join(items)} FROM (SELECT unnest(from_json(?, '[[\"VARCHAR\"]]')) AS __row)"
    distinct = [row for row in dict.fromkeys(values) if row is not None]
    for condition in conditions:
        with suppress(duckdb.Error):  # The tasks will meet the same error, if any row does.
            sql = f"SELECT CAST(({condition}) AS BOOLEAN) IS true FROM ({rows}) AS {quoted(alias)}"
            verdicts = for_planning().execute(sql, [msgspec.json.encode(distinct).decode()]).fetchall()
            distinct = [row for row, (is_met,) in zip(distinct, verdicts, strict=True) if is_met]
    kept = {None, *distinct}
    return {at for at, row in enumerate(values) if row in kept}


def needed_files(query: str, table: str, schema: Schema, paths: list[str]) -> list[int]:
    """The places of the paths. `schema` has the columns that the folders give."""
    parts = list(_walk(syntax_of(query)))
    ctes = [each["key"] for part in parts for each in part.get("cte_map", {}).get("map", ())]
    uses = [
        part
        for part in parts
        if part.get("type") == "BASE_TABLE" and folded(part["table_name"]) == folded(table)
    ]
    filters = {
        id(source): part["where_clause"]
        for part in parts
        if part.get("type") == "SELECT_NODE" and part["where_clause"] and not part["sample"]
        for source in _preserved(part["from_table"])
    }
    is_filtered = all(id(use) in filters and not use["column_name_alias"] for use in uses)
    has_star = any(part.get("class") == "STAR" for part in parts)  # Any file may add a column to it.
    if has_star or not is_filtered or folded(table) in map(folded, ctes):
        return list(range(len(paths)))
    columns, values, needed = dict(columns_of(Table(schema))), folder_values(paths, list(schema)), set[int]()
    for use in uses:
        alias = use["alias"] or table
        usable = (each for each in _conjuncts(filters[id(use)]) if _is_decided(each, alias, columns))
        needed |= passing(list(map(printed, usable)), columns, values, alias)
    return sorted(needed)


def _walk(part: object) -> Iterator[Syntax]:
    if isinstance(part, dict):
        yield part
    for each in part.values() if isinstance(part, dict) else part if isinstance(part, list) else ():
        yield from _walk(each)


def _preserved(source: Syntax) -> Iterator[Syntax]:
    """The tables of a FROM clause for which a filter after the joins may just as well come before them."""
    if source["sample"]:
        return
    if source["type"] != "JOIN":
        yield source
    elif source["ref_type"] in ("REGULAR", "CROSS") and not (source["using_columns"] or source["alias"]):
        if source["join_type"] in ("INNER", "LEFT", "SEMI", "ANTI"):
            yield from _preserved(source["left"])
        if source["join_type"] in ("INNER", "RIGHT"):
            yield from _preserved(source["right"])


def _conjuncts(condition: Syntax) -> list[Syntax]:
    if condition["type"] != "CONJUNCTION_AND":
        return [condition]
    return [each for child in condition["children"] for each in _conjuncts(child)]


def _is_decided(condition: Syntax, alias: str, columns: dict[str, str]) -> bool:
    """Whether these columns alone decide it."""
    known = [path for name in map(folded, columns) for path in ([name], [folded(alias), name])]
    for part in _walk(condition):
        name = part.get("function_name", "").lower()
        if name in _CLOCKS or name in functions().volatile or name.startswith("current_"):
            return False
        if part.get("class", "CONSTANT") not in _ROW_BY_ROW:
            return False
        if part.get("class") == "COLUMN_REF" and list(map(folded, part["column_names"])) not in known:
            return False
    return True
