"""The options of every command that reads files."""

from collections.abc import Callable
from typing import TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., object])

_OPTIONS = [
    click.option(
        "--format",
        help="text, jsonl, json, csv, tsv, parquet, arrow, orc, avro, warc, delta, iceberg or file, "
        "if not by the extension.",
    ),
    click.option("--columns", metavar="NAMES", help="Read only these columns, as in user,cents."),
    click.option("--with-path", metavar="NAME", help="Give each row a column with its file's path."),
    click.option(
        "--table-version", "version", type=int, metavar="N", help="A Delta version or an Iceberg snapshot id."
    ),
    click.option("--encoding", metavar="NAME", help="Of text that is not UTF-8, such as cp1252."),
    click.option("--delimiter", metavar="CHAR", help="CSV: what separates fields, if not as detected."),
    click.option("--quote", metavar="CHAR", help="CSV: what quotes fields, or `none`."),
    click.option("--escape", metavar="CHAR", help="CSV: what makes the next character an ordinary one."),
    click.option("--header/--no-header", default=None, help="CSV: whether the first row names the columns."),
    click.option("--skip", type=click.IntRange(0), metavar="LINES", help="CSV: the lines above the header."),
    click.option("--types", metavar="TYPES", help="CSV: `text` for every column, or as in zip=text,n=int."),
    click.option("--decimal", metavar="CHAR", help="CSV: the decimal mark, `.` or `,`."),
    click.option("--dates", metavar="ORDER", help="CSV: dmy, mdy or ymd, for dates like 01/02/2024."),
]


def reading_options(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
