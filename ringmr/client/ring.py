"""The asyncio client's ring."""

import asyncio
import os
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from itertools import groupby
from pathlib import Path
from typing import Any, Self, Unpack, cast

from msgspec.structs import replace

from ringmr import registry, settings
from ringmr.client import sql as queries
from ringmr.client.bucket import Bucket
from ringmr.client.connection import Connection, path_of
from ringmr.client.contents import Contents
from ringmr.client.dataset import Dataset, range_of, scan_of
from ringmr.client.inputs import BucketHandle, JobHandle, JobInput, is_files, staged
from ringmr.client.job import Job
from ringmr.client.putting import put_cut, put_files
from ringmr.client.submitting import describe_code
from ringmr.client.transfer import OnBytes, pairs_in
from ringmr.data.formats import sources
from ringmr.data.formats.cutting import PairCut
from ringmr.data.formats.options import ReadOptions, checked
from ringmr.errors import BadInput, NotFound, Unavailable
from ringmr.model.buckets import BucketInfo, OutMode
from ringmr.model.health import Losses, RingStatus
from ringmr.model.manifest import DatasetInfo, Manifest, Stored, check_name, write_mode
from ringmr.model.reports import JobSummary
from ringmr.model.submission import Input
from ringmr.operators.flow.pipeline import Pipeline
from ringmr.operators.reducing.reduction import Function

PATIENCE_SECONDS = 10.0  # How long a request keeps trying once every node has failed it.


class Ring:
    """Await it or enter it to connect."""

    def __init__(self, urls: list[str], token: str, patience: float) -> None:
        self._settings = urls, token, patience

    async def open(self) -> Self:
        if not hasattr(self, "connection"):
            self.connection = Connection(*self._settings)
            try:
                await self.connection.open()
            except BaseException:
                await self.close()
                raise
        return self

    async def close(self) -> None:
        await self.connection.close()

    def __await__(self) -> Generator[Any, None, Self]:
        return self.open().__await__()

    async def __aenter__(self) -> Self:
        return await self.open()

    async def __aexit__(self, *error: object) -> None:
        await self.close()

    async def status(self) -> RingStatus:
        return await self.connection.call("GET", "/ring", RingStatus)

    async def leave(self, node: str) -> None:
        """Have a node hand its data over and exit, and wait for that. Name it by id, address or port."""
        leaving = await self.connection.call("POST", path_of("ring", "nodes", node, "leave"), dict[str, str])
        while states := [each.state for each in (await self.status()).nodes if each.id == leaving["id"]]:
            if states[0] in ("dead", "stopped"):
                raise Unavailable(f"node {node} went down before it had handed its data over")
            await asyncio.sleep(0.2)

    async def losses(self, node: str) -> Losses:
        """What `forget` would give up."""
        return await self.connection.call("GET", path_of("ring", "nodes", node, "losses"), Losses)

    async def forget(self, node: str) -> None:
        """Give up on a dead node for good."""
        await self.connection.request("DELETE", path_of("ring", "nodes", node))

    async def datasets(self) -> list[DatasetInfo]:
        return await self.connection.call("GET", "/datasets", list[DatasetInfo])

    async def manifest(self, name: str) -> Manifest:
        return await self.connection.call("GET", path_of("datasets", check_name(name), "manifest"), Manifest)

    async def find(self, name: str) -> Manifest | None:
        """The dataset's manifest, if there is such a dataset."""
        try:
            return await self.manifest(name)
        except NotFound:
            return None

    async def put(
        self,
        name: str,
        paths: sources.Paths,
        *,
        append: bool = False,
        overwrite: bool = False,
        on_bytes: OnBytes | None = None,
        **reading: Unpack[ReadOptions],
    ) -> Stored:
        """Store files, folders, globs or URLs. Appending skips the files that the dataset has already."""
        return await put_files(self, name, paths, write_mode(append, overwrite), reading, on_bytes)

    async def put_records(
        self, name: str, pairs: Iterable[tuple[Any, Any]], *, append: bool = False, overwrite: bool = False
    ) -> DatasetInfo:
        """Store (key, value) pairs as a dataset."""
        return await put_cut(self, name, PairCut(pairs), write_mode(append, overwrite))

    async def blocks(self, name: str) -> AsyncGenerator[bytes, None]:
        async with aclosing((await self._contents(name)).blocks()) as blocks:
            async for block in blocks:
                yield block

    def records(self, name: str) -> AsyncGenerator[tuple[Any, Any], None]:
        """A dataset's (key, value) pairs, as a mapper would be given them."""
        return pairs_in(self.blocks(name))

    async def _contents(self, name: str) -> Contents:
        return Contents(self.connection, await self.manifest(name), f"dataset {name!r}")

    async def get(
        self, name: str, path: str | os.PathLike[str], format: str | None = None, *, overwrite: bool = False
    ) -> None:
        """Write a dataset's one file to `path`, or its several files into that folder. It may be a URL.

        With `format`, or an extension that names another than the dataset's, write one converted file.
        """
        await (await self._contents(name)).save(name, path, format, overwrite)

    async def take(self, name: str, count: int) -> list[tuple[Any, Any]]:
        """A dataset's first pairs."""
        return await (await self._contents(name)).take(count)

    async def to_arrow(self, name: str) -> Any:
        """A dataset as a pyarrow Table."""
        return await (await self._contents(name)).to_arrow()

    async def to_pandas(self, name: str) -> Any:
        """A dataset as a DataFrame."""
        return await (await self._contents(name)).to_pandas()

    async def remove(self, name: str) -> None:
        path = path_of("datasets", check_name(name))
        await self.connection.request("DELETE", path, once=True)

    def bucket(self, name: str) -> Bucket:
        """It comes to exist with its first key."""
        return Bucket(self.connection, name)

    async def buckets(self) -> list[BucketInfo]:
        return await self.connection.call("GET", "/buckets", list[BucketInfo])

    def dataset(self, input: JobInput | Sequence[JobInput], **reading: Any) -> Dataset:
        """A lazy pipeline over anything that `submit` reads. Local files are uploaded by each action."""
        return Dataset(self, scan_of(input, reading))

    def range(self, *start_stop_step: int) -> Dataset:
        """The numbers that Python's `range` gives, with no file behind them."""
        return Dataset(self, range_of(*start_stop_step))

    async def submit(
        self,
        input: JobInput | Sequence[JobInput],
        mapper: Function | None = None,
        reducer: Function | str | Mapping[str, str] | None = None,
        *,
        combiner: Function | str | None = None,
        finalize: Function | None = None,
        sort_values: Function | None = None,
        setup: Function | None = None,
        file: str | os.PathLike[str] | None = None,
        builtin: str | None = None,
        params: Mapping[str, Any] | None = None,
        sort: bool = False,
        out: str | None = None,
        overwrite: bool = False,
        out_mode: OutMode | None = None,
        include: Sequence[str | os.PathLike[str]] = (),
        files: Sequence[str | os.PathLike[str]] = (),
        requires: Sequence[str] = (),
        task_timeout: float | None = None,
        speculate: bool = False,
        max_bad_records: int = 0,
        name: str | None = None,
        on_bytes: OnBytes | None = None,
        **reading: Unpack[ReadOptions],
    ) -> Job:
        """Start a job, and return once the ring has stored it.

        A str names a dataset, a Path or a URL names files, and a Job stands for its output.
        """
        functions = (mapper, combiner, reducer, finalize, sort_values, setup)
        submission = describe_code(functions, file, builtin, params or {}, include, files, requires)
        if out is not None:
            check_name(out.removeprefix("bucket:"))
        async with self.inputs(input, on_bytes, **reading) as inputs:
            given = [option for option, value in reading.items() if value is not None]
            if given and not any(isinstance(each, Manifest) for each in inputs):
                raise BadInput(f"`{given[0]}` is for reading files; a dataset keeps what it was put with")
            submission = replace(
                submission,
                input=inputs,
                name=(name or submission.name)[:200],
                sort=sort,
                out=out,
                out_mode=out_mode,
                overwrite=overwrite,
                task_timeout=task_timeout,
                speculate=speculate,
                max_bad_records=max_bad_records,
            )
            reply = await self.connection.call("POST", "/jobs", dict[str, str], send=submission, once=True)
        return self.job(reply["id"])

    @asynccontextmanager
    async def inputs(
        self,
        input: JobInput | Sequence[JobInput],
        on_bytes: OnBytes | None = None,
        **reading: Unpack[ReadOptions],
    ) -> AsyncIterator[list[Input]]:
        """A job's inputs as a submission names them, with files and URLs `staged`."""
        items = input if isinstance(input, Sequence) and not isinstance(input, str) else [input]
        checked(reading, [])
        async with AsyncExitStack() as uploads:
            inputs: list[Input] = []
            for are_files, run in groupby(items, is_files):
                if are_files:
                    staging = staged(self.connection, cast(list[Path], list(run)), reading, on_bytes)
                    inputs.append(await uploads.enter_async_context(staging))
                else:
                    inputs += [await self.reference(item) for item in run]
            yield inputs

    async def reference(self, item: object) -> Input:
        """How a submission names an input that is on the ring. A Dataset's job is started for that."""
        if isinstance(item, str | Manifest):
            return item
        if isinstance(item, Pipeline):
            return await self.reference(await Dataset(self, item.vertex).as_input())
        if isinstance(item, BucketHandle):
            return item.select()
        if not isinstance(item, JobHandle):
            raise BadInput(
                f"an input is a dataset's name, a Path or a Job, not {item!r:.80}; see `put_records`"
            )
        return f"job:{item.id}"

    sql = queries.sql

    def job(self, id: str) -> Job:
        return Job(self.connection, id)

    async def jobs(self) -> list[JobSummary]:
        """The newest first."""
        return await self.connection.call("GET", "/jobs", list[JobSummary])


def connect(
    address: str | Sequence[str] | None = None,
    token: str | None = None,
    *,
    patience: float = PATIENCE_SECONDS,
) -> Ring:
    """Connect through any node. The defaults are RINGMR_URL or the nodes on this machine, and their token."""
    listed = address.split(",") if isinstance(address, str) else address
    urls = [settings.node_url(each) for each in listed] if listed else registry.configured_urls()
    if not urls:
        raise Unavailable("no ring is running; start one with `ringmr up`, or set RINGMR_URL")
    return Ring(urls, token or settings.token(), patience)
