"""What a node, the SQL compiler and the SQL runtime say to each other. It imports no table library."""

from collections.abc import Sequence
from functools import reduce
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from ringmr.data.formats.file_sets import partition_folders
from ringmr.model.file_inputs import FileSet
from ringmr.model.graph import Environment, Graph, Splitting
from ringmr.model.manifest import Block, Bounds, Manifest
from ringmr.model.schema import DECLARED as DECLARED
from ringmr.model.schema import Schema, merged
from ringmr.model.sources import BucketPart, JobInput
from ringmr.model.sql import Form

TASK_BYTES_MIN = 2 << 20
TASK_BYTES_MAX = 256 << 20  # Of Parquet, of which a task reads only some columns, and parses nothing.
ROW_BYTES = 100  # A guess, for files whose rows nobody has counted.
_PARSED_BYTES_MAX = 64 << 20  # Of other formats. Raising it makes a death cost more.
VALUES = "values"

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
    now: float | None = None  # For now(), if it may be compiled more than once.


class ColumnFacts(Struct, frozen=True, array_like=True):
    """What footers say of a column that DuckDB's own reader can read."""

    size: int  # Its bytes, encoded but not compressed.
    low: int | None = None  # Only of integers, as are the rest.
    high: int | None = None
    spread: float = 0  # The sum of the row groups' ranges.

    def __add__(self, other: "ColumnFacts") -> "ColumnFacts":
        if self.low is None or self.high is None or other.low is None or other.high is None:
            return ColumnFacts(self.size + other.size)
        ends = min(self.low, other.low), max(self.high, other.high)
        return ColumnFacts(self.size + other.size, *ends, self.spread + other.spread)


class Survey(Struct, frozen=True, array_like=True):
    """What was found in some ranges of files."""

    schema: Schema = {}
    rows: int = 0  # It may be an estimate.
    groups: int = 0  # Row groups of Parquet.
    facts: dict[str, ColumnFacts] = {}
    few_values: dict[str, int] = {}  # Of JSON's columns that have few: about how many.

    def __add__(self, other: "Survey") -> "Survey":
        facts = {name: each + other.facts[name] for name, each in self.facts.items() if name in other.facts}
        few = {
            name: n + other.few_values[name]
            for name, n in self.few_values.items()
            if name in other.few_values
        }
        if not (self.rows and other.rows):
            facts, few = (self.facts, self.few_values) if self.rows else (other.facts, other.few_values)
        return Survey(
            self.schema if self.schema == other.schema else merged(self.schema, other.schema),
            self.rows + other.rows,
            self.groups + other.groups,
            facts,
            few,
        )


class Files(Struct, frozen=True):
    """A table's files, which are read where they lie."""

    source: FileSet
    survey: Survey
    is_part: bool = False  # Whether some of the input's files were left out.

    @property
    def folder_columns(self) -> list[str]:
        """Those whose value SQL can tell from a folder's name. The files may have given them their type."""
        named, schema = partition_folders(self.source)[0].items(), self.survey.schema
        return [name for name, kind in named if schema.get(name) in (kind, "int32", "date32[day]", "bool")]

    @property
    def trusts_folders(self) -> bool:
        """Whether the folders' columns are as they seemed before any file was opened."""
        named, schema = partition_folders(self.source)[0].items(), self.survey.schema
        lower = [name.lower() for name in schema]  # SQL would take a file's `Day` for a folder's `day`.
        return all(schema.get(name) == kind and lower.count(name.lower()) == 1 for name, kind in named)

    def only(self, chosen: list[int]) -> "Files":
        source = replace(self.source, ranges=[self.source.ranges[at] for at in chosen])
        survey = replace(self.survey, rows=self.survey.rows * source.size // max(1, self.source.size))
        return Files(source, survey, True)

    def overlap(self, name: str) -> float | None:
        """For a column of integers, the share of the row groups that may hold any one value."""
        facts = self.survey.facts.get(name)
        if not facts or facts.low is None or facts.high is None or self.survey.schema[name] == "json":
            return None
        return facts.spread / (facts.high - facts.low + 1) / self.survey.groups


class Table(Struct, frozen=True):
    schema: Schema
    blocks: list[Block] = []
    bounds: dict[str, Bounds] = {}
    parts: list[BucketPart] = []
    declared: dict[str, str] = {}  # DuckDB's types for the columns that `schema` has a stand-in for.
    input: int = 0  # Its place among the job's inputs.
    kept: list[int] | None = None  # If blocks were skipped: where those that are left were.
    files: Files | None = None

    def as_input(self) -> JobInput:
        return JobInput(
            "", Manifest("", self.blocks), self.parts, files=self.files.source if self.files else None
        )


class Found(Struct, frozen=True):
    """The result of a subjob that the compiler asked for."""

    name: str
    table: Table
    values: list[str | None] = []  # If it is the one column VALUES.


class Compiled(Struct, frozen=True):
    graph: Graph
    subjob: str = ""  # If the graph is not yet the query's: the name of the subjob that must run it first.
    may_vary: bool = False  # Whether compiling it again could give another, as when it reads the clock.


def placed(found: Found, result: Manifest, earlier: list[Found], input: int) -> Found:
    """All the results are one further input of the job, of which each table has some blocks."""
    start = sum(len(each.table.blocks) for each in earlier)
    kept = list(range(start, start + len(result.blocks)))
    return replace(found, table=replace(found.table, blocks=result.blocks, input=input, kept=kept))


def inputs_of(chain: Sequence[Found]) -> list[JobInput]:
    blocks = [block for each in chain for block in each.table.blocks]
    return [JobInput("the steps of a recursion", Manifest("arrow", blocks))] if chain else []


def columns_of_all(tables: list[Table]) -> Table:
    declared = [set(each.declared.items()) for each in tables] or [set()]
    schema: Schema = reduce(merged, (each.schema for each in tables), {})
    shared = set.intersection(*declared)
    schema |= {name: "json" for name, kind in set.union(*declared) - shared if kind == "JSON"}
    return Table(schema, declared=dict(shared))


class Skipping(Struct, frozen=True):
    """Rules out rows by the least and greatest values of some of their columns."""

    test: str  # SQL over `ends`, which has those two as text for each column. False if no row can match.
    names: list[str]


class Input(Struct, frozen=True):
    """A name that a stage's SQL reads from."""

    name: str
    kind: Literal["scan", "shuffle", "broadcast", "whole"]
    types: dict[str, str]  # DuckDB's, by column.
    node: int = 0  # The source or exchange in the graph.
    schema: Schema = {}  # For a scan: the same columns, as the table has them.
    forms: dict[str, Form] = {}  # For a scan: the table's declared columns, by their names there.
    skipping: Skipping | None = None  # For row groups.
    files: FileSet | None = None  # For the kind "whole", which is a scan that each task makes of all these.
    blocks: list[Block] = []  # Or of these, which are so small that they travel with the stage.
    # Of files, only rows are needed whose value in each of these columns is one that the task's own scan has
    # in another.
    within: dict[str, str] = {}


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
    has_columns = table.bounds or (table.files and table.files.survey.groups)
    return Splitting("blocks", least, most if has_columns else min(most, _PARSED_BYTES_MAX))
