"""Whether a task's steps are compiled, and what it gains from reading its functions if they are not."""

from functools import partial
from itertools import chain
from typing import Any

from ringmr.data.encoding.blocks import unpack
from ringmr.data.formats.in_place import format_in
from ringmr.model.file_inputs import FileScan
from ringmr.model.ranges import RANGE_MARK
from ringmr.model.sinks import BucketTarget
from ringmr.operators.calls.caller import current
from ringmr.operators.compiled.combiners import containers_merged_by, kernels_of
from ringmr.operators.compiled.projection import fields_read, projecting
from ringmr.operators.compiled.running import Runner
from ringmr.operators.compiled.steps import LookUp, compile_stage
from ringmr.operators.compiled.tree import NotCompiled
from ringmr.operators.flow.elements import elements_of
from ringmr.operators.flow.steps import Flow
from ringmr.operators.reducing.reduction import Reduction, TwoAtATime
from ringmr_node.frontends.python.column_types import ColumnTypes
from ringmr_node.frontends.python.feeds import broadcast_sides
from ringmr_node.frontends.python.graph import decode_operator
from ringmr_node.frontends.python.route import Route
from ringmr_node.worker.task import Task
from ringmr_node.worker.writers import OutputWriter

# A smaller task would not gain what compiling and checking cost.
_INPUT_BYTES_MIN = 1 << 20
_SHUFFLED_MIN, _SHUFFLED_IN_STAGE_MIN = 512, 4096  # Records. A worker compiles a stage only once.
_NUMBERS_MIN = 16 << 10
_LINES = "text", "jsonl"


def compile_combiners(task: Task, flow: Flow) -> None:
    """Those of the reduce that the task begins with, and of the one that it writes for."""
    if not task.job.cache["compiles"] or task.is_replayed:
        return
    kernels = task.job.cache.setdefault("kernels", {})
    for kind, step in map(
        decode_operator, filter(None, [task.spec.operators[0].payload, task.spec.output.payload])
    ):
        if kind == "reduce" and isinstance((reduction := flow.actions[step]).reducer, TwoAtATime):
            if step not in kernels:
                function = reduction.reducer.function
                kernels[step] = kernels_of(function), containers_merged_by(function)
            reduction.compiled_kernel, reduction.merges = kernels[step]


def may_compile(task: Task, flow: Flow, route: Route, types: ColumnTypes) -> bool:
    spec, head = task.spec, decode_operator(task.spec.operators[0].payload)
    is_watched = spec.timeout is not None or spec.careful or task.is_replayed  # Record by record.
    if not task.job.cache["compiles"] or is_watched or types.known:  # Column types go with rows, not columns.
        return False
    if head.kind != "scan":
        if head.kind == "reduce" and not flow.actions[head.step].kernel:  # Its results come one by one.
            return False
        records = sum(piece.records for piece in chain(*spec.shuffles))
        is_large = records >= _SHUFFLED_MIN and records * spec.width >= _SHUFFLED_IN_STAGE_MIN
        return is_large and head.kind in ("reduce", "sort", "join") and len(spec.operators) > 1
    if any(block.inline == RANGE_MARK for block in spec.blocks):
        return min(sum(block.records for block in spec.blocks), spec.stop) - spec.start >= _NUMBERS_MIN
    is_large = sum(each.size for each in getattr(spec.scan, "ranges", spec.blocks)) >= _INPUT_BYTES_MIN
    return is_large and (head.step not in route.passing or _reads_lines(task))


def _reads_lines(task: Task) -> bool:
    """Then it has no column types to hand on."""
    scan, blocks = task.spec.scan, task.spec.blocks
    if isinstance(scan, FileScan):
        return all(format_in(each, scan.reading) in _LINES for each in scan.ranges)
    if task.spec.reader or any(each.is_mixed for each in blocks):
        return False
    first = next(each for each in blocks if each.size)  # Those before the task's range are not brought.
    return unpack(first.read())[0] in _LINES


def forget_broadcasts(task: Task) -> None:
    """A runner of an earlier stage may hold some."""
    (name, sides), _ = task.job.cache.get("runner", ((None, []), None))
    if sides and name != _stage_of(task):
        del task.job.cache["runner"]


def _stage_of(task: Task) -> object:
    return (
        tuple(each.payload for each in task.spec.operators),
        task.spec.output.kind,
        task.spec.output.payload,
    )


def runner_for(task: Task, flow: Flow, writer: OutputWriter, reduction: Reduction | None) -> Runner | None:
    spec, cache = task.spec, task.job.cache
    head, *fused = (decode_operator(each.payload) for each in spec.operators)
    if isinstance(spec.output.target, BucketTarget) or any(
        each.kind not in ("narrow", "join") for each in fused
    ):
        return None
    if (name := _stage_of(task)) in (refused := cache.setdefault("not compiled", set())):
        return None
    sides = broadcast_sides(task)
    version = name, [[piece.checksum for piece in each.pieces] for each in sides.values()]
    if cache.get("runner", [None])[0] != version:  # Only the latest is kept, since it holds broadcast sides.
        actions: list[Any] = [flow.actions[head.step] if head.kind == "scan" else elements_of]
        for kind, step in fused:
            if kind == "narrow":
                actions.append(flow.actions[step])
            elif (lookup := sides[step].lookup) is not None:
                actions.append(LookUp(lookup, sides[step].side, flow.shape.steps[step].optional))
            else:
                return None
        try:
            compiled = compile_stage(actions, is_hashed=spec.output.kind == "hash")
        except NotCompiled:
            refused.add(name)
            return None
        any_elements = flow.any_elements and writer.takes_elements
        cache["runner"] = version, Runner(compiled, any_elements, bool(reduction and reduction.needs_numbers))
    runner: Runner = cache["runner"][1]
    if runner.is_slower:
        refused.add(name)
        del cache["runner"]
        return None
    runner.begin_task()
    return runner


def decode_only_what_is_read(task: Task, flow: Flow) -> None:
    """For the records that go through the interpreter."""
    head, *fused = (decode_operator(each.payload) for each in task.spec.operators)
    if head.kind != "scan" or current().guards:  # Each record that is set aside would be read again.
        return
    steps = [flow.actions[step] if kind == "narrow" else None for kind, step in fused]
    if (fields := fields_read([flow.actions[head.step], *steps])) is not None:
        task.wrap_reader = partial(projecting, fields)
        task.cursor.fields = fields
