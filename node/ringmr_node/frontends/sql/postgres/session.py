"""A client's messages once it has logged in: simple queries, and the steps of extended ones.

After an error in an extended query, all up to the client's next Sync is skipped.
"""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from ringmr.errors import RingError
from ringmr_node.frontends.sql.postgres.calls import ParseLong
from ringmr_node.frontends.sql.postgres.data_types import UNTYPED, Column
from ringmr_node.frontends.sql.postgres.errors import Fatal, PostgresError, State, translated
from ringmr_node.frontends.sql.postgres.executor import Executor
from ringmr_node.frontends.sql.postgres.parameters import decoded, needs_type
from ringmr_node.frontends.sql.postgres.portals import Portal, Prepared, for_each, query_in
from ringmr_node.frontends.sql.postgres.protocol import messages, replies
from ringmr_node.frontends.sql.postgres.queries import Queries
from ringmr_node.frontends.sql.postgres.results import Format
from ringmr_node.frontends.sql.postgres.statements.commands import Command, Fetch, Login
from ringmr_node.frontends.sql.postgres.statements.parser import commands_in
from ringmr_node.frontends.sql.postgres.statements.settings import Settings, Values
from ringmr_node.frontends.sql.postgres.wire import Wire
from ringmr_node.node import Node

log = logging.getLogger(__name__)

_SHORT_BYTES_MAX = 8 << 10  # Of a text or of parameters. The event loop would spend too long on more.
_UNKNOWN = 705  # The OID that some drivers give in place of 0.


class Session:
    def __init__(self, node: Node, queries: Queries, wire: Wire, login: Login, settings: Settings) -> None:
        self._node = node
        self._queries = queries
        self._wire = wire
        self._login = login
        self._settings = settings
        self._executor = Executor(node, queries, wire, login, settings)
        self._portals = self._executor.portals
        self._transaction = self._executor.transaction
        self._reported: Values = {}
        self._is_skipping = False
        self._deadline: asyncio.Timeout | None = None  # Of the work under way.
        self._cause = ""  # Of its end, should it be cut short.

    def cancel(self) -> None:
        """The work under way, if there is any."""
        if self._deadline and not self._deadline.expired():
            self._cause = "user request"
            self._deadline.reschedule(0)

    async def serve(self, decoder: messages.Decoder) -> None:
        self._wire.when_gone(self.cancel)
        try:
            self._ready()
            while not self._wire.is_gone:
                message = await self._wire.receive(decoder.feed, decoder.message)
                if isinstance(message, messages.Terminate):
                    return
                await self._handle(message)
                await self._wire.keep_pace()
        finally:
            self._portals.close(*self._portals.open)

    async def _handle(self, message: messages.Message) -> None:
        if isinstance(message, messages.Sync):
            self._is_skipping = False
            return self._ready()
        if self._is_skipping:
            return
        is_simple = isinstance(message, messages.Query) or (
            isinstance(message, messages.Malformed) and not message.is_extended
        )
        try:
            await self._obey(message)
        except (ConnectionError, Fatal):
            raise
        except Exception as error:
            self._fail(error)
            self._is_skipping = not is_simple
        if is_simple:
            self._ready()

    def _fail(self, error: Exception) -> None:
        if isinstance(error, RingError):
            error = translated(error)
        if not isinstance(error, PostgresError):
            log.error("a query over the PostgreSQL protocol failed", exc_info=error)
            message = f"a fault in ringmr: {error!r:.500}; the node's log has the traceback"
            error = PostgresError(State.INTERNAL, message)
        if staying := self._transaction.fail():
            error.detail = f"{error.detail}\nThe statements before it are not undone: {staying}.".strip()
        self._wire.write(replies.error(error))
        self._wire.send()

    def _ready(self) -> None:
        if not self._transaction.is_open:
            self._transaction.finish()
            self._portals.close_unheld()
        reported, self._reported = self._reported, self._settings.reported()
        for name, value in self._reported.items():
            if reported.get(name) != value:
                self._wire.write(replies.setting(name, value))
        self._wire.write(replies.ready(self._transaction.status))
        self._wire.send()

    @asynccontextmanager
    async def _cancellable(self) -> AsyncIterator[None]:
        if self._wire.is_gone:
            raise ConnectionResetError
        self._cause = "statement timeout"
        try:
            async with asyncio.timeout(self._settings.timeout) as self._deadline:
                yield
        except TimeoutError:
            if not (self._deadline and self._deadline.expired()):
                raise ConnectionResetError from None  # The kernel has given up on a stuck client.
            raise PostgresError(State.CANCELLED, f"canceling statement due to {self._cause}") from None
        finally:
            self._deadline = None

    async def _obey(self, message: messages.Message) -> None:
        if isinstance(message, messages.Query):
            return await self._query(message.text)
        async with self._cancellable():
            match message:
                case messages.Parse():
                    await self._parse(message)
                case messages.Bind():
                    await self._bind(message)
                case messages.Describe(True, name):
                    await self._describe_portal(self._portals.portal(name), replies.NO_DATA)
                case messages.Describe(False, name):
                    await self._describe_statement(self._portals.statement(name))
                case messages.Execute(name, rows_max):
                    await self._executor.execute(self._portals.portal(name), rows_max)
                case messages.Close(is_portal, name):
                    (self._portals.close if is_portal else self._portals.deallocate)(name)
                    self._wire.write(replies.CLOSED)
                case messages.Flush():
                    self._wire.send()
                case messages.Malformed(error):
                    raise error

    async def _commands(self, text: str) -> list[Command]:
        if len(text) <= _SHORT_BYTES_MAX:
            return commands_in(text, self._login)
        if (parsed := await self._node.workers.call(ParseLong(text, self._login))).error:
            raise PostgresError(*parsed.error)
        return parsed.commands

    async def _query(self, text: str) -> None:
        self._portals.deallocate("")
        if not (commands := await self._commands(text)):
            self._wire.write(replies.EMPTY_QUERY)
        for command in commands:
            if (query := query_in(command)) and query.parameters:
                raise PostgresError(State.NO_PARAMETER, f"there is no parameter ${query.parameters[0]}")
            format = (
                self._portals.portal(command.name).format if isinstance(command, Fetch) else Format([False])
            )
            self._portals.add("", portal := Portal(Prepared(command, []), [], format))
            try:
                async with self._cancellable():
                    await self._describe_portal(portal, b"")
                    await self._executor.execute(portal, None)
                    await self._wire.keep_pace()
            finally:
                self._portals.close("")

    async def _parse(self, parse: messages.Parse) -> None:
        commands = await self._commands(parse.text)
        if len(commands) > 1:
            raise PostgresError(State.SYNTAX, "cannot insert multiple commands into a prepared statement")
        self._executor.check_allowed(command := next(iter(commands), None))
        types = [UNTYPED if oid == _UNKNOWN else oid for oid in parse.types]
        if (query := query_in(command)) and query.parameters:
            types += [UNTYPED] * (query.parameters[-1] - len(types))
            for number, oid in query.casts.items():
                types[number - 1] = types[number - 1] or oid
        size = len(parse.statement) + len(parse.text) + 8 * len(types)
        self._portals.prepare(parse.statement, Prepared(command, types, size))
        self._wire.write(replies.PARSED)

    async def _infer_types(self, prepared: Prepared) -> None:
        if query := query_in(prepared.command):
            prepared.types = await self._queries.parameter_types(query, prepared.types)

    async def _bind(self, bind: messages.Bind) -> None:
        prepared = self._portals.statement(bind.statement)
        self._executor.check_allowed(prepared.command)
        if len(bind.values) != len(prepared.types):
            raise PostgresError(
                State.PROTOCOL_VIOLATION,
                f"the client gives {len(bind.values)} parameters; the statement has {len(prepared.types)}",
            )
        are_binary = for_each(bind.are_binary, len(bind.values), "parameters")
        given = list(zip(bind.values, are_binary, strict=True))
        if any(not oid and needs_type(*each) for oid, each in zip(prepared.types, given, strict=True)):
            await self._infer_types(prepared)

        def decode() -> list[Any]:
            return list(map(decoded, bind.values, prepared.types, are_binary))

        size = len(bind.portal) + sum(8 + len(each or b"") for each in bind.values)
        values = decode() if size <= _SHORT_BYTES_MAX else await asyncio.to_thread(decode)
        self._portals.add(bind.portal, Portal(prepared, values, Format(bind.results_are_binary), size))
        self._wire.write(replies.BOUND)

    async def _describe_statement(self, prepared: Prepared) -> None:
        self._executor.check_allowed(prepared.command)
        await self._infer_types(prepared)
        columns: list[Column] | None = await self._executor.columns(prepared)
        self._wire.write(replies.parameter_types(prepared.types))
        self._wire.write(
            replies.row_description(columns, [False] * len(columns)) if columns else replies.NO_DATA
        )

    async def _describe_portal(self, portal: Portal, if_no_rows: bytes) -> None:
        """The query runs now, which spares binding it twice. One that writes gives no rows, and waits."""
        if rows := await self._executor.open(portal):
            self._wire.write(replies.row_description(rows.columns, portal.formats(len(rows.columns))))
        else:
            self._wire.write(if_no_rows)
