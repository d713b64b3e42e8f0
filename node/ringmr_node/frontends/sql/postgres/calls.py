"""What a session asks of a worker."""

import errno

from msgspec import Struct

from ringmr.errors import DiskFull
from ringmr.extras import require
from ringmr.model.sql import Query, unique_names
from ringmr_node.frontends.sql.model import Statement, Table
from ringmr_node.frontends.sql.postgres.catalog.model import Answer, Facts
from ringmr_node.frontends.sql.postgres.data_types import Column
from ringmr_node.frontends.sql.postgres.errors import PostgresError, State
from ringmr_node.frontends.sql.postgres.statements.commands import Command, CopyFormat, Login
from ringmr_node.frontends.sql.postgres.statements.parser import commands_in
from ringmr_node.worker.protocol import WorkerCall

HELD_BYTES_MAX = 64 << 10  # Of a block's messages. More go by way of a file.


class Parsed(Struct, frozen=True):
    commands: list[Command]
    error: tuple[State, str] | None = None


class ParseLong(WorkerCall[Parsed], frozen=True):
    """A text that is too long for the event loop."""

    text: str
    login: Login

    def run(self) -> Parsed:
        try:
            return Parsed(commands_in(self.text, self.login))
        except PostgresError as error:
            return Parsed([], (error.state, error.message))


class Encoded(Struct, frozen=True):
    columns: list[Column]
    messages: bytes | None  # None if they are in the file.


class Encode(WorkerCall[Encoded], frozen=True):
    block: bytes
    columns: list[Column]  # If they are known yet.
    are_binary: list[bool]  # As a Bind gives them.
    copy: CopyFormat | None
    path: str

    def run(self) -> Encoded:
        from ringmr_node.frontends.sql.postgres.encoding.rows import columns_in, encode

        columns = self.columns or columns_in(self.block)
        # If their number is wrong, the session says so once it knows the columns.
        formats = (
            self.are_binary if len(self.are_binary) == len(columns) else [any(self.are_binary)] * len(columns)
        )
        try:
            return Encoded(
                columns, encode(self.block, columns, formats, self.copy, self.path, HELD_BYTES_MAX)
            )
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
            raise DiskFull("the node's disk has no room for the rows that it is about to send") from None


class EncodeHeader(WorkerCall[bytes], frozen=True):
    columns: list[Column]
    format: CopyFormat

    def run(self) -> bytes:
        from ringmr_node.frontends.sql.postgres.encoding.rows import header_line

        return header_line(self.columns, self.format)


class InferTypes(WorkerCall[dict[int, int]], frozen=True):
    """The OIDs of the statement's parameters that have a mark for their value."""

    statement: Statement
    tables: dict[str, Table]

    def run(self) -> dict[int, int]:
        from ringmr_node.frontends.sql.postgres.describing import types_in_statement

        return types_in_statement(self.statement, self.tables)


class FindColumns(WorkerCall[list[Column] | None], frozen=True):
    statement: Statement
    tables: dict[str, Table]

    def run(self) -> list[Column] | None:
        from ringmr_node.frontends.sql.postgres.describing import columns_of_statement

        return columns_of_statement(self.statement, self.tables)


class ReadDescription(WorkerCall[Table], frozen=True):
    """From the result of a DESCRIBE, a table of those columns with no rows."""

    blocks: list[bytes]

    def run(self) -> Table:
        from ringmr.data.formats.query_rows import rows_in

        rows = [row for block in self.blocks for row in rows_in(block)]
        kinds = dict(zip(unique_names(row[0] for row in rows), (row[1] for row in rows), strict=True))
        return Table(dict.fromkeys(kinds, "null"), declared=kinds)


class AskCatalog(WorkerCall[Answer], frozen=True):
    query: Query
    facts: Facts | None  # With none, the query is only described.

    def run(self) -> Answer:
        for module in ("duckdb", "pyarrow"):
            require(module, "SQL")
        from ringmr_node.frontends.sql.postgres.catalog.database import database

        return database().answer(self.query, self.facts) if self.facts else database().describe(self.query)


class InferCatalogTypes(WorkerCall[dict[int, int]], frozen=True):
    query: Query

    def run(self) -> dict[int, int]:
        require("duckdb", "SQL")
        from ringmr_node.frontends.sql.postgres.catalog.database import database

        return database().parameter_types(self.query)
