"""What it costs to read files in place, when they are very large or very many."""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.inputs import EVENTS, EVENTS_PARQUET, TEXT, Input
from benchmarks.measure import peak_memory, pss, timed
from benchmarks.report import Figure, Report
from benchmarks.rings import local_ring, node_pids
from benchmarks.suite import Settings, suite

TOTAL_BYTES = 100e9
LINKS = 100, 1_000, 10_000
SMALL_FILES = 100_000
FILES_PER_FOLDER = 1_000
MEMORY_LINKS = 5, 50
WARM_UPS = 3  # A node takes a few jobs to have workers ready with the libraries of a format.
SETTLED_SECONDS = 3600  # A file that was written lately may still grow, so a client would upload it.
FORMATS = {"text": TEXT, "JSON Lines": EVENTS, "Parquet": EVENTS_PARQUET}


@suite(repeats=5)
def run(settings: Settings) -> Report:
    """take(5) of 100 GB, planning 100,000 files, and memory as the input grows."""
    report = Report("Files in place, on three nodes")
    with local_ring() as ring:
        _time_take(report, settings, "10^12 numbers", ring.range(10**12))
        for name, described in FORMATS.items():
            for count in LINKS:
                file = _of_size(settings, described, TOTAL_BYTES / count)
                with _linked(file, count) as folder:
                    row = f"{name}, {count:,} files of {Figure(file.stat().st_size, 'bytes')}"
                    _time_take(report, settings, row, ring.dataset(folder))
        _time_planning(report, settings, ring)
    _compare_memory(report, settings)
    return report


def _of_size(settings: Settings, described: Input, size: float) -> Path:
    probe = 0.02
    return settings.file(
        described, probe * size * settings.scale / settings.file(described, probe).stat().st_size
    )


def _settle(file: Path) -> None:
    os.utime(file, (time.time() - SETTLED_SECONDS,) * 2)


@contextmanager
def _linked(file: Path, count: int) -> Iterator[Path]:
    _settle(file)
    with tempfile.TemporaryDirectory(dir=file.parent) as folder:
        for number in range(count):
            os.link(file, Path(folder, f"{number:05}{file.suffix}"))
        yield Path(folder)


def _time_take(report: Report, settings: Settings, row: str, data: Any) -> None:
    timed(partial(data.take, 5), WARM_UPS)
    seconds, first = timed(partial(data.take, 5), settings.repeats)
    report.expect(f"elements of {row}", len(first), 5)
    report.add_against(f"take(5) of {row}", Figure(seconds, "s"), "under 0.3 s")


def _time_planning(report: Report, settings: Settings, ring: Any) -> None:
    """Until the first task has answered, since a slow listing goes on after the submission returns."""
    count = max(1, round(SMALL_FILES * settings.scale))
    with tempfile.TemporaryDirectory(dir=settings.data) as folder:
        for number in range(count):
            file = Path(folder, f"{number // FILES_PER_FOLDER:03}", f"{number:06}.txt")
            file.parent.mkdir(exist_ok=True)
            file.write_text(f"line {number}\n", encoding="utf-8")
            _settle(file)
        seconds, first = timed(ring.dataset(Path(folder)).first, settings.repeats)
    report.expect("the first line of the small files", first, "line 0")
    report.add_against(f"list and plan {count:,} small files", Figure(seconds, "s"), "under 10 s")


def _compare_memory(report: Report, settings: Settings) -> None:
    file, peaks = settings.file(TEXT), []
    for count in MEMORY_LINKS:
        with _linked(file, count) as folder, local_ring() as ring, peak_memory(node_pids(ring), pss) as peak:
            report.expect(
                f"lines of {count} files", ring.dataset(folder).count(), count * settings.lines(TEXT)
            )
        peaks.append(peak.together_bytes)
        size = Figure(count * file.stat().st_size, "bytes")
        report.add(f"peak memory of all nodes, counting {size}", "measured", Figure(peaks[-1], "bytes"))
    report.add_against(
        "peak memory, on ten times the input", Figure(peaks[1] / peaks[0], "times"), "about 1x"
    )
