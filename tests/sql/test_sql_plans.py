"""What is refused, and what a plan spares."""

import random
import re

import duckdb
import pytest

from ringmr.errors import BadInput, RingError
from ringmr_node.frontends.sql.compiler.stages import Limits
from ringmr_node.frontends.sql.session import for_planning, for_tasks
from support.sql import BROADCASTING, SHUFFLING, compiled, run_stages
from support.sql_queries import Queries

NO_GATHERING = Limits(broadcast_bytes=0, gather_bytes=100, one_task_bytes=0, split_bytes=1)


@pytest.mark.parametrize(
    ("query", "named"),
    [
        ("SELECT row_number() OVER (ORDER BY k) FROM t", "window function with no PARTITION BY"),
        ("SELECT median(x) FROM t", "median() with no GROUP BY"),
        ("SELECT count(*) FROM t JOIN u ON t.k < u.k", "INNER JOIN with no equality"),
        ("SELECT (SELECT count(*) FROM u WHERE u.k < t.k) FROM t", "subquery with no equality"),
        ("FROM t POSITIONAL JOIN u", "POSITIONAL JOIN"),
        ("SELECT count(*) FROM t GROUP BY s COLLATE NOCASE", "COLLATE"),
        ("SELECT DISTINCT s FROM t UNION SELECT s COLLATE NOCASE FROM u", "COLLATE"),
        ("FROM t USING SAMPLE 10% (bernoulli, 42)", "seed"),
        ("SELECT (SELECT sum(t.k)) FROM t", "outer query's columns"),
        ("DELETE FROM t", "DELETE FROM is not supported"),
        ("CREATE TABLE main.w AS SELECT 1", "schema"),
        ("explain analyze FROM t", "EXPLAIN ANALYZE is not supported"),
        ("SELECT [union_value(a := k)] AS one FROM t", "UNION in the column one"),
        ("SELECT 1; SELECT 2", "one statement"),
        ("SELECT ? FROM t", "no value is given for the parameter $1"),
        ("SELECT 'open", "unterminated"),
        ("SELECT " + "(" * 2000 + "1" + ")" * 2000, ""),
    ],
    ids=lambda each: each[:40],
)
def test_a_refusal_names_the_construct(query, named, tables):
    with pytest.raises(RingError, match=f"(?i){re.escape(named)}|^$"):
        compiled(query, tables, NO_GATHERING)


@pytest.mark.parametrize(
    "query",
    [
        "FROM read_text('{file}')",
        "SELECT (SELECT count(*) FROM main.READ_CSV('{file}')) FROM t",
        "FROM query('FROM read_text(''{file}'')')",
        "DESCRIBE FROM glob('{file}')",
        "COPY t TO '{file}'",
        "EXPLAIN COPY t TO '{file}'",
        "ATTACH '{file}'",
        "LOAD '{file}'",
        "SET enable_external_access = true",
        "SELECT current_setting('temp_directory')",
    ],
)
def test_a_query_reaches_no_file(query, tables, tmp_path):
    (file := tmp_path / "own.csv").write_text("a\n1\n")
    with pytest.raises(BadInput, match=r"not allowed|not supported"):
        compiled(query.format(file=file), tables)
    assert file.read_text() == "a\n1\n"


def test_duckdb_itself_is_locked_too(tmp_path):
    (file := tmp_path / "own.csv").write_text("a\n1\n")
    for connection in (for_planning(), for_tasks(str(tmp_path), 1 << 30, True)):
        for query in (f"FROM '{file}'", f"COPY (SELECT 1) TO '{file}'", f"LOAD '{file}'", "SET threads = 2"):
            with pytest.raises(duckdb.Error, match=r"disabled|locked"):
                connection.execute(query)


def test_mangled_queries_are_refused_cleanly(tables):
    draw, refused = random.Random(0), 0
    for seed in range(150):
        words = Queries(seed).relation(0).split()
        words[draw.randrange(len(words))] = draw.choice(
            [*words, "", "?", "$", "'", '"', "/*", ";", "\\", "é"]
        )
        try:
            compiled(" ".join(words), {**dict.fromkeys(words, tables["v"]), **tables})
        except (BadInput, KeyError) as error:
            assert isinstance(error, BadInput) or error.args[0] in " ".join(words)  # An unknown table.
            refused += 1
    assert refused > 50


def _explained(query, tables, folder, limits=BROADCASTING):
    return [row[1:5] for row in run_stages(compiled(f"EXPLAIN {query}", tables, limits).stages, folder)]


def test_a_scan_reads_only_the_blocks_and_columns_that_matter(tables, tmp_path):
    query = "SELECT s FROM (SELECT id + 0 AS other, id AS number, s FROM t) WHERE number BETWEEN 13 AND 14"
    assert _explained(query, tables, tmp_path) == [("scan t", "2", "id, s of 2 blocks", "the result")]


def test_a_small_side_is_broadcast_and_groups_are_partial(tables, tmp_path):
    assert _explained("SELECT v.s, avg(t.x) FROM v JOIN t USING (k) GROUP BY 1", tables, tmp_path) == [
        ("scan v", "1", "k, s of 1 block", "kept"),
        ("scan t, join, group", "3", "k, x of 9 blocks; all of stage 1", "kept"),
        ("group", "1", "a slot of stage 2", "the result"),
    ]


def test_rows_that_are_in_place_are_not_shuffled_again(tables, tmp_path):
    query = "SELECT rank() OVER (PARTITION BY u.k ORDER BY sum(t.n)) FROM t JOIN u USING (k) GROUP BY u.k"
    assert [row[0] for row in _explained(query, tables, tmp_path, SHUFFLING)][2:] == ["join, group, window"]


@pytest.mark.parametrize(
    ("sample", "least", "most"), [("7", 7, 7), ("7 ROWS", 7, 7), ("50% (bernoulli)", 5, 55)]
)
def test_a_sample_is_of_the_whole_table(sample, least, most, tables, tmp_path):
    rows = run_stages(compiled(f"SELECT id FROM t USING SAMPLE {sample}", tables).stages, tmp_path)
    assert least <= len(set(rows)) == len(rows) <= most
