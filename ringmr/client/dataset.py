"""The asyncio client's Dataset: a lazy pipeline, and the actions that run it as one job."""

import os
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager
from functools import partial
from itertools import chain
from typing import Any, Self, cast
from urllib.parse import urlsplit

from ringmr.client.contents import Contents, find_manifest
from ringmr.client.folders import Folder
from ringmr.client.in_place import Caller, with_inputs
from ringmr.client.inputs import FileOptions, Files, JobHandle, is_files
from ringmr.client.job import Job
from ringmr.client.loop_runner import off_loop
from ringmr.client.submitting import Submitter
from ringmr.data.folders.places import check_savable
from ringmr.data.formats.block_reader import EVERY, read_block
from ringmr.data.formats.options import extension_of
from ringmr.errors import BadInput
from ringmr.model.folders import FolderMode
from ringmr.model.manifest import is_name
from ringmr.model.ranges import RANGE_PREFIX
from ringmr.model.submission import Input, Step, Submission
from ringmr.operators.flow.elements import elements_of
from ringmr.operators.flow.pipeline import Pipeline
from ringmr.operators.flow.steps import Flow, Vertex
from ringmr.operators.reducing.reduction import Function


def _scan(source: Any, name: str) -> Vertex:
    return Vertex(Step("scan", f"{name:.60}"), elements_of, source=source)


def scan_of(given: Any, options: dict[str, Any]) -> Vertex:
    """`given` is what `Ring.submit` takes as input, and `options` say how to read files."""
    items = list(given) if isinstance(given, list | tuple) else [given]
    if not items:
        raise BadInput("a Dataset needs an input")
    if all(map(is_files, items)):
        return _scan(Files(items, cast(FileOptions, options)), _name_of(items[0]))
    if len(items) > 1:
        parents = (scan_of(item, options if is_files(item) else {}) for item in items)
        return Vertex(Step("union", "union"), None, tuple(parents))
    if options:
        raise BadInput(f"`{next(iter(options))}` says how to read files, and {items[0]!r:.80} is no Path")
    if items[0] is None:
        raise BadInput("an input is a dataset's name, a Path or a Job, not None")
    if isinstance(items[0], Pipeline):
        return items[0].vertex
    return _scan(items[0], items[0] if isinstance(items[0], str) else "scan")


def _name_of(path: str | os.PathLike[str]) -> str:
    """Without a URL's query and user, which may hold secrets."""
    is_url = isinstance(path, str) and "://" in path
    return os.path.basename(urlsplit(str(path)).path if is_url else path) or "files"


def range_of(*arguments: int) -> Vertex:
    numbers = range(*arguments)
    name = f"{RANGE_PREFIX}{len(numbers)}"
    scan = Pipeline(_scan(name, name))
    return (scan if numbers == range(len(numbers)) else scan.map(numbers.__getitem__)).vertex


def elements_in(block: bytes) -> Iterator[Any]:
    batches = read_block(block, 0, 0, EVERY)
    return chain.from_iterable(elements_of(batch, iter(batch.values)) for batch in batches)


class Dataset(Pipeline):
    """Every action takes the options of `Ring.submit`, such as `params`, `setup` and `requires`."""

    def __init__(self, ring: Submitter, vertex: Vertex) -> None:
        super().__init__(vertex)
        self._ring = ring

    async def submit(self, **options: Any) -> Job:
        """Start the job, and return once the ring has stored it."""
        return await self._ring.submit_pipeline(self, **options)

    async def _submit_to_wait(self, **options: Any) -> Job:
        return await self.submit(**{"will_wait": True, **options})

    @asynccontextmanager
    async def _read_once(self, options: dict[str, Any]) -> AsyncIterator[Job]:
        """The job of an action that returns no Job. Nobody would delete its result later."""
        job = await self._submit_to_wait(**options)
        try:
            yield job
        finally:
            self._ring.connection.delivered.add(job.id)

    async def save(self, target: str | os.PathLike[str], *, overwrite: bool = False, **options: Any) -> Job:
        """Store the elements and wait: under a dataset's name, in `bucket:NAME`, or in a Path or a URL."""
        if isinstance(target, str) and not is_files(target):
            job = await self._submit_to_wait(out=target, overwrite=overwrite, **options)
            await job.wait()
        else:
            if options.get("append"):
                raise BadInput(
                    '`append` is for a dataset\'s name; to add to a folder, `write` with mode="append"'
                )
            format, storage_options = options.pop("format", None), options.pop("storage_options", None)
            await off_loop(partial(check_savable, target, format, overwrite, storage_options))
            is_table = (format or extension_of(os.fspath(target))[1:]).lower() in ("parquet", "arrow")
            job = await self._read_as("table" if is_table else "either")._submit_to_wait(**options)
            await job.save(target, format, overwrite=overwrite, storage_options=storage_options)
        return job

    async def write(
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
        job = await self._submit_to_wait(
            write=Folder(target, format, partition_by, mode, compression, storage_options), **options
        )
        await job.wait()
        return job

    async def to_arrow(self, /, **options: Any) -> Any:
        """A pyarrow Table, with a row for each element."""
        async with self._as_table(options) as contents:
            return await contents.to_arrow()

    async def to_pandas(self, /, **options: Any) -> Any:
        """A DataFrame, with a row for each element."""
        async with self._as_table(options) as contents:
            return await contents.to_pandas()

    @asynccontextmanager
    async def _as_table(self, options: dict[str, Any]) -> AsyncIterator[Contents | Job]:
        """What is stored already needs no job."""
        source, connection = None if options else self.vertex.source, self._ring.connection
        if isinstance(source, JobHandle):
            yield self._ring.job(source.id)
        elif (
            isinstance(source, str) and is_name(source) and (found := await find_manifest(connection, source))
        ):
            yield Contents(connection, found, f"dataset {source!r}")
        else:
            async with self._read_as("table")._read_once(options) as job:
                yield job

    async def cache(self, **options: Any) -> Self:
        """Start computing the elements now, and give a Dataset that reads them as they were stored."""
        return self._at(_scan(await self.submit(**options), "cache"))

    async def blocks(self, **options: Any) -> AsyncGenerator[bytes, None]:
        async with self._read_as("elements")._read_once(options) as job, aclosing(job.blocks()) as blocks:
            async for block in blocks:
                yield block

    async def collect(self, /, **options: Any) -> list[Any]:
        """All the elements."""
        elements: list[Any] = []
        async with aclosing(self.blocks(**options)) as blocks:
            async for block in blocks:
                elements += elements_in(block)
        return elements

    async def take(self, /, count: int, **options: Any) -> list[Any]:
        """The first elements."""
        elements: list[Any] = []
        async with aclosing(self._first(count).blocks(**options)) as blocks:
            while len(elements) < count and (block := await anext(blocks, None)):
                elements += elements_in(block)
        return elements[:count]

    async def first(self, /, **options: Any) -> Any:
        return _only(await self.take(1, **options), "first")

    async def count(self, /, **options: Any) -> int:
        return sum(await self._counted().collect(**options))

    async def top(self, /, count: int, key: Function | None = None, **options: Any) -> list[Any]:
        """The largest elements, the largest first."""
        return await self._largest(count, key).collect(**options)

    async def reduce(self, /, reducer: Function | str, **options: Any) -> Any:
        """All elements as one value, by an aggregator or by an associative function of two."""
        found = await self._as_one(reducer).collect(**options)
        return 0 if not found and reducer in ("sum", sum, "count", "unique") else _only(found, "reduce")

    async def explain(self) -> str:
        """The stages that the job would have on this ring, with its inputs as they are now."""
        ring, shape = self._ring, Flow.ending_in(self.vertex, any_elements=True).shape

        async def send(named: list[Input]) -> str:
            return await ring.connection.call(
                "POST", "/jobs/explain", str, send=Submission(named, shape=shape)
            )

        inputs = await ring.inputs(list(self.vertex.sources()))
        return await with_inputs(ring.connection, inputs, Caller(waits=True, only_explains=True), send)


def _only(found: list[Any], action: str) -> Any:
    if not found:
        raise BadInput(f"`{action}` needs an element, and the Dataset has none")
    return found[0]
