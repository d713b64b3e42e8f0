"""What is measured, from outside the nodes, and how a trend is judged."""

import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from statistics import median
from typing import NamedTuple

import psutil

from faults.nodes import Node
from ringmr_node.monitoring.logs import FILE_BYTES_MAX

_GONE_MEMBER_BYTES = 150  # A node that has gone is listed for a day, and a forgotten one's id for good.


class Gauge(NamedTuple):
    """It is flat if it rises by at most `slack`. One that is meant to fill up has a `bound` instead."""

    name: str
    read: Callable[[Node], float]
    slack: float = 0
    bound: float | None = None
    typical: Callable[[Sequence[float]], float] = median

    def judge(self, samples: Sequence[float]) -> tuple[float, float, bool]:
        """The figures of the middle third and the last, and the verdict. In the first, caches fill."""
        third = len(samples) // 3
        middle, last = self.typical(samples[third:-third]), self.typical(samples[-third:])
        return middle, last, last - middle <= self.slack if self.bound is None else max(samples) <= self.bound


def _process(node: Node) -> psutil.Process:
    return psutil.Process(node.process.pid)


def _workers(node: Node, figure: Callable[[psutil.Process], float]) -> float:
    """The largest, since spare workers come and go."""
    figures = [0.0]
    for worker in node.family()[1:]:
        with suppress(psutil.Error):
            figures.append(figure(worker))
    return max(figures)


def _files(pattern: str) -> Callable[[Node], float]:
    def megabytes(node: Node) -> float:
        size = 0
        with suppress(FileNotFoundError):  # A folder was removed meanwhile. The medians do not mind.
            for path in node.data.glob(pattern):
                size += path.stat().st_blocks * 512
        return size / 1e6

    return megabytes


def _query(node: Node, query: str) -> float:
    with closing(sqlite3.connect(f"file:{node.data / 'node.sqlite'}?mode=ro", uri=True)) as database:
        return float(database.execute(query).fetchone()[0])


_DATABASE = "SELECT page_count * page_size / 1e6 FROM pragma_page_count, pragma_page_size"
_MEMBERS = "SELECT length(value) FROM state WHERE name = 'members'"

GAUGES = [
    # The node gives freed memory back only now and then, so what shows a leak in it is its low.
    Gauge("node memory, MB", lambda node: _process(node).memory_info().rss / 1e6, 4, typical=min),
    # A cancelled job takes its worker with it, so what shows a leak in workers is their peak.
    Gauge(
        "worker memory, MB",
        lambda node: _workers(node, lambda each: each.memory_info().rss / 1e6),
        30,
        typical=max,
    ),
    Gauge("node descriptors", lambda node: _process(node).num_fds(), 5),
    Gauge("worker descriptors", lambda node: _workers(node, psutil.Process.num_fds), 3, typical=max),
    Gauge("processes", lambda node: len(node.family()), 2),
    Gauge("blocks, MB", _files("blocks/**/*"), 3),
    Gauge("pieces, MB", _files("pieces/**/*"), 0.5),
    Gauge("workers' files, MB", _files("workers/**/*"), 0.5),
    Gauge("SQLite, MB", lambda node: _query(node, _DATABASE), 0.5),
    Gauge("SQLite's WAL, MB", _files("node.sqlite-wal"), bound=32),
    Gauge("logs, MB", _files("node.log*"), bound=2.01 * FILE_BYTES_MAX / 1e6),
]


def members_gauge(nodes: Sequence[Node]) -> Gauge:
    """`nodes` is every node that there has been, and grows."""
    return Gauge(
        "member list, B for each", lambda node: _query(node, _MEMBERS) / len(nodes), bound=_GONE_MEMBER_BYTES
    )
