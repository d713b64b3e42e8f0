"""Commands about data that is lost, or is only on dead nodes."""

import sys
from typing import TYPE_CHECKING

import click

import ringmr
from ringmr.cli.display import say

if TYPE_CHECKING:
    from ringmr.model.health import Losses

_EXIT_LOSSES = 3  # As `ringmr status` gives for a problem.


def _out_of_reach(found: "Losses") -> list[str]:
    lines = [f"the dataset {name!r} has blocks that no node in reach holds" for name in found.datasets]
    lines += [f"the result of job {job} has blocks that no node in reach holds" for job in found.jobs]
    if found.partitions:
        alone = found.holders == [found.node]
        who = "this node has" if alone else f"nodes that are down ({', '.join(found.holders)}) have"
        lines.append(f"only {who} the latest names and keys of {found.partitions} partitions")
    return lines


@click.command()
@click.argument("node")
@click.option("-y", "--yes", is_flag=True, help="Do not ask, even if something would be lost.")
def forget(node: str, yes: bool) -> None:
    """Give up on a dead node for good, after saying what would be lost."""
    with ringmr.connect() as ring:
        found = ring.losses(node)
        risks = _out_of_reach(found)
        say("\n".join(f"would be lost: {risk}" for risk in risks) or "nothing would be lost")
        if not found.majority:
            say("there is no majority, so this rests on your word that the missing nodes are not running")
        if risks and not yes and not (sys.stdin.isatty() and click.confirm("Forget it?", err=True)):
            raise ringmr.Conflict("the node was not forgotten; add --yes to accept the loss")
        ring.forget(found.node)
    say(f"node {found.node} is forgotten")


@click.command()
@click.option("--accept", is_flag=True, help="Go on without lost names and keys, and end the warning.")
def losses(accept: bool) -> None:
    """List the data that is lost, or is only on nodes that are down. Exits with 3 if there is any."""
    with ringmr.connect() as ring:
        if accept:
            ring.accept_losses()
        found = ring.losses()
    lines = _out_of_reach(found)
    if found.has_lost_keys:
        lines.append("names and keys were lost with forgotten nodes, so any bucket may lack some of its keys")
    click.echo("\n".join(lines) or "no losses to report")
    if lines:
        sys.exit(_EXIT_LOSSES)
