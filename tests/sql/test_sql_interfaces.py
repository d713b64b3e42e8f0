"""Queries on a real ring: from Python, the command line and HTTP."""

import json
import os
import pty
import time
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ringmr

PEOPLE = "name,city,age\nAda,London,36\nAlan,London,41\nGrace,New York,\n=1+1,Oslo,7\n"


@pytest.fixture(scope="module")
def people(ring, tmp_path_factory):
    path = tmp_path_factory.mktemp("sql") / "people.csv"
    path.write_text(PEOPLE)
    ring.put("sql_people", path)
    return "sql_people"


def test_every_kind_of_table_joins_with_the_others(ring, people, name, tmp_path):
    lines = [{"name": "Ada", "n": 1}] * 5000 + [{"name": "Alan", "n": 0.5, "rare": {"deep": [1, 2]}}]
    (tmp_path / "visits.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    ring.put(f"{name}-visits", tmp_path / "visits.jsonl")
    pq.write_table(pa.table({"city": ["London"], "rent": [Decimal("9.50")]}), tmp_path / "cities.parquet")
    ring.bucket(name).put_many([("Ada", {"title": "countess"}), ("Alan", {"title": None}), ("Zed", {})])
    lengths = ring.submit(people, mapper=lambda _, row: [(row["name"], len(row["name"]))])
    result = ring.sql(
        f"""SELECT name, sum(n), max(rare.deep[2]), any_value(title), min(rent), min(lengths.value)
        FROM SQL_PEOPLE JOIN "{name}-visits" USING (name) JOIN cities USING (city)
        JOIN "{name}" titles ON titles.key = name JOIN "job:{lengths.wait().id}" lengths ON lengths.key = name
        GROUP BY name ORDER BY name""",
        tables={"cities": tmp_path / "cities.parquet"},
    )
    assert result.columns[:2] == ["name", "sum(n)"]
    assert list(result) == [
        ("Ada", 5000.0, None, "countess", Decimal("9.50"), 3),
        ("Alan", 0.5, 2, None, Decimal("9.50"), 4),
    ]


def test_a_result_is_a_table_and_the_input_of_a_job(ring, people, name):
    result = ring.sql(f"SELECT city, sum(age) AS years, city FROM {people} WHERE age > 0 GROUP BY city")
    assert result.to_arrow().column_names == result.columns == ["city", "years", "city_1"]
    job = ring.submit(result, mapper=lambda _, row: [(row["city"], row["years"] + 0.5)])
    assert dict(job.result()) == {"London": 77.5, "Oslo": 7.5}
    assert ring.sql("SELECT max(years) FROM cities", tables={"cities": result}).fetchall() == [(77,)]


def test_a_query_waits_for_a_job_that_it_reads(ring, people, http):
    def slowly(_, row):
        time.sleep(0.1)
        yield row["city"], 1

    job = ring.submit(people, mapper=slowly, reducer="sum")
    assert ring.sql("SELECT max(value) FROM sums", tables={"sums": job}).fetchall() == [(2,)]
    job = ring.submit(people, mapper=slowly)
    assert http("POST", "/sql", {"query": f'SELECT count(*) FROM "job:{job.id}"'}).json()["rows"] == [[4]]
    failing = ring.submit(people, mapper=lambda _, row: [(time.sleep(0.2), 1 / 0)])
    with pytest.raises(ringmr.RingError, match="division by zero"):
        ring.sql("FROM failing", tables={"failing": failing})


def test_create_table(ring, people, name):
    ring.sql(f'CREATE TABLE "{name}" AS SELECT name, age FROM {people} WHERE age > 100;')
    assert [row[:2] for row in ring.sql(f'DESCRIBE "{name}"')] == [("name", "VARCHAR"), ("age", "BIGINT")]
    with pytest.raises(ringmr.RingError, match="exists"):
        ring.sql(f'CREATE TABLE "{name}" AS SELECT 1')
    ring.sql(f'create table if not exists "{name}" as select 1')
    ring.sql(f'CREATE OR REPLACE TABLE "{name}" AS SELECT count(age) + 5 AS n FROM "{name}"')
    assert ring.sql(f'FROM "{name}"').fetchall() == [(5,)]
    assert (name,) in ring.sql("SHOW TABLES").fetchall()


@pytest.mark.parametrize("rows", [0, 5, 20_000])
def test_a_table_keeps_the_types_that_arrow_lacks(rows, ring, name):
    create = f"""CREATE TABLE "{name}" AS SELECT sum(i) AS total, i::DECIMAL(38, 0) AS exact,
        to_json([i]) AS j, ['z', 'it''s)'][i % 2 + 1]::ENUM('z', 'it''s)') AS e, [e] AS es,
        md5(i::TEXT)::UUID AS u, '101'::BIT AS b, {{'UUID': [total], 'a BIT': b, 'j': j}} AS nested,
        '01:00:00+02'::TIMETZ AS t FROM range({rows}) r(i) GROUP BY i"""
    uses = f"""SELECT total // 2, exact // 2, j[0], e::TEXT, es, u = upper(u::TEXT)::UUID, bit_count(b),
        nested.UUID[1] // 2, to_json(nested), t::TEXT FROM "{name}" WHERE total < 5 ORDER BY e, total"""
    with duckdb.connect() as alone:
        alone.execute(create)
        ring.sql(create)
        for query in (f'DESCRIBE "{name}"', uses):
            assert ring.sql(query).fetchall() == alone.sql(query).fetchall()


def test_create_table_hides_no_bucket(ring, name):
    ring.bucket(name).put("k", {"n": 1})
    for create in ("CREATE TABLE", "CREATE OR REPLACE TABLE"):
        with pytest.raises(ringmr.RingError, match="is a bucket"):
            ring.sql(f'{create} "{name}" AS SELECT 2')
    ring.sql(f'CREATE TABLE IF NOT EXISTS "{name}" AS SELECT 2')
    assert ring.sql(f'FROM "{name}"').fetchall() == [("k", 1)]


def test_parameters_keep_their_values_and_types(ring, people):
    values = [None, True, -3, 1 << 70, 0.1, "'; DROP --\\\0?$1", b"\xff", Decimal("-1.50"), [1, 2]]
    values += [date(2024, 2, 29), datetime(2024, 1, 1, 12, tzinfo=UTC), timedelta(-1, 5, 6)]
    (row,) = ring.sql(
        f"SELECT {', '.join('?' * len(values))} FROM {people} WHERE name <> '?' LIMIT 1", values
    )
    assert [(type(each), each) for each in row] == [(type(each), each) for each in values]
    named = ring.sql(f"SELECT name FROM {people} WHERE age > $age ORDER BY 1 LIMIT $n", {"age": "10", "n": 1})
    assert named.fetchall() == [("Ada",)]


async def test_the_asyncio_client(ring, people):
    async with ringmr.aio.connect(ring.urls, ring.token) as client:
        result = await client.sql(f"SELECT max(age) AS oldest FROM {people}")
        assert await result.fetchall() == [(41,)]
        assert (await result.to_arrow()).to_pylist() == [{"oldest": 41}]


def test_errors_name_their_cause(ring, people, http, name, tmp_path):
    with pytest.raises(ringmr.RingError, match="no table 'sql_peple'; did you mean 'sql_people'"):
        ring.sql("FROM sql_peple")
    with pytest.raises(ringmr.RingError, match="give files a name with `tables`"):
        ring.sql("FROM 'q7.parquet'")
    with pytest.raises(ringmr.RingError, match=r'(?s)"citty" not found.*"city"'):
        ring.sql(f"SELECT citty FROM {people}")
    failing = f"SELECT CAST(name AS INT) FROM {people}"
    with pytest.raises(ringmr.JobFailed, match=r"Could not convert string 'Ada'.* column name$"):
        ring.sql(failing)
    reply = http("POST", "/sql", {"query": failing})
    assert reply.status == 400 and "'Ada'" in reply.json()["error"]
    (tmp_path / "bad.jsonl").write_text('{"a": 1}\n{"a": \n')
    with pytest.raises(ringmr.RingError, match=r"bad\.jsonl, line 2"):
        ring.sql("FROM bad", tables={"bad": tmp_path / "bad.jsonl"})


def test_http_answers_in_the_format_that_is_asked_for(http, people, name):
    request = {"query": f"SELECT name, age FROM {people} WHERE city <> ? ORDER BY age", "params": ["London"]}
    assert http("POST", "/sql", request).json() == {
        "columns": ["name", "age"],
        "rows": [["=1+1", 7], ["Grace", None]],
    }
    assert http("POST", "/sql", request, {"Accept": "text/csv"}).body == b"name,age\n'=1+1,7\nGrace,\n"
    streamed = http("POST", "/sql", request, {"Accept": "application/vnd.apache.arrow.stream"}).body
    assert pa.ipc.open_stream(streamed).read_all().to_pydict() == {
        "name": ["=1+1", "Grace"],
        "age": [7, None],
    }
    empty = http("POST", "/sql", f"SELECT age FROM {people} LIMIT 0", {"Content-Type": "application/sql"})
    assert empty.json() == {"columns": ["age"], "rows": []}
    create = {"query": f'CREATE TABLE "{name}" AS FROM {people}'}
    for _ in range(2):
        assert http("POST", "/sql", create, {"Idempotency-Key": name}).json()["rows"] == [[4]]


@pytest.mark.slow
def test_a_large_result_comes_in_order(ring, http, name, tmp_path):
    rows = 300_000
    texts = [os.urandom(16).hex() for _ in range(rows)]
    pq.write_table(pa.table({"text": texts, "n": range(rows)}), tmp_path / "large.parquet")
    ring.put(name, tmp_path / "large.parquet")
    found = http("POST", "/sql", {"query": f'FROM "{name}" ORDER BY text DESC'}).json()["rows"]
    assert found == sorted(map(list, zip(texts, range(rows), strict=True)), reverse=True)


@pytest.mark.slow
def test_the_command_prints_csv_json_or_a_table(cli, people):
    query = f"SELECT city, count(*) AS n FROM {people} WHERE city = $city GROUP BY ALL"
    assert cli("sql", "-", "--param", "city=London", stdin=query.encode()) == "city,n\nLondon,2\n"
    assert json.loads(cli("sql", query, "--param", "city=Oslo", "--json")) == {"city": "Oslo", "n": 1}
    terminal, its_end = pty.openpty()
    with cli.start("sql", "SELECT '[b]' || chr(27) AS text, NULL AS n", stdout=its_end) as process:
        assert process.wait() == 0
    shown = os.read(terminal, 4096).decode()
    os.close(terminal)
    os.close(its_end)
    assert "[b]\\x1b" in shown and "NULL" in shown and "," not in shown


def test_a_table_too_wide_for_the_terminal_has_a_line_for_each_value(cli):
    columns = ", ".join(f"DATE '2024-01-01' AS day{at}" for at in range(40))
    shown = cli("sql", f"SELECT {columns}", "--format", "table")
    assert shown.split() == [word for at in range(40) for word in (f"day{at}", "2024-01-01")]


@pytest.mark.slow
def test_the_command_needs_no_ring(fresh_cli, tmp_path):
    (tmp_path / "people.csv").write_text(PEOPLE)
    assert fresh_cli("sql", "SELECT sum(age) AS n FROM p", "--table", "p=people.csv") == "n\n84\n"
    assert "ringmr up" in fresh_cli.error("sql", "/* keep */ create table t as select 1")
