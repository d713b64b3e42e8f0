"""The options by which `run` and `sql` write a folder."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from ringmr.errors import BadInput
from ringmr.urls import is_url

if TYPE_CHECKING:
    from ringmr.client.folders import Folder

Command = TypeVar("Command", bound=Callable[..., Any])

_OPTIONS = [
    click.option(
        "--write", metavar="FOLDER", help="Have the tasks write the result to a folder or s3:// URL."
    ),
    click.option(
        "--write-format", metavar="F", help="parquet, which is the default, jsonl, csv, tsv or text."
    ),
    click.option("--partition-by", metavar="COLUMN", multiple=True, help="Make a subfolder for each value."),
    click.option(
        "--write-mode",
        type=click.Choice(["error", "overwrite", "append", "replace_partitions"]),
        help="What to do if the folder has files.",
    ),
    click.option("--write-compression", metavar="C", help="Such as gzip or zstd."),
]


def writing_options(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def folder_from(options: dict[str, Any]) -> "Folder | None":
    """This takes its own options out of a command's, and `overwrite` and `append` if they mean the folder."""
    names = "write", "write_format", "partition_by", "write_mode", "write_compression"
    path, format, columns, mode, compression = given = [options.pop(name) for name in names]
    if path is None:
        if unused := [name for name, value in zip(names, given, strict=True) if value]:
            raise BadInput(f"--{unused[0].replace('_', '-')} goes with --write FOLDER")
        return None
    from ringmr.client.folders import Folder

    for flag in ("overwrite", "append"):
        if options.pop(flag, False):
            if mode not in (None, flag):
                raise BadInput(f"choose --{flag} or the mode {mode}, not both")
            mode = flag
    columns = [name for each in columns for name in each.split(",")]
    return Folder(
        path,
        format,
        columns,
        mode or "error",
        compression,
        options.get("storage_options") if is_url(path) else None,
    )
