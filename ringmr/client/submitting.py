"""Starting jobs: the part of the asyncio client on which datasets and queries are built."""

import os
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any, Unpack

from msgspec.structs import replace

from ringmr.client.attachments import Attachments
from ringmr.client.connection import Connection
from ringmr.client.folders import FolderLike, requested
from ringmr.client.in_place import Caller, with_defaults, with_inputs
from ringmr.client.inputs import BucketHandle, FileOptions, Files, JobHandle, JobInput, is_files
from ringmr.client.job import Job
from ringmr.client.job_code import describe_code
from ringmr.client.transfer import OnBytes
from ringmr.errors import BadInput
from ringmr.model.buckets import OutMode
from ringmr.model.calls import check_guards
from ringmr.model.demand import demand_of
from ringmr.model.manifest import Manifest, check_name
from ringmr.model.submission import Input, InputObject
from ringmr.model.variables import checked_variables
from ringmr.operators.flow.pipeline import Pipeline
from ringmr.operators.flow.steps import Flow
from ringmr.operators.reducing.reduction import Function


class Submitter:
    connection: Connection
    attachments: Attachments
    last_job: Job | None = None  # That of this client's latest action, submission or query.

    def job(self, id: str) -> Job:
        return Job(self.connection, id)

    async def submit(
        self,
        input: JobInput | Sequence[JobInput],
        mapper: Function | None = None,
        reducer: Function | str | Mapping[str, str] | None = None,
        *,
        combiner: Function | str | None = None,
        finalize: Function | None = None,
        sort_values: Function | None = None,
        setup: Function | None = None,
        file: str | os.PathLike[str] | None = None,
        builtin: str | None = None,
        params: Mapping[str, Any] | None = None,
        sort: bool = False,
        out: str | None = None,
        overwrite: bool = False,
        append: bool = False,
        out_mode: OutMode | None = None,
        write: FolderLike | None = None,
        include: Sequence[str | os.PathLike[str]] = (),
        files: Sequence[str | os.PathLike[str]] = (),
        requires: Sequence[str] = (),
        task_timeout: float | None = None,
        speculate: bool = False,
        cpus: float | None = None,
        gpus: float | None = None,
        max_bad_records: int = 0,
        concurrency: int | None = None,
        rate: float | None = None,
        retries: int = 0,
        max_errors: int = 0,
        env: Mapping[str, str] | None = None,
        name: str | None = None,
        on_bytes: OnBytes | None = None,
        will_wait: bool = False,
        **reading: Unpack[FileOptions],
    ) -> Job:
        """Start a job, and return once the ring has stored it.

        A str names a dataset, a Path or a URL names files, and a Job stands for its output. With `will_wait`,
        the caller promises to leave local files alone until the job ends, so they need not be uploaded.
        """
        functions = (mapper, combiner, reducer, finalize, sort_values, setup)
        demand = demand_of(cpus, gpus)
        submission = await describe_code(
            self.attachments,
            functions,
            file,
            builtin,
            params or {},
            include,
            files,
            requires,
            concurrency,
            rate,
        )
        check_guards(retries, max_errors)
        variables = checked_variables({} if env is None else env)
        if out is not None:
            check_name(out.removeprefix("bucket:"))
        inputs = await self.inputs(input, **reading)
        given = [option for option, value in reading.items() if value is not None]
        if given and not any(isinstance(each, Files) for each in inputs):
            raise BadInput(f"`{given[0]}` is for reading files; a dataset keeps what it was put with")
        async with requested(write) as folder:
            submission = replace(
                submission,
                name=(name or submission.name)[:200],
                sort=sort,
                out=out,
                out_mode=out_mode,
                overwrite=overwrite,
                append=append,
                write=folder,
                task_timeout=task_timeout,
                speculate=speculate,
                cpus=demand.cpus or None,
                gpus=demand.gpus or None,
                max_bad_records=max_bad_records,
                retries=retries,
                max_errors=max_errors,
                env=variables,
            )

            async def send(named: list[Input]) -> dict[str, str]:
                request = replace(submission, input=named)
                return await self.connection.call("POST", "/jobs", dict[str, str], send=request, once=True)

            caller = Caller(will_wait, max_bad_records > 0, on_bytes=on_bytes)
            reply = await with_inputs(self.connection, inputs, caller, send)
        self.last_job = self.job(reply["id"])
        return self.last_job

    async def inputs(
        self, input: JobInput | Sequence[JobInput | Files], **reading: Unpack[FileOptions]
    ) -> list[Input | Files]:
        """A job's inputs, for `with_inputs`. Neighbouring paths and URLs are one."""
        items = input if isinstance(input, Sequence) and not isinstance(input, str) else [input]
        inputs: list[Input | Files] = []
        for are_files, run in groupby(items, is_files):
            if are_files:
                inputs.append(Files(list(run), reading))
                continue
            for item in run:
                inputs.append(
                    with_defaults(item, reading) if isinstance(item, Files) else await self.reference(item)
                )
        return inputs

    async def reference(self, item: object) -> Input:
        """How a submission names an input that is on the ring. A Dataset's job is started for that."""
        if isinstance(item, str):
            return item
        if isinstance(item, Manifest):
            return InputObject.of(item)
        if isinstance(item, Pipeline):
            source = item.vertex.source
            needs_job = source is None or isinstance(source, Files)
            return await self.reference(await self.submit_pipeline(item) if needs_job else source)
        if isinstance(item, BucketHandle):
            return item.select()
        if not isinstance(item, JobHandle):
            raise BadInput(
                f"an input is a dataset's name, a Path or a Job, not {item!r:.80}; see `put_records`"
            )
        return f"job:{item.id}"

    async def submit_pipeline(self, pipeline: Pipeline, /, **options: Any) -> Job:
        flow: Any = Flow.ending_in(pipeline.vertex, any_elements=True, result=pipeline.result_use)
        names = [step.name for step in flow.shape.steps if step.name]
        options = {"name": " > ".join(names[-3:]), **options}
        return await self.submit(list(pipeline.vertex.sources()), flow, **options)
