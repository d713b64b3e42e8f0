"""Starting jobs: the part of the asyncio client on which datasets and queries are built."""

import os
from collections.abc import Awaitable, Callable, Mapping, MutableMapping, Sequence
from itertools import groupby
from typing import Any, TypeVar, Unpack

from msgspec.structs import replace

from ringmr.client.actions import started
from ringmr.client.attachments import Attachments
from ringmr.client.caching import Cache
from ringmr.client.connection import Connection
from ringmr.client.folders import requested
from ringmr.client.hints import not_an_input
from ringmr.client.in_place import Caller, with_defaults, with_inputs
from ringmr.client.inputs import BucketHandle, FileOptions, Files, JobHandle, JobInput, is_files
from ringmr.client.items import Items, is_table
from ringmr.client.job import Job, preferences
from ringmr.client.job_code import describe_code
from ringmr.client.options import JobOptions, check_names, completed, reading_in, takes
from ringmr.errors import BadInput
from ringmr.model.calls import check_guards
from ringmr.model.demand import demand_of
from ringmr.model.manifest import Manifest, check_name
from ringmr.model.reports import Submitted
from ringmr.model.submission import Input, InputObject, Submission
from ringmr.model.variables import checked_variables
from ringmr.operators.flow.pipeline import Pipeline
from ringmr.operators.flow.steps import Flow
from ringmr.operators.reducing.reduction import Function

T = TypeVar("T")
J = TypeVar("J", bound=Job)
CODE_ARGUMENTS = "mapper", "reducer", "combiner", "finalize", "sort_values", "file", "builtin"


class Submitter:
    connection: Connection
    attachments: Attachments
    caches: MutableMapping[str, Cache]  # By the name under which a job reads each.
    last_job: Job | None = None  # That of this client's latest action, submission or query.
    has_reused = False  # Whether any of them asked for that.

    def job(self, id: str) -> Job:
        return Job(self.connection, id)

    @takes(JobOptions)
    async def submit(
        self,
        input: JobInput | Sequence[JobInput],
        mapper: Function | None = None,
        reducer: Function | str | Mapping[str, str] | None = None,
        *,
        combiner: Function | str | None = None,
        finalize: Function | None = None,
        sort_values: Function | None = None,
        file: str | os.PathLike[str] | None = None,
        builtin: str | None = None,
        **options: Unpack[JobOptions],
    ) -> Job:
        """Start a job, and return once the ring has stored it.

        A str names a dataset, a Path or a URL names files, and a Job stands for its output. The job is given
        as functions, as a job `file`, or as the name of a `builtin`.
        """
        check_names(options, JobOptions, CODE_ARGUMENTS)

        async def post(request: Submission) -> Job:
            headers = preferences(bool(options.get("will_wait")))
            reply = await self.connection.call(
                "POST", "/jobs", Submitted, send=request, headers=headers, once=True
            )
            assert isinstance(request.input, list)
            return self.accepted(
                Job(self.connection, reply.id, request.name, reply.finished or None), request.input
            )

        functions = mapper, combiner, reducer, finalize, sort_values
        return await self.send(
            input, functions, file, builtin, options, lambda request: started(post(request))
        )

    async def send(
        self,
        input: JobInput | Sequence[JobInput],
        functions: tuple[Any, ...],
        file: str | os.PathLike[str] | None,
        builtin: str | None,
        options: Mapping[str, Any],
        post: Callable[[Submission], Awaitable[T]],
    ) -> T:
        """Upload what a job needs, and `post` its submission. `functions` are in the order of a Program's."""
        chosen, reading = completed(options), reading_in(options)
        demand = demand_of(chosen.cpus, chosen.gpus)
        submission = await describe_code(
            self.attachments,
            (*functions, chosen.setup),
            file,
            builtin,
            chosen.params or {},
            chosen.include,
            chosen.files,
            chosen.requires,
            chosen.concurrency,
            chosen.rate,
        )
        check_guards(chosen.retries, chosen.max_errors)
        variables = checked_variables({} if chosen.env is None else chosen.env)
        if not isinstance(chosen.reuse, bool):
            raise BadInput(f"`reuse` is True or False, not {chosen.reuse!r:.40}")
        self.has_reused |= chosen.reuse
        if chosen.out is not None:
            check_name(chosen.out.removeprefix("bucket:"))
        inputs = await self.inputs(input, **reading)
        given = [option for option, value in reading.items() if value is not None]
        if given and not any(isinstance(each, Files) for each in inputs):
            raise BadInput(f"`{given[0]}` is for reading files; a dataset keeps what it was put with")
        async with requested(chosen.write) as folder:
            submission = replace(
                submission,
                name=(chosen.name or submission.name)[:200],
                sort=chosen.sort,
                out=chosen.out,
                out_mode=chosen.out_mode,
                overwrite=chosen.overwrite,
                append=chosen.append,
                write=folder,
                task_timeout=chosen.task_timeout,
                speculate=chosen.speculate,
                compile=chosen.compile,
                cpus=demand.cpus or None,
                gpus=demand.gpus or None,
                max_bad_records=chosen.max_bad_records,
                retries=chosen.retries,
                max_errors=chosen.max_errors,
                env=variables,
                reuse=chosen.reuse,
                resumes=getattr(chosen.resume, "id", chosen.resume),
            )
            caller = Caller(chosen.will_wait, chosen.max_bad_records > 0, on_bytes=chosen.on_bytes)
            return await with_inputs(
                self.connection, inputs, caller, lambda named: post(replace(submission, input=named))
            )

    def accepted(self, job: J, inputs: list[Input]) -> J:
        """Take note of a job that the ring has just stored."""
        self.last_job = job
        for each in inputs:
            if isinstance(each, str) and each in self.caches:
                self.caches[each].readers.append(job)
        return job

    async def inputs(
        self, input: JobInput | Sequence[JobInput | Files | Items], **reading: Unpack[FileOptions]
    ) -> list[Input | Files | Items]:
        """A job's inputs, for `with_inputs`. Neighbouring paths and URLs are one."""
        items = input if isinstance(input, Sequence) and not isinstance(input, str) else [input]
        inputs: list[Input | Files | Items] = []
        for are_files, run in groupby(items, is_files):
            if are_files:
                inputs.append(Files(list(run), reading))
                continue
            for item in run:
                if isinstance(item, Files):
                    inputs.append(with_defaults(item, reading))
                else:
                    inputs.append(item if isinstance(item, Items) else await self.reference(item))
        return inputs

    async def reference(self, item: object) -> Input:
        """How a submission names an input that is on the ring. A Dataset's job is started for that."""
        if isinstance(item, str):
            return item
        if isinstance(item, Manifest):
            return InputObject.of(item)
        if isinstance(item, Pipeline):
            source = item.vertex.source
            needs_job = source is None or isinstance(source, Files | Items)
            return await self.reference(await self.submit_pipeline(item) if needs_job else source)
        if isinstance(item, Cache):
            return item.reference
        if is_table(item):  # Which may well have a `select`, or a column called `id`.
            raise not_an_input(item)
        if isinstance(item, BucketHandle):
            return item.select()
        if not isinstance(item, JobHandle):
            raise not_an_input(item)
        return f"job:{item.id}"

    async def submit_pipeline(self, pipeline: Pipeline, /, **options: Any) -> Job:
        flow, name = flow_of(pipeline)
        return await self.submit(list(pipeline.vertex.sources()), flow, **{"name": name, **options})


def flow_of(pipeline: Pipeline) -> tuple[Any, str]:
    """What stands for it as a job's mapper, and a name for the job."""
    flow = Flow.ending_in(pipeline.vertex, any_elements=True, result=pipeline.result_use)
    return flow, " > ".join([step.name for step in flow.shape.steps if step.name][-3:])
