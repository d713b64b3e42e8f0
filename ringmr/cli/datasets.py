"""Commands for datasets."""

import gc
from typing import Any

import click

import ringmr
from ringmr.cli.display import (
    counted,
    json_option,
    print_blocks,
    print_json,
    print_table,
    say,
    size_text,
    time_text,
    upload_bar,
)
from ringmr.cli.read_options import reading_options
from ringmr.cli.storage_option import storage_option

_FORMAT_HELP = "Convert to text, jsonl, json, csv, tsv, parquet or arrow."
_NAMED_MAX = 10  # Further files that an append added or skipped are only counted.


def _bare(context: click.Context, argument: click.Parameter, name: str) -> str:
    return name.removeprefix("dataset:")


name_argument = click.argument("name", callback=_bare)


@click.command()
@name_argument
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("--append", is_flag=True, help="Add to the dataset, skipping files that it has already.")
@click.option("--replace", is_flag=True, help="Append, and replace the stored files that have changed.")
@click.option("--overwrite", is_flag=True, help="Replace the dataset if it exists.")
@storage_option
@reading_options
def put(name: str, paths: tuple[str, ...], **options: Any) -> None:
    """Store files, folders, globs or URLs as a dataset. The PATH - is stdin."""
    with ringmr.connect() as ring, upload_bar(list(paths), options["storage_options"]) as on_bytes:
        info = ring.put(name, paths, on_bytes=on_bytes, **options)
    say(f"{name}: {counted(info.files, 'file')}, {counted(info.records, 'record')}, {size_text(info.size)}")
    if options["append"] or options["replace"]:
        say(_listed("added", info.added))
        say(_listed("skipped", info.skipped, " that it had already"))
    if options["replace"]:
        say(_listed("replaced", info.replaced))


def _listed(verb: str, paths: list[str], reason: str = "") -> str:
    names = ", ".join(paths[:_NAMED_MAX]) + (", ..." if len(paths) > _NAMED_MAX else "")
    return f"{verb} {counted(len(paths), 'file')}" + (f"{reason}: {names}" if paths else "")


@click.command()
@click.argument("name", required=False)
@click.option("--files", metavar="GLOB", help="List only the files that match.")
@json_option
def ls(name: str | None, files: str | None, as_json: bool) -> None:
    """List the datasets, or the files of one."""
    if name is not None:
        return _list_files(name, files, as_json)
    if files is not None:
        raise click.UsageError("--files needs the NAME of a dataset")
    with ringmr.connect() as ring:
        found = ring.datasets()
    if as_json:
        return print_json(found)
    rows = [(d.name, d.format, d.files, d.records, size_text(d.size), time_text(d.modified)) for d in found]
    print_table(["NAME", "FORMAT", "FILES", "RECORDS", "SIZE", "MODIFIED"], rows)


def _list_files(name: str, glob: str | None, as_json: bool) -> None:
    with ringmr.connect() as ring:
        found = ring.files(name, glob)
    if as_json:
        return print_json(found)
    print_table(
        ["PATH", "FORMAT", "RECORDS", "BYTES"], [(f.path, f.format, f.records, f.size) for f in found]
    )


@click.command()
@name_argument
@click.option("--json", "as_json", is_flag=True, help="Print JSON Lines, with a pair as [key, value].")
@click.option("--format", help=_FORMAT_HELP)
def cat(name: str, as_json: bool, format: str | None) -> None:
    """Print a dataset, or the result of job:ID."""
    with ringmr.connect() as ring:
        gc.freeze()  # Or the exit would walk through every module.
        print_blocks(
            ring.job(name[4:]).blocks() if name.startswith("job:") else ring.blocks(name), as_json, format
        )


@click.command()
@name_argument
@click.argument("path")
@click.option("--overwrite", is_flag=True, help="Replace files that exist.")
@click.option("--format", help=_FORMAT_HELP)
@storage_option
def get(name: str, path: str, format: str | None, **options: Any) -> None:
    """Write a dataset or job:ID to a file, or a dataset's files into a folder.

    PATH may be an s3:// URL. An extension such as .csv or .parquet converts.
    """
    with ringmr.connect() as ring:
        if name.startswith("job:"):
            ring.job(name[4:]).save(path, format, **options)
        else:
            ring.get(name, path, format, **options)


@click.command()
@name_argument
@click.option("--files", metavar="GLOB", help="Remove only the dataset's files that match.")
def rm(name: str, files: str | None) -> None:
    """Remove a dataset or some of its files, or job:ID with its result."""
    with ringmr.connect() as ring:
        if name.startswith("job:") and files is None:
            ring.job(name[4:]).delete()
        elif gone := ring.remove(name, files):
            records, size = sum(file.records for file in gone), sum(file.size for file in gone)
            say(
                _listed(
                    "removed",
                    [file.path for file in gone],
                    f", {counted(records, 'record')}, {size_text(size)}",
                )
            )
