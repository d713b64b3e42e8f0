"""PySpark in local mode, through its RDD API and through DataFrames."""

import json
import os
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from benchmarks.engines.base import PARTITIONS, Engine, partitions
from benchmarks.functions import events_in_csv
from benchmarks.inputs import Input
from benchmarks.measure import CORES
from benchmarks.workloads.shapes import Workload

SETTINGS: dict[str, Any] = {
    "spark.master": f"local[{CORES}]",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.memory": "4g",  # The default of 1g cannot collect the larger answers.
    "spark.driver.maxResultSize": "0",
    "spark.sql.shuffle.partitions": PARTITIONS,  # The default of 200 is for a cluster.
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "ERROR",
}


def records_of(context: Any, described: Input, file: Path) -> Any:
    lines = context.textFile(str(file), partitions(file))
    if described.saved_as == "csv":
        return lines.mapPartitions(events_in_csv)
    return lines.map(json.loads) if described.fields else lines


class Rdd(Engine):
    def __init__(self, resources: ExitStack) -> None:
        from pyspark import SparkContext
        from pyspark.sql import SparkSession

        os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
        self.session = SparkSession.builder.config(map=SETTINGS).getOrCreate()
        self._gateway: Any = SparkContext._gateway
        resources.callback(self._stop)

    def run(self, workload: Workload, sources: list[Any]) -> Any:
        rdds = []
        for described, file in zip(workload.inputs, sources, strict=True):
            if described.saved_as == "parquet":
                rdds.append(self.session.read.parquet(str(file)).rdd)
                continue
            rdds.append(records_of(self.session.sparkContext, described, file))
        return workload.rdd(rdds).collect()

    def pids(self) -> list[int]:
        return [self._gateway.proc.pid]

    def _stop(self) -> None:
        """Ends the JVM too, which PySpark would keep until this process exits."""
        from pyspark import SparkContext

        self.session.stop()
        self._gateway.shutdown()
        self._gateway.proc.stdin.close()  # The JVM exits at the end of its input.
        self._gateway.proc.wait()
        SparkContext._gateway = SparkContext._jvm = None


class DataFrames(Rdd):
    """No Python runs for a record, and the answer stays in Arrow."""

    def run(self, workload: Workload, sources: list[Any]) -> Any:
        for described, file in zip(workload.inputs, sources, strict=True):
            if described.saved_as == "parquet":
                frame = self.session.read.parquet(str(file))
            elif described.fields:
                schema = ", ".join(f"{name} {kind}" for name, kind in described.fields.items())
                reader = self.session.read.schema(schema).option("header", True)
                frame = reader.load(str(file), described.saved_as or "json")
            else:
                frame = self.session.read.text(str(file))
            frame.createOrReplaceTempView(described.name)
        return self.session.sql(workload.query()).toArrow()
