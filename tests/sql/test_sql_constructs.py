"""Every construct against DuckDB alone, with shuffles and with broadcasts."""

import re
from pathlib import Path

import pytest

from support.sql import BROADCASTING, SHUFFLING, compiled, run_stages, same_rows


def _queries(name):
    lines = Path(__file__).with_name(name).read_text().splitlines()
    return [pytest.param(line, id=str(number)) for number, line in enumerate(lines[1:], 2)]


@pytest.fixture
def check(tables, oracle, tmp_path_factory):
    def compare(query, limits):
        found = run_stages(compiled(query, tables, limits).stages, tmp_path_factory.getbasetemp())
        expected = oracle.sql(query).fetchall()
        is_ordered = bool(re.search(r"(ORDER BY|LIMIT) [^)]*$", query))
        assert same_rows(found, expected, is_ordered), (found, expected)

    return compare


@pytest.mark.parametrize("limits", [SHUFFLING, BROADCASTING], ids=["shuffling", "broadcasting"])
@pytest.mark.parametrize("query", _queries("constructs.sql"))
def test_a_query_gives_what_duckdb_gives(query, limits, check):
    check(query, limits)


@pytest.mark.parametrize(
    "limits",
    [pytest.param(SHUFFLING, marks=pytest.mark.slow), BROADCASTING],
    ids=["shuffling", "broadcasting"],
)
@pytest.mark.parametrize("query", _queries("unusual.sql"))
@pytest.mark.slow
def test_unusual_syntax_means_what_it_means_to_duckdb(query, limits, check):
    check(query, limits)
