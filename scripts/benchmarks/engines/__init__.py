"""The engines that run the workloads. Each imports its library only when it starts."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from benchmarks.engines import dask_bag, duck, loop, ring, ring_spark, spark
from benchmarks.engines.base import Engine

ENGINES: dict[str, type[Engine]] = {
    "ringmr": ring.FromFiles,
    "ringmr-stored": ring.FromStored,
    "ringmr-spark": ring_spark.Rdd,
    "pyspark": spark.Rdd,
    "dask": dask_bag.Bag,
    "spark-df": spark.DataFrames,
    "duckdb": duck.DuckDb,
    "loop": loop.Loop,
}


@contextmanager
def started(name: str, **options: Any) -> Iterator[Engine]:
    with ExitStack() as resources:
        yield ENGINES[name](resources, **options)
