"""Dask's bag, on a distributed cluster with one process for each core."""

import json
import logging
import pickle
from contextlib import ExitStack
from importlib import import_module
from itertools import chain
from typing import Any

from benchmarks.engines.base import Engine, partitions
from benchmarks.functions import events_in_csv
from benchmarks.measure import CORES
from benchmarks.workloads.shapes import NoFigure, Workload

RUN_SECONDS_MAX = 60  # A longer run is given up, and the workers are restarted.


def local_client(resources: ExitStack, workers: int = CORES) -> Any:
    distributed = import_module("distributed")
    cluster = distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        # None would not do: the scheduler always serves its status routes, by default on every interface.
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.ERROR,
    )
    return resources.enter_context(distributed.Client(resources.enter_context(cluster)))


class Bag(Engine):
    def __init__(self, resources: ExitStack) -> None:
        self._bag = import_module("dask.bag")
        self._client = local_client(resources)

    def run(self, workload: Workload, sources: list[Any]) -> Any:
        bags = []
        for described, file in zip(workload.inputs, sources, strict=True):
            if described.saved_as == "parquet":
                frame = import_module("dask.dataframe").read_parquet(file, split_row_groups=True)
                bags.append(frame.to_bag(format="dict"))
                continue
            size = None if described.saved_as == "gz" else file.stat().st_size // partitions(file) + 1
            lines = self._bag.read_text(str(file), blocksize=size)
            if described.saved_as == "csv":
                bags.append(lines.map_partitions(events_in_csv))
            else:
                bags.append(lines.map(json.loads if described.fields else str.rstrip))
        # Dask serialises a list of tuples item by item, at about 30 µs each. That would be most of its time.
        pickled = workload.bag(bags).map_partitions(lambda rows: [pickle.dumps(list(rows))])
        try:
            parts = self._client.compute(pickled).result(timeout=RUN_SECONDS_MAX)
        except TimeoutError:
            self._client.restart()
            raise NoFigure(f"over {RUN_SECONDS_MAX} s") from None
        return list(chain.from_iterable(map(pickle.loads, parts)))
