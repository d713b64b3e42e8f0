"""The one definition of a job's options, from which signatures, docstrings and checks are made."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from difflib import get_close_matches
from functools import cache
from types import SimpleNamespace
from typing import Annotated, Any, NamedTuple, TypedDict, TypeVar, get_args, get_origin, get_type_hints

from ringmr.client.folders import FolderLike
from ringmr.client.inputs import FileOptions, JobHandle
from ringmr.client.transfer import OnBytes
from ringmr.errors import BadInput
from ringmr.model.buckets import OutMode
from ringmr.operators.reducing.reduction import Function

F = TypeVar("F", bound=Callable[..., Any])
LocalPaths = Sequence[str | os.PathLike[str]]


class Option(NamedTuple):
    default: Any
    meaning: str


class RunOptions(TypedDict, total=False):
    """How a job runs, wherever its output goes."""

    params: Annotated[Mapping[str, Any] | None, Option(None, "JSON data, for `ringmr.params` in the job.")]
    setup: Annotated[Function | None, Option(None, "Called once in each worker, before any record.")]
    include: Annotated[LocalPaths, Option((), "Further modules and packages to send with the code.")]
    files: Annotated[LocalPaths, Option((), "Files to put in the job's working directory.")]
    requires: Annotated[Sequence[str], Option((), "Packages for the nodes to install, as pip names them.")]
    env: Annotated[Mapping[str, str] | None, Option(None, "Environment variables, which are never shown.")]
    cpus: Annotated[float | None, Option(None, "The cores that each task needs.")]
    gpus: Annotated[float | None, Option(None, "The GPUs that each task needs.")]
    concurrency: Annotated[int | None, Option(None, "Calls that each worker has under way at a time.")]
    rate: Annotated[float | None, Option(None, "Calls a second, over the whole ring.")]
    retries: Annotated[int, Option(0, "How often to repeat a call that raised.")]
    max_errors: Annotated[int, Option(0, "How many records to set aside whose code still raised.")]
    max_bad_records: Annotated[int, Option(0, "How many records to set aside that cannot be read.")]
    task_timeout: Annotated[float | None, Option(None, "The seconds that one record or key may take.")]
    compile: Annotated[bool, Option(True, "Whether simple functions may run as column operations.")]
    speculate: Annotated[bool, Option(False, "Whether a straggling task is also tried on another node.")]
    reuse: Annotated[bool, Option(False, "Whether to take earlier tasks' output, and to keep this job's.")]
    resume: Annotated[JobHandle | str | None, Option(None, "A failed job, whose finished tasks to keep.")]
    sort: Annotated[bool, Option(False, "Whether the result is in the order of its keys.")]
    name: Annotated[str | None, Option(None, "The job's name in lists and on the dashboard.")]
    on_bytes: Annotated[OnBytes | None, Option(None, "Called with the size of each uploaded block.")]
    will_wait: Annotated[bool, Option(False, "A promise to leave local input files alone until the end.")]


class JobOptions(RunOptions, FileOptions, total=False):
    """The options of `Ring.submit`, and so of every action."""

    out: Annotated[str | None, Option(None, "A dataset's name, or `bucket:NAME`, to store the result in.")]
    overwrite: Annotated[bool, Option(False, "Whether the output may replace what is there.")]
    append: Annotated[bool, Option(False, "Whether the output is added to the dataset.")]
    out_mode: Annotated[OutMode | None, Option(None, "What becomes of the keys that the bucket has.")]
    write: Annotated[FolderLike | None, Option(None, "A folder for the tasks to write the result in.")]


class UnknownOption(BadInput, TypeError):
    """Also a TypeError, as for any function that is given a keyword which it lacks."""


@cache
def declared(options: type) -> dict[str, tuple[Any, Option]]:
    """Each option's type and description. Those that say how to read files have none, and come last."""
    hints = get_type_hints(options, include_extras=True)
    described = {name: get_args(hint) for name, hint in hints.items() if get_origin(hint) is Annotated}
    return described | {
        name: (hint, Option(None, "")) for name, hint in hints.items() if name not in described
    }


def check_names(given: Iterable[str], options: type, others: Iterable[str] = ()) -> None:
    """`others` are further names that may have been meant."""
    known = declared(options)
    for name in given:
        if name not in known:
            close = get_close_matches(name, [*known, *others], 1)
            advice = f"did you mean `{close[0]}`?" if close else f"the options are {', '.join(known)}"
            raise UnknownOption(f"there is no option `{name:.80}`; {advice}")


def completed(given: Mapping[str, Any]) -> SimpleNamespace:
    """All the options of a job, with defaults for those that are not given."""
    defaults = {name: option.default for name, (_, option) in declared(JobOptions).items()}
    return SimpleNamespace(**{**defaults, **given})


def reading_in(given: Mapping[str, Any]) -> Any:
    """The FileOptions among them."""
    return {name: value for name, value in given.items() if name in declared(FileOptions)}


def takes(options: type) -> Callable[[F], F]:
    """Spell out a function's `**options` in its signature and its docstring, for `help` and completion."""

    def spelt_out(function: F) -> F:
        signature = inspect.signature(function)
        *own, _ = signature.parameters.values()
        added = {name: each for name, each in declared(options).items() if name not in signature.parameters}
        keywords = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=option.default, annotation=hint)
            for name, (hint, option) in added.items()
        ]
        function.__signature__ = signature.replace(parameters=own + keywords)  # type: ignore[attr-defined]
        lines = [f"    {name}: {option.meaning}" for name, (_, option) in added.items() if option.meaning]
        reading = ", ".join(name for name, (_, option) in added.items() if not option.meaning)
        lines.append(f"    {reading}: How to read input files. With None, the client finds out.")
        function.__doc__ = "\n".join([inspect.getdoc(function) or "", "", "Options:", *lines])
        return function

    return spelt_out
