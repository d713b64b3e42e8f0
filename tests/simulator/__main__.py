"""The command line behind scripts/simulate."""

import sys
from pathlib import Path

import click

from simulator.planted import BUGS
from simulator.scale import LargeRing
from simulator.simulation import Simulation
from simulator.sweep import sweep


@click.group()
def main():
    """Run production nodes on a seeded clock, network and disk."""


@main.command()
@click.argument("first", type=int)
@click.argument("stop", type=int)
@click.option("--seconds", default=float("inf"), help="Stop early after this long.")
@click.option("--large", is_flag=True, help="On rings of 12 to 30 nodes.")
@click.option("--large-every", type=click.IntRange(1), metavar="N", help="The same for one seed in N.")
@click.option("--record", type=Path, help="Add each seed to this file, and skip those that are in it.")
@click.option("--jobs", type=click.IntRange(1), default=1, help="How many processes run seeds.")
def seeds(first, stop, seconds, large, large_every, record, jobs):
    """Run the seeds from FIRST up to STOP, and list those that fail."""
    every = 1 if large else large_every
    cases = [(seed, bool(every) and (seed + 1) % every == 0) for seed in range(first, stop)]
    sys.exit(sweep(cases, record, jobs, seconds, click.echo)["failed"] > 0)


@main.command()
@click.argument("seeds", type=int, nargs=-1, required=True)
@click.option("--large", is_flag=True, help="On a ring of 12 to 30 nodes.")
def trace(seeds, large):
    """Print what happens in a seed. The last line digests every message and its time."""
    for seed in seeds:
        wires = Simulation(seed, trace=click.echo, large=large).run().world.wires
        click.echo(f"{wires.messages} messages, {wires.digest.hexdigest()}")


@main.command()
@click.argument("words", default="")
@click.option("--seeds", default=100, help="Give up on a bug after so many.")
def planted(words, seeds):
    """Plant each bug whose name has WORDS, and say which seed catches it."""
    missed = False
    for name in (name for name in BUGS if words in name):
        caught = BUGS[name].hunt(seeds)
        missed |= not caught
        click.echo(f"{name}: seed {caught[0]}: {caught[1]!r:.100}" if caught else f"{name}: MISSED")
    sys.exit(missed)


@main.command()
@click.argument("nodes", type=int)
@click.argument("phases", nargs=-1, type=click.Choice(["rest", "job", "queue", "death", "join"]))
@click.option("--tasks", type=int, help="A job's map tasks. Two for each node by default.")
@click.option("--task-seconds", default=0.5, help="How long each of those takes in `job`.")
@click.option("--traced", default=0, help="Count the lines that so many nodes execute, which slows them.")
@click.option("--seed", default=0)
def scale(nodes, phases, tasks, task_seconds, traced, seed):
    """Count the messages on a ring of NODES."""

    def report(cost):
        click.echo(f"{cost.phase}: {cost.seconds:.1f} s")
        for what, number in {"node": nodes, "task": cost.job.get("tasks")}.items():
            if number:
                click.echo(
                    f"  per {what}: {cost.messages / number:.0f} messages, {cost.bytes / number:.0f} bytes, "
                    f"{1000 * cost.cpu_seconds / number:.2f} ms of CPU"
                )
        click.echo("  " + ", ".join(f"{n} {kind.decode()}" for kind, n in cost.requests.most_common(8)))
        for name, figure in cost.job.items():
            click.echo(f"  {name}: {round(figure, 3)}")

    ring = LargeRing(nodes, tasks or 2 * nodes, report, seed, task_seconds, traced)
    ring.run(phases or ["rest", "job", "death", "join"])


main(prog_name="scripts/simulate")
