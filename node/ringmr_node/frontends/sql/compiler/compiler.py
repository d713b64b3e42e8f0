"""From a Statement and its tables to a logical graph."""

import re
from dataclasses import replace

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
from ringmr_node.frontends.sql.compiler.dialect import refusal, syntax_of
from ringmr_node.frontends.sql.compiler.estimates import Estimates
from ringmr_node.frontends.sql.compiler.grammar import check_syntax, parts_of
from ringmr_node.frontends.sql.compiler.one_task import suits_one_task
from ringmr_node.frontends.sql.compiler.parameters import literal
from ringmr_node.frontends.sql.compiler.placement import Placement
from ringmr_node.frontends.sql.compiler.pruning import pruned
from ringmr_node.frontends.sql.compiler.pushdown import Pushdown
from ringmr_node.frontends.sql.compiler.stages import Distributed, Limits, Stages
from ringmr_node.frontends.sql.model import Operator, Statement, Table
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
) -> Graph:
    stages = Stages(capacity, limits)
    tables = {name: msgspec.structs.replace(each, input=at) for at, (name, each) in enumerate(tables.items())}
    with user_errors():
        if statement.kind == "tables":
            return _listing(stages, ["name"], [[name] for name in tables])
        columns = result_columns(statement.text, tables)
        if statement.kind == "describe":
            return _listing(stages, _DESCRIPTION, [[*each, "YES", None, None, None] for each in columns])
        compiled = _query(stages, statement, tables, columns)
        if statement.kind == "explain":
            plan = plan_of(
                JobSpec("", [each.as_input() for each in tables.values()], None), compiled, capacity
            )
            rows = [_explained(at, plan) for at in range(len(plan.stages))]
            return _listing(Stages(capacity, limits), _EXPLANATION, rows)
        return compiled


def _query(
    stages: Stages, statement: Statement, tables: dict[str, Table], columns: list[TypedColumn]
) -> Graph:
    syntax = syntax_of(statement.text)
    assert syntax
    loses_collation = statement.out and any(kind == "COLLATE" for kind, _ in parts_of(syntax))
    if not (tables or loses_collation):  # There is nothing to distribute.
        ids = [f"__c{at}" for at in range(len(columns))]
        placed = stages.constant(f"SELECT * FROM ({statement.text}\n) AS __rows({', '.join(ids)})", ids)
        return _finish(stages, placed, ids, columns)
    check_syntax(syntax)
    binder = Binder(tables, syntax)
    relation, pushdown = binder.query(syntax, None), Pushdown(Estimates())
    for definition in binder.definitions:
        definition.node = pushdown.push(definition.node, [])
    root = pruned(pushdown.push(relation.node, []), relation.ids, binder.definitions)
    if len(relation.ids) != len(columns):
        raise refusal("unnest of a struct", "list its fields")
    if suits_one_task(root, binder.definitions, stages.limits):
        stages = Stages(Capacity(1, 1), replace(stages.limits, split_bytes=1 << 62, split_bytes_max=1 << 62))
    try:
        placed = Placement(stages).place(root)
        types = stages.types(placed.parts[0], relation.ids, True)
    except duckdb.Error as error:
        raise _failure(str(error).splitlines()[0]) from None
    for column, kind in zip(columns, types, strict=True):
        if '"NULL"' not in (kind, column.type) and kind != column.type:
            raise refusal(f"the column {column.name}", f"it would be {kind} instead of {column.type}")
    return _finish(stages, placed, relation.ids, columns)


def _failure(message: str) -> BadInput:
    """DuckDB has accepted the query, but not what the compiler made of it."""
    if "UNNEST() on a struct" in message:
        return refusal("unnest of a struct", "list its fields")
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
