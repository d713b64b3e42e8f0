"""The parts of COPY ... TO STDOUT, in its present syntax and in the one without parentheses."""

import string
from typing import Any

from ringmr_node.frontends.sql.postgres.errors import PostgresError, State
from ringmr_node.frontends.sql.postgres.statements.commands import CopyFormat
from ringmr_node.frontends.sql.postgres.statements.lexer import Token
from ringmr_node.frontends.sql.postgres.statements.reader import Reader
from ringmr_node.frontends.sql.postgres.statements.settings import is_on

_WITH_VALUES = "format", "delimiter", "null", "quote", "escape", "encoding"
_TRUTHS = "true", "false", "on", "off", "1", "0", "'true'", "'false'", "'on'", "'off'"


def copied(reader: Reader) -> tuple[list[Token], CopyFormat]:
    """The query and the format."""
    query = reader.enclosed() if reader.next.text == "(" else _whole_table(reader)
    if reader.expect("to", "from") == "from":
        raise PostgresError(State.NOT_SUPPORTED, "COPY FROM is not supported; use `ringmr put` or INSERT")
    if not reader.accept("stdout"):
        raise PostgresError(
            State.NOT_SUPPORTED, "COPY to a node's file is not supported; use TO STDOUT, or \\copy in psql"
        )
    reader.accept("with")
    return query, _format(_options(Reader(reader.enclosed()) if reader.next.text == "(" else reader))


def _whole_table(reader: Reader) -> list[Token]:
    name = [reader.take()]
    while reader.next.text == ".":
        name += [reader.take(), reader.take()]
    columns = reader.enclosed() if reader.next.text == "(" else [Token("symbol", "*")]
    return [Token("word", "SELECT "), *columns, Token("word", "FROM"), name[0]._replace(space=" "), *name[1:]]


def _options(reader: Reader) -> dict[str, Any]:
    options: dict[str, Any] = {}
    while reader.left:
        if name := reader.accept("csv", "binary"):
            options["format"] = name
        elif name := reader.accept(*_WITH_VALUES):
            reader.accept("as")
            options[name] = reader.take().value
        elif reader.accept("header"):
            options["has_header"] = is_on("header", (reader.accept(*_TRUTHS) or "on").strip("'"))
        elif reader.expect("force_quote", "force quote"):
            options["always_quoted"] = None if reader.accept("*") else _names(reader)
        reader.accept(",")
    return options


def _names(reader: Reader) -> list[str]:
    reader = Reader(reader.enclosed()) if reader.next.text == "(" else reader
    names = [reader.name()]
    while reader.accept(","):
        names.append(reader.name())
    return names


def _format(options: dict[str, Any]) -> CopyFormat:
    name = options.pop("format", "text").lower()
    if name not in ("text", "csv", "binary"):
        raise PostgresError(State.BAD_VALUE, f"COPY has no format {name!r:.80}; use text, csv or binary")
    if options.pop("encoding", "utf8").lower().replace("-", "") != "utf8":
        raise PostgresError(State.NOT_SUPPORTED, "COPY writes only UTF8")
    allowed = {"csv": options.keys(), "text": {"delimiter", "null", "has_header"}, "binary": set()}[name]
    if unfit := options.keys() - allowed:
        raise PostgresError(State.NOT_SUPPORTED, f"the format {name} has no option {min(unfit)}")
    defaults = {"delimiter": ",", "null": "", "escape": options.get("quote", '"')} if name == "csv" else {}
    format = CopyFormat(name, **defaults | options)
    marks = format.delimiter, format.quote, format.escape
    if any(len(mark.encode()) != 1 or mark in "\r\n" for mark in marks):
        raise PostgresError(State.BAD_VALUE, "a delimiter, quote or escape is one byte, and no line's end")
    taken = format.quote if name == "csv" else "\\." + string.ascii_lowercase + string.digits  # By escapes.
    if format.delimiter in taken + format.null:
        raise PostgresError(State.BAD_VALUE, f"{format.delimiter!r} cannot be the delimiter here")
    return format
