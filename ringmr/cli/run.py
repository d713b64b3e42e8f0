"""`ringmr run`."""

import os
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import ringmr
from ringmr.cli.display import counted, print_blocks, say, say_set_aside, upload_bar, watch
from ringmr.cli.env_option import env_option
from ringmr.cli.in_place_option import in_place_option
from ringmr.cli.inputs import resolve_input
from ringmr.cli.read_options import reading_options
from ringmr.cli.storage_option import storage_option
from ringmr.cli.write_options import folder_from, writing_options
from ringmr.errors import BadInput
from ringmr.urls import is_url

if TYPE_CHECKING:
    from ringmr.client.sync.job import Job
    from ringmr.client.sync.ring import Ring

_BAD_RECORDS_SHOWN = 20

reuse_option = click.option(
    "--reuse", is_flag=True, help="Run only what has changed since an earlier --reuse."
)


def ring_or_temporary(needs_lasting: str | None) -> "Ring":
    """The configured ring, or a temporary one if there is none. `needs_lasting` names what rules that out."""
    from ringmr.registry import configured_urls

    if configured_urls():
        return ringmr.connect()
    if needs_lasting:
        raise BadInput(f"{needs_lasting} needs a ring that lasts; start one with `ringmr up`")
    return ringmr.local(1)  # Copies on one machine would protect nothing that outlives this command.


def parameters(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    if bad := [each for each in given if "=" not in each]:
        raise click.BadParameter(f"{bad[0]!r} is not NAME=VALUE")
    return dict(each.split("=", 1) for each in given)


@click.command()
@click.argument("job")
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@click.option("--out", metavar="NAME", help="Keep the result as this dataset instead of printing it.")
@click.option("--overwrite", is_flag=True, help="Replace that dataset or file if it exists.")
@click.option("--append", is_flag=True, help="Add the result to that dataset, as one more file.")
@click.option(
    "--out-mode",
    type=click.Choice(["replace", "merge", "reduce"]),
    help="What to do with the keys that --out bucket:NAME already has.",
)
@click.option("--sort", is_flag=True, help="Give the result in key order.")
@click.option("--json", "as_json", is_flag=True, help="Print one [key, value] a line.")
@click.option(
    "--param", "params", metavar="K=V", multiple=True, callback=parameters, help="Set ringmr.params[K]."
)
@click.option("--save", metavar="PATH", help="Write the result to a file or URL, in its extension's format.")
@click.option("--include", metavar="PATH", multiple=True, help="Send this module, package or folder along.")
@click.option("--file", "files", metavar="PATH", multiple=True, help="Put side data in the job's folder.")
@click.option("--task-timeout", type=float, metavar="SECONDS", help="Fail if one record takes longer.")
@click.option(
    "--max-bad-records",
    type=int,
    default=0,
    metavar="N",
    help="Set aside up to N records that cannot be read.",
)
@click.option("--concurrency", type=int, metavar="N", help="Calls of the mapper at a time in each worker.")
@click.option("--rate", type=float, metavar="N", help="Calls of the mapper a second, over the whole ring.")
@click.option("--retries", type=int, default=0, metavar="N", help="Repeat a call that raises up to N times.")
@click.option("--max-errors", type=int, default=0, metavar="N", help="Set aside up to N records that raise.")
@env_option
@click.option("--cpus", type=float, metavar="N", help="Give each task so many of a node's workers.")
@click.option("--gpus", type=float, metavar="N", help="Give each task so many GPUs, or a share of one.")
@click.option("--speculate", is_flag=True, help="Let idle nodes duplicate slow tasks.")
@click.option("--compile/--no-compile", default=True, help="Run simple functions as column operations.")
@reuse_option
@click.option("--detach", is_flag=True, help="Print the job's id and leave it running.")
@click.option("--inline", is_flag=True, help="Run in this process, for a debugger or a profiler.")
@writing_options
@storage_option
@in_place_option
@reading_options
def run(
    job: str, inputs: tuple[str, ...], as_json: bool, detach: bool, save: str | None, **options: Any
) -> None:
    """Run a job and print its result.

    JOB is a .py file or a built-in: wordcount, grep or sort. An INPUT is a file, a folder, a glob, a URL,
    - for stdin, dataset:NAME, bucket:NAME or job:ID. With no ring running, a temporary one is used.
    """
    options["file" if job.endswith(".py") or os.path.isfile(job) else "builtin"] = job
    folder = folder_from(options)
    if folder and (other := "save" if save else next(filter(options.get, ("out", "inline")), None)):
        raise BadInput(f"choose --write or --{other}, not both")
    storage_options = options.pop("storage_options")
    if storage_options and any(map(is_url, inputs)):
        options["storage_options"] = storage_options
    if options.pop("inline"):
        from ringmr.cli.inline import run_here

        return run_here(inputs, as_json, options | {"save": save, "detach": detach})
    if save:
        _check_save(save, detach, options["overwrite"], storage_options)
    with ring_or_temporary("--out" if options["out"] else "--detach" if detach else None) as ring:
        began = time.monotonic()
        resolved = [resolve_input(ring, given) for given in inputs]
        with upload_bar([str(each) for each in resolved if isinstance(each, Path)]) as on_bytes:
            submitted = ring.submit(
                resolved, on_bytes=on_bytes, write=folder, will_wait=not detach, **options
            )
        if detach:
            return click.echo(submitted.id)
        see_through(submitted)
        if save:
            submitted.save(save, overwrite=options["overwrite"], storage_options=storage_options)
        elif not (options["out"] or folder):
            print_blocks(submitted.blocks(), as_json)
        kept = f"; the result is in {out!r}" if (out := submitted.status().out) else ""
        say(f"job {submitted.id} done in {time.monotonic() - began:.2f} s{kept}")


def _check_save(path: str, detach: bool, overwrite: bool, storage_options: dict[str, Any] | None) -> None:
    from ringmr.data.folders.places import check_savable

    if detach:
        raise BadInput("--save needs the job to end; with --detach, use `ringmr get job:ID PATH` later")
    check_savable(path, None, overwrite, storage_options)


def see_through(job: "Job") -> None:
    """Wait for the job with progress bars, then show what it printed and counted. Ctrl-C cancels it."""
    try:
        watch(job)
        status = job.wait()
    except KeyboardInterrupt:
        status = job.cancel()
        say(f"job {job.id} is {status.state}" + (status.advice and f". {status.advice}"))
        raise
    except ringmr.JobFailed:
        click.echo(job.logs(), err=True, nl=False)
        raise
    click.echo(job.logs(), err=True, nl=False)
    if reused := sum(stage.reused for stage in status.stages):
        say(f"reused {reused:,} of {counted(sum(stage.tasks for stage in status.stages), 'task')}")
    for name, amount in status.counters.items():
        say(f"{name}: {amount:,}")
    for bad in status.bad_records[:_BAD_RECORDS_SHOWN]:
        say_set_aside(bad)
    if len(status.bad_records) > _BAD_RECORDS_SHOWN:
        say(f"`ringmr job {job.id} --json` lists them all")
