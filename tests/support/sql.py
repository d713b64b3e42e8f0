"""Running a query's stages in this process, and comparing rows with those of DuckDB alone."""

import math
import os
from collections import defaultdict
from decimal import Decimal
from itertools import chain
from tempfile import gettempdir

import msgspec

from ringmr.data.filesystems.opening import open_file
from ringmr.data.filesystems.pinning import list_files
from ringmr.data.formats.file_sets import file_set_of
from ringmr.data.formats.query_rows import rows_in
from ringmr.data.formats.tables import TablePacker
from ringmr.model.file_inputs import FileScan
from ringmr.model.files import Access
from ringmr.model.manifest import Block, Manifest
from ringmr.model.plan import JobSpec
from ringmr.model.sources import FileSplit
from ringmr.model.sql import Query
from ringmr.operators.exchange.spill import Scratch
from ringmr_node.frontends.sql import runtime
from ringmr_node.frontends.sql.calls import Examine
from ringmr_node.frontends.sql.compiler.compiler import compile_statement
from ringmr_node.frontends.sql.compiler.stages import Limits
from ringmr_node.frontends.sql.compiler.statement import parse
from ringmr_node.frontends.sql.files.reading import survey
from ringmr_node.frontends.sql.model import Files, Survey, Table, inputs_of, placed
from ringmr_node.planner.planner import plan_of
from ringmr_node.planner.sizing import Capacity
from ringmr_node.worker.cursor import Cursor
from ringmr_node.worker.protocol import Extent, TaskSpec
from ringmr_node.worker.task import JobState, Task

# Small tables then take the paths of large ones.
SHUFFLING = Limits(
    recursion_bytes=0, broadcast_bytes=0, one_task_bytes=0, split_bytes=1, stage_bytes=0, reads_whole=False
)
MIXED = Limits(broadcast_bytes=400, one_task_bytes=100, split_bytes=1, stage_bytes=0, reads_whole=False)
BROADCASTING = Limits(split_bytes=1, reads_whole=False)
REPEATING = Limits(split_bytes=1)


def stored(table, block_rows):
    packer, packed = TablePacker(with_bounds=True), []
    for at in range(0, max(1, len(table)), block_rows):
        packed += [*packer.add(table.slice(at, block_rows)), *packer.flush()]
    blocks = [
        Block("0" * 16, at, 0, len(each.data), each.records, each.data) for at, each in enumerate(packed)
    ]
    bounds = {block.name: each.bounds for block, each in zip(blocks, packed, strict=True) if each.bounds}
    return Table(packer.schema, blocks, bounds)


def in_place(path, **options):
    """A table of the files at this path."""
    files = file_set_of(list_files([str(path)], Access()), options)
    found = Survey()
    for given in files.ranges:
        with open_file(files.reading.root, given.file, Access()) as file:
            found += msgspec.msgpack.decode(survey(file, given, files.reading), type=Survey)
    return Table(found.schema, files=Files(files, found))


def compiled(query, tables, limits=BROADCASTING, params=(), subjobs=None):
    """It runs the subjobs that the query needs first, and adds their names to `subjobs`."""
    statement = parse(Query(query, params if isinstance(params, dict) else list(params)))
    tables, found = {name: tables[name] for name in statement.tables}, []
    while True:
        result = compile_statement(statement, tables, Capacity(3, 3), limits, found)
        inputs = [each.as_input() for each in tables.values()] + inputs_of(found)
        plan = plan_of(JobSpec("", inputs, result.graph), result.graph, Capacity(3, 3))
        if not result.subjob:
            return plan
        if subjobs is not None:
            subjobs.append(result.subjob)
        data = result_blocks(plan.stages, gettempdir(), readings=plan.readings)
        blocks = [Block("0" * 16, at, 0, len(each), len(rows_in(each)), each) for at, each in enumerate(data)]
        found.append(
            placed(Examine(result.subjob, data[0]).run(), Manifest("arrow", blocks), found, len(tables))
        )


def run_stages(stages, folder, budget=1 << 30, readings=None):
    return [row for block in result_blocks(stages, folder, budget, readings) for row in rows_in(block)]


def result_blocks(stages, folder, budget=1 << 30, readings=None):
    """Only the engine is left out: the tasks are real."""
    outputs, notes = [], []
    for stage in stages:
        outputs.append(defaultdict(list))
        notes.append([])
        assert bool(stage.scan) != bool(stage.shuffles)
        (width,) = {stages[each].slots for each in stage.shuffles} or {len(stage.scan)}
        for unit in range(width):
            if not (stage.scan or stage.runs_empty or any(outputs[each][unit] for each in stage.shuffles)):
                continue
            split = stage.scan[unit] if stage.scan else None
            is_files = isinstance(split, FileSplit)
            blocks = split.blocks if split and not is_files else []
            order = TaskSpec(
                **dict.fromkeys(TaskSpec.__struct_fields__)
                | {
                    "operators": stage.operators,
                    "output": stage.output,
                    "unit": unit,
                    "width": width,
                    "slots": stage.slots,
                }
                | {"scan": FileScan(readings[split.input], split.ranges, Access()) if is_files else None}
                | {"path": os.devnull, "inline_bytes_max": 1 << 40}
                | {"blocks": [Extent("", 0, block.size, 0, block.records, block.inline) for block in blocks]}
                | {"shuffles": [outputs[each][unit] for each in stage.shuffles]}
                | {"broadcasts": [list(chain(*outputs[each].values())) for each in stage.broadcasts]}
                | {"notes": [note for each in stage.upstream for note in notes[each]]}
            )
            task = Task(order, JobState(b""), Cursor(0, 1, None), Scratch(str(folder), budget))
            runtime.run(task)
            data = task.close()
            notes[-1].append(task.note)
            for slot, offset, size, _, records in (
                map(each.__getattribute__, each.__struct_fields__) for each in task.pieces
            ):
                outputs[-1][slot].append(Extent("", 0, size, 0, records, data[offset : offset + size]))
    results = (output[0] for stage, output in zip(stages, outputs, strict=True) if not stage.slots)
    return [block.inline for blocks in results for block in blocks]


def _same(first, second):
    if isinstance(first, float) and isinstance(second, float):
        return math.isclose(first, second, rel_tol=1e-9, abs_tol=1e-9) or (
            first != first and second != second
        )
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(_same, first, second))
    return first == second


def _order(row):
    return [
        f"{float(each) + 0.0:.6g}" if isinstance(each, float | int | Decimal) else repr(each) for each in row
    ], repr(row)


def same_rows(found, expected, ordered=False):
    """Sums of floats depend on the order of their terms, in DuckDB alone too."""
    return (
        _same(found, expected) if ordered else _same(sorted(found, key=_order), sorted(expected, key=_order))
    )
