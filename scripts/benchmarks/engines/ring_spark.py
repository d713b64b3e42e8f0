"""PySpark's own workloads, unchanged, through `ringmr.spark`."""

import os
from contextlib import ExitStack
from typing import Any

from benchmarks.engines.base import Engine
from benchmarks.engines.spark import SETTINGS, records_of
from benchmarks.rings import local_ring, node_pids
from benchmarks.workloads.shapes import NoFigure, Workload


class Rdd(Engine):
    def __init__(self, resources: ExitStack, **ring_options: Any) -> None:
        from ringmr.spark import SparkConf, SparkContext

        self._ring = resources.enter_context(local_ring(**ring_options))
        context = SparkContext(conf=SparkConf().setAll(SETTINGS.items()), ring=self._ring)
        self._context = resources.enter_context(context)

    def run(self, workload: Workload, sources: list[Any]) -> Any:
        rdds = []
        for described, file in zip(workload.inputs, sources, strict=True):
            if described.saved_as == "parquet":
                raise NoFigure("needs DataFrames")
            os.utime(file, (0, 0))  # A file that was just written may still grow, so it would be uploaded.
            rdds.append(records_of(self._context, described, file))
        return workload.rdd(rdds).collect()

    def pids(self) -> list[int]:
        return node_pids(self._ring)
