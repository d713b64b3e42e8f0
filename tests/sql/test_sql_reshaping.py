"""PIVOT, UNPIVOT, SUMMARIZE, COLUMNS, structs and recursion, against DuckDB alone."""

import re
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import ringmr
from ringmr.errors import BadInput, JobFailed
from ringmr_node.frontends.sql.compiler import nodes
from support.interfaces import eventually
from support.sql import BROADCASTING, SHUFFLING, compiled, run_stages, same_rows

_LINES = Path(__file__).with_name("reshaping.sql").read_text().splitlines()


def _cases():
    for at, line in enumerate(_LINES[1:], 2):
        yield pytest.param(line, SHUFFLING, id=f"{at}-shuffling", marks=pytest.mark.slow)
        if at % 4 == 0 or "RECURSIVE" in line:  # A recursion has another plan there.
            yield pytest.param(line, BROADCASTING, id=f"{at}-broadcasting")


@pytest.mark.parametrize(("query", "limits"), list(_cases()))
def test_a_query_gives_the_rows_and_names_that_duckdb_gives(query, limits, tables, oracle, tmp_path_factory):
    is_ordered = bool(re.search(r"ORDER BY [^()]*(\(\[.*)?$", query))
    if limits is SHUFFLING and not is_ordered:  # As a struct, a row shows the compiler's own names and types.
        query = f"SELECT typeof(whole), * FROM ({query}) whole"
    plan = compiled(query, tables, limits)
    found, expected = run_stages(plan.stages, tmp_path_factory.getbasetemp()), oracle.sql(query).fetchall()
    assert same_rows(found, expected, is_ordered), (found, expected)


_DOWN = """WITH RECURSIVE c(a) AS (
    SELECT id FROM t UNION ALL SELECT id // 3 FROM c JOIN u ON a = id WHERE a > 0) FROM c"""


def test_a_recursion_is_divided_by_its_first_rows_or_else_by_its_steps(tables):
    subjobs = []
    assert len(compiled(_DOWN, tables, BROADCASTING, subjobs=subjobs).stages[-1].scan) > 1
    compiled(f"EXPLAIN {_DOWN}", tables, SHUFFLING, subjobs=subjobs)
    assert subjobs == []
    compiled(_DOWN, tables, SHUFFLING, subjobs=subjobs)
    assert subjobs == [f"step {at} of the recursive CTE 'c' (#1)" for at in range(5)]


@pytest.mark.parametrize("operator", ["UNION", "UNION ALL"])
def test_a_recursion_may_have_as_many_steps_as_the_limit(operator, monkeypatch, tmp_path):
    monkeypatch.setattr(nodes, "RECURSION_STEPS_MAX", 50)
    query = (
        f"WITH RECURSIVE c(a) AS (SELECT 0 {operator} SELECT a + 1 FROM c WHERE a < ?) SELECT max(a) FROM c"
    )
    assert run_stages(compiled(query, {}, params=[50]).stages, tmp_path) == [(50,)]
    with pytest.raises(JobFailed, match=r"CTE 'c' .* past 50 steps"):
        run_stages(compiled(query, {}, params=[51]).stages, tmp_path)


@pytest.mark.parametrize("limits", [SHUFFLING, BROADCASTING], ids=["subjobs", "tasks"])
@pytest.mark.parametrize("step", ["a FROM c, v", "a || a FROM c, v WHERE id = 0"])
def test_a_recursion_that_grows_without_end_meets_a_limit(step, limits, tables, monkeypatch, tmp_path):
    monkeypatch.setattr(nodes, "RECURSION_BYTES_MAX", 1000)
    query = f"WITH RECURSIVE c(a) AS (SELECT 'a' UNION ALL SELECT {step}) SELECT count(*) FROM c"
    with pytest.raises((JobFailed, BadInput), match="may never end: it has given over"):
        run_stages(compiled(query, tables, limits).stages, tmp_path)


def test_pivots_fill_tables_on_a_ring(ring, arrow_tables, oracle, name):
    given, pivot = {"t": arrow_tables["t"]}, "PIVOT t ON k USING sum(n) GROUP BY s"
    result, expected = ring.sql(pivot, tables=given), oracle.sql(pivot)
    assert result.columns == expected.columns and same_rows(result.fetchall(), expected.fetchall())
    assert [row[0] for row in ring.sql(f"DESCRIBE {pivot}", tables=given)] == expected.columns

    ring.sql(f'''CREATE TABLE "{name}" (s TEXT, "it's" DECIMAL(9, 2), tags STRUCT(a INT, b TEXT)[],)''')
    ring.sql(
        f'INSERT INTO "{name}" BY NAME PIVOT (FROM t WHERE s = ?) ON s GROUP BY s', ["it's"], tables=given
    )
    (count,) = oracle.sql("SELECT count(*) FROM t WHERE s = 'it''s'").fetchall()[0]
    assert ring.sql(f'FROM "{name}"').fetchall() == [("it's", count, None)]
    assert ring.sql(f'CREATE OR REPLACE TABLE "{name}" (a) AS SELECT 1, 2 AS b').columns == ["a", "b"]
    with pytest.raises(BadInput, match="over 4,096 columns"):
        ring.sql("PIVOT t CROSS JOIN range(70) b(y) ON id, y", tables=given)
    with pytest.raises(BadInput, match="nowhere"):
        ring.sql("PIVOT t ON k USING sum(nowhere)", tables=given)


@pytest.mark.slow
def test_a_large_recursion_outlives_the_accepting_node_and_an_endless_one_is_cancelled(tmp_path):
    ids = pa.array(range(1, 3_500_000))  # As columns, it is more than an eighth of the memory.
    pq.write_table(pa.table({"id": ids, "up": pc.divide(ids, 8)}), path := tmp_path / "tree.parquet")
    below = """WITH RECURSIVE c(id, depth) AS (SELECT 9::BIGINT, 0 UNION {})
        SELECT depth, count(*), sum(id) FROM c GROUP BY ALL ORDER BY ALL"""
    query = below.format("SELECT tree.id, depth + 1 FROM c JOIN tree ON up = c.id")
    endless = below.format("SELECT tree.id, depth + 1 FROM c JOIN tree ON up + 8 = c.id AND tree.id = c.id")
    with ringmr.local(nodes=3, workers=1, memory="400MB") as ring:
        ring.put("tree", path)

        def steps():
            return {each.id for each in ring.jobs() if each.name.startswith("step ")}

        result = ring.sql(query, wait=False)
        eventually(lambda: steps() or result.state != "running")
        ring.nodes[0].kill()
        assert result.fetchall() == duckdb.sql(query.replace("JOIN tree", f"JOIN '{path}' tree")).fetchall()

        earlier, result = steps(), ring.sql(endless, wait=False)
        eventually(lambda: len(steps() - earlier) > 2)
        assert result.cancel().state == "cancelled"
        eventually(lambda: steps() <= earlier)
