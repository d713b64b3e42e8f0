"""The sync client's Dataset."""

import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, Self

from ringmr.client import dataset
from ringmr.client.folders import Folder
from ringmr.client.loop_runner import LoopRunner, blocking
from ringmr.client.ring import Ring as AsyncRing
from ringmr.client.sync.job import Job
from ringmr.model.folders import FolderMode
from ringmr.operators.flow.pipeline import Pipeline
from ringmr.operators.flow.steps import Vertex


class Dataset(Pipeline):
    """Elements on the ring, and steps to apply to them. Nothing runs until an action asks for a result.

    Every action takes the options of `Ring.submit`, such as `params`, `setup` and `requires`.
    """

    def __init__(self, runner: LoopRunner, ring: AsyncRing, vertex: Vertex) -> None:
        super().__init__(vertex)
        self._runner = runner
        self._ring = ring

    @property
    def _inner(self) -> dataset.Dataset:
        return dataset.Dataset(self._ring, self.vertex)

    collect = blocking(dataset.Dataset.collect)
    take = blocking(dataset.Dataset.take)
    first = blocking(dataset.Dataset.first)
    count = blocking(dataset.Dataset.count)
    top = blocking(dataset.Dataset.top)
    reduce = blocking(dataset.Dataset.reduce)
    to_arrow = blocking(dataset.Dataset.to_arrow)
    to_pandas = blocking(dataset.Dataset.to_pandas)
    explain = blocking(dataset.Dataset.explain)

    def __iter__(self) -> Iterator[Any]:
        """Run the job, and stream its elements."""
        return chain.from_iterable(map(dataset.elements_in, self._runner.iterate(self._inner.blocks())))

    def submit(self, **options: Any) -> Job:
        """Start the job, and return once the ring has stored it."""
        return Job(self._runner, self._runner.run(self._inner.submit(**options)))

    def save(self, target: str | os.PathLike[str], *, overwrite: bool = False, **options: Any) -> Job:
        """Store the elements and wait: under a dataset's name, in `bucket:NAME`, or in a Path or a URL."""
        return Job(self._runner, self._runner.run(self._inner.save(target, overwrite=overwrite, **options)))

    def write(
        self,
        target: str | os.PathLike[str],
        format: str | None = None,
        *,
        partition_by: str | Sequence[str] | None = None,
        mode: FolderMode = "error",
        compression: str | None = None,
        storage_options: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> Job:
        """Have the tasks write the elements as a folder of files, on a disk or on S3, and wait."""
        folder = Folder(target, format, partition_by, mode, compression, storage_options)
        job = self.submit(write=folder, **{"will_wait": True, **options})
        job.wait()
        return job

    def cache(self, **options: Any) -> Self:
        """Start computing the elements now, and give a Dataset that reads them as they were stored."""
        return self._at(self._runner.run(self._inner.cache(**options)).vertex)
