"""Runs mixed jobs on four nodes, and checks every answer. Two nodes are killed, restarted and replaced in
turn. The other two are measured, since a restart would hide a leak. Fails unless every figure stays flat.
"""

import csv
import os
import signal
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from random import Random
from typing import TextIO

import click

from faults.nodes import Node
from faults.rig import Rig
from faults.soak.chores import CHORES
from faults.soak.churn import HARMS
from faults.soak.trends import GAUGES, Gauge, members_gauge
from faults.work import until

_KEEP_SECONDS = 6  # So that the history is full early in the run.

Samples = dict[tuple[Gauge, Node], list[float]]


def _churn(rig: Rig, every: float, done: threading.Event) -> Counter[str]:
    harms = Counter[str]()
    for turn, harm in enumerate(cycle(HARMS)):
        if done.wait(every):
            break
        harm(rig, rig.live[2 + turn % 2])
        rig.settle()
        harms[harm.__name__] += 1
    return harms


def _soak(rig: Rig, seconds: float, pause: float, every: float, random: Random) -> Samples:
    measured, gauges = rig.nodes[:2], [*GAUGES, members_gauge(rig.nodes)]
    rings = cycle([rig.connect(node) for node in measured])
    samples: Samples = defaultdict(list)
    chores, done, end = Counter[str](), threading.Event(), time.monotonic() + seconds
    with ThreadPoolExecutor(1) as threads:
        churning = threads.submit(_churn, rig, every, done)
        try:
            while (time.monotonic() < end or not chores) and not churning.done():
                for chore in CHORES:
                    due = time.monotonic() + pause
                    chore(next(rings), random, rig.folder)
                    chores[chore.__name__] += 1
                    time.sleep(max(0, due - time.monotonic()))
                    for gauge in gauges:
                        for node in measured:
                            samples[gauge, node].append(gauge.read(node))
        finally:
            done.set()
    for label, counts in (("exact answers", chores), ("harms", churning.result())):
        click.echo(f"{counts.total()} {label}: {', '.join(f'{n} {name}' for name, n in counts.items())}")
    return samples


def _await_emptiness(rig: Rig) -> None:
    """The chores have removed what they stored, so all else is garbage."""

    def left() -> list[object]:
        folders = (node.data / name for node in rig.live for name in ("blocks", "pieces"))
        return [*rig.ring.jobs(), *(path for folder in folders for path in folder.iterdir())]

    try:
        until(lambda: time.sleep(0.5) or not left(), 120)
    except TimeoutError:
        sys.exit(f"error: these were never removed: {left()}")
    click.echo("Afterwards no job, block or piece was left.")


def _report(samples: Samples, slack: float) -> bool:
    click.echo(f"\n{'':34}{'middle third':>14}{'last third':>12}{'highest':>10}  allowed")
    verdicts = []
    for (gauge, node), values in samples.items():
        gauge = gauge._replace(slack=gauge.slack * slack)
        middle, last, is_flat = gauge.judge(values)
        allowed = f"a rise of {gauge.slack:g}" if gauge.bound is None else f"up to {gauge.bound:.0f}"
        figures = f"{middle:14.2f}{last:12.2f}{max(values):10.2f}"
        click.echo(f"{gauge.name:26}{node!r:8}{figures}  {allowed}{'' if is_flat else '  GROWS'}")
        verdicts.append(is_flat)
    return all(verdicts)


@click.command(help=__doc__, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.option("--minutes", type=click.FloatRange(0), default=30.0)
@click.option(
    "--pause", type=click.FloatRange(0), default=1.0, help="Seconds from one job's start to the next."
)
@click.option("--every", type=click.FloatRange(0), default=15.0, help="Seconds between two harms.")
@click.option("--slack", type=click.FloatRange(0), default=1.0, help="Scales the rises that are allowed.")
@click.option("--seed", type=int, default=0)
@click.option("--samples", "file", type=click.File("w"), help="Write every sample there, as CSV.")
def main(minutes: float, pause: float, every: float, slack: float, seed: int, file: TextIO | None) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the nodes' data is removed.
    # Or the user's own commands would find these nodes and take them for their ring.
    os.environ["RINGMR_HOME"] = click.get_current_context().with_resource(tempfile.TemporaryDirectory())
    with Rig(4, "--keep-jobs", str(_KEEP_SECONDS)) as rig:
        samples = _soak(rig, 60 * minutes, pause, every, Random(seed))
        _await_emptiness(rig)
    if file:
        header = [f"{gauge.name} ({node})" for gauge, node in samples]
        csv.writer(file).writerows([header, *zip(*samples.values(), strict=True)])
    if not _report(samples, slack):
        sys.exit("\nerror: something grows")
    click.echo("\nEverything is flat.")


main(prog_name="scripts/soak")
