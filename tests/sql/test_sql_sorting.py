"""Sorts and shuffles whose tasks must agree, or that do not fit in memory."""

import random

import duckdb
import pyarrow as pa
import pytest

from ringmr.errors import JobFailed
from ringmr.operators.exchange.sorting import SortedRuns
from ringmr.operators.exchange.spill import Scratch
from ringmr_node.frontends.sql import hashing, runtime
from ringmr_node.frontends.sql.compiler.stages import Limits
from ringmr_node.frontends.sql.session import connect
from support.sql import SHUFFLING, compiled, run_stages, stored


@pytest.mark.parametrize(
    "key",
    [
        "to_months(id % 7) + to_days(id * 7 % 100) + to_hours(id * 37 % 500)",
        "[{'a': to_months(k) + to_days(id * 7 % 100)}]",
        "(id % 24 || ':00:00+0' || id % 9)::TIMETZ",
        "bin(id * 37 % 101)::BIT",
        "[id::VARIANT, (id / 3)::VARIANT, s::VARIANT, (-id)::VARIANT][id % 4 + 1]",
        "['z', 'a'][id % 2 + 1]::ENUM('z', 'a')",
        "(k, to_days(id * 7 % 100) + to_months(id % 3))",
        "union_value(a := to_months(id % 7) + to_days(id * 7 % 100))",
    ],
)
def test_ranges_are_in_duckdbs_order(key, tables, oracle, tmp_path):
    query = f"SELECT id FROM t ORDER BY {key} DESC, id"
    assert run_stages(compiled(query, tables, SHUFFLING).stages, tmp_path) == oracle.sql(query).fetchall()


@pytest.mark.parametrize("seed", range(4))
def test_sorting_on_disk(seed, tmp_path):
    draw = random.Random(seed)
    keys = [draw.randbytes(draw.randrange(seed + 1)) for _ in range(3000)]
    table = pa.table({"n": range(len(keys)), "key": pa.array(keys, pa.binary())})
    scratch = Scratch(str(tmp_path), 4000 << 2 * seed)
    ordered = runtime._sorted_on_disk(table.to_reader(20), scratch)
    found = pa.table(ordered)
    assert pa.table(ordered) == found
    scratch.close()
    assert found["key"].to_pylist() == sorted(keys)
    assert found.sort_by("n") == table


@pytest.mark.parametrize("clause", ["ORDER BY s DESC", "ORDER BY id % 2, id LIMIT 9000 OFFSET 5"])
@pytest.mark.slow
def test_wide_rows_beyond_duckdbs_memory(clause, tmp_path, monkeypatch):
    """A table that compresses well looks small to the compiler, so one task gets all of it."""
    table = pa.table({"id": range(10_000), "s": [f"{n * 7919 % 10_007:<8000}" for n in range(10_000)]})
    added = []
    monkeypatch.setattr(runtime, "SortedRuns", lambda *given: added.append(SortedRuns(*given)) or added[-1])
    query = f"SELECT id, md5(s) FROM (FROM t {clause})"
    found = run_stages(compiled(query, {"t": stored(table, 500)}, Limits()).stages, tmp_path, 64 << 20)
    with duckdb.connect() as alone:
        alone.register("t", table)
        assert found == alone.sql(query).fetchall()
    assert added


@pytest.fixture
def upgrade(monkeypatch):
    """Gives the tasks a DuckDB in which a macro hides one of its functions."""

    def replace(macro):
        connection = connect()
        connection.execute(f"CREATE MACRO {macro}")
        monkeypatch.setattr(hashing, "for_planning", lambda: connection)
        hashing._answer.cache_clear()

    yield replace
    hashing._answer.cache_clear()


OTHER_TEXT_HASH = """hash(a) AS system.main.hash(a) // (1 + (typeof(a) = 'VARCHAR')::UBIGINT),
    (a, b) AS system.main.hash(a, b)"""
OTHER_SORT_KEY = "create_sort_key(a, b, c, d) AS system.main.create_sort_key(a, 'ASC NULLS FIRST')"


@pytest.mark.parametrize(
    ("macro", "query"),
    [
        (OTHER_TEXT_HASH, "SELECT s, count(*) FROM t GROUP BY s"),
        (OTHER_TEXT_HASH, "SELECT DISTINCT {'a': [s]} FROM t"),
        (OTHER_TEXT_HASH, "SELECT t.id FROM t JOIN u USING (k, s)"),
        (OTHER_TEXT_HASH, "SELECT sum(hash(s)) FROM t"),
        (OTHER_SORT_KEY, "SELECT id FROM t ORDER BY n"),
    ],
)
def test_another_duckdb_that_disagrees(macro, query, upgrade, tables, tmp_path):
    stages = compiled(query, tables, SHUFFLING).stages
    upgrade(macro)
    with pytest.raises(JobFailed, match="install one version of DuckDB"):
        run_stages(stages, tmp_path)


def test_another_duckdb_that_agrees_on_the_keys(upgrade, tables, oracle, tmp_path):
    query = "SELECT k, max(s) FROM t GROUP BY k ORDER BY k"
    stages = compiled(query, tables, SHUFFLING).stages
    upgrade(OTHER_TEXT_HASH)
    assert run_stages(stages, tmp_path) == oracle.sql(query).fetchall()
