"""What running a job again costs with `reuse` and `resume`, beside PySpark, which runs all of it again."""

import json
import os
import secrets
import statistics
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from operator import add
from pathlib import Path
from typing import Any, NamedTuple

import click

from benchmarks.engines import started
from benchmarks.engines.base import PARTITIONS
from benchmarks.inputs import SALES
from benchmarks.measure import timed
from benchmarks.report import Figure, Report
from benchmarks.rings import local_ring
from benchmarks.suite import WARM_UP_SCALE, Settings, suite

KEYS = 10_000
SLACK_SECONDS = 0.2
FIRST, SAME, APPEND, EDIT = "first run", "no change", "a 1% append", "an edit to the last step"
RESUME = "a failure at 90%, and resume"

Row = dict[str, Any]
Answers = dict[str, list[tuple[int, int]]]


class Files(NamedTuple):
    whole: Path
    appended: Path
    warm_up: Path
    failing_id: int


def _by_customer(row: Row) -> tuple[int, int]:
    return int(row["customer"][1:]) % KEYS, row["cents"]


def _unless_broken(flag: str, failing_id: int, row: Row) -> tuple[int, int]:
    if row["id"] == failing_id and os.path.exists(flag):
        raise ConnectionError("a service is down")
    return _by_customer(row)


def _totals(data: Any, mapper: Callable[[Row], tuple[int, int]] = _by_customer, unit: int = 1) -> Any:
    return data.map(mapper).reduce_by_key("sum").map_values(lambda cents: cents // unit)


@suite(repeats=3)
@click.option("--megabytes", type=click.FloatRange(0, min_open=True), default=1000.0, help="Before --scale.")
@click.option("--spark/--no-spark", default=True, help="Also time PySpark.")
def run(settings: Settings, megabytes: float, spark: bool) -> Report:
    """A sum by key, run again after no change, an append, an edit and a failure."""
    probe = 0.02 / settings.scale
    size = probe * megabytes * 1e6 * settings.scale / settings.file(SALES, probe).stat().st_size
    paths = (settings.file(SALES, size * share) for share in (1, 0.01, WARM_UP_SCALE))
    files = Files(next(paths), next(paths), next(paths), settings.lines(SALES, size) * 9 // 10)
    report = Report(f"Running again, on {Figure(files.whole.stat().st_size, 'bytes')} of JSON Lines")
    with local_ring() as ring:
        answers = _time_ringmr(report, ring, files, settings.repeats)
    if spark:
        for row, answer in _time_spark(report, files).items():
            report.expect(f"the answer after {row} is PySpark's", answers[row] == answer, True)
    report.notes.append(
        "The input is a dataset. ringmr's times are medians, with the cache cleared for each round."
    )
    return report


def _time_ringmr(report: Report, ring: Any, files: Files, repeats: int) -> Answers:
    ring.put("warm-up", files.warm_up)
    ring.put("sales", files.whole)
    for reuse in (False, True, True):
        _totals(ring.dataset("warm-up")).collect(reuse=reuse)
    times: dict[str, list[float]] = {}
    answers: Answers = {}

    def measure(row: str, action: Callable[[], Any]) -> None:
        seconds, answer = timed(action)
        times.setdefault(row, []).append(seconds)
        answers[row] = sorted(answer)

    for _ in range(repeats):
        ring.clear_cache()
        sales = ring.dataset("sales")
        measure("plain", _totals(sales).collect)
        for row in (FIRST, SAME):
            measure(row, partial(_totals(sales).collect, reuse=True))
        measure(EDIT, partial(_totals(sales, unit=100).collect, reuse=True))
        last = ring.last_job.status().stages[-1]
        times.setdefault("last stage", []).append(last.seconds / min(last.tasks, _workers(ring)))
        (added,) = ring.put("sales", files.appended, append=True).added
        measure(APPEND, partial(_totals(sales).collect, reuse=True))
        ring.remove("sales", files=added)
        _time_resuming(ring, files, measure)
    _add_rows(report, {row: statistics.median(each) for row, each in times.items()})
    return answers


def _workers(ring: Any) -> int:
    return sum(node.workers for node in ring.status().nodes)


def _time_resuming(ring: Any, files: Files, measure: Callable[[str, Callable[[], Any]], None]) -> None:
    """Its mapper looks at the disk, so it has a whole run of its own to compare with."""
    import ringmr

    flag = Path(tempfile.gettempdir(), f"ringmr-bench-{secrets.token_hex(4)}")
    totals = _totals(ring.dataset("sales"), partial(_unless_broken, str(flag), files.failing_id))
    measure("unbroken", totals.collect)
    flag.touch()
    try:
        with suppress(ringmr.JobFailed):
            (job := totals.submit()).wait()
    finally:
        flag.unlink()
    measure(RESUME, lambda: list(job.resume().result()))


def _add_rows(report: Report, seconds: dict[str, float]) -> None:
    targets = {
        FIRST: ("10% over a run without reuse", 1.1 * seconds["plain"]),
        SAME: ("0.2 s", SLACK_SECONDS),
        APPEND: ("5% + 0.2 s", 0.05 * seconds[FIRST] + SLACK_SECONDS),
        EDIT: ("that stage + 0.2 s", seconds["last stage"] + SLACK_SECONDS),
        RESUME: ("15% + 0.2 s", 0.15 * seconds["unbroken"] + SLACK_SECONDS),
    }
    report.add("without reuse", "ringmr", Figure(seconds["plain"], "s"))
    for row, (target, most) in targets.items():
        whole = seconds["plain" if row == FIRST else "unbroken" if row == RESUME else FIRST]
        report.add(row, "ringmr", Figure(seconds[row], "s"))
        report.add(row, "of a whole run", Figure(seconds[row] / whole, "share"))
        report.add(row, "target", f"{target} = {Figure(most, 's')}")


def _time_spark(report: Report, files: Files) -> Answers:
    answers: Answers = {}
    with started("pyspark") as engine:
        context = engine.session.sparkContext  # type: ignore[attr-defined]

        def totals(paths: list[Path], unit: int = 1) -> Any:
            rows = context.textFile(",".join(map(str, paths)), PARTITIONS).map(json.loads)
            return (
                rows.map(_by_customer)
                .reduceByKey(add, PARTITIONS)
                .mapValues(lambda cents: cents // unit)
                .collect()
            )

        totals([files.warm_up])
        runs = dict.fromkeys((FIRST, SAME, RESUME), partial(totals, [files.whole]))
        runs |= {
            APPEND: partial(totals, [files.whole, files.appended]),
            EDIT: partial(totals, [files.whole], 100),
        }
        for row, action in runs.items():
            seconds, answer = timed(action)
            answers[row] = sorted(answer)
            report.add(row, "PySpark", Figure(seconds, "s"))
    return answers
