"""How much of a stored input is read where it lies, on many nodes."""

from collections import Counter
from collections.abc import Iterator

import click

from benchmarks.inputs import TEXT
from benchmarks.measure import timed
from benchmarks.report import Figure, Report
from benchmarks.rings import local_ring
from benchmarks.suite import Settings, suite


def _words(line: str) -> Iterator[tuple[str, int]]:
    for word in line.split():
        yield word, 1


@suite()
@click.option("--nodes", type=click.IntRange(1), default=30)
def run(settings: Settings, nodes: int) -> Report:
    """Word count on a dataset, compiled and interpreted, with one worker on each node."""
    report = Report(f"Word count on {nodes} nodes")
    with local_ring(nodes, workers=1) as ring:
        for scale in 1, 4:
            with (file := settings.file(TEXT, scale)).open() as lines:
                expected = Counter(word for line in lines for word in line.split())
            ring.put("text", file, overwrite=True)
            counts = ring.dataset("text").flat_map(_words).reduce_by_key("sum")
            for how, compiles in ("compiled", True), ("interpreted", False):
                job, row = counts.submit(compile=compiles), f"{file.stat().st_size / 1e6:.0f} MB, {how}"
                seconds, status = timed(job.wait)
                maps = status.stages[0]
                report.add(row, "time", Figure(seconds, "s"))
                report.add(row, "map tasks", str(maps.tasks))
                report.add(row, "local input", Figure(maps.local_bytes / maps.input_bytes, "share"))
                report.expect(f"whether the answer of {row} is right", dict(job.result()) == expected, True)
    return report
