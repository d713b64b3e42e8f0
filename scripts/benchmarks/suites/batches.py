"""Batch steps from Parquet to Parquet."""

import statistics
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np
import psutil
import pyarrow.parquet as pq

from benchmarks.batch_jobs import FEATURES, JOBS, Job, features
from benchmarks.engines.batches import ENGINES, Run
from benchmarks.measure import timed, tree_total
from benchmarks.report import Figure, Report
from benchmarks.suite import WARM_UP_SCALE, Settings, suite

ROWS = 10_000_000
NOTES = [
    "Each engine has run the job twice before, on a small input. The loop has a process for each core.",
    "Spark is timed once. CPU is that of all the engine's processes.",
]


def _cpu_seconds() -> float:
    """With that of children which have ended, as a job's workers do."""
    return tree_total(psutil.Process().pid, lambda process: sum(process.cpu_times()[:4]))


def _scores(folder: Path) -> Any:
    """In the order of the ids, which must be those of the input."""
    table = pq.read_table(list(folder.glob("*.parquet")), columns=["id", "score"])
    scores = np.full(len(table), np.nan)
    scores[table["id"].to_numpy()] = table["score"].to_numpy()
    return scores


def _expected(job: Job, source: Path) -> Any:
    files = sorted(source.iterdir())
    return np.concatenate([job.score(pq.read_table(file, columns=FEATURES).to_pandas()) for file in files])


def _measure(engine: Run, job: Job, source: Path, data: Path) -> tuple[float, float, Any]:
    with tempfile.TemporaryDirectory(dir=data) as folder:
        before = _cpu_seconds()
        seconds, _ = timed(partial(engine, job, source, target := Path(folder, "out")))
        return seconds, _cpu_seconds() - before, _scores(target)


@suite(repeats=3)
@click.option(
    "-e", "--engine", "engines", type=click.Choice(list(ENGINES)), multiple=True, default=list(ENGINES)
)
@click.option("-j", "--job", "names", type=click.Choice(list(JOBS)), multiple=True, default=list(JOBS))
def run(settings: Settings, engines: tuple[str, ...], names: tuple[str, ...]) -> Report:
    """Models and a pandas step from Parquet to Parquet, beside Daft, Spark and a plain loop."""
    report = Report("Batch steps", charted=list(ENGINES), notes=NOTES)
    source, small = (features(settings.data, int(ROWS * settings.scale * n)) for n in (1, WARM_UP_SCALE))
    jobs = {name: JOBS[name]() for name in names}
    expected = {name: _expected(job, source) for name, job in jobs.items()}
    for column in engines:
        with ExitStack() as resources:
            engine = ENGINES[column](resources)
            for name, job in jobs.items():
                for _ in range(2):
                    _measure(engine, job, small, settings.data)
                repeats = 1 if column == "spark" else settings.repeats
                runs = [_measure(engine, job, source, settings.data) for _ in range(repeats)]
                seconds, cpu, answers = zip(*runs, strict=True)
                report.add(name, column, Figure(statistics.median(seconds), "s"))
                report.add(f"{name}, CPU", column, Figure(statistics.median(cpu), "s"))
                if answers[0].shape != expected[name].shape or not np.allclose(
                    answers[0], expected[name], atol=1e-4
                ):
                    report.problems.append(f"{name}: {column} gives other scores than a direct call")
    ours = report.figures("ringmr")
    for peer in (each for each in engines if each != "ringmr"):
        for name, theirs in report.figures(peer).items():
            if name in ours:
                report.add(name, f"vs {peer}", Figure(theirs.value / ours[name].value, "times"))
    return report
