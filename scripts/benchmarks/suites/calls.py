"""Many slow calls at a time."""

import asyncio
import time

import click

from benchmarks.measure import timed
from benchmarks.report import Figure, Report
from benchmarks.rings import local_ring
from benchmarks.suite import Settings, suite

CALLS = 10_000
CALL_SECONDS = 0.1
CONCURRENCY = 100


async def awaiting(n: int) -> int:
    await asyncio.sleep(CALL_SECONDS)
    return n


def blocking(n: int) -> int:
    time.sleep(CALL_SECONDS)
    return n


@suite()
@click.option("--nodes", type=click.IntRange(1), default=3, help="Each has one worker.")
def run(settings: Settings, nodes: int) -> Report:
    """10,000 calls of 100 ms with concurrency=100, against the time that they must take."""
    calls = max(1, round(CALLS * settings.scale))
    ideal = calls * CALL_SECONDS / (CONCURRENCY * nodes)
    report = Report(f"{calls:,} calls on {nodes} workers, ideally in {ideal:.2f} s")
    with local_ring(nodes, workers=1) as ring:
        for name, function in {"async": awaiting, "threads": blocking}.items():
            ring.range(nodes).map(function, concurrency=CONCURRENCY).collect()
            data = ring.range(calls).map(function, concurrency=CONCURRENCY)
            seconds, answer = timed(data.collect, settings.repeats)
            report.expect(f"whether {name} kept the order", answer == list(range(calls)), True)
            report.add(name, "measured", Figure(seconds, "s"))
            report.add_against(f"{name}, over the ideal", Figure(seconds / ideal, "times"), "at most 1.3x")
    return report
