"""From a client's text to commands. Only those about the session are parsed here; DuckDB parses queries."""

from itertools import groupby

from ringmr_node.frontends.sql.postgres.errors import PostgresError, State
from ringmr_node.frontends.sql.postgres.statements import commands
from ringmr_node.frontends.sql.postgres.statements.commands import Command, Login, Modes, Select
from ringmr_node.frontends.sql.postgres.statements.copying import copied
from ringmr_node.frontends.sql.postgres.statements.lexer import Token, syntax_error, tokens_of
from ringmr_node.frontends.sql.postgres.statements.reader import Reader
from ringmr_node.frontends.sql.postgres.statements.selects import select_of
from ringmr_node.frontends.sql.postgres.statements.settings import LEVELS

_SPELLED_OUT = {
    "time zone": "timezone",
    "transaction isolation level": "transaction_isolation",
    "session authorization": "session_authorization",
    "names": "client_encoding",
    "schema": "search_path",
}
_FOR_DUCKDB = "show tables", "show all tables"
_NOT_SUPPORTED = "prepare", "execute", "listen", "notify", "lock", "do", "grant", "revoke", "comment"


def commands_in(text: str, login: Login) -> list[Command]:
    runs = groupby(tokens_of(text), lambda token: token.text == ";")
    return [_command(list(tokens), login) for is_separator, tokens in runs if not is_separator]


def _command(tokens: list[Token], login: Login) -> Command:
    reader = Reader(tokens)
    if not reader.accept(*_FOR_DUCKDB) and (command := _about_session(reader, login)):
        reader.end()
        return command
    return select_of(tokens, login)


def _about_session(reader: Reader, login: Login) -> Command | None:
    match first := reader.take().word:
        case "begin":
            reader.accept("work", "transaction")
            return commands.Begin(_modes(reader))
        case "start":
            reader.expect("transaction")
            return commands.Begin(_modes(reader), "START TRANSACTION")
        case "commit" | "end" | "rollback" | "abort":
            reader.accept("work", "transaction")
            if first == "rollback" and reader.accept("to savepoint", "to"):
                return commands.Savepoint("ROLLBACK", reader.name())
            chains = reader.accept("and chain", "and no chain") == "and chain"
            return commands.End(first in ("commit", "end"), chains)
        case "savepoint":
            return commands.Savepoint("SAVEPOINT", reader.name())
        case "release":
            reader.accept("savepoint")
            return commands.Savepoint("RELEASE", reader.name())
        case "set":
            return _set(reader)
        case "reset":
            return commands.Set(None if reader.accept("all") else _setting(reader), None, tag="RESET")
        case "show":
            return commands.Show(None if reader.accept("all") else _setting(reader))
        case "discard":
            what = reader.expect("all", "plans", "sequences", "temporary", "temp")
            return commands.DiscardAll() if what == "all" else commands.Ignored(f"DISCARD {what.upper()}")
        case "unlisten":
            reader.take()
            return commands.Ignored("UNLISTEN")
        case "deallocate":
            reader.accept("prepare")
            return commands.Deallocate(None if reader.accept("all") else reader.name())
        case "declare":
            return _declare(reader, login)
        case "fetch" | "move":
            return _fetch(reader, first == "move")
        case "close":
            return commands.CloseCursor(None if reader.accept("all") else reader.name())
        case "copy":
            tokens, format = copied(reader)
            return commands.Copy(_query(tokens, login), format)
    if first in _NOT_SUPPORTED:
        raise PostgresError(State.NOT_SUPPORTED, f"{first.upper()} is not supported")
    return None


def _query(tokens: list[Token], login: Login) -> Select:
    if not tokens or (query := select_of(tokens, login)).writes:
        raise syntax_error("a cursor or a COPY needs a query that gives rows")
    return query


def _modes(reader: Reader) -> Modes:
    isolation, read_only = None, None
    while mode := reader.accept(
        "isolation level", "read only", "read write", "deferrable", "not deferrable", ","
    ):
        if mode == "isolation level":
            isolation = reader.expect(*LEVELS)
        elif mode.startswith("read"):
            read_only = mode == "read only"
    return Modes(isolation, read_only)


def _setting(reader: Reader) -> str:
    if phrase := reader.accept(*_SPELLED_OUT):
        return _SPELLED_OUT[phrase]
    name = reader.name()
    while reader.accept("."):
        name += f".{reader.name()}"
    return name.lower()


def _set(reader: Reader) -> Command:
    if scope := reader.accept("transaction", "session transaction", "session characteristics as transaction"):
        return commands.SetModes(_modes(reader), "characteristics" in scope)
    if reader.accept("constraints"):
        reader.rest()
        return commands.Ignored("SET CONSTRAINTS")
    if reader.accept("session authorization"):
        name, is_local = "session_authorization", False
    else:
        is_local, name = reader.accept("session", "local") == "local", _setting(reader)
    reader.accept("to", "=")
    if reader.accept("default", "local"):
        return commands.Set(name, None, is_local)
    values = [_value(reader)]
    while reader.accept(","):
        values.append(_value(reader))
    return commands.Set(name, ", ".join(values), is_local)


def _value(reader: Reader) -> str:
    sign = reader.accept("-", "+") or ""
    if reader.next.kind in ("symbol", "parameter"):
        raise reader.unexpected()
    return sign + reader.take().value


def _declare(reader: Reader, login: Login) -> Command:
    name, is_binary = reader.name(), False
    while option := reader.accept("binary", "asensitive", "insensitive", "scroll", "no scroll"):
        is_binary |= option == "binary"
    reader.expect("cursor")
    is_held = reader.accept("with hold", "without hold") == "with hold"
    reader.expect("for")
    return commands.Declare(name, _query(reader.rest(), login), is_binary, is_held)


def _fetch(reader: Reader, only_moves: bool) -> Command:
    ways = "next", "prior", "first", "last", "absolute", "relative", "forward", "backward"
    way, count = reader.accept(*ways) if reader.left > 1 else None, None
    if not reader.accept("all"):
        count = reader.integer() if reader.next.kind in ("number", "symbol") else 1
    reader.accept("from", "in")
    name = reader.name()
    if way in ("absolute", "first", "last"):
        return commands.Fetch(name, "absolute", -1 if way == "last" else count, only_moves)
    if way == "relative" or count == 0:
        return commands.Fetch(name, "relative", count, only_moves)
    is_backward = (way in ("backward", "prior")) != (count is not None and count < 0)
    return commands.Fetch(name, "backward" if is_backward else "forward", count and abs(count), only_moves)
