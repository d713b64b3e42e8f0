"""Engines that add a score to each row of a folder of Parquet files, and write another."""

import multiprocessing
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest.mock import patch

import cloudpickle
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import batch_jobs
from benchmarks.batch_jobs import FEATURES, Job
from benchmarks.measure import CORES
from benchmarks.rings import local_ring

Run = Callable[[Job, Path, Path], object]
_LOOP_ROWS = 1 << 16


def _ringmr(resources: ExitStack) -> Run:
    ring = resources.enter_context(local_ring())

    def run(job: Job, source: Path, target: Path) -> None:
        format, score = job

        def scored(batch: Any) -> Any:
            batch["score"] = score(batch)
            return batch

        ring.dataset(source, in_place=True).map_batches(scored, format).write(target, "parquet")

    return run


def _daft(resources: ExitStack) -> Run:
    os.environ.update(DO_NOT_TRACK="1", DAFT_PROGRESS_BAR="0")
    import daft

    def run(job: Job, source: Path, target: Path) -> None:
        def score(*columns: Any) -> Any:
            batch = pa.record_batch([each.to_arrow() for each in columns], FEATURES)
            return job.score(_converted(batch, job.format))

        scoring = daft.func.batch(return_dtype=daft.DataType.float64())(score)
        frame = daft.read_parquet(f"{source}/*.parquet")
        frame.with_column("score", scoring(*map(daft.col, FEATURES))).write_parquet(str(target))

    return run


def _spark(resources: ExitStack) -> Run:
    from benchmarks.engines.spark import Rdd

    session = Rdd(resources).session
    from pyspark import cloudpickle as pickler

    pickler.register_pickle_by_value(batch_jobs)

    def run(job: Job, source: Path, target: Path) -> None:
        score, frame = job.score, session.read.parquet(str(source))
        schema = f"{frame.schema.toDDL()}, score double"

        def in_arrow(batches: Iterator[Any]) -> Iterator[Any]:
            for batch in batches:
                columns = {name: batch[name].to_numpy() for name in batch.schema.names}
                yield batch.append_column("score", pa.array(score(columns)))

        if job.format == "pandas":
            scored = frame.mapInPandas(lambda frames: (f.assign(score=score(f)) for f in frames), schema)
        else:
            scored = frame.mapInArrow(in_arrow, schema)
        scored.write.parquet(str(target))

    return run


def _converted(batch: pa.RecordBatch, format: str) -> Any:
    if format == "pandas":
        return batch.to_pandas()
    return {name: batch[name].to_numpy() for name in batch.schema.names}


def _score_file(pickled: bytes, source: Path, target: Path) -> None:
    job, file = cloudpickle.loads(pickled), pq.ParquetFile(source)
    with pq.ParquetWriter(target, file.schema_arrow.append(pa.field("score", pa.float64()))) as writer:
        scored = [
            batch.append_column("score", pa.array(job.score(_converted(batch, job.format))))
            for batch in file.iter_batches(_LOOP_ROWS, use_threads=False)
        ]
        writer.write_table(pa.Table.from_batches(scored))


def _loop(resources: ExitStack) -> Run:
    with patch.dict(os.environ, OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1"):
        pool = resources.enter_context(multiprocessing.get_context("spawn").Pool(CORES))

    def run(job: Job, source: Path, target: Path) -> None:
        target.mkdir()
        pickled = cloudpickle.dumps(job)
        pool.starmap(_score_file, [(pickled, each, target / each.name) for each in source.iterdir()], 1)

    return run


ENGINES = {"ringmr": _ringmr, "loop": _loop, "daft": _daft, "spark": _spark}
