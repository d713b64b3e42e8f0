"""A query that is repeated, whose compilation a node remembers."""

import os

import pyarrow as pa
import pyarrow.parquet as pq


def test_a_repeated_query_sees_every_change(ring, name, tmp_path):
    def answers(query, params=(), **options):
        return ring.sql(query, params, **options).fetchall()

    for value in ("1", "2", "'a'"):
        ring.sql(f'CREATE OR REPLACE TABLE "{name}" AS SELECT {value} AS v')
        assert answers(f'SELECT v::TEXT FROM "{name}" WHERE v IS NOT NULL') == [(value.strip("'"),)]
    for value in (1, 2):
        pq.write_table(pa.table({"v": [value]}), path := tmp_path / "same.parquet")
        os.utime(path, (value, value))
        assert answers("FROM t WHERE v > 0", tables={"t": path}, in_place=True) == [(value,)]
    kinds = [answers("SELECT typeof(?)", [value])[0][0] for value in (1, 1.0, True, "1", b"1")]
    assert kinds == ["INTEGER", "DOUBLE", "BOOLEAN", "VARCHAR", "BLOB"]
    clock = f'SELECT now(), localtimestamp FROM "{name}"'
    assert answers(clock) < answers(clock)
