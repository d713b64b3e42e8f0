"""From a request's text to a Statement. What would reach outside the ring's tables is refused here."""

import json
import re
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from ringmr.errors import BadInput, TooLarge
from ringmr.protocol.manifest import check_name
from ringmr.protocol.sql import Query
from ringmr_node.worker.sql.compiler.catalog import TABLE_FUNCTIONS, user_errors
from ringmr_node.worker.sql.compiler.dialect import DIALECT, refusal
from ringmr_node.worker.sql.compiler.parameters import filled
from ringmr_node.worker.sql.orders import Statement
from ringmr_node.worker.sql.session import for_planning

QUERY_LENGTH_MAX = 4 << 20  # With its parameters. A longer one is refused.
_STATEMENTS = "SELECT, CREATE TABLE AS, DESCRIBE, EXPLAIN and SHOW TABLES"
_QUERY_STARTS = ("SELECT", "WITH", "FROM", "VALUES", "(", "TABLE", "UNPIVOT")
# These read or change the state of whichever worker runs them, or bind a query that is given as text.
_BARRED = {
    *("current_setting", "getenv", "getvariable", "write_log", "nextval", "currval", "setval", "setseed"),
    *("current_query", "current_query_id", "current_connection_id", "current_transaction_id", "txid_current"),
    *("json_serialize_plan", "stats", "vector_type", "pg_get_viewdef", "get_block_size"),
}


def parse(query: Query) -> Statement:
    with user_errors():
        text = filled(query.query, _tokens(query.query), query.params)
        tokens = _tokens(text)
        while tokens and tokens[-1].token_type == TokenType.SEMICOLON:
            text = text[: tokens.pop().start]
        if any(token.token_type == TokenType.SEMICOLON for token in tokens):
            raise BadInput("send one statement at a time")
        return _statement(text, tokens)


def _tokens(text: str) -> list[Token]:
    if len(text) > QUERY_LENGTH_MAX:
        raise TooLarge(f"the query and its parameters exceed {QUERY_LENGTH_MAX:,} characters")
    if "\0" in text:
        raise BadInput("the query has a NUL character")
    try:
        return DIALECT.tokenize(text)
    except SqlglotError as error:
        for_planning().extract_statements(text)  # Its message is the clearer.
        raise BadInput(str(error)) from None


def _statement(text: str, tokens: list[Token]) -> Statement:
    words = [text[token.start : token.end + 1].upper() for token in tokens[:9]]

    def after(count: int) -> str:
        return text[tokens[count - 1].end + 1 :]

    match words:
        case []:
            raise BadInput("the query is empty")
        case ["SHOW", *_] if after(1).upper().split() == ["TABLES"] or tokens[-1].text.upper() == "TABLES":
            return Statement("tables", "", "", [])
        case ["DESCRIBE" | "DESC", first, *_]:
            return replace(_select("FROM" * (first not in _QUERY_STARTS) + after(1)), kind="describe")
        case ["EXPLAIN", *_] if re.match(r"\W*ANALY[SZ]E\b", after(1), re.IGNORECASE):
            raise BadInput("EXPLAIN ANALYZE is not supported; run the query, and see `ringmr job ID`")
        case ["EXPLAIN", *_]:
            return replace(_statement(after(1), _tokens(after(1))), kind="explain", out=None)
        case ["CREATE", "OR", "REPLACE", "TABLE", _, "AS", *_]:
            return replace(_select(after(6)), out=check_name(tokens[4].text), overwrite=True)
        case ["CREATE", "TABLE", "IF", "NOT", "EXISTS", _, "AS", *_]:
            return replace(_select(after(7)), out=check_name(tokens[5].text), if_absent=True)
        case ["CREATE", "TABLE", _, "AS", *_]:
            return replace(_select(after(4)), out=check_name(tokens[2].text))
        case ["CREATE", *_] if "TABLE" in words[:5]:
            for_planning().extract_statements(text)
            raise BadInput(
                "this form of CREATE TABLE is not supported; write CREATE TABLE name AS query, "
                "with no TEMP, schema or list of columns"
            )
        case ["PIVOT", *_]:
            raise refusal("PIVOT", "use aggregates with FILTER")
        case [first, *_] if first not in _QUERY_STARTS:
            for_planning().extract_statements(text)
            raise BadInput(f"{' '.join(words[:2]):.40} is not supported; the statements are {_STATEMENTS}")
    return _select(text)


def _select(text: str) -> Statement:
    connection = for_planning()
    connection.extract_statements(text)
    ((serialized,),) = connection.execute("SELECT json_serialize_sql(?)", [text]).fetchall()
    tree = json.loads(serialized)
    if tree["error"] or len(tree["statements"]) != 1:
        raise BadInput(f"this is not one plain query (it may have a PIVOT); the statements are {_STATEMENTS}")
    tables = {name.lower(): name for name in _tables(tree, frozenset())}
    ((canonical,),) = connection.execute("SELECT json_deserialize_sql(?)", [serialized]).fetchall()
    return Statement("select", text, canonical, list(tables.values()))


def _tables(node: Any, defined: frozenset[str]) -> Iterator[str]:
    """The names that no CTE defines, in DuckDB's own parse of the query."""
    if isinstance(node, dict):
        _check(node)
        if node.get("type") == "RECURSIVE_CTE_NODE":
            defined |= {node["cte_name"].lower()}
        for entry in node.get("cte_map", {}).get("map", []):
            yield from _tables(entry["value"], defined)
            defined |= {entry["key"].lower()}
        if node.get("type") == "BASE_TABLE" and node["table_name"].lower() not in defined:
            yield node["table_name"]
        node = [value for key, value in node.items() if key != "cte_map"]
    for each in node if isinstance(node, list) else ():
        if isinstance(each, dict | list):
            yield from _tables(each, defined)


def _check(node: dict[str, Any]) -> None:
    match node:
        case {"type": "TABLE_FUNCTION", "function": call} if (
            call["function_name"].lower() not in TABLE_FUNCTIONS
        ):
            raise BadInput(
                f"the table function {call['function_name']} is not allowed: a query reads only datasets, "
                "buckets and results; store files with `ringmr put`"
            )
        case {"function_name": str(name)} if name.lower() in _BARRED:
            raise BadInput(f"the function {name} is not allowed: it concerns one node's DuckDB")
        case {"type": "BASE_TABLE", "schema_name": schema, "table_name": name} if schema:
            raise BadInput(f'there are no schemas; for a table of that name, write "{schema}.{name}"')
        case {"type": "SHOW_REF"}:
            raise refusal("DESCRIBE, SHOW or SUMMARIZE inside a query")
