"""Commands for the output that the ring keeps of earlier jobs."""

import os
import time
from pathlib import Path
from typing import Any

import click

import ringmr
from ringmr.cli.display import print_blocks, say, size_text
from ringmr.cli.env_option import env_option
from ringmr.cli.run import parameters, see_through
from ringmr.cli.storage_option import storage_option


@click.command()
@click.argument("id")
@click.argument("job", required=False)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, one line for each pair or row.")
@click.option("--out", metavar="NAME", help="Keep the result as this dataset instead.")
@click.option("--overwrite", is_flag=True, help="Replace the output if it exists.")
@click.option("--save", metavar="PATH", help="Write the result to a file or URL, in its extension's format.")
@click.option(
    "--param", "params", metavar="K=V", multiple=True, callback=parameters, help="Change a parameter."
)
@click.option("--include", metavar="PATH", multiple=True, help="Send this module, package or folder along.")
@click.option("--file", "files", metavar="PATH", multiple=True, help="Put side data in the job's folder.")
@click.option("--task-timeout", type=float, metavar="SECONDS", help="Fail if one record takes longer.")
@click.option(
    "--max-bad-records", type=int, metavar="N", help="Set aside up to N records that cannot be read."
)
@click.option("--retries", type=int, metavar="N", help="Repeat a call that raises up to N times.")
@click.option("--max-errors", type=int, metavar="N", help="Set aside up to N records that raise.")
@click.option("--detach", is_flag=True, help="Print the new job's id and leave it running.")
@env_option
@storage_option
def resume(id: str, job: str | None, as_json: bool, save: str | None, detach: bool, **options: Any) -> None:
    """Run what a failed or cancelled job did not finish, and print the result.

    JOB is the mended job file or query. Every stage whose code and input are as before keeps its finished
    tasks. Options that are not given stay as they were, but secrets must be given again.
    """
    overwrite = options.pop("overwrite") if save else False
    given = {name: value for name, value in options.items() if value or type(value) is int}
    if job and job.endswith(".sql") and os.path.isfile(job):
        job = Path(job).read_text("utf-8-sig")
    with ringmr.connect() as ring:
        began, resumed = time.monotonic(), ring.job(id).resume(job, **given)
        if detach:
            return click.echo(resumed.id)
        see_through(resumed)
        status = resumed.status()
        out, is_query = status.out, status.columns is not None
        if save:
            resumed.save(save, overwrite=overwrite, storage_options=options["storage_options"])
        elif not out:
            print_blocks(resumed.blocks(), as_json, "csv" if is_query and not as_json else None)
        kept = f"; the result is in {out!r}" if out else ""
        say(f"job {resumed.id} done in {time.monotonic() - began:.2f} s{kept}")


@click.command()
@click.argument("action", type=click.Choice(["clear"]), required=False)
def cache(action: str | None) -> None:
    """Show how much output is kept for --reuse and `ringmr resume`. With `clear`, forget it all."""
    with ringmr.connect() as ring:
        size = size_text(ring.status().cache_bytes)
        if action:
            ring.clear_cache()
        click.echo(
            f"The cache {'held' if action else 'holds'} {size}{', and is now empty' if action else ''}."
        )
