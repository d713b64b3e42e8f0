"""PostgreSQL's types, and which of them stands for each of DuckDB's."""

import re
from typing import NamedTuple

from msgspec import Struct

UNTYPED = 0  # Of a parameter, when the client leaves its type to the server.
NO_TYPE = '"NULL"'  # DuckDB's, of a column that can hold nothing else.
_MODIFIER_BASE = 4


class Type(NamedTuple):
    name: str
    oid: int
    array: int  # The OID of its arrays.
    size: int  # In bytes, or -1 if that varies.
    category: str
    shown: str  # Its name in standard SQL.
    duckdb: str  # What a parameter of this type becomes.
    sample: str  # Any value, as text.
    element: int = 0  # For an array.


SCALARS = [
    Type("bool", 16, 1000, 1, "B", "boolean", "BOOLEAN", "t"),
    Type("bytea", 17, 1001, -1, "U", "bytea", "BLOB", "1"),
    Type("char", 18, 1002, 1, "Z", '"char"', "VARCHAR", "1"),
    Type("name", 19, 1003, 64, "S", "name", "VARCHAR", "1"),
    Type("int8", 20, 1016, 8, "N", "bigint", "BIGINT", "1"),
    Type("int2", 21, 1005, 2, "N", "smallint", "SMALLINT", "1"),
    Type("int4", 23, 1007, 4, "N", "integer", "INTEGER", "1"),
    Type("text", 25, 1009, -1, "S", "text", "VARCHAR", "1"),
    Type("oid", 26, 1028, 4, "N", "oid", "UINTEGER", "1"),
    Type("json", 114, 199, -1, "U", "json", "JSON", "1"),
    Type("float4", 700, 1021, 4, "N", "real", "FLOAT", "1"),
    Type("float8", 701, 1022, 8, "N", "double precision", "DOUBLE", "1"),
    Type("bpchar", 1042, 1014, -1, "S", "character", "VARCHAR", "1"),
    Type("varchar", 1043, 1015, -1, "S", "character varying", "VARCHAR", "1"),
    Type("date", 1082, 1182, 4, "D", "date", "DATE", "2000-01-01"),
    Type("time", 1083, 1183, 8, "D", "time without time zone", "TIME", "00:00:00"),
    Type("timestamp", 1114, 1115, 8, "D", "timestamp without time zone", "TIMESTAMP", "2000-01-01"),
    Type("timestamptz", 1184, 1185, 8, "D", "timestamp with time zone", "TIMESTAMPTZ", "2000-01-01"),
    Type("interval", 1186, 1187, 16, "T", "interval", "INTERVAL", "1 day"),
    Type("timetz", 1266, 1270, 12, "D", "time with time zone", "TIMETZ", "00:00:00+00"),
    Type("bit", 1560, 1561, -1, "V", "bit", "BIT", "1"),
    Type("varbit", 1562, 1563, -1, "V", "bit varying", "BIT", "1"),
    Type("numeric", 1700, 1231, -1, "N", "numeric", "DECIMAL", "1"),
    Type("uuid", 2950, 2951, 16, "U", "uuid", "UUID", "0" * 32),
    Type("jsonb", 3802, 3807, -1, "U", "jsonb", "JSON", "1"),
]
_ARRAYS = [
    Type(f"_{of.name}", of.array, 0, -1, "A", f"{of.shown}[]", f"{of.duckdb}[]", f'{{"{of.sample}"}}', of.oid)
    for of in SCALARS
]
BY_OID = {each.oid: each for each in SCALARS + _ARRAYS}
BY_NAME = {each.name: each for each in BY_OID.values()}
BY_SPELLING = BY_NAME | {each.shown: each for each in BY_OID.values()}
BY_SPELLING |= {"int": BY_NAME["int4"], "decimal": BY_NAME["numeric"], "float": BY_NAME["float8"]}
TEXT = BY_NAME["text"]

# Each is the narrowest that holds every value. What is not here is nested, and travels as JSON.
_FOR_DUCKDB = {
    kind: BY_NAME[name]
    for name, kinds in {
        "bool": ["BOOLEAN"],
        "int2": ["TINYINT", "UTINYINT", "SMALLINT"],
        "int4": ["USMALLINT", "INTEGER"],
        "int8": ["UINTEGER", "BIGINT"],
        "numeric": ["UBIGINT", "HUGEINT", "UHUGEINT", "BIGNUM", "DECIMAL"],
        "float4": ["FLOAT"],
        "float8": ["DOUBLE"],
        "text": ["VARCHAR", "ENUM", NO_TYPE],
        "bytea": ["BLOB", "GEOMETRY"],
        "varbit": ["BIT"],
        "uuid": ["UUID"],
        "date": ["DATE"],
        "time": ["TIME", "TIME_NS"],
        "timetz": ["TIME WITH TIME ZONE"],
        "timestamp": ["TIMESTAMP", "TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS"],
        "timestamptz": ["TIMESTAMP WITH TIME ZONE", "TIMESTAMPTZ_NS"],
        "interval": ["INTERVAL"],
        "json": ["JSON", "VARIANT"],
    }.items()
    for kind in kinds
}
# The catalog's tables use two of DuckDB's types for two that only PostgreSQL has.
_IN_CATALOG = _FOR_DUCKDB | {"UINTEGER": BY_NAME["oid"], "ENUM": BY_NAME["char"]}
_KIND = re.compile(r"([^(\[]+)(?:\((.*)\))?((?:\[\d*\])*)", re.DOTALL)


class Column(Struct, frozen=True, array_like=True):
    name: str
    oid: int = TEXT.oid
    modifier: int = -1  # For a decimal, its precision and scale.
    kind: str = "VARCHAR"  # DuckDB's type.
    is_nested: bool = False  # Whether it is turned into JSON.


def column_of(name: str, kind: str, in_catalog: bool = False) -> Column:
    parts = _KIND.fullmatch(kind)
    assert parts, kind
    base, arguments, dimensions = parts[1], parts[2], parts[3].count("[")
    found = (_IN_CATALOG if in_catalog else _FOR_DUCKDB).get(base)
    if not found or dimensions > 1:  # PostgreSQL's arrays of arrays cannot be ragged.
        return Column(name, BY_NAME["json"].oid, -1, kind, True)
    modifier = -1
    if base == "DECIMAL" and arguments:
        precision, scale = map(int, arguments.split(","))
        modifier = (precision << 16 | scale) + _MODIFIER_BASE
    return Column(name, found.array if dimensions else found.oid, modifier, kind)


def precision_and_scale(modifier: int) -> tuple[int, int]:
    return divmod(modifier - _MODIFIER_BASE, 1 << 16)
