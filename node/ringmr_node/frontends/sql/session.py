"""A worker's DuckDB: one thread, bounded memory, and no way out to files, the network or extensions."""

import os
import shutil
from functools import cache
from pathlib import Path

import duckdb
import msgspec
import psutil

from ringmr_node.frontends.sql.lending import LENT, LentFiles

Connection = duckdb.DuckDBPyConnection

NO_VALUES = "__no_values"  # For a PIVOT, whose list cannot be empty.
_MEMORY_BYTES_MIN = 48 << 20  # DuckDB cannot join or sort with less.
_STREAMING_BYTES_MAX = 10 << 20  # Of a result that is not yet fetched. It comes on top of the limit.
_SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    "threads": 1,
    "async_threads": 0,
    "enable_external_file_cache": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_persistent_secrets": False,
    "python_enable_replacements": False,
    # It cannot see how large an Arrow stream is, so the compiler orders joins and picks their build sides.
    "disabled_optimizers": "join_order,build_side_probe_side",
}


def connect(first: str = "", reads_lent: bool = False, **settings: str | bool) -> Connection:
    """`first` is statements to run while settings can still be changed."""
    connection = duckdb.connect(config={"temp_directory": "", **_SETTINGS, **settings})
    if reads_lent:
        connection.register_filesystem(LentFiles())
        first += f"SET allowed_directories = ['{LENT}'];"
    connection.execute(
        "SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian'; SET enable_progress_bar = false;"
        f"{first}SET enable_external_access = false; SET lock_configuration = true"
    )
    return connection


@cache
def for_planning() -> Connection:
    return connect(f"CREATE TYPE {NO_VALUES} AS ENUM ();", memory_limit="256MB")


@cache
def for_tasks(
    folder: str, budget: int, lossless: bool, sparing: bool = False, orders_joins: bool = False
) -> Connection:
    """With `lossless`, types that Arrow lacks come out in a form that only DuckDB reads.

    With `sparing`, DuckDB merges sorted runs a few rows at a time, which is slower and needs less memory.
    With `orders_joins`, it chooses the order and the build sides of joins, as it can for Parquet files.
    """
    for left in Path(folder).glob("sql-*"):
        if not psutil.pid_exists(int(left.name.split("-")[1])):  # Its worker was killed while spilling.
            shutil.rmtree(left, ignore_errors=True)
    return connect(
        f"SET streaming_buffer_size = '{min(_STREAMING_BYTES_MAX, budget // 64)}B';"
        + ("SET disabled_optimizers = '';" if orders_joins else "")
        + ("PRAGMA verify_parallelism;" if sparing else ""),
        reads_lent=True,
        temp_directory=f"{folder}/sql-{os.getpid()}-{lossless:d}{sparing:d}{orders_joins:d}",
        memory_limit=f"{max(_MEMORY_BYTES_MIN, budget * 3 // 4)}B",
        arrow_lossless_conversion=lossless,
    )


def may_match(test: str, bounds: list[list[tuple[str, str] | None]]) -> list[int]:
    """The places of the blocks or row groups whose bounds do not fail the test of a Skipping."""
    ends = [[end for pair in each for end in pair or (None, None)] for each in bounds]
    sql = f"SELECT ({test}) IS NOT false FROM (SELECT unnest(from_json(?, '[[\"VARCHAR\"]]')) AS ends)"
    try:
        verdicts = for_planning().execute(sql, [msgspec.json.encode(ends).decode()]).fetchall()
    except duckdb.Error:  # The query will meet the same error, if any row does.
        return list(range(len(bounds)))
    return [at for at, (is_possible,) in enumerate(verdicts) if is_possible]


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def no_rows(types: dict[str, str]) -> str:
    """A query with these columns."""
    columns = ", ".join(f"CAST(NULL AS {kind}) AS {quoted(name)}" for name, kind in types.items())
    return f"SELECT {columns} WHERE false"


def with_views(views: dict[str, str], sql: str) -> str:
    listed = ", ".join(f"{name} AS NOT MATERIALIZED ({query})" for name, query in views.items())
    return f"WITH {listed} {sql}" if views else sql
