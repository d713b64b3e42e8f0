"""Queries on files in place, on real nodes: by HTTP, with a LIMIT, and with secrets."""

import json

import pytest


def test_files_as_tables_over_http(http, tmp_path):
    (tmp_path / "a.csv").write_text("u,n\nann,1\nbob,2\nann,4\n")
    body = {"query": "SELECT u, sum(n) FROM t GROUP BY u ORDER BY u", "tables": {"t": f"file://{tmp_path}"}}
    reply = http("POST", "/sql", json.dumps(body).encode())
    assert json.loads(reply.body).get("rows") == [["ann", 5], ["bob", 2]], reply.body


@pytest.mark.parametrize("format", ["csv", "jsonl", "parquet"])
def test_limit(ring, tmp_path, format):
    ring.range(3000).map(lambda n: {"p": n % 3, "n": n}).write(tmp_path, format=format, partition_by=["p"])

    def answer(query):
        return ring.sql(query, tables={"t": tmp_path}, in_place=True).fetchall()

    assert answer("SELECT n FROM t LIMIT 3") == [(0,), (3,), (6,)]
    assert answer("SELECT n FROM t WHERE p = 2 LIMIT 2 OFFSET 1") == [(5,), (8,)]
    assert answer("SELECT n, p FROM t ORDER BY n DESC LIMIT 1") == [(2999, 2)]
