"""The Ibis backend, against DuckDB alone."""

from datetime import UTC, date, datetime
from decimal import Decimal
from types import SimpleNamespace

import ibis
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from ibis import _
from ibis import selectors as s
from ibis.common.exceptions import IbisError, TableNotFound

import ringmr
from benchmarks import ibis_tpch, sql_tpch

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::DeprecationWarning")]  # Ibis's own.

ROWS = pa.table(
    {
        "id": range(6),
        "k": pa.array([1, None, 2, 2, 1, 3], pa.int16()),
        "x": [0.5, 2.0, None, -1.0, 4.0, 8.0],
        "m": pa.array([Decimal(each) / 4 for each in range(6)], pa.decimal128(9, 2)),
        "s": ["a b", "it's", None, "é", "a b", ""],
        "d": [date(2024, each, 1) for each in range(1, 7)],
        "at": pa.array(
            [datetime(2024, 1, 1, each, tzinfo=UTC) for each in range(6)], pa.timestamp("us", "UTC")
        ),
        "l": [[1, 2], [], None, [3, None], [4], [5, 5]],
        "p": [{"a": each, "b": str(each)} for each in range(6)],
    }
)


@pytest.fixture
def con(ring):
    connection = ibis.ringmr.connect(ring.urls, ring.token)
    yield connection
    connection.disconnect()


def test_all_22_queries_of_tpch_give_what_duckdb_gives_for_their_sql(con, tmp_path):
    texts, files = sql_tpch.queries(tmp_path), sql_tpch.files(tmp_path, 0.02)
    tables = SimpleNamespace(**{name: con.read_parquet(path, in_place=True) for name, path in files.items()})
    with sql_tpch.duckdb_over(files, 1) as oracle:
        for name, query in ibis_tpch.QUERIES.items():
            found, expected = (
                con.raw_sql(con.compile(query(tables))).fetchall(),
                oracle.sql(texts[name]).fetchall(),
            )
            assert expected and expected[0][0] is not None, name
            assert sql_tpch.same_answer(found, expected), name


EXPRESSIONS = {
    "rows": lambda t: t.order_by("id"),
    "none": lambda t: t.filter(_.id > 9),
    "column": lambda t: t.order_by("id").s,
    "scalar": lambda t: t.k.sum(),
    "groups": lambda t: t.group_by("k").agg(_.id.sum(), _.m.max(), _.s.nunique(), _.x.median()).order_by("k"),
    "windows": lambda t: t.select(
        "id", _.x.cumsum(order_by="id"), r=ibis.row_number().over(order_by="d")
    ).order_by("id"),
    "times": lambda t: t.select("id", _.at.truncate("D"), _.d + ibis.interval(days=3), _.at.hour()).order_by(
        "id"
    ),
    "structs": lambda t: t.select("id", "p").unpack("p").order_by("id"),
    "unnest": lambda t: t.select("id", _.l.unnest()).order_by("id", "l"),
    "unnest in FROM": lambda t: (
        t.select("id", "l").unnest("l", offset="n", keep_empty=True).order_by("id", "n")
    ),
    "longer": lambda t: t.select("id", "k", "x").pivot_longer(~s.cols("id")).order_by("id", "name"),
    "wider": lambda t: (
        t.filter(_.s > "")
        .pivot_wider(id_cols="k", names_from="s", values_from="x", names_sort=True)
        .order_by("k")
    ),
    "sets": lambda t: (
        t.select("k")
        .union(t.select("k"), distinct=True)
        .difference(t.select("k").filter(_.k == 1))
        .order_by("k")
    ),
    "asof": lambda t: t.select("id", "d").asof_join(t.filter(_.k == 2).select("d", "x"), "d").order_by("id"),
    "drop": lambda t: t.drop("l", "p").drop_null().order_by("id").limit(2, offset=1),
    "info": lambda t: t.info(),
    "describe": lambda t: t.select("id", "x").describe().order_by("pos"),
}


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_an_expression_gives_what_the_duckdb_backend_gives(name, con, tmp_path):
    pq.write_table(ROWS, path := tmp_path / "rows.parquet")
    own, theirs = (EXPRESSIONS[name](each.read_parquet(path)) for each in (con, ibis.duckdb.connect()))
    assert own.type() == theirs.type() if name in ("column", "scalar") else own.schema() == theirs.schema()
    assert own.to_pyarrow() == theirs.to_pyarrow()
    pd.testing.assert_frame_equal(own.as_table().to_pandas(), theirs.as_table().to_pandas())


def test_memtables_lambdas_and_parameters(con):
    t, least = ibis.memtable(ROWS), ibis.param("int64")
    assert con.to_pyarrow(t.order_by("id")).to_pylist() == ROWS.to_pylist()
    doubled = t.filter(_.id >= least).order_by("id").l.map(lambda n: n * 2)
    assert con.execute(doubled, params={least: 4}).tolist() == [[8], [10, 10]]
    con.create_view("given", t)
    assert con.table("given").alias("named").sql("SELECT max(id) AS top FROM named").top.execute()[0] == 5


def test_tables_are_made_filled_and_dropped(con, ring, name):
    made = con.create_table(name, schema={"n": "int32", "s": "string"})
    assert (made.schema(), made.count().execute()) == (ibis.schema({"n": "int32", "s": "string"}), 0)
    con.insert(name, pd.DataFrame({"s": ["a"], "n": [1]}))
    con.insert(name, [(2, "b")])
    con.insert(name, made.select(n=_.n.max() + 1).distinct())
    assert ring.sql(f'FROM "{name}" ORDER BY n').fetchall() == [(1, "a"), (2, "b"), (3, None)]
    with pytest.raises(ringmr.Conflict):
        con.create_table(name, made)
    con.insert(name, made.filter(_.n > 1).select("s"), overwrite=True)
    assert made.order_by("s").to_pyarrow().to_pylist() == [{"n": None, "s": "b"}, {"n": None, "s": None}]
    total = con.create_table(name, made.agg(total=_.s.length().sum()), overwrite=True)
    assert total.schema() == ibis.schema({"total": "int64"}) and con.list_tables(like=name) == [name]
    con.truncate_table(name)
    assert total.count().execute() == 0
    con.drop_table(name)
    con.drop_table(name, force=True)
    for missing in (con.table, con.drop_table):
        with pytest.raises(TableNotFound):
            missing(name)


def test_views_temporary_tables_and_files_belong_to_their_connection(con, ring, name, tmp_path):
    (tmp_path / "a.csv").write_text("n;s\n1;a\n2;b\n")
    files = con.read_csv(str(tmp_path / "*.csv"), table_name="files", in_place=True)
    con.create_view("large", files.filter(_.n > 1).join(ibis.memtable({"n": [2], "x": [0.5]}), "n"))
    con.create_table(name, files, temp=True)
    joined = con.sql(f'SELECT x, kept.s FROM large JOIN "{name}" kept USING (n)')
    assert joined.cache().to_pyarrow().to_pylist() == [{"x": 0.5, "s": "b"}]
    assert {"files", "large", name} <= set(con.list_tables())
    assert name not in ibis.ringmr.from_connection(ring).list_tables()
    with pytest.raises(IbisError, match="overwrite"):
        con.create_view("files", joined)
    with pytest.raises(ringmr.RingError, match="nowhere"):
        con.read_parquet(tmp_path / "nowhere.parquet", table_name="files")
    assert con.table("files").count().execute() == 2

    @ibis.udf.scalar.python
    def twice(n: int) -> int:
        return 2 * n

    with pytest.raises(IbisError, match="Python function twice"):
        twice(files.n).execute()


def test_a_result_of_many_blocks_is_streamed_and_written(con, tmp_path):
    t = con.sql("SELECT range AS n, range % 2 AS odd, md5(range::TEXT) AS s FROM range(300000)")
    reader = t.to_pyarrow_batches(chunk_size=50_000)
    batches = list(reader)
    assert max(map(len, batches)) == 50_000 and {each.schema for each in batches} == {reader.schema}
    assert pa.Table.from_batches(batches)["n"].to_pylist() == list(range(300_000))
    sums = t.group_by("odd").agg(total=_.n.sum()).order_by("odd")
    sums.to_parquet(tmp_path / "one.parquet")
    sums.to_csv(tmp_path / "one.csv")
    sums.to_parquet_dir(tmp_path / "folder", partition_by="odd")
    totals = [sum(range(odd, 300_000, 2)) for odd in (0, 1)]
    assert pq.read_table(tmp_path / "one.parquet") == pa.table({"odd": [0, 1], "total": totals})
    assert pd.read_csv(tmp_path / "one.csv").total.tolist() == totals
    assert pq.read_table(tmp_path / "folder" / "odd=1")["total"].to_pylist() == totals[1:]
