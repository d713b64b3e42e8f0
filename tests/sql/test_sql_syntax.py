"""The compiler takes only the syntax that it knows, and names the rest."""

import re

import pytest

from ringmr.errors import BadInput
from ringmr.model.sql import Query
from ringmr_node.frontends.sql.compiler.dialect import syntax_of
from ringmr_node.frontends.sql.compiler.grammar import check_syntax, parts_of
from ringmr_node.frontends.sql.compiler.statement import parse
from support.sql import compiled, run_stages, same_rows


@pytest.mark.parametrize(
    ("query", "named"),
    [
        ("FROM t JOIN u APPROX NEAREST 2 BY DISTANCE abs(t.id - u.id)", "NEAREST JOIN"),
        ("FROM t ASOF FULL JOIN u USING (k, id)", "FULL ASOF JOIN"),
        ("FROM t JOIN BY (TYPE mark) u ON t.k = u.k", "MARK JOIN"),
        ("FROM t LEFT JOIN u ON t.k + u.k IN (SELECT n FROM v)", "uses both sides"),
        ("WITH RECURSIVE c(a) USING KEY (a) AS (SELECT k FROM v UNION SELECT n FROM v) FROM c", "USING KEY"),
        ("FROM (FROM t WHERE random() < 0.5) LIMIT 10%", "LIMIT over random rows"),
        ("FROM t TABLESAMPLE reservoir(2) REPEATABLE (0)", "seed"),
        ("SELECT count(u.*) FROM t LEFT JOIN u USING (k)", "u.* in an expression"),
        ("(SELECT id FROM t LIMIT 5) ORDER BY k", "ORDER BY k"),
        ("SELECT sum(k) EXPORT_STATE FROM t", "EXPORT_STATE"),
        ("SELECT alias(k) FROM t", "alias"),
        ("SELECT * EXCLUDE (t.k) FROM t JOIN u USING (k)", "EXCLUDE (t.k)"),
        ("SELECT unnest([k, n]) IN (SELECT k FROM v), unnest([1, 2, 3]) FROM t", "unnest"),
        ("SELECT k AS a, k AS b FROM t GROUP BY GROUPING SETS ((a), (b))", "in two ways"),
        ("SELECT (SELECT t.k + 1) FROM t GROUP BY k + 1", "expression of GROUP BY"),
        ("SELECT rank() OVER (ORDER BY s COLLATE NOCASE) FROM t", "COLLATE"),
        ("CREATE TABLE w AS SELECT 'a' COLLATE NOCASE", "COLLATE"),
        ("CREATE TEMP TABLE w AS FROM t", "TEMP"),
        ("CREATE TABLE w (a INT PRIMARY KEY)", "constraint"),
        ("CREATE TABLE w (a INT, b TEXT NOT NULL)", "constraint"),
        ("CREATE TABLE w (a INT, UNIQUE (a))", "constraint"),
        ("CREATE TABLE w (a INT DEFAULT 1)", "default"),
        ("FROM (SHOW TABLES)", "SHOW inside"),
        ("PIVOT t ON k IN (FROM read_text('x'))", "read_text"),
        ("SUMMARIZE FROM read_text('x')", "read_text"),
        ("SHOW ALL TABLES", "SHOW ALL"),
        ("EXPLAIN (FORMAT json) FROM t", "EXPLAIN (FORMAT)"),
        ("EXPLAIN DESCRIBE t", "EXPLAIN DESCRIBE"),
    ],
)
def test_what_duckdb_parses_and_the_compiler_does_not_know_is_named(query, named, tables, oracle):
    oracle.extract_statements(query)
    with pytest.raises(BadInput, match=re.escape(named)) as refused:
        compiled(query, tables)
    assert not re.search(r"__\d", str(refused.value))


def test_a_new_field_in_any_part_of_a_query_is_refused():
    """As a later DuckDB may add one."""
    syntax = syntax_of(
        "WITH c AS (SELECT * EXCLUDE (t.k) REPLACE (1 AS n) RENAME (s AS z) FROM t TABLESAMPLE 5) "
        "SELECT DISTINCT f(lambda a: #1), CASE WHEN a IN (FROM c) THEN a::INT END, sum(a) OVER (ORDER BY a) "
        "FROM c JOIN range(2) ON a BETWEEN 1 AND 2 OR a IS NULL, (VALUES (1)) UNION SELECT 1 LIMIT 1"
    )
    check_syntax(syntax)
    for _, part in list(parts_of(syntax)):
        part["novelty"] = True
        with pytest.raises(BadInput, match="NOVELTY"):
            check_syntax(syntax)
        del part["novelty"]


@pytest.mark.parametrize(
    ("query", "params"),
    [
        ("SELECT 'é?', ? /* a /* ? */ ? */, $$?$$, e'\\'?', k AS \"?\" FROM v -- ?", ["'; --"]),
        ("\ufeffSELECT\xa0?\xa0, '\xa0'\u3000FROM v", [1]),
        ("SELECT ?2, ?1, k FROM v;; -- the end", [1, "é"]),
        ("SELECT $name, -$limit FROM v WHERE id<$limit ORDER BY id + $limit", {"name": "$limit", "limit": 3}),
    ],
)
def test_parameters_are_where_duckdb_finds_them(query, params, tables, oracle, tmp_path):
    found = run_stages(compiled(query, tables, params=params).stages, tmp_path)
    assert same_rows(found, oracle.execute(query, params).fetchall())


@pytest.mark.parametrize(
    "query", ["SELECT k FROM t ORDER BY ?", "CREATE TABLE w AS SELECT k FROM t GROUP BY ?"]
)
def test_a_parameter_is_not_taken_for_a_position(query):
    with pytest.raises(BadInput, match="parameter cannot be a whole key"):
        parse(Query(query, [1]))
