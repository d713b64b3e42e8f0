"""DuckDB's dialect, as DuckDB itself reads it. No second parser has a say in what a query means."""

import json
import re
import string
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import duckdb

from ringmr.errors import BadInput
from ringmr_node.frontends.sql.session import for_planning, quoted

Syntax = dict[str, Any]  # A part of DuckDB's parse of a query, as json_serialize_sql gives it.

QUERY_STARTS: tuple[str, ...] = ("SELECT", "WITH", "FROM", "VALUES", "(", "TABLE", "SUMMARIZE")
QUERY_STARTS += ("PIVOT", "PIVOT_WIDER", "UNPIVOT", "PIVOT_LONGER")
# DuckDB's parser takes these for spaces, and its tokenizer by itself does not.
_SPACES = re.compile(r"[\xa0\u2000-\u200f\u202f\u205f\u2060\u3000\ufeff]")
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


class Token(NamedTuple):
    text: str
    start: int  # In bytes of UTF-8, as `end` is.
    end: int

    @property
    def word(self) -> str:
        return self.text.upper()


class Undistributable(BadInput):
    """DuckDB could run the query by itself."""


def refusal(construct: str, advice: str = "") -> BadInput:
    return Undistributable(f"{construct} cannot be distributed" + (f"; {advice}" if advice else ""))


def folded(name: str) -> str:
    """Names are the same in either case, but only of ASCII letters."""
    return name.lower() if name.isascii() else name.translate(_ASCII_LOWER)


def identifier(name: str) -> str:
    needs_no_quotes = name.isascii() and name.isidentifier() and name.lower() not in _keywords()
    return name if needs_no_quotes else quoted(name)


@cache
def _keywords() -> frozenset[str]:
    return frozenset(word for (word,) in for_planning().sql("SELECT #1 FROM duckdb_keywords()").fetchall())


def tokens_of(text: bytes) -> list[Token]:
    """Without the comments."""
    spaced = _SPACES.sub(lambda space: " " * len(space[0].encode()), text.decode())
    found, blanked = duckdb.tokenize(spaced), spaced.encode()
    ends = [*(start for start, _ in found[1:]), len(text)]
    spans = [
        (start, start + len(blanked[start:end].rstrip()))
        for (start, kind), end in zip(found, ends, strict=False)
        if kind.name != "comment"
    ]
    return [Token(text[start:end].decode(), start, end) for start, end in spans]


def unbracketed(tokens: Sequence[Token]) -> Iterator[tuple[int, Token]]:
    """With their places: those in no brackets and the outermost brackets, up to one that closes nothing."""
    depth = 0
    for at, token in enumerate(tokens):
        depth -= token.text in (")", "]", "}")
        if depth < 0:
            return
        if not depth:
            yield at, token
        depth += token.text in ("(", "[", "{")


def split_at_commas(tokens: list[Token]) -> list[list[Token]]:
    ends = [*(at for at, token in unbracketed(tokens) if token.text == ","), len(tokens)]
    parts = (tokens[start + 1 : end] for start, end in zip([-1, *ends], ends, strict=False))
    return list(filter(None, parts))  # DuckDB allows a comma at the end.


def reference(*names: str) -> Syntax:
    return {"class": "COLUMN_REF", "type": "COLUMN_REF", "alias": "", "column_names": list(names)}


def selecting(source: Syntax, items: list[Syntax] | None = None) -> Syntax:
    """By default, all its columns."""
    star = _bare_select()["select_list"]
    return _bare_select() | {"from_table": source, "select_list": items or star}


def syntax_of(query: str) -> Syntax | None:
    """None if it is not a single query."""
    parsed = json.loads(_serialized(query))
    if parsed["error"] or len(parsed["statements"]) != 1:
        return None
    node: Syntax = parsed["statements"][0]["node"]
    return node


@lru_cache(4)  # A query is parsed for its tables, and again to compile it.
def _serialized(query: str) -> str:
    return str(for_planning().execute("SELECT json_serialize_sql(?)", [query]).fetchall()[0][0])


def printed(expression: Syntax) -> str:
    """As DuckDB prints it, which is also the name of a column that has no alias."""
    return _printed(json.dumps(_unplaced(expression) | {"alias": ""}))


def _unplaced(part: Any) -> Any:
    if isinstance(part, dict):
        return {key: _unplaced(value) for key, value in part.items() if not key.startswith("query_location")}
    return list(map(_unplaced, part)) if isinstance(part, list) else part


@cache
def _bare_select() -> Syntax:
    return syntax_of("SELECT *") or {}


@lru_cache(256)  # A long list of values repeats a few types.
def _printed(expression: str) -> str:
    return printed_query(_bare_select() | {"select_list": [json.loads(expression)]}).removeprefix("SELECT ")


def printed_query(node: Syntax) -> str:
    serialized = json.dumps({"error": False, "statements": [{"node": node}]})
    ((text,),) = for_planning().execute("SELECT json_deserialize_sql(?)", [serialized]).fetchall()
    return str(text)
