"""The runtime for Python jobs: one stage's feed, through its fused steps, into its writer."""

from functools import partial

import msgspec

from ringmr.context import job_context
from ringmr.data.encoding import frames
from ringmr.data.encoding.collectors import Collector
from ringmr.errors import JobFailed
from ringmr.model.submission import Code
from ringmr.operators.calls.caller import Caller, calling
from ringmr.operators.calls.running_task import RunningTask
from ringmr.operators.exchange.batches import PairBatch
from ringmr.operators.exchange.joining import joined_on_disk, looked_up
from ringmr.operators.exchange.sorting import sorted_values
from ringmr.operators.flow.batch_step import ROWS_DEFAULT, is_batch_step
from ringmr.operators.flow.elements import Items, as_records
from ringmr.operators.flow.functions import all_awaited
from ringmr.operators.flow.fusing import in_loops
from ringmr.operators.flow.narrow import EachItem, Stream, Transform, WholeTask, counted, first, with_key
from ringmr.operators.flow.steps import Flow, guarded_flow
from ringmr.shipping.children import Children
from ringmr.shipping.code import LoadedCode
from ringmr.shipping.generators import Watched
from ringmr_node.frontends.python.column_types import ColumnTypes
from ringmr_node.frontends.python.compiled_stage import run_compiled
from ringmr_node.frontends.python.compiling import (
    compile_combiners,
    decode_only_what_is_read,
    forget_broadcasts,
    may_compile,
    runner_for,
)
from ringmr_node.frontends.python.feeds import Feed, broadcast_sides, tables_of
from ringmr_node.frontends.python.graph import decode_operator
from ringmr_node.frontends.python.pump import Pump
from ringmr_node.frontends.python.route import Route
from ringmr_node.worker.received import pass_on
from ringmr_node.worker.task import Task
from ringmr_node.worker.writers import writer_for

# Every node learns of each task's updates, so a task that has more than its share fails the job.
_STAGE_UPDATES_BYTES = 16 << 20
_TASK_UPDATES_BYTES = 16 << 10  # But no share is smaller.


def run(task: Task) -> None:
    cache = task.job.cache
    if "code" not in cache:
        sent = msgspec.msgpack.decode(task.job.code, type=Code)
        seed, aliases = task.spec.environment.seed_for(task.spec.job), dict(task.spec.environment.aliases)
        cache.update(code=LoadedCode(sent), children=Children(sent, seed, task.spec.environment.pure))
        cache["code"].isolation.classes.aliases = aliases
        # Values with another job's ids for classes must be opened, or a result would carry those.
        cache["compiles"] = sent.compile and not aliases
    code: LoadedCode = cache["code"]
    children: Children = cache["children"]
    caller, types = _caller_for(task, code), ColumnTypes(task)
    with job_context(code.params) as task.counters, code.active(), children.allowed(task.drawn):
        if decode_operator(task.spec.operators[0].payload).kind == "cut":
            pass_on(task)
            return types.hand_on()
        if "flow" not in cache:
            program = children.load(code)
            with calling(caller):
                program.prepare()
            cache["flow"] = program.flow()
            children.generators.look()
        with children.generators.drawing(task.drawn), all_awaited(), calling(caller):
            flow = guarded_flow(
                cache["flow"],
                lambda order, values: sorted_values(values, order, task.scratch),
                _steps_of(task),
            )
            caller.steps, caller.task = flow.actions, _as_running(task, flow)
            _run_steps(task, flow, children.generators, types)
        if caller.task.updates:
            task.updates = _pickled(caller.task.updates, task.spec.width)
    types.hand_on()
    task.bad_records += caller.bad_records
    task.carries_classes = code.isolation.classes.has_sent


def _steps_of(task: Task) -> list[int]:
    payloads = [*(each.payload for each in task.spec.operators), task.spec.output.payload]
    return [decode_operator(each).step for each in payloads if each]


def _as_running(task: Task, flow: Flow) -> RunningTask:
    first = decode_operator(task.spec.operators[0].payload).step
    is_fixed = any(step.fixes_tasks for step in flow.shape.steps[first : first + 1])
    return RunningTask(first, task.spec.unit if is_fixed else None, task.scratch)


def _pickled(updates: object, tasks: int) -> bytes:
    data, limit = bytes(frames.pickled([updates])), max(_TASK_UPDATES_BYTES, _STAGE_UPDATES_BYTES // tasks)
    if len(data) > limit:
        raise JobFailed(
            f"a task added {len(data):,} bytes to accumulators, and each of its stage may add {limit:,}; "
            "make so much data the result of an action"
        )
    return data


def _caller_for(task: Task, code: LoadedCode) -> Caller:
    if task.is_replayed:  # It is to show the first error, where a debugger can reach it.
        return Caller(task.cursor, overlaps=False)
    return Caller(task.cursor, code.retries, code.max_errors, task.ask_permits, task.spec.timeout)


def _run_steps(task: Task, flow: Flow, generators: Watched, types: ColumnTypes) -> None:
    (head, *fused), exchanged = task.spec.operators, task.spec.output.payload
    following = decode_operator(exchanged) if exchanged else None
    reduction = flow.actions[following.step] if following and following.kind == "reduce" else None
    forget_broadcasts(task)
    compile_combiners(task, flow)
    writer, feed, route = writer_for(task, reduction), Feed(task, flow), Route(task, flow)
    if may_compile(task, flow, route, types):
        decode_only_what_is_read(task, flow)
        if runner := runner_for(task, flow, writer, reduction):
            fuse = partial(_fused, task=task, flow=flow, route=route, types=types)
            return run_compiled(task, runner, feed, writer, reduction, fuse)
    stream = _fused(route.head(feed, generators, types), task, flow, route, types)
    types.known = stream.known
    if route.writes_tables and (stream.known or route.ends_in_batches):
        from ringmr_node.frontends.python.table_writer import write_tables

        with route.naming_batches():
            return write_tables(task, stream, writer, route)
    # All but a scan and a reducer of the user's give pairs with sound keys.
    sound = not fused and decode_operator(head.payload).kind not in ("scan", "reduce", "held")
    any_elements = flow.any_elements and writer.takes_elements and not sound
    rows = (reduction.rows if reduction else Collector)(pickles=writer.takes_pickles)
    pump = Pump(rows, writer, checks_keys=not (sound or any_elements))

    def pour(items: Items) -> None:
        pump.feed(as_records(items) if any_elements else items)

    if fused:
        with route.naming_batches():
            pour(stream.items)
        stream.check_ended()
    else:
        # A reduction's rows admit each value, so only they cannot be passed by.
        opens = reduction or route.is_scan or task.spec.environment.aliases
        for found in route.runs if opens else feed.columns_or_runs():
            pump.write(found) if isinstance(found, PairBatch) else pour(iter(generators.looking(found)))
    task.cursor.rest()
    pump.close()


def _limited(stream: Stream, task: Task) -> Stream:
    assert task.spec.quota is not None
    stream = WholeTask(partial(first, task.spec.quota))(stream)
    return EachItem(with_key, None)(stream) if task.spec.output.kind == "forward" else stream


def _stepped(stream: Stream, flow: Flow, index: int, step: Transform) -> Stream:
    if step == WholeTask(counted) and is_batch_step(flow.shape, flow.shape.steps[index].parents[0]):
        from ringmr.operators.batches.running import columnar

        if tables := columnar(stream):  # Their rows need not be made.
            sizes = (len(piece.table) for piece in tables.pieces(ROWS_DEFAULT))
            return Stream(([sum(each)] for each in [sizes]), stream.place)
    return step(stream)


def _fused(stream: Stream, task: Task, flow: Flow, route: Route, types: ColumnTypes) -> Stream:
    sides = broadcast_sides(task)
    operators = [decode_operator(each.payload) for each in task.spec.operators[1:]]
    steps = in_loops([flow.actions[index] if kind == "narrow" else None for kind, index in operators])
    for (kind, index), step in zip(operators, steps, strict=True):
        if kind == "hold":
            stream = EachItem(with_key, None)(stream)
            continue
        if kind != "join":
            known = stream.known
            stream = _limited(stream, task) if kind == "limit" else _stepped(stream, flow, index, step)
            route.follow(stream, known, index)
            continue
        stream.known = types.with_inherited(stream.known) if index in route.passing else None
        (side, pieces, lookup), optional = sides[index], flow.shape.steps[index].optional
        if lookup is None:
            stream.items = joined_on_disk(stream.checked(), tables_of([pieces]), side, optional, task.scratch)
        else:
            stream.items = looked_up(stream.items, lookup, side, optional)
    return stream
