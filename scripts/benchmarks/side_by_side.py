"""Times queries over files on several engines, and checks each answer against DuckDB's."""

import os
import re
import statistics
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import sql_tpch
from benchmarks.engines import tables
from benchmarks.measure import timed
from benchmarks.report import Figure, Report
from benchmarks.suite import WARM_UP_SCALE, Settings

AGAIN = "ringmr again"
NOTES = (
    "Each clock runs from the query's text and the files' paths to an Arrow table in the client.",
    "No engine is told the columns. Each run has new names for the files, so nothing is remembered of them,",
    f"except in `{AGAIN}`. ringmr has three nodes.",
    "Each engine first runs the queries at a fiftieth of the scale.",
)
_TOLERANCES = {"ringmr": 1e-9, "duckdb": 1e-9}
_PEER_TOLERANCE = 1e-4  # They round the quotients of decimals.

Files = Callable[[str, float], list[Path]]  # Of a table, at a share of the scale.


@contextmanager
def _unseen(data: Path, files: Mapping[str, list[Path]]) -> Iterator[dict[str, Path]]:
    """A new folder for each table, with hard links to its files."""
    with tempfile.TemporaryDirectory(dir=data) as root:
        for name, paths in files.items():
            Path(root, name).mkdir()
            for path in paths:
                os.utime(path, (0, 0))  # ringmr takes a file that was just written for a log that will grow.
                Path(root, name, path.name).hardlink_to(path)
        yield {name: Path(root, name) for name in files}


def rows_of(table: Any) -> list[tuple[Any, ...]]:
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


class Comparison:
    def __init__(
        self,
        report: Report,
        settings: Settings,
        queries: Mapping[str, str],
        names: Sequence[str],
        files: Files,
    ) -> None:
        """`names` are those of all the tables. The queries must give their rows in a fixed order."""
        self._report = report
        self._settings = settings
        self._queries = queries
        self._names = names
        self._files = files
        self.answers = {}
        with tables.started("duckdb") as oracle:
            for name, query in queries.items():
                with self._tables(query, 1) as folders:
                    self.answers[name] = rows_of(oracle(query, folders))

    def _tables(self, query: str, share: float) -> Any:
        used = [name for name in self._names if re.search(rf"\b{name}\b", query)]
        return _unseen(self._settings.data, {name: self._files(name, share) for name in used})

    def run(self, engine: str) -> None:
        with tables.started(engine) as answer:
            for name in [name for name in self._queries if self._warms_up(engine, answer, name)]:
                self._time(engine, answer, name)

    def _warms_up(self, engine: str, answer: tables.Answer, name: str) -> bool:
        try:
            with self._tables(self._queries[name], WARM_UP_SCALE) as folders:
                answer(self._queries[name], folders)
        except Exception as error:
            if engine == "ringmr":
                raise
            self._report.add(name, engine, "cannot")
            self._report.notes.append(f"{name}, {engine}: {str(error).strip().splitlines()[0]:.150}")
            return False
        return True

    def _time(self, engine: str, answer: tables.Answer, name: str) -> None:
        query, first, again = self._queries[name], [], []
        for _ in range(self._settings.repeats):
            with self._tables(query, 1) as folders:
                seconds, table = timed(partial(answer, query, folders))
                first.append(seconds)
                if engine == "ringmr":
                    again.append(timed(partial(answer, query, folders))[0])
        self._report.add(name, engine, Figure(statistics.median(first), "s"))
        if again:
            self._report.add(name, AGAIN, Figure(statistics.median(again), "s"))
        self.check(engine, name, table)

    def check(self, engine: str, name: str, table: Any) -> None:
        tolerance = _TOLERANCES.get(engine.partition("-")[0], _PEER_TOLERANCE)
        if not sql_tpch.same_answer(rows_of(table), self.answers[name], tolerance):
            found = self._report.problems if engine.startswith("ringmr") else self._report.notes
            found.append(f"{name}: {engine} gives another answer than DuckDB")

    def add_ratios(self) -> None:
        """How many times as fast as each peer ringmr is, over the queries that the peer can run."""
        ours = self._report.figures("ringmr")
        for peer in (each for each in tables.ENGINES if each != "ringmr"):
            theirs = self._report.figures(peer)
            if ratios := {name: theirs[name].value / ours[name].value for name in ours if name in theirs}:
                ratios["geometric mean"] = statistics.geometric_mean(ratios.values())
                for name, ratio in ratios.items():
                    self._report.add(name, f"vs {peer}", Figure(ratio, "times"))
