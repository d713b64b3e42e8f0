"""Each of DuckDB's types through a shuffle, a stored table and the ways to a client, against DuckDB alone."""

import csv
import io
import json
from dataclasses import replace

import duckdb
import pyarrow as pa
import pytest

from ringmr.data.encoding.blocks import unpack
from ringmr.data.formats.query_rows import rows_in
from ringmr.errors import BadInput, JobFailed
from ringmr.model.manifest import Block
from ringmr_node.frontends.sql.inputs import span_columns
from ringmr_node.frontends.sql.model import Table, columns_of_all
from support.sql import SHUFFLING, compiled, result_blocks, run_stages

LONG = "INTERVAL '1 second' * 1e10 + INTERVAL '1 microsecond'"  # More hours than Arrow holds.
MORE = [
    "(1, 'a')",
    "[(1, [2, 3]::INT[2])]",
    "NULL",
    "[NULL, NULL, NULL]",
    "{'a': NULL, 'b': []}",
    "MAP {}",
    "[{}]",
    "md5_number('a')",
    "[{'h': -170141183460469231731687303715884105727, 'u': md5_number('a')}]",
    "MAP {170141183460469231731687303715884105727: '00000000-0000-0000-0000-000000000001'::UUID}",
    "MAP {[1]: 2}",
    "['{\"a\": 1}'::JSON]",
    "{'a': [1, -2], 'b': 'x'}::VARIANT",
    "['a'::VARIANT, 1.5::DOUBLE::VARIANT]",
    "['POINT(1 2)'::GEOMETRY('OGC:CRS84')]",
    "{'UUID': 1, 'a \"BIT\"': '1'::BIT, 'NULL': 2, 'INTERVAL': 'x'::ENUM('x', 'UNION(', 'it''s')}",
    "['24:00:00'::TIME, '01:02:03.5']",
    "['01:00:00+02:30'::TIMETZ]",
    "{'t': '12:00:00.123456789'::TIME_NS, 's': ['infinity'::TIMESTAMP_NS, '2020-01-01 00:00:00.000000001']}",
    "['0001-01-01 (BC)'::DATE, '0000-02-29', '10000-01-01']",
    "[{'i': INTERVAL '1 year -3 days 1 us', 'u': (INTERVAL 1 DAY,)}, NULL]",
    "MAP {INTERVAL 1 DAY: [INTERVAL 2 DAY]::INTERVAL[1]}",
]


@pytest.fixture(scope="module")
def alone():
    with duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False}) as connection:
        connection.execute("SET TimeZone = 'UTC'")
        yield connection


def extremes():
    """SQL for the least and the greatest value of each type, made from their text."""
    with duckdb.connect() as connection:
        connection.execute("SET TimeZone = 'UTC'")
        relation = connection.sql("FROM test_all_types() LIMIT 2")
        texts = relation.select("COLUMNS(*)::VARCHAR").fetchall()
        for name, kind, *ends in zip(relation.columns, relation.types, *texts, strict=True):
            if name not in ("union", "medium_enum"):
                spelt = (f"CAST(decode(unhex('{each.encode().hex()}')) AS {kind})" for each in ends)
                yield name, "CASE i % 3 WHEN 0 THEN {} WHEN 1 THEN {} END".format(*spelt)


VALUES = [sql for _, sql in extremes()] + [f"CASE WHEN i % 3 < 2 THEN {each} END" for each in MORE]
GROUPS = [VALUES[at : at + 16] for at in range(0, len(VALUES), 16)]


def rows_query(values):
    return f"SELECT i, {', '.join(f'{each} AS c{at}' for at, each in enumerate(values))} FROM range(6) r(i)"


def table_of(query, folder):
    """As CREATE TABLE AS keeps it, twice over, so that it has several tasks."""
    blocks = result_blocks(compiled(query, {}).stages, folder) * 2
    spans = [span_columns("arrow", *span) for block in blocks for span in unpack(block)[1]]
    found = columns_of_all(spans)
    listed = [Block("0" * 16, at, 0, len(each), len(rows_in(each)), each) for at, each in enumerate(blocks)]
    return Table(found.schema, listed, declared=found.declared)


def comparable(rows):
    """DuckDB leaves the zone off an infinite TIMESTAMPTZ, which then cannot be compared with the others."""
    return [repr(row).replace(", tzinfo=datetime.timezone.utc", "") for row in rows]


@pytest.mark.parametrize("values", GROUPS, ids=map(str, range(len(GROUPS))))
@pytest.mark.slow
def test_stored_and_shuffled(values, alone, tmp_path):
    query, names = rows_query(values), [f"c{at}" for at in range(len(values))]
    alone.execute(f"CREATE OR REPLACE TABLE t AS {query} UNION ALL {query}")
    tables = {"t": table_of(query, tmp_path)}
    described = ", ".join(f"typeof({each}), {each}::VARCHAR" for each in names)
    for query in (
        "DESCRIBE t",
        "FROM t ORDER BY i",
        f"SELECT i, {described} FROM (SELECT DISTINCT * FROM t) ORDER BY i",
    ):
        found = run_stages(compiled(query, tables, SHUFFLING).stages, tmp_path)
        for own, expected in zip(found, alone.sql(query).fetchall(), strict=True):
            assert comparable(own) == comparable(expected)


@pytest.mark.slow
def test_summaries_are_merged_from_tasks(alone, tmp_path):
    kinds = (
        "utinyint",
        "hugeint",
        "uhugeint",
        "bignum",
        "float",
        "decimal(4, 1)",
        "decimal(30, 2)",
        "varchar",
    )
    moment = "(TIMESTAMPTZ '2020-01-01' + INTERVAL (i) DAY + INTERVAL (i) HOUR)"
    times = ("date", "time", "timestamp", "timestamp_s", "timestamp_ms", "timestamp_ns")
    values = [f"(i % 2)::{kind}" for kind in kinds] + [f"{moment}::TIMESTAMP::{kind}" for kind in times]
    values += [moment, f"{moment}::TIMETZ", "'01:02:03'::TIME_NS", "INTERVAL (i) DAY", "[i]", "i > 1"]
    query = rows_query(values)
    alone.execute(f"CREATE OR REPLACE TABLE t AS {query} UNION ALL {query}")
    stages = compiled(
        "SUMMARIZE t", {"t": table_of(query, tmp_path)}, replace(SHUFFLING, gather_bytes=0)
    ).stages
    assert len(stages[0].scan) == 2
    for own, expected in zip(run_stages(stages, tmp_path), alone.sql("SUMMARIZE t").fetchall(), strict=True):
        assert own[:6] + own[7:] == expected[:6] + expected[7:]
        assert float(own[6] or 0) == pytest.approx(float(expected[6] or 0))


def test_a_union_is_shuffled(tables, oracle, tmp_path):
    query = f"""SELECT u::VARCHAR, count(*) FROM (SELECT CASE WHEN k > 0 THEN
        union_value(a := {LONG} * k)::UNION(a INTERVAL, b TEXT) ELSE s END AS u FROM t {{}})
        GROUP BY u ORDER BY ALL"""
    whole = query.format("WHERE s NOT NULL")
    assert run_stages(compiled(whole, tables, SHUFFLING).stages, tmp_path) == oracle.sql(whole).fetchall()
    with pytest.raises(JobFailed, match="UNION whose member is NULL"):
        run_stages(compiled(query.format(""), tables, SHUFFLING).stages, tmp_path)


def test_intervals_of_centuries(tables, oracle, tmp_path):
    query = f"""SELECT k, span, span::VARCHAR, [-span], {{'a': MAP {{1: span}}}}
        FROM (SELECT k, max(({LONG}) * id) AS span FROM t GROUP BY k) ORDER BY k"""
    assert run_stages(compiled(query, tables, SHUFFLING).stages, tmp_path) == oracle.sql(query).fetchall()


def test_to_arrow_and_http(ring, http, alone):
    query = rows_query(
        [
            each
            for each in VALUES
            if "24:00:00" not in each and " AS TIME" not in each.replace("TIMESTAMP", "")
        ]
    )
    result, theirs = ring.sql(query), alone.sql(query).to_arrow_table()
    table = result.to_arrow()
    table.validate(full=True)
    reply = http("POST", "/sql", {"query": query}, headers={"Accept": "application/vnd.apache.arrow.stream"})
    streamed = pa.ipc.open_stream(reply.body).read_all()
    for name, kind in zip(theirs.column_names, map(str, alone.sql(query).types), strict=True):
        if not any(each in kind for each in ("HUGEINT", "BIT", "BIGNUM", "VARIANT", "TIME", "DATE")):
            assert repr(table[name].to_pylist()) == repr(theirs[name].to_pylist()), kind
            assert repr(streamed[name].to_pylist()) == repr(theirs[name].to_pylist()), kind
    assert len(http("POST", "/sql", {"query": query}).json()["rows"]) == 6


@pytest.mark.slow
def test_only_some_blocks_have_39_digits(ring, http, name):
    count, top = 300_000, (1 << 127) - 1
    query = f"SELECT CASE WHEN i = {count - 1} THEN {top} ELSE i END AS h, [h] AS hs FROM range({count}) r(i)"
    table = ring.sql(f'CREATE TABLE "{name}" AS {query}').to_arrow()
    table.validate(full=True)
    assert table.slice(count - 2).to_pylist() == [{"h": each, "hs": [each]} for each in (count - 2, top)]
    assert ring.sql(f'SELECT max(h), max(hs), min(h) FROM "{name}"').fetchall() == [(top, [top], 0)]
    reply = http("POST", "/sql", {"query": query}, headers={"Accept": "application/vnd.apache.arrow.stream"})
    assert pa.ipc.open_stream(reply.body).read_all()["h"][count - 1].as_py() == top


def test_text_has_what_python_would_round(ring, http, alone):
    values = [
        "'infinity'::DATE",
        "'infinity'::TIMESTAMP_NS",
        "'1969-12-31 23:59:59.999999999'::TIMESTAMP_NS",
        "'2020-01-01 00:00:00.000000001+00'::TIMESTAMPTZ_NS",
        "'12:00:00.123456789'::TIME_NS",
        "'24:00:00'::TIME",
        "'01:00:00+15:59:59'::TIMETZ",
        "INTERVAL '14 months 1 day -1 us'",
        "'0044-03-15 (BC) 12:00:00'::TIMESTAMP",
    ]
    query = f"SELECT {', '.join(values)}"
    expected = list(alone.sql(query).select("COLUMNS(*)::VARCHAR").fetchall()[0])
    assert http("POST", "/sql", {"query": query}).json()["rows"] == [expected]
    text = http("POST", "/sql", {"query": query}, headers={"Accept": "text/csv"}).body.decode()
    assert list(csv.reader(io.StringIO(text)))[1] == expected


@pytest.mark.parametrize(
    ("value", "named"),
    [("row()", "empty row"), ("get_type(1)", "TYPE"), ("[DATE '2020-01-01'::VARIANT]", "VARIANT")],
)
def test_refused_by_name(value, named, tmp_path):
    with pytest.raises((BadInput, JobFailed), match=named):
        run_stages(compiled(f"SELECT {value} AS v", {}).stages, tmp_path)


def test_nested_json_keys_that_are_no_fields(ring, tmp_path):
    rows = [
        {"n": 1, "o": {"id": 1}, "deep": [{"p": {"": 1}, "mixed": "a"}]},
        {"n": 2, "o": {"Id": 2}, "deep": [{"p": {"a": 2}, "mixed": 3}]},
    ]
    (path := tmp_path / "t.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    found = ring.sql("SELECT n, o ->> 'Id', to_json(deep) FROM t ORDER BY n", tables={"t": path}).fetchall()
    assert [(n, id, json.loads(deep)) for n, id, deep in found] == [
        (1, None, rows[0]["deep"]),
        (2, "2", rows[1]["deep"]),
    ]


def test_names_differ_in_the_case_of_other_letters(alone):
    query = 'SELECT 1 AS "É", 2 AS "é", 3 AS a, 4 AS "A"'
    assert compiled(query, {}).columns == alone.sql(f"FROM ({query})").columns
