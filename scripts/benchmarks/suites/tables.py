"""Common work on tables, from JSON Lines and Parquet files."""

from dataclasses import replace

import click

from benchmarks import inputs, side_by_side
from benchmarks.engines.tables import ENGINES
from benchmarks.report import Report
from benchmarks.suite import Settings, suite

TABLES = {
    "sales_json": inputs.SALES,
    "sales": replace(inputs.SALES, lines_unscaled=10_000_000, saved_as="parquet"),
    "requests": inputs.REQUESTS,
    "events": inputs.EVENTS_PARQUET,
    "users": replace(inputs.USERS, saved_as="parquet"),
}
QUERIES = {
    "json-sum": "SELECT country, sum(cents) AS total FROM sales_json GROUP BY country ORDER BY country",
    "parquet-sum": "SELECT country, sum(cents) AS total FROM sales GROUP BY country ORDER BY country",
    "json-nested": (
        "SELECT status, count(*) AS n, avg(millis) AS mean FROM requests "
        "WHERE path LIKE '/a%' GROUP BY status ORDER BY status"
    ),
    "narrow-range": "SELECT count(*) AS n, sum(cents) AS total FROM sales WHERE id BETWEEN 5000 AND 9000",
    "top-ten": "SELECT id, customer, cents FROM sales ORDER BY cents DESC, id LIMIT 10",
    "many-groups": (
        "SELECT customer, sum(cents) AS total FROM sales GROUP BY customer "
        "ORDER BY total DESC, customer LIMIT 10"
    ),
    "distinct": "SELECT day, count(DISTINCT item) AS items FROM events GROUP BY day ORDER BY day",
    "join": (
        "SELECT country, sum(amount) AS total FROM events JOIN users USING (user) "
        "GROUP BY country ORDER BY country"
    ),
}


@suite(repeats=3)
@click.option(
    "-e", "--engine", "engines", type=click.Choice(list(ENGINES)), multiple=True, default=list(ENGINES)
)
@click.option(
    "-q", "--query", "names", type=click.Choice(list(QUERIES)), multiple=True, default=list(QUERIES)
)
def run(settings: Settings, engines: tuple[str, ...], names: tuple[str, ...]) -> Report:
    """SQL from files, beside Daft, Polars, Spark and DuckDB."""
    report = Report("SQL from files", charted=list(ENGINES), notes=list(side_by_side.NOTES))
    comparison = side_by_side.Comparison(
        report,
        settings,
        {name: QUERIES[name] for name in names},
        list(TABLES),
        lambda table, share: [settings.file(TABLES[table], share)],
    )
    for engine in engines:
        comparison.run(engine)
    comparison.add_ratios()
    return report
