"""`ringmr sql`."""

import re
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ringmr.cli import run
from ringmr.cli.display import counted, print_blocks, say
from ringmr.cli.in_place_option import in_place_option
from ringmr.cli.inputs import resolve_input
from ringmr.cli.storage_option import storage_option
from ringmr.cli.write_options import folder_from, writing_options
from ringmr.errors import BadInput

if TYPE_CHECKING:
    from ringmr.client.sync.sql import Result

_TABLE_ROWS_MAX = 1000  # On a terminal.
_FOLDED_WIDTH_MIN = 16  # If columns would be narrower, each value gets a line.
_COMMENTS = r"(?:\s|--[^\n]*+|/\*.*?\*/)*+"


@click.command()
@click.argument("query")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
@click.option("--format", help="table, csv, tsv, jsonl, json, arrow or parquet.")
@click.option(
    "--param", "params", metavar="K=V", multiple=True, callback=run.parameters, help="Bind $K to V."
)
@click.option(
    "--table",
    "tables",
    metavar="NAME=PATH",
    multiple=True,
    callback=run.parameters,
    help="Query files, a folder or a URL.",
)
@run.reuse_option
@click.option("--detach", is_flag=True, help="Print the job's id and leave it running.")
@writing_options
@storage_option
@in_place_option
def sql(
    query: str,
    as_json: bool,
    format: str | None,
    params: dict[str, str],
    tables: dict[str, str],
    detach: bool,
    reuse: bool,
    in_place: bool | None,
    **options: Any,
) -> None:
    """Run a query in DuckDB's dialect, and print a table on a terminal or CSV elsewhere.

    Its tables are datasets, buckets, "job:ID", and files as in FROM 'sales/*.parquet'. With - as QUERY, it
    is read from stdin. With no ring running, a temporary one is used.
    """
    from ringmr.data.formats.writing import check_output
    from ringmr.launch.temporary import LocalRing

    storage_options = options["storage_options"]
    if (folder := folder_from(options)) and (format or as_json):
        raise BadInput("--format and --json are for what is printed; with --write, use --write-format")
    query = sys.stdin.read() if query == "-" else query
    format = format or ("jsonl" if as_json else "table" if sys.stdout.isatty() else "csv")
    format = format if format == "table" else check_output(format)
    creates = re.match(rf"{_COMMENTS}create\b", query, re.IGNORECASE | re.DOTALL)
    with run.ring_or_temporary("CREATE TABLE" if creates else "--detach" if detach else None) as ring:
        began = time.monotonic()
        named = {name: resolve_input(ring, given) for name, given in tables.items()}
        reading = {"in_place": in_place, "storage_options": storage_options, "will_wait": not detach}
        try:
            running: dict[str, Any] = {"wait": False, "cancel_if_gone": not detach, "reuse": reuse}
            submit = partial(ring.sql, params=params, write=folder, **running, **reading)
            result = _submitted(submit, query, named)
        except BadInput:
            if isinstance(ring, LocalRing) and not tables:
                say("this is a temporary ring with no tables; start yours with `ringmr up`, or give --table")
            raise
        if detach:
            return click.echo(result.id)
        run.see_through(result)
        if folder:
            return say(
                f"job {result.id} done in {time.monotonic() - began:.2f} s; the result is in {result.out!r}"
            )
        rows, seconds = result.manifest().records, time.monotonic() - began
        if not result.out:
            _print_table(result, rows) if format == "table" else print_blocks(result.blocks(), False, format)
        kept = f" in the dataset {result.out!r}" if result.out else ""
        say(f"{counted(rows, 'row')}{kept}; job {result.id} done in {seconds:.2f} s")


def _submitted(submit: Callable[..., "Result"], query: str, tables: dict[str, str | Path]) -> "Result":
    """A table that the ring lacks is files, if the query has its name in single quotes and there are such."""
    from ringmr.data.filesystems.local import matches
    from ringmr.model.sql import no_table
    from ringmr.urls import is_url, shown

    quoted = {each.replace("''", "'") for each in re.findall(r"(?<!')(?='((?:[^']|'')+)')", query)}
    while True:
        try:
            return submit(query, tables=tables)
        except BadInput as error:
            lacking = [
                name for name in quoted - set(tables) if str(error).startswith(str(no_table(name, "")))
            ]
            if not (lacking and (is_url(name := lacking[0]) or matches(name))):
                raise
            quoted.remove(name)
            source = name if is_url(name) else Path(name)
            if shown(name) != name:  # The query's text is stored and shown, so the URL's secrets leave it.
                name = f"{shown(name)} ({len(tables) + 1})"
                query = query.replace(_literal(str(source)), _literal(name))
            tables = tables | {name: source}


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _print_table(result: "Result", count: int) -> None:
    from numbers import Number

    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from ringmr.data.encoding.text import text_field
    from ringmr.data.formats.query_rows import rows_in

    def cell(value: object) -> Text:
        """A control character must not reach the terminal."""
        text = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text_field(value))
        return Text("NULL", "dim") if value is None else Text(text)

    exact = (row for block in result.blocks() for row in rows_in(block, exact=True))
    rows, console = list(islice(exact, _TABLE_ROWS_MAX)), Console()
    names, cells = list(map(cell, result.columns)), [list(map(cell, row)) for row in rows]
    widths = (max(each.cell_len for each in column) for column in zip(names, *cells, strict=True))
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    if rows and sum(min(width, _FOLDED_WIDTH_MIN) + 3 for width in widths) - 3 > console.width:
        table.show_header = False
        table.add_column(style="bold", overflow="fold")
        table.add_column(overflow="fold")
        for row in cells:
            for name, each in zip(names, row, strict=True):
                table.add_row(name, each)
            table.add_section()
    else:
        for at, name in enumerate(names):
            is_number = any(isinstance(row[at], Number) for row in rows)
            table.add_column(name, justify="right" if is_number else "left", overflow="fold")
        for row in cells:
            table.add_row(*row)
    console.print(table)
    if count > len(rows):
        say(f"these are the first {len(rows):,} rows; for all, use --format csv")
