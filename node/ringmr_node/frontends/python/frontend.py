"""From a submission, with a job file, a built-in or pickled functions, to a job."""

import secrets

import msgspec
from msgspec.structs import replace

from ringmr.data.encoding.blocks import checksum
from ringmr.data.formats.options import format_of
from ringmr.data.formats.registry import FORMATS
from ringmr.errors import BadInput
from ringmr.model.demand import demand_of
from ringmr.model.graph import Environment, Transform
from ringmr.model.plan import JobOptions, JobSpec
from ringmr.model.reuse import Resubmission
from ringmr.model.sinks import BucketTarget, FolderTarget
from ringmr.model.sources import JobInput
from ringmr.model.submission import Code, Input, Shape, Submission
from ringmr.model.variables import checked_variables
from ringmr.shipping.code import builtin_source, check_python, environment_of
from ringmr_node.connectors.folders.requests import folder_target
from ringmr_node.connectors.resubmitting import kept_input, kept_write, resubmission_of
from ringmr_node.connectors.targets import target_for
from ringmr_node.engine.reuse.adoption import notes_on
from ringmr_node.frontends.python.calls import Examine, Inspect
from ringmr_node.frontends.python.graph import (
    check_shape,
    ends_repartitioned,
    graph_of,
    with_demand,
    with_order,
)
from ringmr_node.node import Node
from ringmr_node.planner.explain import explanation
from ringmr_node.worker.protocol import Workers

FRONTEND = "python"
_FOLD = "ringmr_node.frontends.python.fold"
_TABLE_READERS = (
    "ringmr.operators.compiled.tables",
    "ringmr.data.formats.delimited.ranges",
    "ringmr.data.formats.parquet",
)


def _code(submission: Submission) -> Code:
    if [submission.source, submission.builtin, submission.pickle].count(None) != 2:
        raise BadInput("give the job as exactly one of `source` and `builtin`")
    code = Code(
        params=submission.params,
        bundle=submission.bundle,
        concurrency=submission.concurrency,
        rate=submission.rate,
        retries=submission.retries,
        max_errors=submission.max_errors,
        compile=submission.compile,
    )
    if submission.pickle is not None:
        check_python(submission.python)
        return replace(
            code,
            pickle=submission.pickle,
            python=submission.python,
            pure=submission.pure,
            pickled_in=submission.pickled_in,
        )
    if submission.builtin is not None:
        return replace(code, source=builtin_source(submission.builtin), filename=f"{submission.builtin}.py")
    return replace(code, source=submission.source, filename=submission.name or "job.py")


def inputs_of(submission: Submission) -> list[Input]:
    return submission.input if isinstance(submission.input, list) else [submission.input]


def _holds_only_data(given: JobInput) -> bool:
    """Pairs and a bucket's values may be objects, whose methods can do anything."""
    return not (given.job or given.parts or "pairs" in given.manifest.formats)


def _readers_of(given: JobInput) -> tuple[str, ...]:
    """Modules that are slow to import. Named ahead, they are imported once, and not again in each worker."""
    files, formats = given.files, given.manifest.formats
    if files and files.ranges:
        formats = {format_of(files.ranges[0].file.path, files.reading.options.get("format"))}
    is_table = any(FORMATS[name].encoding in ("csv", "arrow") for name in formats & FORMATS.keys())
    return _TABLE_READERS if is_table else ()


async def _shape_of(job: str, code: bytes, environment: Environment, workers: Workers) -> Shape:
    trial = f"{job}/{secrets.token_hex(4)}"  # Loading runs the job's code, in a process that then ends.
    try:
        return await workers.call(Inspect(code), trial, environment)
    finally:
        workers.forget(trial)


def _resubmission(submission: Submission) -> Resubmission:
    """Without what the job's Code holds."""
    inputs = list(map(kept_input, inputs_of(submission)))
    kept = replace(
        submission,
        input=inputs,
        source=None,
        pickle=None,
        bundle=b"",
        params={},
        write=kept_write(submission.write),
        env=dict.fromkeys(submission.env, ""),
    )
    return resubmission_of(FRONTEND, msgspec.msgpack.encode(kept), inputs)


async def _explain_reuse(submission: Submission, node: Node) -> str:
    spec = await _spec_of(node.ring.new_id(), submission, node)
    assert spec.graph
    graph = replace(spec.graph, environment=await node.workers.resolve(spec.graph.environment))
    plan, notes = node.jobs.planned(spec, graph), "".join(map(_how_read, inputs_of(submission), spec.inputs))
    if not spec.is_ready:
        return f"{explanation(plan)}{notes}\nWhat it can reuse is known only once its inputs are ready."
    plan = await node.jobs.with_kept(plan, spec, graph)
    return explanation(plan, notes_on(plan)) + notes


async def explain(submission: Submission, node: Node) -> str:
    if submission.reuse or submission.resumes:
        return await _explain_reuse(submission, node)
    if submission.shape is None:
        raise BadInput("only a job that comes with its `shape` can be explained")
    inputs = await node.inputs.resolve_all(inputs_of(submission))
    check_shape(submission.shape, len(inputs))
    spec = JobSpec("", inputs, graph := graph_of(submission.shape, len(inputs)))
    notes = "".join(f"\nJob {job} has no result yet; its size is a guess." for job in spec.awaited)
    notes += "".join(map(_how_read, inputs_of(submission), inputs))
    return explanation(node.jobs.planned(spec, graph)) + notes


def _how_read(named: Input, given: JobInput) -> str:
    if given.files is None:
        return ""
    if given.files.unlisted:
        return f"\n{given.label} is read in place. Listing it takes long, so its size is a guess."
    reason = "" if isinstance(named, str) else named.upload_reason
    return f"\n{given.label} is " + (f"uploaded: {reason}." if reason else "read in place.")


def _sealed_env(submission: Submission, node: Node) -> bytes:
    return node.secrets.seal(checked_variables(submission.env)) if submission.env else b""


async def submit(job: str, submission: Submission, node: Node) -> None:
    try:  # The digest is kept, and must be no way to test guesses at a secret.
        request = checksum(
            msgspec.msgpack.encode(replace(submission, env={})) + _sealed_env(submission, node)
        )
    except OverflowError:
        raise BadInput("a number in the job does not fit 64 bits; in `params`, send it as text") from None
    async with node.jobs.unless_resent(job, request):
        name = submission.name or submission.builtin or "job.py"
        await node.jobs.submit(await _spec_of(job, submission, node), name, request)


async def _spec_of(job: str, submission: Submission, node: Node) -> JobSpec:
    code = msgspec.msgpack.encode(given := _code(submission))
    environment = await node.workers.call(Examine(code)) if given.source else environment_of(given)
    if submission.attachments:  # A worker that has loaded one may have changed its view of it.
        environment = replace(environment, attachments=submission.attachments, pure=False)
    demand = demand_of(submission.cpus, submission.gpus)
    if variables := _sealed_env(submission, node):  # A module may read them as it is imported.
        names = tuple(submission.env)
        environment = replace(
            environment, imports=None, pure=False, variables=variables, variable_names=names
        )
    if (shape := submission.shape) is None:
        environment = await node.workers.resolve(environment)
        shape = await _shape_of(job, code, environment, node.workers)
    target = await target_for(
        job,
        submission.out,
        node.store,
        overwrite=submission.overwrite,
        append=submission.append,
        mode=submission.out_mode,
        fold=_FOLD,
        inputs=inputs_of(submission),
    )
    if submission.write:
        if submission.out or submission.overwrite or submission.append:
            raise BadInput("`write` has its own `mode`, and does not go with `out`, `overwrite` or `append`")
        target = folder_target(submission.write, node.secrets, is_hadoop=shape.result == "parts")
    inputs = await node.inputs.resolve_all(inputs_of(submission))
    check_shape(shape, len(inputs))
    # A bucket lists its keys in order anyway.
    shape = with_order(shape, False if isinstance(target, BucketTarget) else submission.sort or None)
    # Calls on threads may outlast a job that fails.
    shape = with_demand(shape, demand)
    if isinstance(target, FolderTarget):
        target = replace(target, keeps_tasks=ends_repartitioned(shape))
        if target.is_hadoop and (target.format != "text" or target.partition_by or not target.keeps_tasks):
            raise BadInput("a file for each task needs plain lines, and tasks that the job has chosen")
    if not all(map(_holds_only_data, inputs)) or any(step.reads_ahead for step in shape.steps):
        environment = replace(environment, pure=False)
    # Staged files cannot be kept, so their rows are. Tasks that the job has chosen must stay as they are.
    holds_last = submission.reuse and isinstance(target, FolderTarget) and not target.keeps_tasks
    graph = graph_of(shape, len(inputs), code, target.out is not None, holds_last)
    if environment.imports is not None:
        readers = sorted({module for given in inputs for module in _readers_of(given)})
        environment = replace(environment, imports=(*environment.imports, *readers))
    graph = replace(graph, environment=environment)
    if any(isinstance(each, Transform) and each.positional for each in graph.nodes):
        inputs = [await node.files.counted(given) for given in inputs]
    options = JobOptions(
        target,
        task_timeout=submission.task_timeout,
        speculate=submission.speculate,
        max_bad_records=submission.max_bad_records,
        max_errors=submission.max_errors,
        reuse=submission.reuse,
        resumes=submission.resumes,
        resubmission=_resubmission(submission),
    )
    return JobSpec(job, inputs, graph, options)
