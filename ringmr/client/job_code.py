"""Putting a job's code into a submission, in whichever form it was given."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from ringmr.client.attachments import Attachments
from ringmr.errors import BadInput
from ringmr.model.calls import check_pace
from ringmr.model.submission import Submission
from ringmr.operators.flow.program import Program
from ringmr.shipping.bundling import Bundler, PathLike, bundle_for
from ringmr.shipping.code import PYTHON, code_of_file, version_of
from ringmr.shipping.isolation import expect_classes
from ringmr.shipping.packing import pack


async def describe_code(
    attachments: Attachments,
    functions: tuple[Any, ...],
    file: PathLike | None,
    builtin: str | None,
    params: Mapping[str, Any],
    include: Sequence[PathLike],
    files: Sequence[PathLike],
    requires: Sequence[str],
    concurrency: int | None = None,
    rate: float | None = None,
) -> Submission:
    """`functions` are in the order of Program's fields. What is large is uploaded."""
    has_functions = any(function is not None for function in functions)
    if [has_functions, file is not None, builtin is not None].count(True) != 1:
        raise BadInput(
            "give a job in exactly one way: as functions (`mapper=`), as `file=`, or as `builtin=`"
        )
    check_pace(concurrency, rate)
    if builtin is not None:
        encoded, attached = await attachments.of_bundle(
            bundle_for(Bundler(), include, files, requires).encode()
        )
        return Submission(
            [],
            builtin=builtin,
            attachments=tuple(attached),
            bundle=encoded,
            name=builtin,
            params=_plain(params),
            concurrency=concurrency,
            rate=rate,
        )
    if file is not None:
        code = code_of_file(file, include, files, requires)
        encoded, attached = await attachments.of_bundle(code.bundle)
        return Submission(
            [],
            code.source,
            bundle=encoded,
            attachments=tuple(attached),
            name=code.filename,
            params=_plain(params),
            concurrency=concurrency,
            rate=rate,
        )
    program = Program(*functions)
    name, program = (
        getattr(program.mapper or program.reducer, "__name__", "job"),
        program.paced(concurrency, rate),
    )
    packed, bundler = pack(program), Bundler()
    bundler.add_modules(packed.imports)
    bundler.note_imports(packed.installed)
    bundle = bundle_for(bundler, include, files, requires)
    used = [each.upload.attachment for each in packed.broadcasts]
    encoded, attached = await attachments.of_bundle(bundle.encode())
    if packed.payload:
        attached.append(await attachments.for_job(packed.payload))
    expect_classes(version_of(None, encoded), bundle)
    return Submission(
        [],
        pickle=packed.pickle,
        python=PYTHON,
        pure=packed.pure,
        bundle=encoded,
        pickled_in=packed.payload.digest if packed.payload else None,
        attachments=tuple(dict.fromkeys(used + attached)),
        shape=program.shape,
        name=name,
        params=_plain(params),
    )


def _plain(params: Mapping[str, Any]) -> dict[str, Any]:
    try:
        msgspec.msgpack.encode(values := dict(params))
    except (TypeError, OverflowError, UnicodeError, RecursionError) as error:
        raise BadInput(f"parameters must be JSON data: {error}") from None
    return values
