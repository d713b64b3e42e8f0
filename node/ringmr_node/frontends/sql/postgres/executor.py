"""What each command does, and the replies that it gives, whether a simple or an extended query sent it."""

from contextlib import aclosing
from typing import Any

from ringmr_node.frontends.sql.postgres.calls import EncodeHeader
from ringmr_node.frontends.sql.postgres.catalog.model import Facts
from ringmr_node.frontends.sql.postgres.data_types import NO_TYPE, Column
from ringmr_node.frontends.sql.postgres.errors import PostgresError, State
from ringmr_node.frontends.sql.postgres.portals import Portal, Portals, Prepared
from ringmr_node.frontends.sql.postgres.protocol import replies
from ringmr_node.frontends.sql.postgres.queries import Queries
from ringmr_node.frontends.sql.postgres.results import Format, Rows, TextRows
from ringmr_node.frontends.sql.postgres.statements import commands
from ringmr_node.frontends.sql.postgres.statements.commands import Command, Login, Modes, Select
from ringmr_node.frontends.sql.postgres.statements.settings import ISOLATION, Settings, is_on, spelled
from ringmr_node.frontends.sql.postgres.statements.transaction import Transaction
from ringmr_node.frontends.sql.postgres.wire import Wire
from ringmr_node.node import Node

_BINARY_COPY_START, _BINARY_COPY_END = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"


def _check_as_described(described: list[Column] | None, columns: list[Column]) -> None:
    """Drivers know this error by its routine, and prepare the statement again."""
    if described is not None and (
        len(described) != len(columns)
        or any(a.oid != b.oid and b.kind != NO_TYPE for a, b in zip(described, columns, strict=True))
    ):
        raise PostgresError(
            State.NOT_SUPPORTED,
            "cached plan must not change result type",
            "The query's columns are no longer those that the client was told when it prepared it.",
            "RevalidateCachedQuery",
        )


class Executor:
    def __init__(self, node: Node, queries: Queries, wire: Wire, login: Login, settings: Settings) -> None:
        self.portals = Portals()
        self.transaction = Transaction(settings)
        self._node = node
        self._queries = queries
        self._wire = wire
        self._login = login
        self._settings = settings

    def check_allowed(self, command: Command | None) -> None:
        undoes = isinstance(command, commands.Savepoint) and command.action == "ROLLBACK"
        if not (command is None or undoes or isinstance(command, commands.End)):
            self.transaction.check_usable()

    async def columns(self, prepared: Prepared) -> list[Column] | None:
        """Of the rows that it would give, if any."""
        match prepared.command:
            case Select(writes="") as select:
                prepared.columns = await self._queries.columns(select, prepared.types)
                return prepared.columns
            case commands.Show(name):
                return self._shown(name).columns
            case commands.Fetch(name, only_moves=False):
                rows = self.portals.portal(name).rows
                return rows.columns if rows else None
        return None

    async def open(self, portal: Portal) -> Rows | None:
        """Runs it, if it only gives rows. They are then the portal's, however often it is executed."""
        self.check_allowed(portal.prepared.command)
        if portal.has_run:
            return portal.rows
        match portal.prepared.command:
            case Select(writes="") as select:
                await self._read(select, portal)
            case commands.Show(name):
                portal.rows = self._shown(name)
                portal.window = range(portal.rows.count)
            case commands.Fetch(name, only_moves=False) as fetch:
                cursor = await self._cursor(name)
                portal.rows, portal.window = cursor.rows, cursor.fetch(fetch)
            case _:
                return None
        portal.has_run = True
        return portal.rows

    async def execute(self, portal: Portal, rows_max: int | None) -> None:
        command = portal.prepared.command
        if command is None:
            return self._wire.write(replies.EMPTY_QUERY)
        if not (rows := await self.open(portal)):
            if portal.has_run:
                raise PostgresError(State.WRONG_STATE, "the portal has been run already")
            portal.has_run = True
            return self._wire.write(replies.complete(await self._do(command, portal)))
        portal.formats(len(rows.columns))
        await self._send(rows, taken := portal.forward(rows_max), portal.format)
        if len(taken) == rows_max:
            self._wire.write(replies.SUSPENDED)
        elif isinstance(command, commands.Show):
            self._wire.write(replies.complete("SHOW"))
        else:
            self._wire.write(
                replies.complete(f"{'SELECT' if isinstance(command, Select) else 'FETCH'} {len(taken)}")
            )

    async def _send(self, rows: Rows, taken: range, format: Format) -> None:
        async with aclosing(rows.pieces(taken, format)) as pieces:
            async for piece in pieces:
                self._wire.write(piece)
                await self._wire.keep_pace()

    async def _read(self, select: Select, portal: Portal) -> None:
        if portal.rows:
            raise PostgresError(State.WRONG_STATE, "the portal has failed, and cannot be run again")
        if select.is_catalog:
            cursors, statements = (
                list(filter(None, each)) for each in (self.portals.open, self.portals.statements)
            )
            facts = Facts(self._login, self._settings.all(), cursors, statements)
            portal.rows = rows = await self._queries.ask_catalog(select, portal.values, facts)
        else:
            portal.rows = rows = await self._queries.read(select, portal.values)
        portal.window = range(rows.count)
        await rows.find_columns(portal.format)
        _check_as_described(portal.prepared.columns, rows.columns)
        for arguments in select.assignments:
            name, value, is_local = (_argument(each, portal.values) for each in arguments)
            self._set(name, value, is_on("is_local", is_local))

    def _shown(self, name: str | None) -> TextRows:
        if name is not None:
            return TextRows([spelled(name)], [[self._settings[spelled(name)]]])
        rows = [[name, value, ""] for name, value in sorted(self._settings.all().items())]
        return TextRows(["name", "setting", "description"], rows)

    async def _cursor(self, name: str) -> Portal:
        cursor = self.portals.portal(name)
        if not isinstance(cursor.prepared.command, Select) or not await self.open(cursor):
            raise PostgresError(State.WRONG_STATE, f'the portal "{name:.200}" is no cursor')
        return cursor

    async def _do(self, command: Command, portal: Portal) -> str:
        """Gives its tag."""
        match command:
            case Select():
                return await self._write(command, portal.values)
            case commands.Copy():
                return await self._copy(command, portal)
            case commands.Declare(name, query, is_binary, is_held):
                cursor = Portal(Prepared(query, []), portal.values, Format([is_binary]), portal.size)
                self.portals.add(name, cursor)
                try:
                    await self.open(cursor)
                except BaseException:
                    self.portals.close(name)
                    raise
                cursor.is_held = is_held
                return "DECLARE CURSOR"
            case commands.Fetch(name):
                return f"MOVE {len((await self._cursor(name)).fetch(command))}"
        return self._change_session(command)

    async def _write(self, select: Select, values: list[Any]) -> str:
        if self._settings["transaction_read_only"] == "on":
            raise PostgresError(State.READ_ONLY, f"cannot execute {select.writes} in a read-only transaction")
        table, count = await self._queries.write(select, values, self.transaction.wrote)
        if table is None:
            return f"{select.writes} TABLE"
        self.transaction.wrote(table)
        return f"INSERT 0 {count}" if select.writes == "INSERT" else f"SELECT {count}"

    async def _copy(self, copy: commands.Copy, portal: Portal) -> str:
        is_binary, write = copy.format.name == "binary", self._wire.write
        portal.format = Format([is_binary], copy.format)
        await self._read(copy.query, portal)
        rows = portal.rows
        assert rows
        if missing := set(copy.format.always_quoted or ()) - {each.name for each in rows.columns}:
            raise PostgresError(
                State.NO_COLUMN, f"FORCE_QUOTE names {min(missing)!r:.200}, which is no column"
            )
        write(replies.copy_begins(len(rows.columns), is_binary))
        if copy.format.has_header:
            write(await self._node.workers.call(EncodeHeader(rows.columns, copy.format)))
        taken = portal.forward(None)
        if is_binary:  # Clients expect the file's header in one message with the first row.
            first = b"".join([piece async for piece in rows.pieces(taken[:1], portal.format)])
            write(replies.copy_data(_BINARY_COPY_START + (first[5:] or _BINARY_COPY_END)))
        await self._send(rows, taken[1:] if is_binary else taken, portal.format)
        if is_binary and taken:
            write(replies.copy_data(_BINARY_COPY_END))
        write(replies.COPY_DONE)
        return f"COPY {len(taken)}"

    def _change_session(self, command: Command) -> str:
        transaction, portals = self.transaction, self.portals
        match command:
            case commands.Begin(modes, tag):
                if transaction.is_open:
                    self._warn("there is already a transaction in progress", State.IN_TRANSACTION)
                transaction.is_open = True
                self._set_modes(modes, "")
                return tag
            case commands.End():
                return self._end(command)
            case commands.Savepoint(action, name):
                transaction.check_open(action)
                actions = {"SAVEPOINT": transaction.save, "RELEASE": transaction.release}
                actions.get(action, transaction.roll_back_to)(name)
                return action
            case commands.SetModes(modes, for_session):
                self._set_modes(modes, "default_" if for_session else "")
                return "SET"
            case commands.Set(name, value, is_local, tag):
                self._settings.reset_all() if name is None else self._set(name, value, is_local)
                return tag
            case commands.DiscardAll():
                if transaction.is_open:
                    raise PostgresError(
                        State.IN_TRANSACTION, "DISCARD ALL cannot run inside a transaction block"
                    )
                self._settings.reset_all()
                portals.close(*filter(None, portals.open))
                portals.deallocate(*filter(None, portals.statements))
                return "DISCARD ALL"
            case commands.Deallocate(None):
                portals.deallocate(*filter(None, portals.statements))
                return "DEALLOCATE ALL"
            case commands.Deallocate(str(name)):
                portals.statement(name)
                portals.deallocate(name)
                return "DEALLOCATE"
            case commands.CloseCursor(None):
                portals.close(*filter(None, portals.open))
                return "CLOSE CURSOR ALL"
            case commands.CloseCursor(str(name)):
                portals.portal(name)
                portals.close(name)
                return "CLOSE CURSOR"
        assert isinstance(command, commands.Ignored)
        return command.tag

    def _end(self, end: commands.End) -> str:
        transaction = self.transaction
        if not transaction.is_open:
            self._warn("there is no transaction in progress", State.NO_TRANSACTION)
        commits, read_only = (
            end.commits and not transaction.has_failed,
            self._settings["transaction_read_only"],
        )
        self.portals.close_unheld()
        transaction.finish() if commits else transaction.roll_back()
        if end.chains:
            transaction.is_open = True
            self._settings.set("transaction_read_only", read_only)
        return "COMMIT" if commits else "ROLLBACK"

    def _set_modes(self, modes: Modes, prefix: str) -> None:
        if modes.isolation:
            self._set(f"{prefix}transaction_isolation", modes.isolation)
        if modes.read_only is not None:
            self._set(f"{prefix}transaction_read_only", str(modes.read_only))

    def _set(self, name: str, value: str | None, is_local: bool = False) -> None:
        self._settings.set(name, value, is_local)
        if value and name.endswith("transaction_isolation") and self._settings[name] != value.lower():
            self._warn(f"the isolation level is {ISOLATION}: each statement sees the tables as they then are")

    def _warn(self, message: str, state: State = State.WARNING) -> None:
        self._wire.write(replies.warning(message, state))


def _argument(given: str | int, values: list[Any]) -> str:
    value = values[given - 1] if isinstance(given, int) else given
    return str(value["value"] if isinstance(value, dict) else value)
