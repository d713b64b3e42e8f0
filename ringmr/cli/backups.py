"""Commands that copy the ring's data to a folder, and back."""

from typing import TYPE_CHECKING, Any

import click

import ringmr
from ringmr.cli.display import counted, say, size_text
from ringmr.cli.storage_option import storage_option

if TYPE_CHECKING:
    from ringmr.client.sync.job import Job

_detach_option = click.option("--detach", is_flag=True, help="Print the job's id, and do not wait.")


def _report(job: "Job", detach: bool, done: str) -> None:
    if detach:
        return click.echo(job.id)
    counters = job.status().counters
    copied, keys = (int(counters.get(name, 0)) for name in ("bytes_copied", "keys"))
    details = [f"{size_text(copied)} copied"] if copied else []  # Tiny datasets are in the catalog itself.
    if keys:
        details.append(f"{counted(keys, 'key')} in buckets")
    say(f"{done}: {'; '.join(details)}" if details else done)


@click.command()
@click.argument("folder", metavar="FOLDER_OR_URL")
@click.option("--overwrite", is_flag=True, help="Replace the folder's backup even if it is another ring's.")
@_detach_option
@storage_option
def backup(folder: str, detach: bool, **options: Any) -> None:
    """Copy all datasets and buckets to a folder or to S3, or what has changed since the backup there."""
    with ringmr.connect() as ring:
        _report(ring.backup(folder, wait=not detach, **options), detach, "the backup is complete")


@click.command()
@click.argument("folder", metavar="FOLDER_OR_URL")
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option("--overwrite", is_flag=True, help="Replace the datasets and buckets that the ring has already.")
@_detach_option
@storage_option
def restore(folder: str, names: tuple[str, ...], detach: bool, **options: Any) -> None:
    """Store the datasets and buckets of a backup, or only each NAME or bucket:NAME."""
    with ringmr.connect() as ring:
        _report(
            ring.restore(folder, names or None, wait=not detach, **options), detach, "the backup is restored"
        )
