"""The command line behind scripts/simulate."""

import gc
import sys
import time
from collections import Counter

import click

from simulator.planted import BUGS
from simulator.scale import LargeRing
from simulator.simulation import Simulation

large_option = click.option("--large", is_flag=True, help="On rings of 12 to 30 nodes.")


@click.group()
def main():
    """Run production nodes on a seeded clock, network and disk."""


@main.command()
@click.argument("first", type=int)
@click.argument("stop", type=int)
@click.option("--seconds", default=float("inf"), help="Stop early after this long.")
@large_option
def seeds(first, stop, seconds, large):
    """Run the seeds from FIRST up to STOP, and list those that fail."""
    gc.freeze()  # Or each seed would end with a walk through all the modules.
    tally, began, seed = Counter(), time.monotonic(), first
    while seed < stop and time.monotonic() - began < seconds:
        simulation = Simulation(seed, large=large)
        try:
            tally += simulation.run().tally + Counter(passed=1)
        except Exception as error:
            tally["failed"] += 1
            click.echo(f"seed {seed} ({simulation.weather_name}): {error!r:.170}")
        tally["simulated seconds"] += round(simulation.world.clock.now)
        tally["messages"] += simulation.world.wires.messages
        seed += 1
    click.echo(
        f"seeds {first} to {seed} in {time.process_time():.1f} s of CPU: {dict(sorted(tally.items()))}"
    )
    sys.exit(tally["failed"] > 0)


@main.command()
@click.argument("seeds", type=int, nargs=-1, required=True)
@large_option
def trace(seeds, large):
    """Print what happens in a seed. The last line digests every message and its time."""
    for seed in seeds:
        wires = Simulation(seed, trace=click.echo, large=large).run().world.wires
        click.echo(f"{wires.messages} messages, {wires.digest.hexdigest()}")


@main.command()
@click.option("--seeds", default=100, help="Give up on a bug after so many.")
def planted(seeds):
    """Plant each bug in turn, and say which seed catches it."""
    missed = False
    for name, bug in BUGS.items():
        caught = bug.hunt(seeds)
        missed |= not caught
        click.echo(f"{name}: seed {caught[0]}: {caught[1]!r:.100}" if caught else f"{name}: MISSED")
    sys.exit(missed)


@main.command()
@click.argument("nodes", type=int)
@click.argument("phases", nargs=-1, type=click.Choice(["rest", "job", "queue", "death", "join"]))
@click.option("--tasks", type=int, help="A job's map tasks. Two for each node by default.")
@click.option("--task-seconds", default=1.0, help="How long each of those takes in `job`.")
@click.option("--seed", default=0)
def scale(nodes, phases, tasks, task_seconds, seed):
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

    ring = LargeRing(nodes, tasks or 2 * nodes, report, seed, task_seconds)
    ring.run(phases or ["rest", "job", "death", "join"])


main(prog_name="scripts/simulate")
