"""From a request's text to a Statement. What would reach outside the ring's tables is refused here."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from ringmr.errors import BadInput, TooLarge
from ringmr.model.manifest import check_name
from ringmr.model.sql import Query
from ringmr_node.frontends.sql.compiler.catalog import TABLE_FUNCTIONS, user_errors
from ringmr_node.frontends.sql.compiler.dialect import (
    QUERY_STARTS,
    Token,
    folded,
    refusal,
    split_at_commas,
    syntax_of,
    tokens_of,
    unbracketed,
)
from ringmr_node.frontends.sql.compiler.grammar import parts_of
from ringmr_node.frontends.sql.compiler.parameters import filled
from ringmr_node.frontends.sql.compiler.pivot_values import marked
from ringmr_node.frontends.sql.model import Insert, Statement
from ringmr_node.frontends.sql.session import for_planning, no_rows, quoted

QUERY_LENGTH_MAX = 4 << 20  # With its parameters. A longer one is refused.
_STATEMENTS = "SELECT, PIVOT, UNPIVOT, CREATE TABLE, INSERT, DESCRIBE, SUMMARIZE, EXPLAIN and SHOW TABLES"
# These read or change the state of whichever worker runs them, or bind a query that is given as text.
_BARRED = {
    *("current_setting", "getenv", "getvariable", "write_log", "nextval", "currval", "setval", "setseed"),
    *("current_query", "current_query_id", "current_connection_id", "current_transaction_id", "txid_current"),
    *(
        "json_serialize_plan",
        "stats",
        "vector_type",
        "pg_get_viewdef",
        "get_block_size",
        "pg_get_constraintdef",
    ),
}


def parse(query: Query) -> Statement:
    with user_errors():
        given = query.query.encode()
        tokens = _tokens(given)
        text = filled(given, tokens, query.params)
        if query.params:
            _check_keys(given, tokens)
            tokens = _tokens(text)
        while tokens and tokens[-1].text == ";":
            text = text[: tokens.pop().start]
        if any(token.text == ";" for token in tokens):
            raise BadInput("send one statement at a time")
        return _statement(text, tokens)


def _tokens(text: bytes) -> list[Token]:
    if len(text) > QUERY_LENGTH_MAX:
        raise TooLarge(f"the query and its parameters exceed {QUERY_LENGTH_MAX:,} bytes")
    if b"\0" in text:
        raise BadInput("the query has a NUL character")
    return tokens_of(text)


def _check_keys(text: bytes, tokens: list[Token]) -> None:
    """A number that is filled in as a whole key would be taken for an item's position."""
    start = next((token.start for token in tokens if token.text.upper() in QUERY_STARTS[:5]), 0)
    for kind, part in parts_of(syntax_of(text[start:].decode()) or {}):
        keys = [*part.get("group_expressions", ()), *part.get("distinct_on_targets", ())]
        for modifier in part["modifiers"] if kind.endswith("_NODE") else ():
            keys += [each["expression"] for each in modifier.get("orders", ())]
        if any(key["class"] == "PARAMETER" for key in keys):
            raise BadInput("a parameter cannot be a whole key of ORDER BY, GROUP BY or DISTINCT ON")


def _statement(text: bytes, tokens: list[Token]) -> Statement:
    words = [token.text.upper() for token in tokens[:9]]

    def after(count: int) -> str:
        return text[tokens[count - 1].end :].decode()

    def name(at: int) -> str:
        return check_name(_unquoted(tokens[at].text))

    match words:
        case []:
            raise BadInput("the query is empty")
        case ["SHOW", "TABLES"]:
            return Statement("tables", "", [])
        case ["DESCRIBE" | "DESC", first, *_]:
            for_planning().extract_statements(text.decode())
            query = after(1) if first in QUERY_STARTS else f"FROM {after(1)}"
            return replace(_select(query), kind="describe")
        case ["EXPLAIN", "ANALYZE" | "ANALYSE", *_] | ["EXPLAIN", "(", "ANALYZE" | "ANALYSE", *_]:
            raise BadInput("EXPLAIN ANALYZE is not supported; run the query, and see `ringmr job ID`")
        case ["EXPLAIN", "(", option, *_] if option not in QUERY_STARTS:
            raise BadInput(f"EXPLAIN ({option:.40}) is not supported; write EXPLAIN query")
        case ["EXPLAIN", first, *_] if first not in ("EXPLAIN", "SHOW", "DESCRIBE", "DESC"):
            rest = after(1).encode()
            return replace(_statement(rest, _tokens(rest)), kind="explain", out=None)
        case ["CREATE", "OR", "REPLACE", "TABLE", _, "AS" | "(", *_]:
            return replace(_created(text, tokens[5:]), out=name(4), overwrite=True)
        case ["CREATE", "TABLE", "IF", "NOT", "EXISTS", _, "AS" | "(", *_]:
            return replace(_created(text, tokens[6:]), out=name(5), if_absent=True)
        case ["CREATE", "TABLE", _, "AS" | "(", *_]:
            return replace(_created(text, tokens[3:]), out=name(2))
        case ["CREATE", *_] if "TABLE" in words[:5]:
            for_planning().extract_statements(text.decode())
            raise _unsupported_table()
        case ["INSERT", *_]:
            return _insert(text, tokens)
        case ["WITH", *_] if at := _outside_brackets(tokens, ["INSERT", "INTO"]):
            return _insert(text, tokens[at:], text[: tokens[at].start].decode())
        case [first, *_] if first not in QUERY_STARTS:
            for_planning().extract_statements(text.decode())
            raise BadInput(f"{' '.join(words[:2]):.40} is not supported; the statements are {_STATEMENTS}")
    return _select(text.decode())


def _unsupported_table() -> BadInput:
    return BadInput(
        "this form of CREATE TABLE is not supported; write CREATE TABLE name AS query, or list columns and "
        "their types, with no TEMP, schema, constraint, default or collation"
    )


def _created(text: bytes, tokens: list[Token]) -> Statement:
    """`tokens` are those after the table's name."""
    if tokens[0].word == "AS":
        return _select(text[tokens[0].end :].decode())
    for_planning().extract_statements(text.decode())
    end = [at for at, _ in unbracketed(tokens)][1]
    columns, rest = split_at_commas(tokens[1:end]), tokens[end + 1 :]
    if rest and rest[0].word == "AS":
        names = ", ".join(quoted(_unquoted(each[0].text)) for each in columns)
        return _select(f"SELECT * FROM ({text[rest[0].end :].decode()}\n) AS __created({names})")
    types = {_unquoted(name.text): text[name.end : kind[-1].end].decode() for name, *kind in columns}
    if rest or not syntax_of(no_rows(types)):  # A constraint is no part of a type.
        raise _unsupported_table()
    return _select(no_rows(types))


def _unquoted(word: str) -> str:
    return word[1:-1].replace(word[0] * 2, word[0]) if word[0] in "\"'" else word


def _outside_brackets(tokens: list[Token], words: list[str]) -> int | None:
    """Where these words follow one another."""
    found = (
        at for at, _ in unbracketed(tokens) if [each.word for each in tokens[at : at + len(words)]] == words
    )
    return next(found, None)


def rows_of(tokens: list[Token]) -> Iterator[list[tuple[int, int]]]:
    """Where each value of a bare `VALUES (...), (...)` begins and ends. Nothing, for any other query."""
    rows: list[list[tuple[int, int]]] = []
    depth, start, previous = 0, 0, Token("", 0, 0)
    for token in tokens[1:] if tokens and tokens[0].text.upper() == "VALUES" else ():
        if not depth and token.text not in ("(", ","):
            return
        if not depth and token.text == "(":
            rows.append([])
            start = token.end
        elif depth == 1 and token.text in (",", ")"):
            if previous.text != ",":  # DuckDB allows a comma at the end.
                rows[-1].append((start, previous.end))
            start = token.end
        depth += (token.text in ("(", "[", "{")) - (token.text in (")", "]", "}"))
        previous = token
    yield from rows


def _insert(text: bytes, tokens: list[Token], ctes: str = "") -> Statement:
    for_planning().extract_statements(text.decode())
    words = [token.text.upper() for token in tokens]
    if words[1] != "INTO" or _outside_brackets(tokens, ["ON", "CONFLICT"]):
        raise BadInput("INSERT OR ... and ON CONFLICT are not supported, since a dataset has no keys")
    if _outside_brackets(tokens, ["RETURNING"]):
        raise BadInput("RETURNING is not supported; the statement's job has the inserted rows as its result")
    if words[3] == ".":
        raise BadInput("the only schema is main; write a table's name that has a dot in double quotes")
    at, columns = 5 if words[3] == "AS" else 3, list[str]()
    by_name = words[at : at + 2] == ["BY", "NAME"]
    at += 2 * (words[at] == "BY")
    if words[at] == "(" and words[at + 1] not in QUERY_STARTS:
        end = words.index(")", at)
        at, columns = end + 1, [_unquoted(token.text) for token in tokens[at + 1 : end : 2]]
    if words[at] == "DEFAULT":
        raise BadInput("DEFAULT VALUES is not supported, since a dataset's columns have no defaults")
    if by_name and (columns or words[at] == "VALUES"):
        raise BadInput("INSERT BY NAME takes a SELECT, and no list of columns")
    query = text[tokens[at].start :]
    for start, end in reversed([value for row in rows_of(tokens[at:]) for value in row]):
        if text[start:end].strip().upper() == b"DEFAULT":
            query = query[: start - tokens[at].start] + b"NULL" + query[end - tokens[at].start :]
    statement = _select(f"{ctes}\nSELECT * FROM ({query.decode()}\n)" if ctes else query.decode())
    name = check_name(_unquoted(tokens[2].text))
    read = next((each for each in statement.tables if folded(each) == folded(name)), None)
    insert = Insert(read or name, read is not None, columns, by_name)
    return replace(
        statement, tables=statement.tables if read else [*statement.tables, name], out=name, insert=insert
    )


def _select(text: str) -> Statement:
    if not (syntax := syntax_of(text)):
        for_planning().extract_statements(text)  # Its error shows where the query is malformed.
        if not (syntax := syntax_of(text := marked(text))):
            raise BadInput(f"this is not a single query; the statements are {_STATEMENTS}")
    tables = {folded(name): name for name in _tables(syntax, frozenset())}
    return Statement("select", text, list(tables.values()))


def _tables(node: Any, defined: frozenset[str]) -> Iterator[str]:
    """The names that no CTE defines, in DuckDB's own parse of the query."""
    if isinstance(node, dict):
        _check(node)
        for entry in node.get("cte_map", {}).get("map", []):
            yield from _tables(entry["value"], defined)
            defined |= {folded(entry["key"])}
        if node.get("type") == "BASE_TABLE" and (
            node["schema_name"] or folded(node["table_name"]) not in defined
        ):
            yield node["table_name"]
        if node.get("type") == "RECURSIVE_CTE_NODE":  # Only its further steps can name it.
            yield from _tables(node["right"], defined | {folded(node["cte_name"])})
            node = node | {"right": None}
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
        case {"type": "BASE_TABLE", "schema_name": schema, "table_name": name} if folded(schema) not in (
            "",
            "main",
        ):
            raise BadInput(f'there are no schemas; for a table of that name, write "{schema}.{name}"')
        case {"type": "SHOW_REF"} if not node.get("query"):
            raise refusal("SHOW inside a query")
