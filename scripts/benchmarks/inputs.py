"""The seeded input files, generated on first use and kept."""

import gzip
import os
import shutil
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks import generators

VERSION = 1  # Raise it when a generator changes, so that the files made before are not used.
CHUNK_LINES = 50_000  # Raising it costs memory while generating, and changes the files.


@dataclass(frozen=True, slots=True)
class Input:
    name: str  # Also its table's name in SQL.
    lines_unscaled: int
    generate: Callable[[np.random.Generator, generators.Numbers, int], bytes]
    fields: Mapping[str, str] | None = None  # The SQL types of a JSON Lines input. Text has none.
    saved_as: str = ""  # csv, parquet or gz, if the generated file is converted.

    def lines(self, scale: float) -> int:
        return max(1, round(self.lines_unscaled * scale))

    def file(self, folder: Path, scale: float) -> Path:
        total = self.lines(scale)
        path = folder / f"{self.name}-{total}-v{VERSION}.{'jsonl' if self.fields else 'txt'}"
        if not path.exists():
            self._write(path, total)
        return self._converted(path) if self.saved_as else path

    def _converted(self, plain: Path) -> Path:
        path = plain.with_suffix(f"{plain.suffix * (self.saved_as == 'gz')}.{self.saved_as}")
        if path.exists():
            return path
        partial = path.with_suffix(f".{os.getpid()}.partial")
        if self.saved_as == "gz":
            with plain.open("rb") as source, gzip.open(partial, "wb", 6) as file:
                shutil.copyfileobj(source, file)
        else:
            import duckdb

            connection = duckdb.connect()
            connection.execute("SET enable_progress_bar = false")
            table = connection.read_json(str(plain), columns=dict(self.fields or {}))
            (table.write_csv if self.saved_as == "csv" else table.write_parquet)(str(partial))
        return partial.replace(path)

    def _write(self, path: Path, total: int) -> None:
        random = np.random.default_rng(zlib.crc32(self.name.encode()))
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}.partial")
        try:
            with partial.open("wb") as file:
                for start in range(0, total, CHUNK_LINES):
                    numbers = np.arange(start, min(start + CHUNK_LINES, total))
                    file.write(self.generate(random, numbers, total))
                os.fsync(file.fileno())  # Or the write-back would compete with the first timed run.
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


TEXT = Input("text", 2_400_000, generators.text)
DOCUMENTS = Input("documents", 170_000, generators.documents)
RECORDS = Input("records", 2_000_000, generators.records)
SESSIONS = Input("sessions", 4_000_000, generators.sessions)
LINKS = Input("links", 250_000, generators.links)
ACCESS_LOG = Input("access", 700_000, generators.access_log)
POINTS = Input("points", 500_000, generators.points)
EDGES = Input("edges", 150_000, generators.edges)
EVENTS = Input(
    "events",
    2_000_000,
    generators.events,
    {"id": "BIGINT", "user": "STRING", "day": "BIGINT", "item": "STRING", "amount": "DOUBLE"},
)
USERS = Input(
    "users",
    EVENTS.lines_unscaled // generators.EVENTS_PER_USER,
    generators.users,
    {"user": "STRING", "country": "STRING"},
)
SALES = Input(
    "sales",
    2_000_000,
    generators.sales,
    {"id": "BIGINT", "customer": "STRING", "country": "STRING", "cents": "BIGINT"},
)
REQUESTS = Input(
    "requests", 1_000_000, generators.requests, {"path": "STRING", "status": "BIGINT", "millis": "DOUBLE"}
)
EVENTS_CSV = replace(EVENTS, saved_as="csv")
EVENTS_PARQUET = replace(EVENTS, saved_as="parquet")
TEXT_GZIP = replace(TEXT, saved_as="gz")
