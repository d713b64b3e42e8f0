"""DuckDB in this process: the limit of one machine. No Python runs for a record."""

from contextlib import ExitStack
from typing import Any

from benchmarks.engines.base import Engine
from benchmarks.measure import CORES
from benchmarks.workloads.shapes import Workload

SPARK_FUNCTIONS = """
    CREATE MACRO explode(list) AS unnest(list);
    CREATE MACRO size(list) AS len(list);
    CREATE MACRO sort_array(list) AS list_sort(list);
"""


class DuckDb(Engine):
    def __init__(self, resources: ExitStack) -> None:
        import duckdb

        connection = duckdb.connect(config={"threads": CORES, "autoinstall_known_extensions": False})
        self._connection = resources.enter_context(connection)
        self._connection.execute(f"SET enable_progress_bar = false; {SPARK_FUNCTIONS}")

    def run(self, workload: Workload, sources: list[Any]) -> Any:
        for described, file in zip(workload.inputs, sources, strict=True):
            path = "'" + str(file).replace("'", "''") + "'"
            if described.saved_as in ("csv", "parquet"):
                table = f"read_{described.saved_as}({path})"
            elif described.fields:
                table = f"read_ndjson({path}, columns = {dict(described.fields)})"
            else:  # No input has a comma, so each line is one field.
                table = f"read_csv({path}, columns = {{'value': 'STRING'}}, auto_detect = false)"
            self._connection.execute(f"CREATE OR REPLACE VIEW {described.name} AS FROM {table}")
        return self._connection.sql(workload.duckdb_sql or workload.query()).to_arrow_table()
