"""Queries on files in place, against the same files uploaded and against DuckDB alone."""

import json
import os
import random
import re
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ringmr.errors import BadInput, JobFailed
from ringmr_node.frontends.sql.compiler.stages import Limits
from ringmr_node.frontends.sql.files import native
from support.sql import REPEATING, compiled, in_place, run_stages, same_rows
from support.sql_queries import Queries

NAN = float("nan")
NOON = datetime(2024, 3, 1, 12)


def _run(query, tables, folder, limits=REPEATING):
    plan = compiled(query, tables, limits)
    return run_stages(plan.stages, folder, readings=plan.readings)


def _write(path, columns, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, **options)
    return path


@pytest.fixture(params=["duckdb", "arrow"])
def reader(request, monkeypatch, capsys):
    if request.param == "arrow":
        monkeypatch.setattr(native, "_FILES_MAX", -1)
    yield
    assert "reader failed" not in capsys.readouterr().err


@pytest.fixture(scope="module")
def file_tables(arrow_tables, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    return {
        name: in_place(_write(folder / f"{name}.parquet", table.sort_by("k"), row_group_size=7))
        for name, table in arrow_tables.items()
    }


@pytest.fixture(scope="module")
def oracle(arrow_tables):
    """With the rows in the order of the files."""
    with duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False}) as connection:
        connection.execute("SET TimeZone = 'UTC'")
        for name, table in arrow_tables.items():
            connection.from_arrow(table.sort_by("k")).create(name)
        yield connection


def _check_random(seeds, tables, oracle, folder):
    for seed in seeds:
        query, ordered = Queries(seed).query()
        assert same_rows(_run(query, tables, folder), oracle.sql(query).fetchall(), ordered), (seed, query)


@pytest.mark.slow
def test_random_queries_give_what_duckdb_gives(file_tables, oracle, tmp_path, reader):
    _check_random(range(2000, 2010), file_tables, oracle, tmp_path)


@pytest.mark.slow
def test_every_construct_gives_what_duckdb_gives(file_tables, oracle, tmp_path):
    for query in Path(__file__).with_name("constructs.sql").read_text().splitlines()[1:]:
        is_ordered = bool(re.search(r"(ORDER BY|LIMIT) [^)]*$", query))
        assert same_rows(_run(query, file_tables, tmp_path), oracle.sql(query).fetchall(), is_ordered), query
    _check_random(range(3000, 3100), file_tables, oracle, tmp_path)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT a.k, b.v FROM a JOIN b ON a.k = b.k",
        "SELECT a.k, b.v FROM a LEFT JOIN b ON a.k = b.k",
        "SELECT a.k, b.v FROM a JOIN b ON a.k IS NOT DISTINCT FROM b.k",
        "SELECT k FROM a WHERE NOT EXISTS (FROM b WHERE b.k = a.k AND b.v <> a.v)",
        "SELECT k FROM a WHERE k IN (SELECT k FROM b GROUP BY k HAVING count(*) < 2)",
        "SELECT k, (SELECT sum(v) FROM b WHERE b.k = a.k) FROM a",
        "SELECT k, k IN (SELECT k FROM b) FROM a",
    ],
)
def test_a_task_reads_the_other_side_of_a_join_by_itself(query, tmp_path):
    draw, oracle, tables = random.Random(1), duckdb.connect(), {}
    for name, rows in (("a", 400), ("b", 300)):
        keys = [None, *sorted(draw.randrange(200) for _ in range(rows - 1))]
        columns = pa.table({"k": keys, "v": [draw.randrange(3) for _ in keys]})
        tables[name] = in_place(_write(tmp_path / f"{name}.parquet", columns, row_group_size=11))
        oracle.from_arrow(columns).create(name)
    limits = Limits(split_bytes=1, split_bytes_max=1500)
    (stage,) = compiled(query, tables, limits).stages
    assert len(stage.scan) > 2
    assert same_rows(_run(query, tables, tmp_path, limits), oracle.sql(query).fetchall())


@pytest.mark.slow
def test_skipping_row_groups_changes_no_answer(tmp_path, reader):
    moments = [NOON + timedelta(hours=each) for each in range(6)]
    columns = pa.table(
        {
            "x": [1.0, NAN, -0.0, 0.0, None, None],
            "f": pa.array([0.1, NAN, 2, 3, None, 5], pa.float32()),
            "u": pa.array([1, 2, 1 << 63, (1 << 64) - 1, None, 3], pa.uint64()),
            "w": pa.array([1, 2, 1 << 31, (1 << 32) - 1, None, 3], pa.uint32()),
            "s": ["a", "é" * 3000, "z", "zz", None, ""],
            "m": pa.array([Decimal(each) / 4 for each in range(-3, 3)], pa.decimal128(30, 2)),
            "z": pa.array(moments, pa.timestamp("ms", "Asia/Tokyo")),
            "n": pa.array(range(6), pa.timestamp("ns")),
            "d": [date(1, 1, 1), date(2024, 1, 1), date(9999, 12, 31), None, None, None],
        }
    )
    tables, oracle = (
        {"t": in_place(_write(tmp_path / "t.parquet", columns, row_group_size=2))},
        duckdb.connect(),
    )
    oracle.execute("SET TimeZone = 'UTC'").from_arrow(columns).create("t")
    for condition in (
        *(
            "x > 5",
            "x = 'nan'",
            "x <> 1",
            "x >= 0",
            "x <= -0.0",
            "x IS NULL",
            "NOT x < 5",
            "f > 9",
            "f = 0.1::FLOAT",
        ),
        *(
            "true",
            "u > 5",
            "u < 4",
            "w > 5",
            "s > 'zz'",
            "s = ''",
            "s LIKE 'é%'",
            "m < -0.5",
            "m IN (0.5, 7)",
        ),
        *("z = '2024-03-01 23:00:00+09'", "z < TIMESTAMP '2024-03-01 13:00'", "z >= DATE '2024-03-01'"),
        *("n = '1970-01-01 00:00:00.000000003'", "d < '1000-01-01'", "d > '9000-01-01'", "u = 3 OR x > 9"),
    ):
        query = f"SELECT count(*), max(x), max(f), max(s), max(u) FROM t WHERE {condition}"
        assert same_rows(_run(query, tables, tmp_path), oracle.sql(query).fetchall()), condition


def _damage(path, group, column):
    chunk = pq.read_metadata(path).row_group(group).column(column)
    with path.open("r+b") as file:
        file.seek(chunk.data_page_offset + chunk.total_compressed_size - 3)
        file.write(b"\xff\xff")


def test_only_the_needed_chunks_are_read_and_their_checksums_count(tmp_path, monkeypatch):
    options = {"write_page_checksum": True, "compression": "none", "use_dictionary": False}
    path = _write(
        tmp_path / "t.parquet", {"a": range(40_000), "b": range(40_000)}, row_group_size=10_000, **options
    )
    _damage(path, 3, 1)
    tables = {"t": in_place(path)}
    for files_max in (9, -1):
        monkeypatch.setattr(native, "_FILES_MAX", files_max)
        assert _run("SELECT sum(a) FROM t", tables, tmp_path) == [(sum(range(40_000)),)]
        assert _run("SELECT sum(b) FROM t WHERE a < 5", tables, tmp_path) == [(10,)]
        with pytest.raises(JobFailed, match=r"t\.parquet as Parquet.*(?i:checksum)"):
            _run("SELECT sum(b) FROM t", tables, tmp_path)


def _both_ways(ring, query, path, **options):
    def answer(in_place):
        table = ring.dataset(path, in_place=in_place, **options)
        described = ring.sql(f"DESCRIBE {query}", tables={"t": table}).fetchall()
        return described, repr(ring.sql(query, tables={"t": table}).fetchall())

    found = answer(True)
    assert found == answer(False)
    return found


def test_awkward_parquet_is_as_if_uploaded(ring, tmp_path):
    old = {
        "id": pa.array([1, 2], pa.int8()),
        "at": [datetime(1500, 1, 1), NOON],
        "n": [1, 2],
        "mixed": [1, 2],
    }
    new = {
        "id": pa.array([3, 4], pa.uint32()),
        "n": [0.5, NAN],
        "mixed": ["a", None],
        "ID": pa.array([(1 << 64) - 1, None], pa.uint64()),
        "money": pa.array([Decimal("1.25"), None], pa.decimal128(9, 2)),
        "nested": [{"a": [1, None]}, None],
        "took": pa.array([1, 2], pa.duration("ms")),
        "kind": pa.array(["x", "x"]).dictionary_encode(),
    }
    _write(tmp_path / "day=1" / "a.parquet", old, use_deprecated_int96_timestamps=True)
    _write(tmp_path / "day=2" / "b.parquet", new)
    _write(tmp_path / "day=__HIVE_DEFAULT_PARTITION__" / "c'[.parquet", {"id": [5], "file_row_number": [7]})
    _both_ways(ring, "FROM t ORDER BY id", tmp_path)
    _both_ways(ring, "SELECT id, money, kind, day, file FROM t ORDER BY id", tmp_path, with_path="file")


def test_awkward_json_is_as_python_reads_it(ring, tmp_path):
    plain = [json.dumps({"id": at, "n": at, "x": 0.5, "o": {"a": [at]}, "big": 1}) for at in range(9000)]
    odd = {
        1500: '{"id": 1500, "rare": true}',
        3000: '{"id": "lost", "id": 3000, "n": 2.5, "ID": 1}',
        4500: f'{{"id": 4500, "big": {1 << 70}, "x": NaN}}',
        6000: "",
        7500: '{"id": 7500, "o": {"a": ["text"], "b\\"": null}, "day": 9}',
    }
    path = tmp_path / "day=1" / "t.jsonl"
    path.parent.mkdir()
    path.write_text("\n".join(odd.get(at, line) for at, line in enumerate(plain)))
    described, _ = _both_ways(ring, "FROM t WHERE id % 1500 < 2 ORDER BY id", tmp_path)
    assert [row[:2] for row in described] == [
        *(("id", "BIGINT"), ("n", "DOUBLE"), ("x", "DOUBLE"), ("o", 'STRUCT(a JSON[], "b""" "NULL")')),
        *(("big", "JSON"), ("day", "BIGINT"), ("rare", "BOOLEAN"), ("ID_1", "BIGINT")),
    ]
    records = [json.loads(line) for line in path.read_text().splitlines() if line]
    expected = (
        len(records),
        sum(each.get("n", 0) for each in records),
        len(records),  # The folder's 1 replaces a line's own day.
    )
    query = "SELECT count(*), sum(n), sum(day) FROM t"
    assert ring.sql(query, tables={"t": tmp_path}, in_place=True).fetchall() == [expected]


@pytest.mark.parametrize(
    "odd",
    [
        '{"n": 2, "x": 3, "s": "a\\u0000\\ud83d\\ude00", "N": 9, "S": 1}',
        '{"n": 1, "n": 2}',
        '{"n": "text", "n": 2}',
        '{"\\u006e": 2, "x": NaN, "s": "2024-01-01"}',
        '{"n": -9223372036854775808, "x": -Infinity}',
        '{"x": 1.2345678901234567890123e-7}',
        '{"n": 2}\r{"n": 3}\r\n \n',
        "null",
        "[1]",
        "{}",
    ],
)
def test_either_reader_of_json_gives_what_python_does(odd, tmp_path):
    plain = json.dumps({"n": 1, "x": 0.5, "s": "", "pad": "p" * 500}) + "\n"
    (path := tmp_path / "t.jsonl").write_text(plain * 2100 + odd + "\n" + plain * 50)
    records = [json.loads(line) for line in odd.splitlines() if line.strip()]
    expected = [(*map((each if isinstance(each, dict) else {}).get, "nxs"), 1) for each in records]
    found = _run("SELECT n, x, s, count(*) FROM t GROUP BY ALL", {"t": in_place(path)}, tmp_path)
    assert sorted(map(repr, found)) == sorted(
        repr((n, x if x is None else float(x), s, count))
        for n, x, s, count in [*expected, (1, 0.5, "", 2150)]
    )


@pytest.mark.parametrize("lines", [10, 150_000])
def test_a_bad_line_is_named(ring, tmp_path, lines):
    (path := tmp_path / "t.jsonl").write_text('{"n": 123456}\n' * lines + "{oops\n")
    with pytest.raises(BadInput) as caught:
        ring.sql("SELECT sum(n) FROM t", tables={"t": path}, in_place=True)
    assert (caught.value.file, caught.value.line) == ("t.jsonl", lines + 1)


def test_no_file_is_opened_in_a_folder_that_cannot_match(ring, tmp_path):
    _write(tmp_path / "day=1" / "a.parquet", {"n": [1, 2]})
    _write(tmp_path / "day=2" / "b.parquet", {"n": [4], "late": [5]})

    def answer(query):
        return ring.sql(query, tables={"t": tmp_path}, in_place=True).fetchall()

    assert answer("SELECT count(late) FROM t WHERE day = 1") == [(0,)]
    assert answer("FROM t WHERE day = 1 AND n = 1") == [(1, 1, None)]
    assert answer(
        "SELECT count(*) FROM t a LEFT JOIN t b ON a.n = b.n WHERE a.day = 2 AND b.day IS NULL"
    ) == [(0,)]
    (tmp_path / "day=3").mkdir()
    (tmp_path / "day=3" / "c.parquet").write_text("damaged")
    assert answer("SELECT sum(n) FROM t AS s WHERE s.day % 3 > 0 AND n > 1") == [(6,)]
    assert answer("SELECT count(*) FROM t WHERE day > 7") == [(0,)]
    with pytest.raises(BadInput, match=r"c\.parquet"):
        answer("SELECT sum(n) FROM t WHERE day = 1 OR n = 4")


def test_on_s3(ring, s3, tmp_path):
    moments = [datetime.fromtimestamp(at, UTC) for at in range(50_000)]
    path = _write(tmp_path / "a.parquet", {"at": moments, "n": range(50_000)}, row_group_size=10_000)
    _damage(path, 0, 1)
    s3.put("t/day=1/a.parquet", path.read_bytes())
    s3.put("t/day=2/b.parquet", b"damaged")
    query = "SELECT sum(n) FROM t WHERE day = 1 AND \"at\" >= '1970-01-01 13:00:00+00'"
    assert ring.sql(query, tables={"t": f"{s3.url}/t/"}).fetchall() == [(sum(range(13 * 3600, 50_000)),)]


def test_the_text_of_a_query_reaches_no_file(ring, tmp_path):
    path = _write(tmp_path / "t.parquet", {"n": [1]})
    for source in (f"'{path}'", f'"file://{path}"', f"read_parquet('{path}')", "'lent://0'"):
        with pytest.raises(BadInput, match=r"no table|not allowed|an input|invalid"):
            ring.sql(f"FROM t, {source}", tables={"t": path}, in_place=True)


def test_the_command_line_finds_the_files_that_a_query_names(cli, tmp_path):
    path = _write(tmp_path / "it's.parquet", {"n": [1, 2]})
    named = os.fspath(path).replace("'", "''")
    query = f"SELECT sum(a.n * b.n) AS total FROM '{named}' a, t b WHERE 'x' <> ''"
    assert cli("sql", query, "--table", f"t={path}", "--in-place") == "total\n9\n"
