"""Python jobs, given as a job file, a built-in or pickled functions."""

import secrets

import msgspec
from msgspec.structs import replace

from ringmr.data.encoding.blocks import checksum
from ringmr.errors import BadInput
from ringmr.model.buckets import PREFIX, parse_reference
from ringmr.model.manifest import Block
from ringmr.model.plan import Awaited, Environment, Plan, Source, Stage, Waits
from ringmr.model.ranges import RANGE_PREFIX, range_blocks
from ringmr.model.submission import Code, Input, Shape, Submission
from ringmr.shipping.code import builtin_source, check_python, environment_of
from ringmr_node.connectors.buckets.references import output_for, parts_of
from ringmr_node.connectors.inputs import base_of, manifest_of
from ringmr_node.engine.service import JobService
from ringmr_node.frontends.python.graph import check_shape, compile_stages, sorted_shape
from ringmr_node.planner.explain import explanation
from ringmr_node.store.store import Store
from ringmr_node.web.calls import Examine, Inspect
from ringmr_node.worker.protocol import Workers

_UNKNOWN = Block("0" * 8, 0, 0, 64 << 20, 1 << 20)


def _code(submission: Submission) -> Code:
    if [submission.source, submission.builtin, submission.pickle].count(None) != 2:
        raise BadInput("give the job as exactly one of `source` and `builtin`")
    if submission.pickle is not None:
        check_python(submission.python)
        return Code(pickle=submission.pickle, python=submission.python, params=submission.params)
    if submission.builtin is not None:
        return Code(builtin_source(submission.builtin), f"{submission.builtin}.py", params=submission.params)
    return Code(submission.source, submission.name or "job.py", params=submission.params)


async def _inputs(
    given: Input | list[Input], jobs: JobService, store: Store
) -> tuple[list[Awaited], dict[str, str]]:
    """What each input has at this moment, and what to call each segment."""
    if given == []:
        raise BadInput("the job has no input")
    inputs: list[Awaited] = []
    sources: dict[str, str] = {}
    for each in given if isinstance(given, list) else [given]:
        name = each if isinstance(each, str) else ""
        if name.startswith(RANGE_PREFIX):
            inputs.append(Awaited(blocks=range_blocks(name)))
        elif name.startswith("job:") and (await jobs.outcome(name[4:])).status.state != "done":
            inputs.append(Awaited(name[4:]))
        elif name.startswith(PREFIX):
            inputs.append(Awaited(parts=await parts_of(*parse_reference(name), store)))
        else:
            manifest, what = await manifest_of(each, jobs, store)
            inputs.append(Awaited(blocks=manifest.blocks))
            sources |= dict.fromkeys(manifest.segments, what)
    return inputs, sources


def _stages(waits: Waits, jobs: JobService) -> list[Stage]:
    """A result that is not there yet counts as large."""
    inputs: list[list[Source]] = [
        [*given.blocks, *given.parts] if given.job is None else [_UNKNOWN] for given in waits.inputs
    ]
    return compile_stages(waits.shape, inputs, jobs.capacity, waits.into)


async def explain(submission: Submission, jobs: JobService, store: Store) -> str:
    if submission.shape is None:
        raise BadInput("only a job that comes with its `shape` can be explained")
    inputs, _ = await _inputs(submission.input, jobs, store)
    check_shape(submission.shape, len(inputs))
    waits = Waits(submission.shape, inputs)
    notes = "".join(f"\nJob {job} has no result yet; its size is a guess." for job in waits.jobs)
    return explanation(Plan("", _stages(waits, jobs), b"")) + notes


async def _shape_of(job: str, code: bytes, environment: Environment, workers: Workers) -> Shape:
    trial = f"{job}/{secrets.token_hex(4)}"  # Loading runs the job's code, in a process that then ends.
    try:
        return await workers.call(Inspect(code), trial, environment)
    finally:
        workers.forget(trial)


async def submit(job: str, submission: Submission, jobs: JobService, store: Store, workers: Workers) -> None:
    try:
        request = checksum(msgspec.msgpack.encode(submission))
    except OverflowError:
        raise BadInput("a number in the job does not fit 64 bits; in `params`, send it as text") from None
    given = replace(_code(submission), bundle=submission.bundle)
    code = msgspec.msgpack.encode(given)
    environment = await workers.call(Examine(code)) if given.source else environment_of(given)
    async with jobs.unless_resent(job, request):
        if (shape := submission.shape) is None:
            environment = await workers.resolve(environment)
            shape = await _shape_of(job, code, environment, workers)
        base = await base_of(submission.out, submission.input, store)
        inputs, sources = await _inputs(submission.input, jobs, store)
        check_shape(shape, len(inputs))
        into = await output_for(job, submission.out, submission.out_mode, submission.overwrite, store)
        waits = Waits(sorted_shape(shape) if submission.sort else shape, inputs, into)
        stages = _stages(waits, jobs)  # Even if the job must wait, so that what is wrong is refused now.
        plan = Plan(
            job,
            stages,
            code,
            sources,
            task_timeout=submission.task_timeout,
            speculate=submission.speculate,
            max_bad_records=submission.max_bad_records,
            environment=environment,
        )
        if waits.jobs or not environment.is_resolved:
            plan = replace(plan, stages=[], waits=waits)
        name = submission.name or submission.builtin or "job.py"
        await jobs.submit(plan, name, request, submission.out, submission.overwrite, base)
