"""From a Statement and its tables to a logical graph."""

import re
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import duckdb
import msgspec

from ringmr.errors import BadInput
from ringmr.model.file_inputs import FileRange
from ringmr.model.graph import Graph
from ringmr.model.plan import JobSpec, Plan
from ringmr.model.sources import BlockSplit, FileSplit
from ringmr.model.sql import unique_names
from ringmr_node.frontends.sql.compiler.binder import Binder
from ringmr_node.frontends.sql.compiler.catalog import TypedColumn, result_columns, user_errors
from ringmr_node.frontends.sql.compiler.dialect import Syntax, Undistributable, refusal, syntax_of
from ringmr_node.frontends.sql.compiler.estimates import Estimates
from ringmr_node.frontends.sql.compiler.found import NeedsRows, Results
from ringmr_node.frontends.sql.compiler.grammar import check_syntax, parts_of
from ringmr_node.frontends.sql.compiler.inserts import as_query
from ringmr_node.frontends.sql.compiler.nodes import Definition, Node, Recursion, Shared
from ringmr_node.frontends.sql.compiler.one_task import suits_one_task
from ringmr_node.frontends.sql.compiler.parameters import literal
from ringmr_node.frontends.sql.compiler.pivot_values import MARK, first_missing, with_values
from ringmr_node.frontends.sql.compiler.placement import Placement
from ringmr_node.frontends.sql.compiler.pruning import pruned
from ringmr_node.frontends.sql.compiler.pushdown import Pushdown
from ringmr_node.frontends.sql.compiler.recursion import first_two_steps, in_subjobs
from ringmr_node.frontends.sql.compiler.stages import Distributed, Limits, Stages
from ringmr_node.frontends.sql.model import VALUES, Compiled, Found, Operator, Statement, Table, inputs_of
from ringmr_node.frontends.sql.session import NO_VALUES
from ringmr_node.planner.planner import plan_of
from ringmr_node.planner.sizing import Capacity

_DESCRIPTION = ["column_name", "column_type", "null", "key", "default", "extra"]
_EXPLANATION = ["stage", "does", "tasks", "reads", "output", "sql"]
_OUTPUTS = {"hash": "shuffled by hash", "range": "shuffled by range", "sample": "sampled", "forward": "kept"}


def compile_statement(
    statement: Statement,
    tables: dict[str, Table],
    capacity: Capacity,
    limits: Limits = Limits(),  # noqa: B008
    found: Sequence[Found] = (),
) -> Compiled:
    """`found` has the results of the subjobs that earlier calls asked for."""
    stages, known = Stages(capacity, limits), {each.name: each for each in found}
    tables = {name: msgspec.structs.replace(each, input=at) for at, (name, each) in enumerate(tables.items())}
    with user_errors():
        if statement.kind == "tables":
            return Compiled(_listing(stages, ["name"], [[name] for name in tables]))
        while missing := first_missing(statement.text):
            name = f"the values of PIVOT #{missing.mark.removeprefix(MARK)}"
            if name not in known:
                query = _Query(statement, tables, capacity, limits, Results(known, f", for {name}"))
                compiled = query.compiled(
                    missing.query, [TypedColumn(VALUES, result_columns(missing.query, tables)[0].type)]
                )
                return Compiled(compiled.graph, compiled.subjob or name)
            text = with_values(statement.text, missing.mark, known[name].values)
            statement = msgspec.structs.replace(statement, text=text)
        if statement.insert:
            statement, tables = as_query(statement, tables)
        columns = result_columns(statement.text, tables)
        if statement.kind == "describe":
            rows: list[list[object]] = [[*each, "YES", None, None, None] for each in columns]
            return Compiled(_listing(stages, _DESCRIPTION, rows))
        compiled = _Query(statement, tables, capacity, limits, Results(known)).compiled(
            statement.text, columns
        )
        if statement.kind == "explain" and not compiled.subjob:
            spec = JobSpec("", [each.as_input() for each in tables.values()] + inputs_of(found), None)
            plan = plan_of(spec, compiled.graph, capacity)
            return Compiled(
                _listing(stages, _EXPLANATION, [_explained(at, plan) for at in range(len(plan.stages))])
            )
        return compiled


@dataclass(frozen=True)
class _Query:
    statement: Statement
    tables: dict[str, Table]
    capacity: Capacity
    limits: Limits
    results: Results

    def compiled(self, text: str, columns: list[TypedColumn]) -> Compiled:
        """Or else the first subjob that it needs."""
        if not (syntax := syntax_of(text)):
            raise refusal("this query")
        if self.tables or (self.statement.out and "COLLATE" in _kinds_in(syntax)) or NO_VALUES in text:
            return self._distributed(syntax, columns)
        if "RECURSIVE" in text.upper():  # DuckDB by itself sets it no limit.
            with suppress(Undistributable):
                return self._distributed(syntax, columns)
        stages, ids = Stages(self.capacity, self.limits), [f"__c{at}" for at in range(len(columns))]
        placed = stages.constant(f"SELECT * FROM ({text}\n) AS __rows({', '.join(ids)})", ids)
        return Compiled(_finish(stages, placed, ids, columns))

    def _distributed(self, syntax: Syntax, columns: list[TypedColumn]) -> Compiled:
        check_syntax(syntax)
        now = datetime.fromtimestamp(self.statement.now or time.time(), UTC)
        binder = Binder(self.tables, syntax, self.results, now)
        try:
            relation = binder.query(syntax, None)
            if len(relation.ids) != len(columns):
                raise refusal("this query", "list its columns")
            return Compiled(self._graph(relation.node, relation.ids, columns, binder.definitions))
        except NeedsRows as needed:
            return self._subjob(needed, binder.definitions)

    def _subjob(self, needed: NeedsRows, definitions: list[Definition]) -> Compiled:
        if _shares_random_rows(needed.node):
            raise refusal(f"{needed.name}, over random rows that the query reads twice,", "store them first")
        names = [VALUES] if needed.is_read else [f"c{at}" for at in range(len(needed.types))]
        columns = list(map(TypedColumn, names, needed.types.values()))
        try:
            return Compiled(self._graph(needed.node, list(needed.types), columns, definitions), needed.name)
        except NeedsRows as earlier:
            return self._subjob(earlier, definitions)

    def _graph(
        self, node: Node, ids: list[str], columns: list[TypedColumn], definitions: list[Definition]
    ) -> Graph:
        stages, pushdown = Stages(self.capacity, self.limits), Pushdown(Estimates())
        for definition in definitions:
            definition.node = pushdown.push(definition.node, [])
        root = pruned(pushdown.push(node, []), ids, definitions)
        if suits_one_task(root, definitions, self.limits):
            stages = Stages(
                Capacity(1, 1), replace(self.limits, split_bytes=1 << 62, split_bytes_max=1 << 62)
            )
        try:
            placed = Placement(stages, self._expanded).place(root)
            types = stages.types(placed.parts[0], ids, True)
        except duckdb.Error as error:
            raise _failure(str(error).splitlines()[0]) from None
        for column, kind in zip(columns, types, strict=True):
            if '"NULL"' not in (kind, column.type) and kind != column.type:
                raise refusal(f"the column {column.name}", f"it would be {kind} instead of {column.type}")
        return _finish(stages, placed, ids, columns)

    def _expanded(self, node: Recursion) -> Node:
        if self.statement.kind == "explain" and not self.results.suffix:
            return first_two_steps(node)
        return in_subjobs(node, self.results, self.capacity.workers)


def _kinds_in(syntax: Syntax) -> set[str]:
    return {kind for kind, _ in parts_of(syntax)}


def _shares_random_rows(node: Node) -> bool:
    """Each subjob would draw its own."""
    shared = [each.definition.node for each in node.walk() if isinstance(each, Shared)]
    return any(each.volatile or _shares_random_rows(each) for each in shared)


def _failure(message: str) -> BadInput:
    """DuckDB has accepted the query, but not what the compiler made of it."""
    return refusal("this query", f"a part of it fails by itself: {re.sub(r'__[0-9]+', '', message)}")


def _finish(stages: Stages, placed: Distributed, ids: list[str], columns: list[TypedColumn]) -> Graph:
    names = unique_names(each.name for each in columns)
    renamed = [each._replace(name=name) for name, each in zip(names, columns, strict=True)]
    return stages.result(placed, ids, renamed)


def _listing(stages: Stages, names: list[str], rows: list[list[object]]) -> Graph:
    ids = [f"__c{at}" for at in range(len(names))]
    items = ", ".join(f"row[{at}] AS {id}" for at, id in enumerate(ids, 1))
    listed = literal([[None if cell is None else str(cell) for cell in row] for row in rows])
    placed = stages.constant(f"SELECT {items} FROM unnest(CAST({listed} AS VARCHAR[][])) AS __rows(row)", ids)
    return _finish(stages, placed, ids, [TypedColumn(name, "VARCHAR") for name in names])


def _files(ranges: list[FileRange]) -> str:
    count = len({each.file.path for each in ranges})
    return "1 file" if count == 1 else f"{count} files"


def _explained(at: int, plan: Plan) -> list[object]:
    stage = plan.stages[at]
    operator = msgspec.msgpack.decode(stage.operators[0].payload, type=Operator)
    blocks = sum(len(split.blocks) for split in stage.scan if isinstance(split, BlockSplit))
    scanned = {0: "the bucket", 1: "1 block"}.get(blocks, f"{blocks} blocks")
    if splits := [split for split in stage.scan if isinstance(split, FileSplit)]:
        scanned = _files([each for split in splits for each in split.ranges])
    reads = [f"{', '.join(each.schema)} of {scanned}" for each in operator.inputs if each.kind == "scan"]
    reads += [
        f"{', '.join(each.schema)} of {_files(each.files.ranges) if each.files else 'a table'} in each task"
        for each in operator.inputs
        if each.kind == "whole"
    ]
    reads += [f"a slot of stage {each + 1}" for each in stage.shuffles]
    reads += [f"all of stage {each + 1}" for each in stage.broadcasts]
    tasks = plan.width(at)
    return [
        at + 1,
        stage.name,
        tasks,
        "; ".join(reads),
        _OUTPUTS.get(stage.output.kind, "the result"),
        operator.sql,
    ]
