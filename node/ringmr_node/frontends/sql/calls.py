"""What a node asks of a worker about a query."""

from msgspec.structs import replace

from ringmr.data.encoding.blocks import unpack
from ringmr.data.formats.query_rows import rows_in
from ringmr.extras import require
from ringmr.model.sql import Query
from ringmr_node.frontends.sql.model import VALUES, Compiled, Found, Statement, Table
from ringmr_node.planner.sizing import Capacity
from ringmr_node.worker.protocol import WorkerCall


class Parse(WorkerCall[Statement], frozen=True):
    query: Query

    def run(self) -> Statement:
        for module in ("duckdb", "pyarrow"):
            require(module, "SQL")
        from ringmr_node.frontends.sql.compiler.statement import parse

        return parse(self.query)


class NeededFiles(WorkerCall[list[int]], frozen=True):
    query: str
    table: str
    folder_columns: dict[str, str]
    paths: list[str]

    def run(self) -> list[int]:
        from ringmr_node.frontends.sql.compiler.folders import needed_files

        return needed_files(self.query, self.table, self.folder_columns, self.paths)


class Compile(WorkerCall[Compiled], frozen=True):
    statement: Statement
    tables: dict[str, Table]
    capacity: Capacity
    memory: int = 1 << 40  # A node's, for each of its workers.
    found: tuple[Found, ...] = ()

    def run(self) -> Compiled:
        from ringmr_node.frontends.sql.compiler.compiler import compile_statement
        from ringmr_node.frontends.sql.compiler.expressions import may_vary
        from ringmr_node.frontends.sql.compiler.stages import limits_within

        limits = limits_within(self.memory)
        compiled = compile_statement(self.statement, self.tables, self.capacity, limits, self.found)
        return replace(compiled, may_vary=may_vary(self.statement.text))


class Examine(WorkerCall[Found], frozen=True):
    """The first block of a subjob's result."""

    name: str
    block: bytes

    def run(self) -> Found:
        from ringmr_node.frontends.sql.inputs import span_columns

        encoding, spans = unpack(self.block)
        table = span_columns(encoding, *spans[0])
        values = rows_in(self.block)[0][0] if list(table.schema) == [VALUES] else None
        return Found(self.name, table, values or [])


class RenderRows(WorkerCall[bytes], frozen=True):
    """A block of a query's result, as JSON arrays with commas between, or as part of an Arrow stream."""

    block: bytes
    as_arrow: bool
    first: bool

    def run(self) -> bytes:
        from ringmr.data.encoding.text import strict_json
        from ringmr_node.frontends.sql.inputs import streamed

        if not self.as_arrow:
            return strict_json(rows_in(self.block, exact=True))[1:-1]
        table = streamed(self.block)
        messages = [table.schema, *table.to_batches()] if self.first else table.to_batches()
        return b"".join(each.serialize() for each in messages)
