"""What a node, the SQL compiler and the SQL runtime say to each other. It imports no table library."""

from functools import reduce
from typing import Literal

from msgspec import Struct

from ringmr.model.graph import Environment, Graph, Splitting
from ringmr.model.manifest import Block, Bounds, Manifest
from ringmr.model.schema import DECLARED as DECLARED
from ringmr.model.schema import Schema, merged
from ringmr.model.sources import BucketPart, JobInput
from ringmr.model.sql import Form

TASK_BYTES_MIN = 2 << 20
TASK_BYTES_MAX = 256 << 20  # Of Parquet, of which a task reads only some columns, and parses nothing.
_PARSED_BYTES_MAX = 64 << 20  # Of other formats. Raising it makes a death cost more.

Kind = Literal["select", "describe", "explain", "tables"]


class Insert(Struct, frozen=True):
    table: str  # As the statement's `tables` spell it. It is the last of them, unless the query reads it.
    reads_table: bool
    columns: list[str]
    by_name: bool


class Statement(Struct, frozen=True):
    kind: Kind
    text: str  # The query proper, with its parameters filled in.
    tables: list[str]
    out: str | None = None
    overwrite: bool = False
    if_absent: bool = False
    insert: Insert | None = None


class Table(Struct, frozen=True):
    schema: Schema
    blocks: list[Block] = []
    bounds: dict[str, Bounds] = {}
    parts: list[BucketPart] = []
    declared: dict[str, str] = {}  # DuckDB's types for the columns that `schema` has a stand-in for.
    input: int = 0  # Its place among the job's inputs.
    kept: list[int] | None = None  # If blocks were skipped: where those that are left were.

    def as_input(self) -> JobInput:
        return JobInput("", Manifest("", self.blocks), self.parts)


def columns_of_all(tables: list[Table]) -> Table:
    declared = [set(each.declared.items()) for each in tables] or [set()]
    schema: Schema = reduce(merged, (each.schema for each in tables), {})
    shared = set.intersection(*declared)
    schema |= {name: "json" for name, kind in set.union(*declared) - shared if kind == "JSON"}
    return Table(schema, declared=dict(shared))


class Input(Struct, frozen=True):
    """A name that a stage's SQL reads from."""

    name: str
    kind: Literal["scan", "shuffle", "broadcast"]
    types: dict[str, str]  # DuckDB's, by column.
    node: int = 0  # The source or exchange in the graph.
    schema: Schema = {}  # For a scan: the same columns, as the table has them.
    forms: dict[str, Form] = {}  # For a scan: the table's declared columns, by their names there.


class Sorting(Struct, frozen=True):
    """How to do the sort in a stage's SQL outside DuckDB, should DuckDB run out of memory."""

    sql: str  # The sort, as it is found there.
    keyed: str  # Gives the rows that it sorts, with a binary sort key as the last column.
    name: str  # For those rows, once they are in order.
    instead: str  # Reads them, in place of the sort.


class Operator(Struct, frozen=True):
    sql: str = ""  # With none, the result is the columns of what the task scans.
    inputs: list[Input] = []  # For each of its parents in the graph.
    names: list[str] = []  # Of the result's columns.
    declared: dict[str, str] = {}  # As a Table's.
    forms: dict[str, Form] = {}  # Of the declared columns.
    fingerprints: dict[str, str] = {}  # Of the hashes and sort keys that all the tasks must agree on.
    version: str = ""  # Of the DuckDB that gave them.
    sorting: Sorting | None = None
    flips: list[tuple[str, str]] = []  # Joins in `sql`, outermost first, each with another way to run it.


def new_graph() -> Graph:
    return Graph(runtime="ringmr_node.frontends.sql.runtime", environment=Environment(shared=True))


def splitting_for(table: Table, least: int = TASK_BYTES_MIN, most: int = TASK_BYTES_MAX) -> Splitting:
    """DuckDB is quick and each task has a fixed cost, so tasks are large."""
    if table.parts:
        return Splitting("blocks")
    return Splitting("blocks", least, most if table.bounds else min(most, _PARSED_BYTES_MAX))
