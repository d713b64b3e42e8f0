"""Engines that answer SQL over files. Each goes from a query and its files' paths to an Arrow table."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from benchmarks.measure import CORES
from benchmarks.rings import local_ring

Files = Mapping[str, Path]  # By table: a folder of Parquet or of JSON Lines files.
Answer = Callable[[str, Files], Any]


def _is_parquet(folder: Path) -> bool:
    return any(folder.glob("*.parquet"))


def _ringmr(resources: ExitStack) -> Answer:
    ring = resources.enter_context(local_ring())
    return lambda query, files: ring.sql(query, tables=files).to_arrow()


def _daft(resources: ExitStack) -> Answer:
    os.environ.update(DO_NOT_TRACK="1", DAFT_PROGRESS_BAR="0")
    import daft

    def answer(query: str, files: Files) -> Any:
        frames = {
            name: (daft.read_parquet if _is_parquet(folder) else daft.read_json)(f"{folder}/*")
            for name, folder in files.items()
        }
        return daft.sql(query, False, **frames).to_arrow()

    return answer


def _polars(resources: ExitStack) -> Answer:
    import polars

    def answer(query: str, files: Files) -> Any:
        frames = {
            name: (polars.scan_parquet if _is_parquet(folder) else polars.scan_ndjson)(f"{folder}/*")
            for name, folder in files.items()
        }
        return polars.SQLContext(frames).execute(query).collect().to_arrow()

    return answer


def _spark(resources: ExitStack) -> Answer:
    from benchmarks.engines.spark import Rdd

    session = Rdd(resources).session

    def answer(query: str, files: Files) -> Any:
        for name, folder in files.items():
            frame = session.read.load(str(folder), "parquet" if _is_parquet(folder) else "json")
            frame.createOrReplaceTempView(name)
        return session.sql(query).toArrow()

    return answer


def _duckdb(resources: ExitStack) -> Answer:
    import duckdb

    connection = duckdb.connect(config={"threads": CORES, "autoinstall_known_extensions": False})
    resources.enter_context(connection).execute("SET enable_progress_bar = false")

    def answer(query: str, files: Files) -> Any:
        for name, folder in files.items():
            pattern = f"{folder}/*".replace("'", "''")
            reader = "read_parquet" if _is_parquet(folder) else "read_ndjson"
            connection.execute(f"CREATE OR REPLACE VIEW {name} AS FROM {reader}('{pattern}')")
        return connection.sql(query).to_arrow_table()

    return answer


ENGINES = {"ringmr": _ringmr, "daft": _daft, "polars": _polars, "spark": _spark, "duckdb": _duckdb}


@contextmanager
def started(name: str) -> Iterator[Answer]:
    with ExitStack() as resources:
        yield ENGINES[name](resources)
