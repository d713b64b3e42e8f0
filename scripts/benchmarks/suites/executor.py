"""An executor's cost for each call, and how well it spreads long ones."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import click
import numpy as np

from benchmarks.engines.dask_bag import local_client
from benchmarks.measure import CORES, timed
from benchmarks.report import Figure, Report
from benchmarks.rings import local_ring
from benchmarks.suite import Settings, suite

CALLS = 10_000
LONG_SECONDS = 1.0
SHARING_CALLS = 100
SHARED_NUMBERS = 2_000_000


def increment(n: int) -> int:
    return n + 1


def rest(n: int) -> int:
    time.sleep(LONG_SECONDS)
    return n + 1


def look_up(n: int, table: Any) -> int:
    return int(table[n]) + 1


class OnRing:
    def __init__(self, resources: ExitStack, nodes: int) -> None:
        self._pool = resources.enter_context(resources.enter_context(local_ring(nodes, workers=1)).executor())

    def submit(self, function: Callable[..., int], calls: int, *shared: Any) -> list[int]:
        return [each.result() for each in [self._pool.submit(function, n, *shared) for n in range(calls)]]

    def map(self, function: Callable[..., int], calls: int) -> list[int]:
        return list(self._pool.map(function, range(calls)))


class OnDask:
    """By its client's own `map`, `gather` and `scatter`, which are quicker than its Executor."""

    def __init__(self, resources: ExitStack, nodes: int) -> None:
        self._client = local_client(resources, nodes)

    def submit(self, function: Callable[..., int], calls: int, *shared: Any) -> Any:
        sent = [self._client.scatter(each, hash=False) for each in shared]
        return self._client.gather(
            [self._client.submit(function, n, *sent, pure=False) for n in range(calls)]
        )

    def map(self, function: Callable[..., int], calls: int) -> Any:
        return self._client.gather(self._client.map(function, range(calls), pure=False))


@suite(repeats=3)
@click.option("--nodes", type=click.IntRange(1), default=CORES, help="Each has one worker.")
def run(settings: Settings, nodes: int) -> Report:
    """10,000 trivial calls, a few long ones, and calls that share an array, beside Dask distributed."""
    calls, table = max(1, round(CALLS * settings.scale)), np.arange(SHARED_NUMBERS)
    report = Report(f"Calls on {nodes} workers", charted=["ringmr", "dask"])
    report.notes.append("Target: the trivial calls in half of dask's time.")
    for name, kind in {"ringmr": OnRing, "dask": OnDask}.items():
        with ExitStack() as resources:
            engine = kind(resources, nodes)
            engine.map(increment, 10 * nodes)
            for row, action in {
                f"{calls:,} trivial, by submit": partial(engine.submit, increment, calls),
                f"{calls:,} trivial, by map": partial(engine.map, increment, calls),
                "one trivial": partial(engine.submit, increment, 1),
                f"{2 * nodes} of {LONG_SECONDS:g} s": partial(engine.map, rest, 2 * nodes),
                f"{SHARING_CALLS} that share 16 MB": partial(engine.submit, look_up, SHARING_CALLS, table),
            }.items():
                seconds, answer = timed(action, settings.repeats)
                expected = list(range(1, action.args[1] + 1))
                report.expect(f"whether {name} is right on {row}", answer == expected, True)
                report.add(row, name, Figure(seconds, "s"))
    return report
