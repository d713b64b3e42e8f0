"""A PIVOT that lists no values, whose columns therefore depend on the data.

DuckDB gives no parse of one, so each missing list is first written as `IN (NULL AS __values_1)`, or as
`IN ((subquery) AS __values_1)`. Once a subjob has found the values, they take the place of that entry.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from ringmr.data.formats.rows import COLUMNS_MAX
from ringmr.errors import BadInput
from ringmr_node.frontends.sql.compiler.dialect import (
    QUERY_STARTS,
    Syntax,
    Token,
    printed_query,
    selecting,
    split_at_commas,
    syntax_of,
    tokens_of,
    unbracketed,
)
from ringmr_node.frontends.sql.compiler.parameters import literal
from ringmr_node.frontends.sql.session import NO_VALUES

MARK = "__values_"
_BEFORE_A_QUERY = {
    "(",
    ")",
    "UNION",
    "EXCEPT",
    "INTERSECT",
    "ALL",
    "DISTINCT",
    "NAME",
    "SUMMARIZE",
    "DESCRIBE",
}
_AFTER_THE_COLUMNS = {"USING", "GROUP", "ORDER", "LIMIT", "OFFSET", "FETCH", "UNION", "EXCEPT", "INTERSECT"}
_WITH_NO_CONDITION = ("CROSS", "NATURAL", "POSITIONAL")


class Missing(NamedTuple):
    mark: str
    query: str  # Gives one row, with the list of values.


def marked(query: str) -> str:
    """With an entry in the place of each missing list."""
    text, marks = query.encode(), 0
    tokens = tokens_of(text)
    for at in reversed(range(len(tokens))):  # So a subquery can be parsed before the pivot around it.
        if not _starts_pivot(tokens, at):
            continue
        for item in reversed(_pivot_columns(tokens[at + 1 :])):
            given = text[item[0].start : item[-1].end].decode()
            if not syntax_of(f"PIVOT t ON {given}"):
                marks += 1
                value, listed = _apart(text, item)
                entry = f"({value}) IN ({listed} AS {MARK}{marks})"
                text = text[: item[0].start] + entry.encode() + text[item[-1].end :]
        tokens = tokens_of(text)
    return text.decode()


def _starts_pivot(tokens: list[Token], at: int) -> bool:
    """Whether it is the statement, and not `table PIVOT (... FOR ...)`."""
    if tokens[at].word not in ("PIVOT", "PIVOT_WIDER") or (at and tokens[at - 1].word not in _BEFORE_A_QUERY):
        return False
    opens = [each.text for each in tokens[at + 1 : at + 2]] == ["("]
    return not opens or all(each.word != "FOR" for _, each in unbracketed(tokens[at + 2 :]))


def _pivot_columns(tokens: list[Token]) -> list[list[Token]]:
    """What follows the pivot's own ON. Each join in its table has an ON or a USING before that."""
    conditions, start, end = 0, None, 0
    for end, token in unbracketed(tokens):
        if start is None and token.word in ("JOIN", *_WITH_NO_CONDITION):
            conditions += 1 if token.word == "JOIN" else -1
        elif start is None and conditions and token.word in ("ON", "USING"):
            conditions -= 1
        elif token.word in _AFTER_THE_COLUMNS:
            end -= 1
            break
        elif token.word == "ON":
            start = end + 1
    return [] if start is None else split_at_commas(tokens[start : end + 1])


def _apart(text: bytes, item: list[Token]) -> tuple[str, str]:
    """The expression, and the subquery that lists its values or else NULL."""
    outside = list(unbracketed(item))
    if [each.word for _, each in outside[-3:]] == ["IN", "(", ")"]:
        at = outside[-3][0]
        if item[at + 2].word in QUERY_STARTS:
            return text[item[0].start : item[at - 1].end].decode(), text[
                item[at + 1].start : item[-1].end
            ].decode()
    return text[item[0].start : item[-1].end].decode(), "NULL"


def first_missing(query: str) -> Missing | None:
    """One whose values depend on no other that is missing."""
    return next(_missing(syntax_of(query), []), None) if MARK in query else None


def _missing(part: Any, scopes: list[list[Syntax]]) -> Iterator[Missing]:
    """`scopes` has the CTEs that the part can name, of each query around it."""
    if isinstance(part, list):
        for each in part:
            yield from _missing(each, scopes)
    if not isinstance(part, dict):
        return
    if ctes := part.get("cte_map", {}).get("map"):
        for at, each in enumerate(ctes):
            yield from _missing(each["value"], [*scopes, ctes[:at]])
        scopes = [*scopes, ctes]
    yield from _missing([each for field, each in part.items() if field != "cte_map"], scopes)
    for pivot in part["pivots"] if part.get("type") == "PIVOT" else ():
        for entry in pivot["entries"][:1]:
            if re.fullmatch(rf"{MARK}\d+", entry["alias"]) and entry["star_expr"]:
                yield Missing(entry["alias"], _query(part["source"], pivot, scopes))


def _query(source: Syntax, pivot: Syntax, scopes: list[list[Syntax]]) -> str:
    subquery = pivot["entries"][0]["star_expr"].get("subquery")
    rows = subquery["node"] if subquery else selecting(source, pivot["pivot_expressions"])
    for ctes in reversed(scopes):
        rows = selecting({"type": "SUBQUERY", "subquery": {"node": rows}}) | {"cte_map": {"map": ctes}}
    texts = f"SELECT CAST(v AS VARCHAR) AS v FROM ({printed_query(rows)}) AS __rows(v) WHERE v IS NOT NULL"
    ranked = f"SELECT v, {'row_number() OVER ()' if subquery else 'v'} AS n FROM ({texts})"
    firsts = f"SELECT v, min(n) AS n FROM ({ranked}) GROUP BY v ORDER BY n LIMIT {COLUMNS_MAX + 1}"
    return f"SELECT list(v ORDER BY n) FROM ({firsts})"


def with_values(query: str, mark: str, values: list[str | None]) -> str:
    text = query.encode()
    tokens = tokens_of(text)
    after = [at for at, token in enumerate(tokens[:-1]) if token.text == mark and tokens[at + 1].text == ")"]
    if len(after) != 1:
        raise BadInput(f"the name {mark} is reserved in a PIVOT")
    (end,) = after
    start, depth = end, 1
    while depth:
        start -= 1
        depth += (tokens[start].text == ")") - (tokens[start].text == "(")
    listed = f"({', '.join(map(literal, values))})" if values else NO_VALUES
    return (text[: tokens[start].start] + listed.encode() + text[tokens[end + 1].end :]).decode()
