"""A light query runs as one task, and a heavy one is still divided."""

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ringmr_node.frontends.sql.compiler.stages import Limits
from support.sql import compiled, in_place, run_stages

ROWS = 600_000
LIMITS = Limits(split_bytes=400_000)  # So that this table counts as a large one.


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path, random = tmp_path_factory.mktemp("one-task") / "t.parquet", np.random.default_rng(0)
    columns = {"id": np.arange(ROWS), "mixed": random.permutation(ROWS), "v": random.integers(0, 99, ROWS)}
    pq.write_table(pa.table(columns), path, row_group_size=10_000)
    return path


@pytest.mark.parametrize(
    ("query", "is_light"),
    [
        ("SELECT count(*), sum(v) FROM t WHERE id BETWEEN 5000 AND 9000", True),
        ("SELECT v, count(*) FROM t WHERE id >= 599000 GROUP BY v ORDER BY v", True),
        ("SELECT * FROM t WHERE id = 77", True),
        ("SELECT count(*), sum(v) FROM t WHERE id BETWEEN 5000 AND 500000", False),
        ("SELECT count(*), sum(v) FROM t WHERE mixed BETWEEN 5000 AND 9000", False),
        ("SELECT count(*), sum(v) FROM t WHERE id <> 77", False),
        ("SELECT count(*), sum(v) FROM t WHERE id < 9000 OR v = 1", False),
        ("SELECT sum(n) FROM (SELECT unnest(range(v)) AS n FROM t WHERE id < 100)", False),
    ],
)
def test_only_a_light_query_has_one_task(query, is_light, path, tmp_path):
    plan = compiled(query, {"t": in_place(path)}, LIMITS)
    assert ([len(stage.scan) for stage in plan.stages] == [1]) == is_light
    oracle = duckdb.connect()
    oracle.read_parquet(str(path)).create_view("t")
    assert run_stages(plan.stages, tmp_path, readings=plan.readings) == oracle.sql(query).fetchall()
