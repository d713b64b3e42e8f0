"""Resuming a job. The ring has kept its request, so only secrets and what is to differ are sent."""

import os
from collections.abc import Mapping
from functools import partial
from typing import Any

from ringmr.client.actions import started
from ringmr.client.connection import path_of
from ringmr.client.job import Job
from ringmr.client.loop_runner import off_loop
from ringmr.client.options import JobOptions, check_names
from ringmr.client.sql import Result, sent_params
from ringmr.client.submitting import CODE_ARGUMENTS, Submitter, flow_of
from ringmr.data.filesystems.access import access_for
from ringmr.errors import BadInput
from ringmr.model.reuse import Resumable
from ringmr.model.sql import Accepted
from ringmr.model.submission import Submission
from ringmr.operators.flow.pipeline import Pipeline
from ringmr.shipping.code import builtin_names

_FUNCTIONS = "mapper", "combiner", "reducer", "finalize", "sort_values"
_CODE_FIELDS = "source", "builtin", "pickle", "python", "pure", "pickled_in", "shape", "name"


async def resume(ring: Submitter, old: str, mended: Any, options: dict[str, Any]) -> Job:
    path = path_of("jobs", old, "resume")
    kept = await ring.connection.call("GET", path, Resumable)
    storage_options = options.get("storage_options") or {}
    if "input" not in options and not isinstance(mended, Pipeline):
        options.pop("storage_options", None)
    accesses = [
        (await off_loop(partial(access_for, urls, {**known, **storage_options})))[1]
        for urls, known in kept.places
    ]

    async def send(fields: Mapping[str, Any]) -> Job:
        body = {**fields, "accesses": accesses}
        id = (await ring.connection.call("POST", path, dict[str, str], send=body, once=True))["id"]
        job = (
            Result(ring.connection, Accepted(id, None, kept.out), {})
            if kept.frontend == "sql"
            else ring.job(id)
        )
        return ring.accepted(job, fields.get("input", []))

    if kept.frontend == "sql":
        return await started(send(_query_fields(mended, options)))
    if kept.frontend != "python":
        if mended is not None or options:
            raise BadInput(f"a {kept.frontend} job is resumed as it was, with no new code or options")
        return await started(send({}))
    exported = {name: os.environ[name] for name in kept.env if name in os.environ}
    options |= _code_in(mended) | {"env": exported | dict(options.get("env") or {})}
    input = options.pop("input", [])
    code = {name: options.pop(name, None) for name in CODE_ARGUMENTS}
    check_names(options, JobOptions, ["input", *CODE_ARGUMENTS])
    is_mended = any(each is not None for each in code.values())
    if options.get("setup") and not is_mended:
        raise BadInput("`setup` is part of a job's code; give the mended functions with it")

    async def post(submission: Submission) -> Job:
        names = {
            "bundle",
            "attachments",
            *options,
            *(_CODE_FIELDS if is_mended else ()),
            *(["input"] if submission.input else ()),
        }
        return await started(
            send({name: getattr(submission, name) for name in names & set(submission.__struct_fields__)})
        )

    # Files are divided otherwise when they are uploaded, so they must travel as they did.
    options = {"will_wait": kept.in_place, **options}
    functions = tuple(code[name] for name in _FUNCTIONS)
    return await ring.send(
        input, functions, code["file"], code["builtin"] if is_mended else "", options, post
    )


def _code_in(mended: Any) -> dict[str, Any]:
    """As the arguments of `submit`."""
    if mended is None:
        return {}
    if isinstance(mended, Pipeline):
        flow, name = flow_of(mended)
        return {"mapper": flow, "input": list(mended.vertex.sources()), "name": name}
    if isinstance(mended, str | os.PathLike):
        return {"builtin" if mended in builtin_names() and not os.path.isfile(mended) else "file": mended}
    return {"mapper": mended}


def _query_fields(mended: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    if unknown := [name for name in options if name not in ("params", "reuse")]:
        raise BadInput(
            f"a query is resumed with mended text, `params`, `reuse` or `storage_options`, not `{unknown[0]}`"
        )
    if not isinstance(mended, str | None):
        raise BadInput(f"a query is mended with its new text, not with {mended!r:.80}")
    fields = {**options, "params": sent_params(options["params"])} if "params" in options else dict(options)
    return fields if mended is None else {**fields, "query": mended}
