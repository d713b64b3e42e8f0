"""What commands print: results on stdout, and progress and messages on stderr."""

import fcntl
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from rich.progress import Progress

    from ringmr.client.sync.job import Job
    from ringmr.model.reports import Failure

_PIPE_BYTES = 1 << 20  # The most that Linux allows by default.

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def say(message: str) -> None:
    click.echo(message, err=True)


def say_set_aside(bad: "Failure") -> None:
    place = (bad.file or "a record") + ("" if bad.line is None else f", line {bad.line}")
    is_whole_file = bad.line is None and not bad.raised
    say(f"set aside {place}: {bad.message}" + ("" if is_whole_file else f": {bad.record!r:.200}"))


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def size_text(size: int) -> str:
    from rich.filesize import decimal

    return decimal(size)


def time_text(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment))


def print_json(value: object) -> None:
    import msgspec

    click.echo(msgspec.json.encode(value))


def print_table(header: list[str], rows: Iterable[Iterable[object]]) -> None:
    lines = [header, *([f"{cell:,}" if type(cell) is int else str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        click.echo("  ".join(map(str.ljust, line, widths)).rstrip())


def print_blocks(blocks: Iterable[bytes], as_json: bool, format: str | None = None) -> None:
    from ringmr.data.formats.writing import check_output, parts_of, write

    with suppress(OSError):  # A larger pipe has the reader and the writer wait less often.
        fcntl.fcntl(sys.stdout, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    write(parts_of(blocks), sys.stdout.buffer, check_output(format or ("jsonl" if as_json else "text")))
    sys.stdout.flush()


def _bars() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    name, detail = (
        TextColumn(text, markup=False) for text in ("{task.description:7}", "{task.fields[detail]}")
    )
    return Progress(
        name, BarColumn(), TimeElapsedColumn(), detail, console=Console(stderr=True), transient=True
    )


@contextmanager
def upload_bar(
    paths: list[str], storage_options: dict[str, Any] | None = None
) -> Iterator[Callable[[int], None] | None]:
    if not (paths and sys.stderr.isatty()):
        yield None
        return
    from ringmr.data.formats.snapshots.resolving import find_input

    with ExitStack() as shown:

        @cache
        def advance() -> Callable[[int], None]:
            """Files that are read in place get no bar."""
            total = sum(source.size for source in find_input(paths, {}, storage_options))
            bars = shown.enter_context(_bars())
            bar = bars.add_task("upload", total=total or None, detail=size_text(total) if total else "")
            return partial(bars.advance, bar)

        yield lambda size: advance()(size)


def watch(job: "Job") -> None:
    """Show a bar for each stage until the job ends."""
    if not sys.stderr.isatty() or (status := job.status(0.1)).state != "running":
        return
    from ringmr.client.rendering import printable

    with _bars() as bars:
        awaited = None
        while status.state == "running":
            for stage in status.stages[len(bars.tasks) :]:  # A job has none while it waits for another.
                bars.add_task(stage.name, total=1, detail="", start=False)
            for row, stage in zip(bars.task_ids, status.stages, strict=False):
                if stage.running or stage.done:
                    bars.start_task(row)
                reruns = f", {stage.reruns} run again" if stage.reruns else ""
                bars.update(row, completed=stage.progress, detail=f"{stage.done}/{stage.tasks} tasks{reruns}")
            if status.waits_for and status.waits_for != awaited:
                bars.console.print(f"the job waits for {printable(status.waits_for)}", markup=False)
            awaited, status = status.waits_for, job.status(0.2)
