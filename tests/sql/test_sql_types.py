"""Values that Arrow or Python hold in another way than DuckDB does."""

from uuid import UUID

import duckdb


def test_uuids_and_intervals_in_parquet(ring, http, name, tmp_path):
    path, one = tmp_path / "typed.parquet", UUID(int=1)
    with duckdb.connect() as alone:
        rows = (
            f"VALUES ('{one}'::UUID, INTERVAL '1 month 2 days 3 s'), (NULL, NULL), (uuid(), INTERVAL 0 DAY)"
        )
        alone.execute(f"CREATE TABLE t AS SELECT *, [u] AS us FROM ({rows}) v(u, span); COPY t TO '{path}'")
        ring.put(name, path)
        for query in (
            "DESCRIBE t",
            f"SELECT span, DATE '2024-02-01' + span, u = '{one}', us[1]::TEXT FROM t",
        ):
            assert ring.sql(query, tables={"t": name}).fetchall() == alone.sql(query).fetchall()
    job = ring.submit(name, mapper=lambda _, row: [(0, row["u"])])
    assert next(iter(job.result())) == (0, one)
    ring.dataset(name).save(tmp_path / "typed.csv")
    assert (tmp_path / "typed.csv").read_text().splitlines()[1].startswith(f"{one},")


def test_years_that_python_lacks(ring, http):
    query = """SELECT unnest(['infinity', '-infinity', '12000-01-01', '2024-01-01', NULL]::DATE[]),
        '-infinity'::TIMESTAMP"""
    assert ring.sql(query).fetchall() == duckdb.sql(query).fetchall()
    assert http("POST", "/sql", {"query": query}).json()["rows"][2][0] == "12000-01-01"
    assert http("POST", "/sql", {"query": "SELECT ['infinity'::DATE]"}).json()["rows"] == [[["infinity"]]]
