"""TPC-H at a small scale, and a join that is larger than memory."""

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ringmr
from benchmarks import sql_tpch

pytestmark = pytest.mark.slow


def test_all_22_queries_equal_duckdb_with_a_node_killed_midway(tmp_path):
    queries, files = sql_tpch.queries(tmp_path), sql_tpch.files(tmp_path, 0.05)
    with ringmr.local(nodes=3, workers=1) as ring, sql_tpch.duckdb_over(files, 1) as oracle:
        for name, path in files.items():
            ring.put(name, path)
        for kill in (False, True):
            results = {}
            for name, query in queries.items():
                results[name] = ring.sql(query, wait=False)
                if kill and len(results) > 4 and results[name].state == "running":
                    ring.nodes[1].kill()
                    kill = False
            assert not kill
            for name, result in results.items():
                assert sql_tpch.same_answer(result.fetchall(), oracle.sql(queries[name]).fetchall()), name


def test_a_join_larger_than_memory_spills(tmp_path):
    rows = 2_000_000
    keys = np.random.default_rng(0).permutation(rows)
    pq.write_table(pa.table({"k": keys}), path := tmp_path / "keys.parquet")
    wide = "SELECT k, repeat(k::VARCHAR, 20) AS text FROM keys"
    # Each side is 260 MB, which the compiler does not foresee: it uses one slot.
    query = f"""WITH wide AS ({wide} ORDER BY k)
        SELECT count(*), sum(length(greatest(a.text, b.text))) FROM wide a JOIN wide b USING (k)"""
    with ringmr.local(nodes=1, workers=1, memory="500MB") as ring:
        ring.put("keys", path)
        assert (
            ring.sql(query).fetchall() == duckdb.sql(query.replace("FROM keys", f"FROM '{path}'")).fetchall()
        )
