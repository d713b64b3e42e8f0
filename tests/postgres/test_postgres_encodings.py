"""Values in both directions and both formats. A real PostgreSQL says which bytes are right."""

import random
import struct
from decimal import Decimal

import psycopg
import pytest

pytestmark = pytest.mark.slow

DRAW = random.Random(20)


def _floats(code, powers):
    bits = (struct.unpack(code, DRAW.randbytes(struct.calcsize(code)))[0] for _ in range(200))
    # A shorter text may lie just halfway to the next float. Both are right, and PostgreSQL takes the longer.
    bits = [each for each in bits if not 1e7 < abs(each) < 1e11]
    near = [sign * each * 10.0**power for power in powers for each in (1, 1.5, 1.2345) for sign in (1, -1)]
    finite = [
        each
        for each in (*bits, *near, 2.0**81, 2.0**23, 1.5e7, 1.25e8, 2e9, 123456789012.25)
        if each - each == 0
    ]
    return ["0", "-0.0", "NaN", "Infinity", "-Infinity", *map(repr, finite)]


def _decimals(digits, scale):
    numbers = (DRAW.randrange(10 ** DRAW.randint(1, digits)) * DRAW.choice([1, -1]) for _ in range(60))
    given = (0, 1, -1, 10**4, 10 ** (digits - 1), 10**digits - 1, *numbers)
    return [f"{Decimal(f'{each}e-{scale}'):f}" for each in given]


_DAYS = ["1970-01-01", "1999-12-31", "2024-02-29", "0001-01-01", "9999-12-31", "10000-01-01", "0044-03-15 BC"]
_MOMENTS = [f"{day[:-3]} 10:00:00 BC" if "BC" in day else f"{day} 23:59:50" for day in _DAYS]
_MOMENTS += ["infinity", "-infinity"]
_FINE = [*_MOMENTS, "1969-12-31 23:59:59.999999", "2024-01-01 10:00:00.12"]
_TEXTS = [
    "",
    "a",
    "NULL",
    "null",
    'it\'s "so"',
    "a,b",
    "{x}",
    "back\\slash",
    " pad ",
    "tab\tline\nend\r",
    "é✓",
    "\\.",
]
_INTERVALS = [
    f"{months} months {days} days {micros} microseconds"
    for months in (0, 1, -1, 12, 14, -25)
    for days in (0, 1, -3)
    for micros in (0, 1, -1_500_000, 400_000_000_000)
]
# DuckDB's type, PostgreSQL's, and values that both read.
CASES = [
    ("BOOLEAN", "bool", ["true", "false"]),
    ("TINYINT", "int2", ["-128", "127"]),
    ("UTINYINT", "int2", ["255"]),
    ("SMALLINT", "int2", ["-32768", "0", "32767"]),
    ("USMALLINT", "int4", ["65535"]),
    ("INTEGER", "int4", ["-2147483648", "2147483647"]),
    ("UINTEGER", "int8", ["4294967295"]),
    ("BIGINT", "int8", [str(-(2**63)), str(2**63 - 1)]),
    ("UBIGINT", "numeric", ["0", str(2**64 - 1)]),
    ("HUGEINT", "numeric", ["0", "-10000", str(2**127 - 1), str(-(2**127))]),
    ("UHUGEINT", "numeric", ["7", str(2**128 - 1)]),
    ("BIGNUM", "numeric", ["0", str(-(7**200))]),
    *(
        (f"DECIMAL({p},{s})", f"numeric({p},{s})", _decimals(p, s))
        for p, s in [(9, 2), (18, 7), (38, 0), (38, 38)]
    ),
    ("FLOAT", "float4", _floats("f", range(-8, 6))),
    ("DOUBLE", "float8", _floats("d", range(-8, 16))),
    ("VARCHAR", "text", _TEXTS),
    ("ENUM('a', 'b c')", "text", ["a", "b c"]),
    ("BLOB", "bytea", ["", "a", "plain text"]),
    ("BIT", "varbit", ["0", "1", "00000000", "0101010101"]),
    ("UUID", "uuid", ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"]),
    ("JSON", "json", ['{"a":[1,null]}', '"x"']),
    ("DATE", "date", [*_DAYS, "infinity", "-infinity"]),
    ("TIME", "time", ["00:00:00", "24:00:00", "10:20:30.04"]),
    ("TIMETZ", "timetz", ["10:00:00+00", "23:59:59.5+05:30", "01:00:00-08"]),
    ("TIMESTAMP", "timestamp", _FINE),
    ("TIMESTAMP_S", "timestamp", _MOMENTS),
    ("TIMESTAMP_NS", "timestamp", ["1969-12-31 23:59:59.999999", "2024-01-01 00:00:00", "infinity"]),
    ("TIMESTAMPTZ", "timestamptz", _FINE),
    ("INTERVAL", "interval", _INTERVALS),
]


def _literal(text):
    return "NULL" if text is None else "'" + text.replace("'", "''") + "'"


def _query(kind, values):
    """Each value by itself and in arrays."""
    if not kind.islower():
        values = [
            each and each[:10] + " (BC)" + each[10:-3] if "BC" in str(each) else each for each in values
        ]
    rows = ", ".join(f"({at}, {_literal(each)})" for at, each in enumerate([None, *values]))
    return (
        f"SELECT v, CASE WHEN n % 4 = 1 THEN (ARRAY[v])[1:0] WHEN n % 4 <> 2 THEN ARRAY[v, v] END AS pair, "
        f"ARRAY[NULL, v] AS gap FROM (SELECT n, v::{kind} AS v FROM (VALUES {rows}) t(n, v)) u ORDER BY n"
    )


def _raw(connection, sql, format, values=None, types=None, formats=None):
    result = connection.pgconn.exec_params(sql.encode(), values, types, formats, format)
    assert result.status == psycopg.pq.ExecStatus.TUPLES_OK, result.error_message
    columns = range(result.nfields)
    rows = [[result.get_value(row, at) for at in columns] for row in range(result.ntuples)]
    return [(result.ftype(at), result.fsize(at)) for at in columns], rows


@pytest.mark.parametrize(("ours", "theirs", "values"), CASES, ids=[case[0] for case in CASES])
def test_results_have_the_types_and_bytes_of_postgresql(db, oracle, ours, theirs, values):
    for format in (0, 1):
        found, expected = _raw(db, _query(ours, values), format), _raw(oracle, _query(theirs, values), format)
        assert found[0] == expected[0]
        assert [pair for pair in zip(found[1], expected[1], strict=True) if pair[0] != pair[1]] == []
    db.pgconn.prepare(b"", _query(ours, values).encode())
    described = db.pgconn.describe_prepared(b"")
    assert [(described.ftype(at), described.fsize(at)) for at in range(3)] == expected[0]


@pytest.mark.parametrize("step", ["1 hour 7 seconds", "40 days 1 microsecond"])
def test_many_rows_of_one_width_are_as_from_postgresql(db, oracle, step):
    sql = f"""SELECT n::int, t, t::date, CASE WHEN n % 3 > 0 THEN t::timestamptz END,
        nullif(n % 5, 1)::int8, 'same'
        FROM (SELECT n, timestamp '1969-06-01' + n * interval '{step}' AS t
        FROM generate_series(1000, 9999) s(n)) u ORDER BY 1"""
    for format in (0, 1):
        assert _raw(db, sql, format) == _raw(oracle, sql, format)


PARAMETERS = {theirs: values for ours, theirs, values in CASES if theirs != "numeric"}
PARAMETERS["bytea"] = ["", "\\x00ff27", "\\x5c"]


@pytest.mark.parametrize("kind", PARAMETERS)
def test_parameters_come_back_as_they_were_sent(db, oracle, kind):
    sql = _query(kind, PARAMETERS[kind][:14])
    types, texts = _raw(oracle, sql, 0)
    binaries = _raw(oracle, sql, 1)[1]
    oids, expected = [oid for _ in texts for oid, _ in types], [each for row in texts for each in row]
    echo = "SELECT " + ", ".join(f"${at} AS c{at}" for at in range(1, len(oids) + 1))
    for format, rows in enumerate([texts, binaries]):
        values = [each for row in rows for each in row]
        assert _raw(db, echo, 0, values, oids, [format] * len(oids))[1] == [expected]


COPIES = [
    "",
    "(FORMAT text, DELIMITER '|', NULL 'nil', HEADER)",
    "CSV HEADER",
    "(FORMAT csv, DELIMITER ';', NULL 'a', QUOTE '''', ESCAPE '\\')",
    "WITH (FORMAT csv, FORCE_QUOTE (v))",
    "(FORMAT binary)",
]


@pytest.mark.parametrize("options", COPIES)
def test_copy_writes_what_postgresql_writes(db, oracle, options):
    def copied(connection, sql):
        with connection.cursor().copy(f"COPY ({sql}) TO STDOUT {options}") as copy:
            return list(map(bytes, copy))

    for sql in (_query("text", _TEXTS), "SELECT '\\.' AS v", "SELECT 1 AS v WHERE false"):
        assert copied(db, sql) == copied(oracle, sql)


@pytest.mark.parametrize("binary", [False, True])
def test_nested_values_are_json(db, binary):
    sql = """SELECT {'a': 1, 'b': ['x', NULL], 'j': '{"k": 2}'::JSON}, MAP {'k': 1.5}, [[1], [2, 3]],
        [{'big': 170141183460469231731687303715884105727::HUGEINT}],
        NULL::STRUCT(a INT), NULL, [1, 2]::INT[2]"""
    assert db.execute(sql, binary=binary).fetchall() == [
        (
            {"a": 1, "b": ["x", None], "j": {"k": 2}},
            {"k": 1.5},
            [[1], [2, 3]],
            [{"big": 2**127 - 1}],
            None,
            None,
            [1, 2],
        )
    ]
