"""What drivers and tools put into a query for PostgreSQL's sake, in a form that DuckDB takes the same way."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any

from ringmr_node.frontends.sql.postgres.data_types import BY_SPELLING
from ringmr_node.frontends.sql.postgres.definitions.names import OID_TYPES, is_function, is_relation
from ringmr_node.frontends.sql.postgres.errors import PostgresError, State
from ringmr_node.frontends.sql.postgres.parameters import array_items, bytes_in
from ringmr_node.frontends.sql.postgres.statements.commands import Login, Select
from ringmr_node.frontends.sql.postgres.statements.lexer import (
    END,
    Token,
    closing,
    string,
    text_of,
    tokens_of,
)
from ringmr_node.frontends.sql.postgres.statements.settings import VERSION

PARAMETERS_MAX = 65_535  # The protocol counts them in two bytes.
SCHEMA = "public"  # Of all datasets and buckets.
_WRITING = "create", "insert", "update", "delete", "drop", "alter", "truncate"
_SECOND_WORDS = "precision", "varying"  # Of the names of types.
# Of a cast to NUMERIC. DuckDB's is (18, 3), by which `round(x::numeric, 2)` would make 0.15 of 0.1449.
_NUMERIC_SIZE = "(38, 9)"
_AHEAD = 6  # No rule looks at more tokens.


def select_of(tokens: list[Token], login: Login) -> Select:
    words = [token.word for token in tokens]
    writes = words[0] if words[0] in _WRITING else ""
    if words[0] == "with" and ("insert", "into") in pairwise(words):
        writes = "insert"
    numbers = {int(token.text[1:]) for token in tokens if token.kind == "parameter"}
    if unfit := [number for number in numbers if not 1 <= number <= PARAMETERS_MAX]:
        raise PostgresError(State.NO_PARAMETER, f"there is no parameter ${unfit[0]}")
    is_catalog = not writes and _is_for_catalog(tokens, has_from="from" in words)
    text = text_of(_adapted(tokens, login, is_catalog))
    assignments = list(_assignments(tokens)) if is_catalog else []
    casts = {
        int(token.text[1:]): oid
        for at, token in reversed(list(enumerate(tokens[:-1])))
        if token.kind == "parameter"
        and words[at + 1] == "::"
        and (oid := _type_named(words[at + 2 : at + 7]))
    }
    return Select(text, sorted(numbers), is_catalog, writes.upper(), casts, assignments)


def _type_named(words: list[str]) -> int | None:
    """By the first of these words. None if it has arguments, or is not PostgreSQL's."""
    for count in range(len(words), 0, -1):
        if kind := BY_SPELLING.get(" ".join(words[:count])):
            return {"[": kind.array, "(": None}.get("".join(words[count : count + 1]), kind.oid)
    return None


def _is_bare_numeric(words: list[str]) -> bool:
    return words[:2] in (["::", "numeric"], ["::", "decimal"]) and words[2:3] not in (["("], ["["])


def _is_for_catalog(tokens: list[Token], has_from: bool) -> bool:
    """One that names the catalog's tables, or that reads no table and calls one of its functions."""
    for earlier, before, token, after in zip(
        [END, END, *tokens], [END, *tokens], tokens, [*tokens[1:], END], strict=False
    ):
        if not (name := token.name):
            continue
        if name == "information_schema" and after.text == ".":
            return True
        begins_table = before.word in ("from", "join", "table", "only")
        if is_relation(name) and (begins_table or (earlier.name, before.text) == ("pg_catalog", ".")):
            return True
        if not has_from and (is_function(name) if after.text == "(" else name in OID_TYPES):
            return True
    return False


def _assignments(tokens: list[Token]) -> Iterator[tuple[str | int, str | int, str | int]]:
    for at, token in enumerate(tokens[:-1]):
        if token.name == "set_config" and tokens[at + 1].text == "(":
            arguments = tokens[at + 2 : closing(tokens, at + 1)]
            if [each.text for each in arguments[1::2]] != [",", ","] or len(arguments) != 5:
                raise PostgresError(State.NOT_SUPPORTED, "set_config takes three constants or parameters")
            name, value, is_local = (
                int(each.text[1:]) if each.kind == "parameter" else each.value for each in arguments[::2]
            )
            yield name, value, is_local


def _adapted(tokens: list[Token], login: Login, is_catalog: bool) -> Iterator[Token]:
    users = dict.fromkeys(("current_user", "session_user", "current_role"), login.user)
    keywords = users | {"current_catalog": login.database, "current_schema": SCHEMA}
    calls = {"version": VERSION, "current_database": login.database, "current_schema": SCHEMA}
    if is_catalog:  # Elsewhere it is a likely name for a column.
        keywords["user"] = login.user
    hidden = {} if is_catalog else _common_tables(tokens)
    padded, at, before = [*tokens, *[END] * _AHEAD], 0, END
    selecting = [False]  # For each open parenthesis, whether its list of items has begun and not ended.
    cast_types = set() if is_catalog else _cast_types(tokens)
    while at < len(tokens):
        token, ahead = tokens[at], padded[at + 1 : at + _AHEAD]
        taken, replacement = 1, [token]
        if token.name and before.text != ".":
            if ahead[0].text == "." and _is_qualifier(token.value, ahead, login, is_catalog):
                if hidden.get(ahead[1].value, at) < at and ahead[2].text != ".":
                    raise PostgresError(
                        State.NOT_SUPPORTED, f"the CTE {ahead[1].text} hides a table of that name; rename it"
                    )
                padded[at + 2] = tokens[at + 2] = ahead[1]._replace(space=token.space or " ")
                at += 2
                continue
            if token.word in calls and (ahead[0].text, ahead[1].text) == ("(", ")"):
                taken, replacement = 3, [string(calls[token.word])]
            elif token.word in keywords and before.word != "as" and ahead[0].text not in ("(", "."):
                replacement = [string(keywords[token.word])]
            is_item = selecting[-1] and before.word in ("select", ",") and replacement != [token]
            if is_item and padded[at + taken].word in ("", ",", ")", "from"):
                replacement += tokens_of(f' AS "{token.word}"')
        elif token.kind in ("string", "parameter"):
            taken, replacement = _value(token, before, padded[at - 2], ahead)
        if token.word == "jsonb" and before.word in ("::", "as") and ahead[0].text != "(":
            replacement = (
                [token._replace(text="JSON")] if before.text == "::" or ahead[0].text == ")" else [token]
            )
        if token.word in ("numeric", "decimal") and at in cast_types and ahead[0].text != "(":
            replacement = [token, *tokens_of(_NUMERIC_SIZE)]
        if token.text == "(":
            selecting.append(False)
        elif token.text == ")" and len(selecting) > 1:
            selecting.pop()
        elif token.word in ("select", "from"):
            selecting[-1] = token.word == "select"
        yield from replacement
        at, before = at + taken, tokens[at + taken - 1]


def _cast_types(tokens: list[Token]) -> set[int]:
    """Where a cast names its type."""
    places, callers = set(), [END]  # What comes before each open parenthesis.
    for at, (before, token) in enumerate(pairwise([END, *tokens])):
        if token.text == "(":
            callers.append(before)
        elif token.text == ")" and len(callers) > 1:
            callers.pop()
        elif before.text == "::" or (before.word == "as" and callers[-1].word in ("cast", "try_cast")):
            places.add(at)
    return places


def _is_qualifier(name: str, ahead: list[Token], login: Login, is_catalog: bool) -> bool:
    """Whether the name before this dot says nothing, as there is one database with one schema."""
    if not ahead[1].name:
        return False
    if name == login.database and ahead[2].text == ".":
        return ahead[1].name in (SCHEMA, "pg_catalog", "information_schema")
    return name == "pg_catalog" or (name == SCHEMA and not is_catalog)


def _common_tables(tokens: list[Token]) -> dict[str, int]:
    """Where the definition of each CTE ends."""
    return {
        token.value: closing(tokens, at + 2)
        for at, token in enumerate(tokens[:-3])
        if tokens[at + 2].text == "(" and tokens[at + 1].word == "as" and tokens[at - 1].word in ("with", ",")
    }


def _value(token: Token, before: Token, earlier: Token, ahead: list[Token]) -> tuple[int, list[Token]]:
    """How many tokens to replace from this one on, and by what."""
    is_cast = ahead[0].text == "::" or (earlier.word, before.text, ahead[0].word) == ("cast", "(", "as")
    kind, after = ahead[1].word if is_cast else "", ahead[2].word
    if token.kind == "parameter":
        # DuckDB's FLOAT and bare NUMERIC are narrower than PostgreSQL's, and would round the value.
        if kind == "float" and after != "(":
            return 3, [token, ahead[0], ahead[1]._replace(text="DOUBLE")]
        if _is_bare_numeric([each.word for each in ahead]):
            return 3, [token]
        return 1, [token]
    is_compared = earlier.word in ("any", "all") and before.text == "("
    with suppress(ValueError):  # Then it is in DuckDB's own form, or DuckDB says what is wrong with it.
        if (is_cast and (ahead[3].text if after in _SECOND_WORDS else after) == "[") or is_compared:
            return 1, list(tokens_of(f" {_list(array_items(token.value), kind)}"))
        if kind == "bytea":
            return 1, list(tokens_of(f" {_list(token.value, kind)}"))
    return 1, [token]


def _list(items: Any, kind: str) -> str:
    if isinstance(items, list):
        return f"[{', '.join(_list(each, kind) for each in items)}]"
    if items is None:
        return "NULL"
    return f"unhex('{bytes_in(items).hex()}')" if kind == "bytea" else string(items).text
