"""Seeded random queries against DuckDB alone."""

import pytest

from support.sql import BROADCASTING, MIXED, REPEATING, SHUFFLING, compiled, run_stages, same_rows
from support.sql_queries import Queries


def _check(seeds, tables, oracle, folder, reshapes=False):
    for seed in seeds:
        query, ordered = Queries(seed, reshapes).query()
        limits = (SHUFFLING, MIXED, BROADCASTING, REPEATING)[seed % 4]
        found, expected = (
            run_stages(compiled(query, tables, limits).stages, folder),
            oracle.sql(query).fetchall(),
        )
        assert same_rows(found, expected, ordered), f"seed {seed}: {query}"


@pytest.mark.slow
def test_random_queries_give_what_duckdb_gives(tables, oracle, tmp_path_factory):
    _check(range(60), tables, oracle, tmp_path_factory.getbasetemp())


@pytest.mark.slow
def test_more_random_queries(tables, oracle, tmp_path_factory):
    _check(range(1000, 1200), tables, oracle, tmp_path_factory.getbasetemp())


@pytest.mark.slow
def test_random_queries_that_reshape_and_recurse(tables, oracle, tmp_path_factory):
    _check(range(2000, 2040), tables, oracle, tmp_path_factory.getbasetemp(), reshapes=True)
