"""The PostgreSQL protocol, beside PostgreSQL itself, with the same client and the same rows."""

from contextlib import ExitStack
from functools import partial
from itertools import count
from typing import Any

import click

from benchmarks.measure import CORES, timed
from benchmarks.postgres_server import login_for, postgres_server
from benchmarks.report import Figure, Report
from benchmarks.rings import local_ring
from benchmarks.suite import Settings, suite

ROWS = 1_000_000
SMALL_ROWS = 1000
SMALL_REPEATS = 41
# In the SQL that both speak.
TABLE = """CREATE TABLE {name} AS
    SELECT n::bigint AS id, (n % 1000)::int AS shop, 'item ' || n % 7919 AS item,
    (n * 37 % 100000)::float8 / 100 AS price, timestamp '2026-01-01' + n * interval '1 second' AS sold
    FROM generate_series(1, {rows}) AS numbers(n)"""
SMALL = {
    "a constant": "SELECT {n}",
    "a sum over 1,000 rows": "SELECT shop % 5, sum(id) FROM small WHERE id > {n} GROUP BY 1 ORDER BY 1",
}


def received(db: Any, binary: bool) -> int:
    """Only as far as libpq, since making Python values takes the client longer than either server needs."""
    return int(db.execute("SELECT * FROM large", binary=binary).rowcount)


def as_values(db: Any) -> list[Any]:
    return list(db.execute("SELECT * FROM large").fetchall())


def copied(db: Any) -> int:
    with db.cursor().copy("COPY large TO STDOUT (FORMAT csv)") as copy:
        return sum(map(len, copy))


def small(db: Any, sql: str, numbers: Any) -> list[Any]:
    return list(db.execute(sql.format(n=next(numbers))).fetchall())


@suite(repeats=5)
@click.option("--nodes", type=click.IntRange(1), default=CORES, help="Each has one worker.")
def run(settings: Settings, nodes: int) -> Report:
    """Small queries and a million rows, by psycopg, from a ring and from PostgreSQL."""
    import psycopg

    rows = max(1, round(ROWS * settings.scale))
    report = Report(f"The PostgreSQL protocol, on {nodes} nodes", charted=["ringmr", "postgresql"])
    report.notes.append("Targets: a small query in under 30 ms, and the rows no slower than from PostgreSQL.")
    answers: dict[str, Any] = {}
    for name in report.charted:
        with ExitStack() as stack:
            if name == "ringmr":
                login = login_for(stack.enter_context(local_ring(nodes, workers=1)))
            else:
                login = stack.enter_context(postgres_server())
            db = stack.enter_context(psycopg.connect(**login, autocommit=True, prepare_threshold=None))
            db.execute(TABLE.format(name="small", rows=SMALL_ROWS))
            db.execute(TABLE.format(name="large", rows=rows))
            # A ring remembers how it has compiled a text, so each run of a small query has another.
            actions = {row: (partial(small, db, sql, count()), SMALL_REPEATS) for row, sql in SMALL.items()}
            for row, action in {
                f"{rows:,} rows as text": partial(received, db, False),
                f"{rows:,} rows in binary": partial(received, db, True),
                f"{rows:,} rows as Python values": partial(as_values, db),
                f"{rows:,} rows by COPY": partial(copied, db),
            }.items():
                actions[row] = action, settings.repeats
            for row, (action, repeats) in actions.items():
                action()
                seconds, answer = timed(action, repeats)
                digest = hash(tuple(sorted(answer))) if isinstance(answer, list) else answer
                report.expect(f"the answer of {name} to {row}", digest, answers.setdefault(row, digest))
                del answer
                report.add(row, name, Figure(seconds, "s"))
    return report
