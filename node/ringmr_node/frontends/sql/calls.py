"""What a node, the SQL compiler and the SQL runtime say to each other. It imports no table library."""

from functools import reduce
from typing import Literal

from msgspec import Struct

from ringmr.data.formats.extras import require
from ringmr.model.manifest import Block, Bounds
from ringmr.model.plan import BucketPart, Stage
from ringmr.model.schema import Schema, merged
from ringmr.model.sql import Form, Query, rows_in
from ringmr_node.planner.sizing import Capacity
from ringmr_node.worker.protocol import WorkerCall

DECLARED = b"ringmr.sql"  # In the metadata of a result's column.

Kind = Literal["select", "describe", "explain", "tables"]
# keep: the task's rows stay together, in order. hash, range: the last column picks each row's slot.
# sample: as keep, and the last column goes into the note. survey: the result is the scan's columns.
Output = Literal["keep", "hash", "sample", "range", "result", "survey"]


class Statement(Struct, frozen=True):
    kind: Kind
    text: str  # The query proper, with its parameters filled in.
    canonical: str  # The same as DuckDB prints it: no shorthands, and every operator in parentheses.
    tables: list[str]
    out: str | None = None
    overwrite: bool = False
    if_absent: bool = False


class Table(Struct, frozen=True):
    schema: Schema
    blocks: list[Block] = []
    bounds: dict[str, Bounds] = {}
    parts: list[BucketPart] = []
    declared: dict[str, str] = {}  # DuckDB's types for the columns that `schema` has a stand-in for.


def columns_of_all(tables: list[Table]) -> Table:
    declared = [set(each.declared.items()) for each in tables] or [set()]
    schema: Schema = reduce(merged, (each.schema for each in tables), {})
    return Table(schema, declared=dict(set.intersection(*declared)))


class Input(Struct, frozen=True):
    """A name that a stage's SQL reads from."""

    name: str
    kind: Literal["scan", "shuffle", "broadcast"]
    types: dict[str, str]  # DuckDB's, by column.
    stages: list[int] = []  # In an Operator: places in the stage's `shuffles` or `broadcasts`.
    schema: Schema = {}  # For a scan: the same columns, as the table has them.
    forms: dict[str, Form] = {}  # For a scan: the table's declared columns, by their names there.


class Sorting(Struct, frozen=True):
    """How to do the sort in a stage's SQL outside DuckDB, should DuckDB run out of memory."""

    sql: str  # The sort, as it is found there.
    keyed: str  # Gives the rows that it sorts, with a binary sort key as the last column.
    name: str  # For those rows, once they are in order.
    instead: str  # Reads them, in place of the sort.


class Operator(Struct, frozen=True):
    output: Output
    sql: str = ""
    inputs: list[Input] = []
    names: list[str] = []  # Of the result's columns.
    declared: dict[str, str] = {}  # As a Table's.
    forms: dict[str, Form] = {}  # Of the declared columns.
    fingerprints: dict[str, str] = {}  # Of the hashes and sort keys that all the tasks must agree on.
    version: str = ""  # Of the DuckDB that gave them.
    sorting: Sorting | None = None
    flips: list[tuple[str, str]] = []  # Joins in `sql`, outermost first, each with another way to run it.


class Compiled(Struct, frozen=True):
    stages: list[Stage]
    columns: list[str]


class Parse(WorkerCall[Statement], frozen=True):
    query: Query

    def run(self) -> Statement:
        for module in ("sqlglot", "duckdb", "pyarrow"):  # The first one's extra brings the others.
            require(module, "SQL")
        from ringmr_node.frontends.sql.compiler.statement import parse

        return parse(self.query)


class Compile(WorkerCall[Compiled], frozen=True):
    statement: Statement
    tables: dict[str, Table]
    capacity: Capacity
    memory: int = 1 << 40  # A node's, for each of its workers.

    def run(self) -> Compiled:
        from ringmr_node.frontends.sql.compiler.compiler import compile_statement
        from ringmr_node.frontends.sql.compiler.stages import limits_within

        return compile_statement(self.statement, self.tables, self.capacity, limits_within(self.memory))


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
        return b"".join(each.serialize() for each in [table.schema] * self.first + table.to_batches())
