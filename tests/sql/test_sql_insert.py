"""INSERT, against DuckDB."""

import duckdb
import pytest

from ringmr import BadInput, JobFailed
from support.sql import same_rows

_TABLE = (
    "SELECT 1::INT AS n, 'a' AS s, 1.5::DECIMAL(6, 2) AS d, DATE '2031-01-02' AS day, [1] AS l,"
    " 5::HUGEINT AS h"
)
_ACCEPTED = [
    "INSERT INTO t VALUES (2.5, 7, '1.255', '2031-02-03', [1.6], 1), ('3', 1.50, 2, NULL, '[4]', DEFAULT)",
    "INSERT INTO t (s, N) VALUES (true, 4), ('a,)', (SELECT 5))",
    "INSERT INTO t BY NAME SELECT 'z' AS S, range AS n FROM range(3)",
    "INSERT INTO t BY POSITION SELECT * FROM t WHERE n < 3",
    "WITH w AS (SELECT max(n) + 1 AS n FROM t) INSERT INTO t (n) FROM w",
    "INSERT INTO t AS x (\"day\") (SELECT TIMESTAMP '2031-05-06 07:08:09')",
    "INSERT INTO t (n) VALUES (8) UNION ALL SELECT 9",
    "INSERT INTO t SELECT * FROM t WHERE false",
]
_REFUSED = [
    "INSERT INTO t VALUES (1)",
    "INSERT INTO t (n) VALUES ('x')",
    "INSERT INTO t (n) SELECT 1e20 FROM t",
    "INSERT INTO t (n, n) VALUES (1, 2)",
    "INSERT INTO t (nope) VALUES (1)",
    "INSERT INTO t BY NAME SELECT 1 AS nope",
    "INSERT INTO t (n) VALUES (1) ON CONFLICT DO NOTHING",
    "INSERT INTO nowhere VALUES (1)",
    "INSERT INTO t",
]


def run(ring, name, statement):
    return ring.sql(statement.replace("INTO t", f'INTO "{name}"').replace("FROM t", f'FROM "{name}"'))


def test_inserts_give_what_duckdb_gives(ring, name):
    oracle = duckdb.connect()
    oracle.execute(f"CREATE TABLE t AS {_TABLE}")
    ring.sql(f'CREATE TABLE "{name}" AS {_TABLE}')
    for statement in _ACCEPTED:
        assert oracle.execute(statement).fetchall() == [(run(ring, name, statement).manifest().records,)]
    for statement in _REFUSED:
        with pytest.raises(duckdb.Error):
            oracle.execute(statement)
        with pytest.raises((BadInput, JobFailed)):
            run(ring, name, statement)
    query = "SELECT *, typeof((n, s, d, day, l, h)) FROM t"
    assert same_rows(run(ring, name, query).fetchall(), oracle.execute(query).fetchall())


@pytest.mark.parametrize(
    ("file", "text"),
    [("a.csv", "n,s,none\n1,a,\n"), ("a.jsonl", '{"n": 1, "s": "a", "none": null}\n')],
)
def test_rows_join_files(ring, http, name, tmp_path, file, text):
    (tmp_path / file).write_text(text)
    ring.put(name, tmp_path)
    reply = http(
        "POST", "/sql", {"query": f'INSERT INTO "{name.upper()}" VALUES (?, 3, NULL)', "params": ["2"]}
    )
    assert reply.json()["rows"] == [[1]]
    assert run(ring, name, "SELECT * FROM t ORDER BY n").fetchall() == [(1, "a", None), (2, "3", None)]
    assert ring.dataset(name).map(lambda row: row["s"]).collect() == ["a", "3"]


def test_a_column_of_mixed_values_stays_json(ring, name, tmp_path):
    (tmp_path / "a.jsonl").write_text('{"v": 1}\n{"v": "a"}\n')
    ring.put(name, tmp_path)
    run(ring, name, """INSERT INTO t VALUES ('{"k":2}'), ('"b"')""")
    assert sorted(run(ring, name, "SELECT v::VARCHAR FROM t").fetchall()) == [
        ('"a"',),
        ('"b"',),
        ("1",),
        ('{"k":2}',),
    ]
