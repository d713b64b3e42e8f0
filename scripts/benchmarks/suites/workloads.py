"""The same jobs on ringmr and on its peers."""

import statistics

import click

from benchmarks.comparison import compare, engine_option, failure_noted
from benchmarks.engines import ENGINES
from benchmarks.report import Figure, Report
from benchmarks.suite import Settings, engine_memory, suite
from benchmarks.workloads import GROUPS, WORKLOADS

MEMORY_ENGINES = ("ringmr", "pyspark")
RATIO_PEERS = ("ringmr-spark", "pyspark", "dask", "loop")
NOTES = (
    "ringmr reads the files in place, and ringmr-stored a dataset that was stored beforehand.",
    "ringmr-spark runs the code of pyspark through `ringmr.spark`.",
    "spark-df and duckdb run SQL with no Python function, and their clocks stop at an Arrow table.",
    "A ratio is the peer's time over ringmr's. loop is plain Python with a process for each core.",
    "Memory is the peak PSS of an engine's processes, without the client, in a run of its own.",
)


@suite()
@click.option(
    "-w",
    "--workload",
    "names",
    type=click.Choice([*GROUPS, *WORKLOADS]),
    multiple=True,
    help="One workload or a group. May be repeated.  [default: all]",
)
@engine_option(*ENGINES)
@click.option("--memory/--no-memory", default=None, help="Measure peaks too.  [default: with all engines]")
def run(settings: Settings, names: tuple[str, ...], engines: tuple[str, ...], memory: bool | None) -> Report:
    """Everyday jobs beside PySpark, Dask and DuckDB."""
    all_engines = set(engines) == set(ENGINES)
    report = Report("From files on disk to the answer in the client", charted=list(ENGINES))
    chosen = [name for given in names or GROUPS for name in GROUPS.get(given, [given])]
    cases = {name: (WORKLOADS[name], settings.files(WORKLOADS[name])) for name in chosen}
    compare(settings, report, cases, engines)
    for peer in RATIO_PEERS:
        _add_ratios(report, peer)
    if all_engines if memory is None else memory:
        for engine in (engine for engine in MEMORY_ENGINES if engine in engines):
            for name, (workload, files) in cases.items():
                with failure_noted(report, name, column := f"{engine} memory"):
                    report.add(name, column, engine_memory(engine, workload, files))
    if all_engines:
        report.notes += NOTES
    return report


def _add_ratios(report: Report, peer: str) -> None:
    ours, theirs = report.figures("ringmr"), report.figures(peer)
    ratios = {row: theirs[row].value / ours[row].value for row in ours if row in theirs}
    for row, ratio in ratios.items():
        report.add(row, f"vs {peer}", Figure(ratio, "times"))
    for group, rows in GROUPS.items():
        if found := [ratios[row] for row in rows if row in ratios]:
            mean = statistics.geometric_mean(found)
            report.add(f"geometric mean, {group}", f"vs {peer}", Figure(mean, "times"))
