"""Casts that people and tools write for PostgreSQL."""

import pytest


@pytest.mark.parametrize(
    "items",
    [
        "round(x::numeric, 2), round(CAST(x AS DECIMAL), 5), round((x / 7)::numeric, 4)",
        "n::numeric, n / CAST(n AS NUMERIC), x::numeric * 1e6::numeric",
        "x::numeric(9, 1), '{0.12345}'::numeric[], CAST((SELECT 0.12345 AS numeric) AS numeric)",
    ],
)
def test_a_cast_to_numeric_keeps_the_digits_that_postgresql_keeps(db, oracle, items):
    rows = "(VALUES (0.1449::float8, 9007199254740992), (2.675::float8, 1)) AS t(x, n)"
    query = f"SELECT {items} FROM {rows} ORDER BY t.x"
    assert db.execute(query).fetchall() == oracle.execute(query).fetchall()


@pytest.mark.parametrize(
    ("column", "text"),
    [("n", "+1.254"), ("n", "1254E-3"), ("n", " 1.254 "), ("n", "125e-2"), ("s", "1e3"), ("b", "ON")],
)
def test_a_parameter_with_no_type_is_read_as_postgresql_reads_it(db, oracle, column, text):
    query = f"SELECT {column} = %s FROM (VALUES (1.25::numeric(9, 2), '1e3', true)) AS t(n, s, b)"
    assert db.execute(query, [text]).fetchall() == oracle.execute(query, [text]).fetchall()
