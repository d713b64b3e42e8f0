"""Prepared statements and portals. A portal is a statement with its parameters; a cursor is one too."""

from dataclasses import dataclass, field
from typing import Any

from ringmr_node.frontends.sql.postgres.data_types import Column
from ringmr_node.frontends.sql.postgres.errors import PostgresError, State
from ringmr_node.frontends.sql.postgres.results import Format, Rows, StoredRows
from ringmr_node.frontends.sql.postgres.statements import commands
from ringmr_node.frontends.sql.postgres.statements.commands import Command, Select

# Of one session. One more is refused.
STATEMENTS_MAX = 10_000
PORTALS_MAX = 100
HELD_BYTES_MAX = 64 << 20  # Of their texts and parameters.


def query_in(command: Command | None) -> Select | None:
    if isinstance(command, commands.Declare | commands.Copy):
        return command.query
    return command if isinstance(command, Select) else None


@dataclass
class Prepared:
    command: Command | None  # None for an empty text.
    types: list[int]
    size: int = 0
    columns: list[Column] | None = None  # Once the client has been told them.


@dataclass
class Portal:
    prepared: Prepared
    values: list[Any]
    format: Format
    size: int = 0
    is_held: bool = False  # Whether it outlives its transaction.
    has_run: bool = False
    rows: Rows | None = None
    window: range = field(default=range(0))  # Those of `rows` that are this portal's.
    position: int = 0  # Of the last row taken, counted from 1. One more than there are, past the end.

    def formats(self, width: int) -> list[bool]:
        return for_each(self.format.are_binary, width, "columns")

    def forward(self, count: int | None) -> range:
        taken = self.window[self.position :][:count]
        self.position = self.position + len(taken) if len(taken) == count else len(self.window) + 1
        return taken

    def fetch(self, fetch: commands.Fetch) -> range:
        """Moves, and says over which rows."""
        count, size = fetch.count, len(self.window)
        if fetch.way == "forward":
            return self.forward(count)
        if fetch.way == "backward":
            taken = self.window[: max(0, self.position - 1)][::-1][:count]
            self.position = self.position - len(taken) if len(taken) == count else 0
            return taken
        if count is None:
            raise PostgresError(State.SYNTAX, f"FETCH {fetch.way.upper()} needs a number")
        start = self.position if fetch.way == "relative" else size + 1 if count < 0 else 0
        self.position = min(max(0, start + count), size + 1)
        return self.window[max(0, self.position - 1) : self.position]


def for_each(are_binary: list[bool], count: int, what: str) -> list[bool]:
    if len(are_binary) not in (0, 1, count):
        raise PostgresError(
            State.PROTOCOL_VIOLATION, f"the client gives {len(are_binary)} formats for {count} {what}"
        )
    return are_binary if len(are_binary) == count else [any(are_binary)] * count


class Portals:
    """A session's, with its prepared statements. The name "" is replaced by the next of that name."""

    def __init__(self) -> None:
        self.statements: dict[str, Prepared] = {}
        self.open: dict[str, Portal] = {}
        self._size = 0

    def _hold(self, size: int, count: int, count_max: int, what: str) -> None:
        if count >= count_max or self._size + size > HELD_BYTES_MAX:
            raise PostgresError(
                State.LIMIT_EXCEEDED,
                f"a session may have {count_max:,} {what}, and {HELD_BYTES_MAX >> 20} MiB of texts and "
                "parameters; close some",
            )
        self._size += size

    def prepare(self, name: str, prepared: Prepared) -> None:
        if name and name in self.statements:
            raise PostgresError(State.DUPLICATE_STATEMENT, f'prepared statement "{name:.200}" already exists')
        self.deallocate(name)
        self._hold(prepared.size, len(self.statements), STATEMENTS_MAX, "prepared statements")
        self.statements[name] = prepared

    def statement(self, name: str) -> Prepared:
        if name not in self.statements:
            raise PostgresError(State.NO_STATEMENT, f'prepared statement "{name:.200}" does not exist')
        return self.statements[name]

    def deallocate(self, *names: str) -> None:
        for name in names:
            if prepared := self.statements.pop(name, None):
                self._size -= prepared.size

    def add(self, name: str, portal: Portal) -> None:
        if name and name in self.open:
            raise PostgresError(State.DUPLICATE_CURSOR, f'cursor "{name:.200}" already exists')
        self.close(name)
        self._hold(portal.size, len(self.open), PORTALS_MAX, "cursors")
        self.open[name] = portal

    def portal(self, name: str) -> Portal:
        if name not in self.open:
            raise PostgresError(State.NO_CURSOR, f'cursor "{name:.200}" does not exist')
        return self.open[name]

    def close(self, *names: str) -> None:
        for name in names:
            if portal := self.open.pop(name, None):
                self._size -= portal.size
                # A FETCH only borrows its cursor's rows.
                if isinstance(portal.rows, StoredRows) and query_in(portal.prepared.command):
                    portal.rows.close()

    def close_unheld(self) -> None:
        self.close(*(name for name, portal in self.open.items() if not portal.is_held))
