"""Whether two nodes' DuckDB send equal keys to the same slot.

Slots are chosen by `hash` and `create_sort_key`, which a new version of DuckDB may change. The node that
compiles a query takes a fingerprint of each for the types of the keys, and a task that finds another one
fails the query. Nodes of different versions thus go on working together for as long as they agree.
"""

from collections.abc import Iterable
from functools import cache

import duckdb

from ringmr.errors import JobFailed
from ringmr_node.frontends.sql.session import for_planning

_ROWS = 130  # Text of every length up to this passes through all the branches of a hash function.
_NUMBER = "(i * i * i * 7919 - 40000000)"
_TEXT = "left(repeat('aé' || i || chr(CAST(i AS INTEGER)), 50), i)"
_MOMENT = f"make_timestamp({_NUMBER} * 100003)"
_CLOCK = f"CAST({_MOMENT} AS TIME)"
_FRACTION = f"CASE i WHEN 1 THEN 'nan' WHEN 2 THEN '-0.0' WHEN 3 THEN 'inf' ELSE {_NUMBER} / 7 END"
# Values for each `id` of a type, from `i`. One that is left out has those of a BIGINT.
_PROBES = {
    **dict.fromkeys(("varchar", "null"), _TEXT),
    **{kind: f"CAST({_FRACTION} AS {kind})" for kind in ("float", "double")},
    **{kind: f"CAST({_NUMBER} AS {kind}) * 1234567890123456789" for kind in ("hugeint", "bignum")},
    **{kind: f"CAST({_CLOCK} AS {kind})" for kind in ("time", "time_ns", "time with time zone")},
    **{
        kind: f"CAST({_MOMENT} AS {kind})"
        for kind in (
            *("date", "timestamp", "timestamp_s", "timestamp_ms", "timestamp_ns"),
            *("timestamp with time zone", "timestamptz_ns"),
        )
    },
    **{kind: f"CAST(i % 100 AS {kind})" for kind in ("tinyint", "smallint", "utinyint", "usmallint")},
    **{kind: f"CAST(i * i * i * 997 AS {kind})" for kind in ("uinteger", "ubigint")},
    "integer": "CAST(i * i * i * 997 - 40000 AS INTEGER)",
    "boolean": "i % 2 = 0",
    "uhugeint": "md5_number(CAST(i AS VARCHAR))",
    "uuid": "CAST(md5(CAST(i AS VARCHAR)) AS UUID)",
    "blob": f"encode({_TEXT})",
    "bit": "CAST(bin(i * i * i) AS BIT)",
    "enum": "CAST(['a', 'b'][i % 2 + 1] AS ENUM('b', 'a'))",
    "decimal": f"(i::DECIMAL(4, 1), i::DECIMAL(9, 2), {_NUMBER}::DECIMAL(18, 3), {_NUMBER}::DECIMAL(38, 20))",
    "interval": f"to_months(i) + to_days(i * i) + to_microseconds({_NUMBER})",
    "list": "list_concat(range(i % 5), [NULL])",
    "array": "array_value(i, NULL, -i)",
    "struct": "{'a': i, 'b': NULL::BIGINT, 'c': -i}",
    "tuple": "(i, NULL::BIGINT, -i)",
    "map": "MAP {i: -i, i + 1: NULL}",
    "union": "CAST(union_value(b := i) AS UNION(a BOOLEAN, b BIGINT))",
    "variant": f"[i::VARIANT, {_TEXT}::VARIANT, {{'a': [i / 2]}}::VARIANT][i % 3 + 1]",
    "geometry": "CAST('POINT(1 ' || i || ')' AS GEOMETRY)",
    "bigint": f"{_NUMBER} * 100000007",
}
# ORDER BY applies these first, and create_sort_key does not.
COMPARATORS = {
    "interval": "normalized_interval",
    "time with time zone": "timetz_byte_comparable",
    "bit": "bitstring_byte_comparable",
    "variant": "variant_comparator",
}
_CALLS = {
    "hash": "hash(v), hash(v, i), hash(i, v)",
    "create_sort_key": "hex(create_sort_key(v, 'ASC NULLS LAST', v, 'DESC NULLS FIRST'))",
}
FUNCTIONS, EVERY_TYPE = list(_CALLS), list(_PROBES)

Fingerprints = dict[str, str]  # What each query gives.


def fingerprints(function: str, types: Iterable[str]) -> Fingerprints:
    """`types` are ids, such as "varchar" and "list"."""
    return {query: _answer(query) for query in (_query(function, kind) for kind in types)}


def _query(function: str, kind: str) -> str:
    value = _PROBES.get(kind, _PROBES["bigint"])
    if function == "create_sort_key" and kind in COMPARATORS:
        value = f"{COMPARATORS[kind]}({value})"
    rows = f"SELECT i, CASE WHEN i > 0 THEN {value} END AS v FROM range({_ROWS}) AS r(i)"
    return f"SELECT md5(string_agg(concat_ws(' ', {_CALLS[function]}), ' ' ORDER BY i)) FROM ({rows})"


@cache
def _answer(query: str) -> str:
    return str(for_planning().sql(query).fetchall()[0][0])


def check_agreement(expected: Fingerprints, version: str) -> None:
    """`version` is that of the DuckDB that gave `expected`."""
    try:
        agrees = all(_answer(query) == answer for query, answer in expected.items())
    except (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException):
        agrees = False  # It lacks the type.
    if not agrees:
        raise JobFailed(
            f"DuckDB {duckdb.__version__} on one node hashes or orders this query's keys differently from "
            f"DuckDB {version} on the node that planned it; install one version of DuckDB on every node"
        )
