"""The command that shows the ring's nodes, and says what is wrong and what to do."""

import sys
from contextlib import suppress
from typing import TYPE_CHECKING

import click

import ringmr
from ringmr.cli.display import counted, json_option, print_json, print_table, size_text

if TYPE_CHECKING:
    from ringmr.model.health import NodeStatus, RingStatus

_AILING = 3  # The exit code. 1 is for a ring that cannot be asked, and 2 for a mistyped command.
_UNLISTED = ("no_majority", "out_of_reach", "silent")  # With these, listing the jobs would only wait.
_COLOURS = {"error": "red", "warning": "yellow", "notice": None}


def _ask() -> tuple["RingStatus", list[int]]:
    """With the sizes of the unnamed results, if those can be listed."""
    from ringmr import registry

    try:
        with ringmr.connect(patience=0) as ring:
            found, sizes = ring.status(), []
            if all(problem.kind not in _UNLISTED for problem in found.problems):
                with suppress(ringmr.Unavailable):
                    sizes = [job.result_bytes for job in ring.jobs() if job.result_bytes]
            return found, sizes
    except ringmr.Unavailable as error:
        if not (advice := registry.advice()):
            raise
        raise ringmr.Unavailable(f"{error}\n  {advice}") from None


def _row(node: "NodeStatus") -> list[object]:
    state = f"{node.state} (spot)" if node.spot else node.state
    row: list[object] = [node.id, node.url, node.zone, state, node.workers]
    if not (load := node.load):
        return row + [""] * 4
    memory = f"{size_text(load.memory)} of {size_text(load.memory_limit)}"
    return [*row, load.tasks, size_text(load.block_bytes), size_text(load.disk_free), memory]


@click.command()
@json_option
@click.option("--strict", is_flag=True, help="Count a warning as an error.")
def status(as_json: bool, strict: bool) -> None:
    """Show the ring's nodes, what is wrong, and what to do.

    Exits with 1 if the ring cannot be asked, and with 3 if it reports an error.
    """
    found, results = _ask()
    if as_json:
        print_json(found)
    else:
        header = ["NODE", "URL", "ZONE", "STATE", "WORKERS", "TASKS", "STORED", "FREE", "MEMORY"]
        rows = list(map(_row, found.nodes))
        if any(node.gpus for node in found.nodes):
            header.append("GPUS")
            rows = [[*row, node.gpus] for row, node in zip(rows, found.nodes, strict=True)]
        print_table(header, rows)
        if results:
            kept = f"{counted(len(results), 'unnamed result')} of {size_text(sum(results))}"
            click.echo(f"Jobs keep {kept}; `ringmr jobs` lists them.")
        if found.cache_bytes:
            size = size_text(found.cache_bytes)
            click.echo(f"The cache for reuse and resume holds {size}; `ringmr cache clear` frees it.")
        for problem in found.problems:
            severity = click.style(problem.severity, _COLOURS[problem.severity], bold=True)
            click.echo(f"{severity}: {problem.message}\n  {problem.advice}")
        if found.settled:
            click.echo("The ring is settled.")
    failing = ("error", "warning") if strict else ("error",)
    if any(problem.severity in failing for problem in found.problems):
        sys.exit(_AILING)
