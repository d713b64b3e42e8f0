"""The asyncio client's Dataset: a lazy pipeline, and the actions that run it as one job."""

import os
from collections.abc import AsyncGenerator, AsyncIterator, Coroutine, Iterator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager
from functools import partial
from itertools import chain
from types import NoneType
from typing import Any, Self, Unpack, cast
from urllib.parse import urlsplit

from ringmr.client.actions import action
from ringmr.client.caching import Cache
from ringmr.client.contents import Contents, find_manifest
from ringmr.client.folders import Folder
from ringmr.client.hints import not_an_input
from ringmr.client.in_place import Caller, with_inputs
from ringmr.client.inputs import BucketHandle, FileOptions, Files, JobHandle, is_files
from ringmr.client.items import Items, is_table
from ringmr.client.job import Job
from ringmr.client.loop_runner import in_caller, off_loop
from ringmr.client.options import JobOptions, RunOptions, check_names, takes
from ringmr.client.rendering import CELL_LENGTH, SHOWN_ROWS, Description, Grid, card
from ringmr.client.submitting import Submitter, flow_of
from ringmr.data.encoding.bulk import in_bulk
from ringmr.data.folders.places import check_savable
from ringmr.data.formats.block_reader import EVERY, read_block
from ringmr.data.formats.options import extension_of
from ringmr.errors import BadInput, JobFailed
from ringmr.model.folders import FolderMode
from ringmr.model.manifest import Manifest, is_name
from ringmr.model.ranges import RANGE_PREFIX
from ringmr.model.submission import Step, Submission
from ringmr.operators.flow import summary
from ringmr.operators.flow.elements import elements_of
from ringmr.operators.flow.pipeline import Pipeline, natural
from ringmr.operators.flow.steps import Flow, Vertex
from ringmr.operators.reducing.reduction import Function, Reduction
from ringmr.urls import shown

_INPUTS = str, os.PathLike, Manifest, Pipeline, JobHandle, BucketHandle, list, tuple, NoneType
_SCHEMA_ROWS = 100  # Python values have no declared types, so a schema comes from so many of them.


def _scan(source: Any, name: str) -> Vertex:
    return Vertex(Step("scan", f"{name:.60}"), elements_of, source=source)


def scan_of_items(items: Items) -> Vertex:
    return _scan(items, f"items:{items.records}")


def scan_of(given: Any, options: Mapping[str, Any]) -> Vertex:
    """`given` is what `Ring.submit` takes as input, and `options` say how to read files."""
    items = list(given) if isinstance(given, list | tuple) else [given]
    if not items:
        raise BadInput("a Dataset needs an input")
    for item in items:
        if is_table(item) or not isinstance(item, _INPUTS):
            raise not_an_input(given)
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
    return _scan(items[0], shown(items[0]) if isinstance(items[0], str) else "scan")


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
    return in_bulk(chain.from_iterable(elements_of(batch, iter(batch.values)) for batch in batches))


class Dataset(Pipeline):
    """Every action takes the options of `Ring.submit`, such as `params`, `setup` and `requires`."""

    def __init__(self, ring: Submitter, vertex: Vertex) -> None:
        super().__init__(vertex)
        self._ring = ring

    @takes(JobOptions)
    async def submit(self, **options: Unpack[JobOptions]) -> Job:
        """Start the job, and return once the ring has stored it."""
        return await self._ring.submit_pipeline(self, **options)

    async def _run(self, options: Mapping[str, Any], is_read_once: bool = False) -> Job:
        async with action():
            job = await self._ring.submit_pipeline(self, **{"will_wait": True, **options})
            try:
                await job.wait()
            except BaseException:
                if is_read_once:
                    self._ring.connection.delivered.add(job.id)
                raise
        return job

    @asynccontextmanager
    async def _read_once(self, options: Mapping[str, Any]) -> AsyncIterator[Job]:
        """The job of an action that returns no Job. Nobody would delete its result later."""
        job = await self._run(options, is_read_once=True)
        try:
            yield job
        finally:
            self._ring.connection.delivered.add(job.id)

    @takes(JobOptions)
    async def save(self, target: str | os.PathLike[str], **options: Unpack[JobOptions]) -> Job:
        """Store the elements and wait: under a dataset's name, in `bucket:NAME`, or in a Path or a URL.

        For a Path or a URL, `format` and `storage_options` are those of the output.
        """
        if isinstance(target, str) and not is_files(target):
            return await self._run({**options, "out": target})
        if options.get("append"):
            raise BadInput(
                '`append` is for a dataset\'s name; to add to a folder, `write` with mode="append"'
            )
        format, storage_options = options.pop("format", None), options.pop("storage_options", None)
        overwrite = options.pop("overwrite", False)
        await off_loop(partial(check_savable, target, format, overwrite, storage_options))
        is_tabular = (format or extension_of(os.fspath(target))[1:]).lower() in ("parquet", "arrow")
        job = await self._read_as("table" if is_tabular else "either")._run(options)
        await job.save(target, format, overwrite=overwrite, storage_options=storage_options)
        return job

    @takes(JobOptions)
    async def write(
        self,
        target: str | os.PathLike[str],
        format: str | None = None,
        *,
        partition_by: str | Sequence[str] | None = None,
        mode: FolderMode = "error",
        compression: str | None = None,
        storage_options: Mapping[str, Any] | None = None,
        **options: Unpack[RunOptions],
    ) -> Job:
        """Have the tasks write the elements as a folder of files, on a disk or on S3, and wait."""
        folder = Folder(target, format, partition_by, mode, compression, storage_options)
        return await self._run({**options, "write": folder})

    @takes(JobOptions)
    async def to_arrow(self, /, **options: Unpack[JobOptions]) -> Any:
        """A pyarrow Table, with a row for each element."""
        async with self._as_table(options) as contents:
            return await contents.to_arrow()

    @takes(JobOptions)
    async def to_pandas(self, /, **options: Unpack[JobOptions]) -> Any:
        """A DataFrame, with a row for each element."""
        async with self._as_table(options) as contents:
            return await contents.to_pandas()

    @asynccontextmanager
    async def _as_table(self, options: Mapping[str, Any]) -> AsyncIterator[Contents | Job]:
        """What is stored already needs no job."""
        source, connection = None if options else self.vertex.source, self._ring.connection
        if isinstance(source, Cache) and not source.is_released:
            yield source.job
        elif isinstance(source, JobHandle):
            yield self._ring.job(source.id)
        elif (
            isinstance(source, str) and is_name(source) and (found := await find_manifest(connection, source))
        ):
            yield Contents(connection, found, f"dataset {source!r}")
        else:
            async with self._read_as("table")._read_once(options) as job:
                yield job

    @takes(JobOptions)
    async def cache(self, **options: Unpack[JobOptions]) -> Self:
        """Start computing the elements now, and give a Dataset that reads them as they were stored."""
        cache = Cache(await self.submit(**options))
        self._ring.caches[cache.reference] = cache
        return self._at(_scan(cache, "cache"))

    async def release(self) -> None:
        """Free what `cache` stored. Jobs that this client has already started on it still finish."""
        if not isinstance(self.vertex.source, Cache):
            raise BadInput("`release` is for the Dataset that `cache()` returned")
        await self.vertex.source.release()

    @takes(JobOptions)
    async def blocks(self, **options: Unpack[JobOptions]) -> AsyncGenerator[bytes, None]:
        """Run the job, and stream the blocks of its result."""
        async with self._read_as("elements")._read_once(options) as job, aclosing(job.blocks()) as blocks:
            async for block in blocks:
                yield block

    @takes(JobOptions)
    async def collect(self, /, **options: Unpack[JobOptions]) -> list[Any]:
        """Run the job, and return all the elements as a list."""
        elements: list[Any] = []
        async with aclosing(self.blocks(**options)) as blocks:
            async for block in blocks:
                elements += elements_in(block)
        return elements

    @takes(JobOptions)
    async def take(self, /, count: int, **options: Unpack[JobOptions]) -> list[Any]:
        """The first `count` elements, as a list. Little more than those is read."""
        elements: list[Any] = []
        async with aclosing(self._first(count).blocks(**options)) as blocks:
            while len(elements) < count and (block := await anext(blocks, None)):
                elements += elements_in(block)
        return elements[:count]

    @takes(JobOptions)
    async def first(self, /, **options: Unpack[JobOptions]) -> Any:
        """The first element."""
        return _only(await self.take(1, **options), "first")

    @takes(JobOptions)
    async def count(self, /, **options: Unpack[JobOptions]) -> int:
        """The number of elements."""
        return sum(await self._counted().collect(**options))

    @takes(JobOptions)
    async def count_by_key(self, /, **options: Unpack[JobOptions]) -> dict[Any, int]:
        """The number of pairs that have each key."""
        return dict(await self._reduced("count_by_key", Reduction("count")).collect(**options))

    @takes(JobOptions)
    async def show(
        self, /, count: int = SHOWN_ROWS, *, width: int | None = CELL_LENGTH, **options: Unpack[JobOptions]
    ) -> None:
        """Print the first elements as a table, with up to `width` characters in a cell."""
        elements = await self.take(natural("show", count), **options)
        await in_caller(partial(print, Grid.of(elements).text(width)))

    @property
    def schema(self) -> Coroutine[Any, Any, Any]:
        """To be awaited: the columns and their types, as a pyarrow Schema. It reads the first elements."""
        return self._schema()

    async def _schema(self) -> Any:
        return (await self.limit(_SCHEMA_ROWS).to_arrow()).schema

    @takes(JobOptions)
    async def describe(self, /, **options: Unpack[JobOptions]) -> Description:
        """For each column, its count, nulls, mean, std, min and max. It prints as a table."""
        measured = self._whole("describe", summary.measures)._reduced("", Reduction(summary.TABLES))
        return Description(summary.figures_of(await measured.collect(**options)))

    def _repr_html_(self) -> str:
        return card("ringmr Dataset", {"steps": self._steps_text()})

    @takes(JobOptions)
    async def top(
        self, /, count: int, key: Function | None = None, **options: Unpack[JobOptions]
    ) -> list[Any]:
        """The `count` largest elements, the largest first."""
        return await self._largest(count, key).collect(**options)

    @takes(JobOptions)
    async def reduce(self, /, reducer: Function | str, **options: Unpack[JobOptions]) -> Any:
        """All elements as one value, by an aggregator or by an associative function of two."""
        found = await self._as_one(reducer).collect(**options)
        if not found and reducer in ("sum", sum, "count", "unique"):
            return 0
        job = self._ring.last_job
        if not found and options.get("max_errors") and job and (bad := await job.bad_records()):
            reason = f"`reduce` has no result, since `max_errors` set its elements aside: {bad[-1].message}"
            raise JobFailed(reason, bad[-1].traceback)
        return _only(found, "reduce")

    @takes(JobOptions)
    async def explain(self, /, **options: Unpack[JobOptions]) -> str:
        """The stages that the job would have on this ring, with its inputs as they are now.

        With `reuse`, which is the default once this client has used it, it says what `collect` would reuse.
        """
        ring, sources = self._ring, list(self.vertex.sources())
        check_names(options, JobOptions)

        async def post(submission: Submission) -> str:
            return await ring.connection.call("POST", "/jobs/explain", str, send=submission)

        if options.get("reuse", ring.has_reused) or options.get("resume"):
            functions = flow_of(self._read_as("elements"))[0], None, None, None, None
            given = {"will_wait": True, "reuse": ring.has_reused, **options}
            stages = await ring.send(sources, functions, None, None, given, post)
        else:
            shape, caller = flow_of(self)[0].shape, Caller(waits=True, only_explains=True)
            stages = await with_inputs(
                ring.connection,
                await ring.inputs(sources),
                caller,
                lambda named: post(Submission(named, shape=shape)),
            )
        from ringmr.operators.compiled.explanation import explanation  # It imports numpy.

        return "\n".join([stages, *explanation(Flow.ending_in(self.vertex, any_elements=True))])


def _only(found: list[Any], action: str) -> Any:
    if not found:
        raise BadInput(f"`{action}` needs an element, and the Dataset has none")
    return found[0]
