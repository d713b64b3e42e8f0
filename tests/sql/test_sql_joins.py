"""Joins that do not fit in memory."""

import duckdb
import pytest

from ringmr_node.frontends.sql import runtime
from ringmr_node.frontends.sql.compiler.stages import Limits
from support.sql import compiled, run_stages, stored


@pytest.mark.parametrize(
    "query",
    [
        "SELECT count(*), count(b.s), max(a.s || b.s) FROM t a LEFT JOIN t b ON a.id = b.hot",
        "SELECT count(*), count(b.s), max(a.s || b.s) FROM t a FULL JOIN t b ON a.id = b.hot",
        "SELECT count(*) FROM t a ANTI JOIN t b ON a.id = b.hot AND a.s <> right(b.s, 250)",
    ],
)
@pytest.mark.slow
def test_a_join_on_a_key_whose_rows_exceed_the_memory(query, tmp_path, monkeypatch):
    count = 250_000
    table = duckdb.sql(
        f"SELECT i AS id, (i % 50 = 0)::INT * i AS hot, repeat('x', 250) AS s FROM range({count}) r(i)"
    ).to_arrow_table()
    attempts, attempt = [], runtime._attempt
    monkeypatch.setattr(runtime, "_attempt", lambda *given: attempts.append(given[2]) or attempt(*given))
    stages = compiled(query, {"t": stored(table, 20_000)}, Limits(broadcast_bytes=0)).stages
    with duckdb.connect() as alone:
        alone.register("t", table)
        assert run_stages(stages, tmp_path, 64 << 20) == alone.sql(query).fetchall()
    assert any(attempts)
