"""Commands for jobs that have been submitted."""

import time
from typing import TYPE_CHECKING

import click

import ringmr
from ringmr.cli.display import json_option, print_json, print_table, say, size_text, time_text

if TYPE_CHECKING:
    from ringmr.model.reports import JobSummary


def _duration(job: "JobSummary") -> str:
    return f"{(job.ended or time.time()) - job.submitted:.2f} s"


def _result(job: "JobSummary") -> str:
    return job.result_dropped or (size_text(job.result_bytes) if job.result_bytes else "")


@click.command()
@click.option("--running", is_flag=True, help="Only the unfinished ones. This needs no majority.")
@json_option
def jobs(running: bool, as_json: bool) -> None:
    """List the jobs, newest first, with the sizes of the unnamed results that they keep."""
    with ringmr.connect() as ring:
        try:
            _print_jobs(ring.jobs(running), as_json)
        except ringmr.Unavailable as error:
            if running or not str(error).startswith("no majority"):
                raise
            _print_jobs(ring.jobs(running=True), as_json)
            raise ringmr.Unavailable(f"only the running jobs are listed, since there is {error}") from None


def _print_jobs(found: list["JobSummary"], as_json: bool) -> None:
    if as_json:
        return print_json(found)
    rows = [
        (j.id, j.name, j.state, time_text(j.submitted), _duration(j), _result(j), j.out or "") for j in found
    ]
    print_table(["ID", "NAME", "STATE", "SUBMITTED", "TIME", "RESULT", "OUTPUT"], rows)


@click.command()
@click.argument("id")
@json_option
def job(id: str, as_json: bool) -> None:
    """Show a job's state, the time and skew of its stages, its heaviest keys and its counters."""
    with ringmr.connect() as ring:
        status = ring.job(id).status()
    if as_json:
        return print_json(status)
    share = f", about {status.progress:.0%} done" if status.progress else ""
    click.echo(f"job {status.id} ({status.name}): {status.state}, {_duration(status)}{share}")
    rows = [
        (
            stage.name,
            f"{stage.done}/{stage.tasks}",
            stage.reruns,
            len(stage.nodes),
            f"{stage.seconds:.2f} s",
            f"{stage.median_seconds:.2f} s",
            f"{stage.longest_seconds:.2f} s",
            f"{stage.largest_input_bytes * stage.done / stage.input_bytes:.1f}x" if stage.input_bytes else "",
            size_text(stage.input_bytes),
            f"{stage.local_bytes / stage.input_bytes:.0%}" if stage.input_bytes else "",
            size_text(stage.output_bytes),
        )
        for stage in status.stages
    ]
    header = "STAGE TASKS RERUNS NODES WORK MEDIAN LONGEST SKEW INPUT LOCAL OUTPUT"
    print_table(header.split(), rows)
    for stage in status.stages:
        if stage.reuse_note:
            click.echo(f"{stage.name}: {stage.reuse_note}")
    for stage in status.stages:
        if keys := ", ".join(f"{key} (about {values:,})" for key, values in stage.heaviest_keys):
            click.echo(f"heaviest keys from {stage.name}: {keys}")
    if result := _result(status):
        click.echo(f"result: {result}")
    for name, amount in status.counters.items():
        click.echo(f"{name}: {amount:,}")
    if status.waits_for:
        click.echo(f"It waits for {status.waits_for}.")
    if status.advice and not status.error:
        click.echo(status.advice)
    if status.error:
        click.echo(str(status.failure()))
    if status.replayable:
        click.echo(f"to debug it here: ringmr replay {status.id} --pdb")


@click.command()
@click.argument("id")
def logs(id: str) -> None:
    """Print what a job has printed."""
    with ringmr.connect() as ring:
        click.echo(ring.job(id).logs(), nl=False)


@click.command()
@click.argument("id")
@click.option("--folded", is_flag=True, help="Print whole stacks, for speedscope or flamegraph.pl.")
def profile(id: str, folded: bool) -> None:
    """Show in which functions a job's tasks have spent their time."""
    with ringmr.connect() as ring:
        found = ring.job(id).profile()
    if folded:
        return click.echo(found.folded(), nl=False)
    if not found.seconds:
        return say("no samples: the job has no code of its own, or its tasks were too short")
    rows = [
        (f"{own:.2f} s", f"{own / found.seconds:.0%}", f"{total:.2f} s", function)
        for function, total, own in found.functions()
    ]
    print_table(["OWN", "SHARE", "TOTAL", "FUNCTION"], rows)


@click.command()
@click.argument("id")
def cancel(id: str) -> None:
    """Cancel a running job."""
    with ringmr.connect() as ring:
        say(f"job {id} is {ring.job(id).cancel().state}")
