"""The sync client's Dataset."""

from collections.abc import Iterator
from itertools import chain
from typing import Any, Self, Unpack

from ringmr.client import dataset
from ringmr.client.loop_runner import LoopRunner, blocking
from ringmr.client.options import JobOptions, takes
from ringmr.client.ring import Ring as AsyncRing
from ringmr.client.sync.job import as_job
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
    count_by_key = blocking(dataset.Dataset.count_by_key)
    show = blocking(dataset.Dataset.show)
    describe = blocking(dataset.Dataset.describe)
    release = blocking(dataset.Dataset.release)
    top = blocking(dataset.Dataset.top)
    reduce = blocking(dataset.Dataset.reduce)
    to_arrow = blocking(dataset.Dataset.to_arrow)
    to_pandas = blocking(dataset.Dataset.to_pandas)
    explain = blocking(dataset.Dataset.explain)
    submit = as_job(blocking(dataset.Dataset.submit))
    save = as_job(blocking(dataset.Dataset.save))
    write = as_job(blocking(dataset.Dataset.write))

    @property
    def schema(self) -> Any:
        """The columns and their types, as a pyarrow Schema. It reads the first elements."""
        return self._runner.run(self._inner.schema)

    def _repr_html_(self) -> str:
        return self._inner._repr_html_()

    def __iter__(self) -> Iterator[Any]:
        """Run the job, and stream its elements."""
        return chain.from_iterable(map(dataset.elements_in, self._runner.iterate(self._inner.blocks())))

    @takes(JobOptions)
    def cache(self, **options: Unpack[JobOptions]) -> Self:
        """Start computing the elements now, and give a Dataset that reads them as they were stored."""
        return self._at(self._runner.run(self._inner.cache(**options)).vertex)
