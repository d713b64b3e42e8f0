"""The same jobs on ringmr and on its peers."""

import statistics

import click

from benchmarks.comparison import compare, engine_option, failure_noted
from benchmarks.engines import ENGINES
from benchmarks.report import Figure, Report
from benchmarks.suite import Settings, engine_memory, suite
from benchmarks.workloads import WORKLOADS

MEMORY_ENGINES = ("ringmr", "pyspark")
NOTES = (
    "ringmr reads the files in place, and ringmr-stored a dataset that was stored beforehand.",
    "spark-df and duckdb run SQL with no Python function, and their clocks stop at an Arrow table.",
    "A ratio is the peer's time over ringmr's. `vs faster` takes the faster of pyspark and dask.",
    "Memory is the peak PSS of an engine's processes, without the client, in a run of its own.",
)


@suite()
@click.option(
    "-w",
    "--workload",
    "names",
    type=click.Choice(list(WORKLOADS)),
    multiple=True,
    help="May be repeated.  [default: all]",
)
@engine_option(*ENGINES)
@click.option("--memory/--no-memory", default=None, help="Measure peaks too.  [default: with all engines]")
def run(settings: Settings, names: tuple[str, ...], engines: tuple[str, ...], memory: bool | None) -> Report:
    """Everyday jobs beside PySpark, Dask and DuckDB."""
    all_engines = set(engines) == set(ENGINES)
    report = Report("From files on disk to the answer in the client", charted=list(ENGINES))
    cases = {name: (WORKLOADS[name], settings.files(WORKLOADS[name])) for name in names or WORKLOADS}
    compare(settings, report, cases, engines)
    _add_ratios(report, "vs pyspark", ["pyspark"])
    if "dask" in engines:
        _add_ratios(report, "vs faster", ["pyspark", "dask"])
    if all_engines if memory is None else memory:
        for engine in (engine for engine in MEMORY_ENGINES if engine in engines):
            for name, (workload, files) in cases.items():
                with failure_noted(report, name, column := f"{engine} memory"):
                    report.add(name, column, engine_memory(engine, workload, files))
    if all_engines:
        report.notes += NOTES
    return report


def _add_ratios(report: Report, column: str, peers: list[str]) -> None:
    theirs = [report.figures(peer) for peer in peers]
    for row, ours in report.figures("ringmr").items():
        if seconds := [figures[row].value for figures in theirs if row in figures]:
            report.add(row, column, Figure(min(seconds) / ours.value, "times"))
    if ratios := [figure.value for figure in report.figures(column).values()]:
        report.add("geometric mean", column, Figure(statistics.geometric_mean(ratios), "times"))
