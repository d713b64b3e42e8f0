"""The 22 TPC-H queries on Parquet."""

import time
from functools import partial
from typing import Any

import click

from benchmarks import side_by_side, sql_tpch
from benchmarks.engines.tables import ENGINES
from benchmarks.measure import timed
from benchmarks.report import Figure, Report
from benchmarks.rings import local_ring
from benchmarks.suite import WARM_UP_SCALE, Settings, suite

KILLED_IN = "Q9"
STORED = {
    "ringmr-stored": "ringmr-stored reads tables that were stored beforehand.",
    "ringmr-kill": f"ringmr-kill is one run on stored tables, and loses a node during {KILLED_IN}.",
}


def _on_stored(ring: Any, query: str, kill: bool) -> Any:
    result = ring.sql(query, wait=False)
    while kill and (status := result.status()).state == "running":
        if any(stage.running and "lineitem" in stage.name for stage in status.stages):
            ring.nodes[1].kill()
            return result.to_arrow()
        time.sleep(0.005)
    if kill:
        raise RuntimeError("the query ended before a node could be killed")
    return result.to_arrow()


def _time_stored(settings: Settings, queries: dict[str, str], kills: bool) -> dict[str, tuple[float, Any]]:
    with local_ring() as ring:

        def store(share: float) -> None:
            for table, path in sql_tpch.files(settings.data, settings.scale * share).items():
                ring.put(table, path, overwrite=True)

        store(WARM_UP_SCALE)
        for query in queries.values():
            _on_stored(ring, query, False)
        store(1)
        repeats = 1 if kills else settings.repeats
        return {
            name: timed(partial(_on_stored, ring, query, kills and name == KILLED_IN), repeats)
            for name, query in queries.items()
        }


@suite(repeats=3)
@click.option(
    "-e", "--engine", "engines", type=click.Choice([*ENGINES, *STORED]), multiple=True, default=list(ENGINES)
)
@click.option("-q", "--query", "numbers", type=click.IntRange(1, 22), multiple=True, help="[default: all]")
def run(settings: Settings, engines: tuple[str, ...], numbers: tuple[int, ...]) -> Report:
    """TPC-H from Parquet files, beside Daft, Polars, Spark and DuckDB."""
    report = Report(
        f"TPC-H at scale {settings.scale:g}", charted=list(ENGINES), notes=list(side_by_side.NOTES)
    )
    queries = sql_tpch.queries(settings.data)
    queries = {f"Q{number}": queries[f"Q{number}"] for number in numbers} or queries
    comparison = side_by_side.Comparison(
        report,
        settings,
        queries,
        sql_tpch.TABLES,
        lambda table, share: [sql_tpch.portable_files(settings.data, settings.scale * share)[table]],
    )
    for engine in engines:
        if engine not in STORED:
            comparison.run(engine)
            continue
        report.notes.append(STORED[engine])
        for name, (seconds, table) in _time_stored(settings, queries, engine == "ringmr-kill").items():
            report.add(name, engine, Figure(seconds, "s"))
            comparison.check(engine, name, table)
    comparison.add_ratios()
    return report
