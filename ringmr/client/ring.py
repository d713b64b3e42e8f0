"""The asyncio client's ring."""

import asyncio
import os
from collections.abc import AsyncGenerator, Generator, Iterable, Sequence
from contextlib import aclosing, suppress
from functools import partial
from typing import Any, Self, TypeVar, Unpack
from weakref import WeakValueDictionary

from ringmr import registry, settings
from ringmr.client import backups
from ringmr.client import sql as queries
from ringmr.client.attachments import Attachments
from ringmr.client.bucket import Bucket
from ringmr.client.connection import Connection, path_of
from ringmr.client.contents import Contents, dataset_path, find_manifest, look_up, manifest_of
from ringmr.client.dataset import Dataset, range_of, scan_of, scan_of_items
from ringmr.client.hints import check_paths
from ringmr.client.inputs import FileOptions, JobInput
from ringmr.client.items import Items
from ringmr.client.options import check_names, takes
from ringmr.client.putting import put_cut, put_files
from ringmr.client.rendering import card
from ringmr.client.resuming import resume
from ringmr.client.submitting import Submitter
from ringmr.client.transfer import OnBytes, pairs_in
from ringmr.data.filesystems.access import StorageOptions
from ringmr.data.filesystems.finding import Paths
from ringmr.data.formats.cutting import PairCut
from ringmr.data.formats.options import ReadOptions
from ringmr.errors import NotFound, Unavailable
from ringmr.model.buckets import BucketInfo
from ringmr.model.dataset_files import PREFIX, SELECTOR, DatasetFile
from ringmr.model.health import Losses, RingStatus
from ringmr.model.manifest import DatasetInfo, Manifest, PutResult, check_name, is_name, write_mode
from ringmr.model.reports import JobSummary
from ringmr.shipping.broadcast import Broadcast
from ringmr.shipping.packing import with_copy
from ringmr.urls import shown

T = TypeVar("T")

PATIENCE_SECONDS = 10.0  # How long a request keeps trying once every node has failed it.


class Ring(Submitter):
    """Await it or enter it to connect."""

    def __init__(self, urls: list[str], token: str, patience: float) -> None:
        self._settings = urls, token, patience
        self.caches = WeakValueDictionary()

    def __repr__(self) -> str:
        urls = self._urls()
        return f"<ringmr Ring at {urls[0]}{f' and {len(urls) - 1:,} more' if urls[1:] else ''}>"

    def _repr_html_(self) -> str:
        urls = self._urls()
        return card("ringmr Ring", {"nodes": len(urls), "connected to": urls[0]})

    def _urls(self) -> list[str]:
        return list(map(shown, self.connection.urls if hasattr(self, "connection") else self._settings[0]))

    @property
    def progress(self) -> bool:
        """Whether a long wait shows a bar, in a terminal or in Jupyter."""
        return self.connection.shows_progress

    @progress.setter
    def progress(self, is_shown: bool) -> None:
        self.connection.shows_progress = is_shown

    async def open(self) -> Self:
        if not hasattr(self, "connection"):
            self.connection = Connection(*self._settings)
            self.attachments = Attachments(self.connection)
            self.connection.resume = partial(resume, self)
            try:
                await self.connection.open()
            except BaseException:
                await self.close()
                raise
        return self

    async def close(self) -> None:
        await self.attachments.close()
        await self.connection.close()

    def __await__(self) -> Generator[Any, None, Self]:
        return self.open().__await__()

    async def __aenter__(self) -> Self:
        return await self.open()

    async def __aexit__(self, *error: object) -> None:
        await self.close()

    async def status(self) -> RingStatus:
        """The nodes, with the state and load of each, and any problems that the ring has."""
        return await self.connection.call("GET", "/ring", RingStatus)

    async def leave(self, node: str, *more: str) -> None:
        """Have nodes hand their data over and exit, and wait for that. Name each by id, address or port."""
        leaving = await self._ask_to_leave([node, *more])
        while left := [each for each in (await self.status()).nodes if each.id in leaving]:
            for each in left:
                if each.state in ("dead", "stopped"):
                    raise Unavailable(f"node {each.id} went down before it had handed its data over")
            # A node stays after all if the others die. Asking again then says so.
            if staying := [each.id for each in left if each.state == "alive"]:
                with suppress(NotFound):
                    await self._ask_to_leave(staying)
            await asyncio.sleep(0.2)

    async def _ask_to_leave(self, nodes: list[str]) -> list[str]:
        reply = await self.connection.call("POST", "/ring/leave", dict[str, list[str]], send={"nodes": nodes})
        return reply["nodes"]

    async def losses(self, node: str | None = None) -> Losses:
        """The data that no node in reach holds, which `forget(node)` would give up."""
        path = "/ring/losses" if node is None else path_of("ring", "nodes", node, "losses")
        return await self.connection.call("GET", path, Losses)

    async def accept_losses(self) -> None:
        """End the status's warning of names and keys that were lost with forgotten nodes."""
        await self.connection.request("POST", "/ring/losses/accept")

    async def forget(self, node: str) -> None:
        """Give up on a dead node for good."""
        await self.connection.request("DELETE", path_of("ring", "nodes", node))

    async def datasets(self) -> list[DatasetInfo]:
        """The stored datasets, with their numbers of records and bytes."""
        return await self.connection.call("GET", "/datasets", list[DatasetInfo])

    async def files(self, name: str, files: str | None = None) -> list[DatasetFile]:
        """A dataset's files in order, or those that match a glob. Each has a path, records and a size."""
        query = None if files is None else {"files": files}
        return await self.connection.call("GET", dataset_path(name, "files"), list[DatasetFile], query=query)

    async def manifest(self, name: str) -> Manifest:
        return await manifest_of(self.connection, name)

    async def has(self, name: str) -> bool:
        """Whether there is such a dataset. Unlike a listing, this needs only the nodes that keep the name."""
        return is_name(name) and await look_up(self.connection, name, []) is not None

    async def find(self, name: str) -> Manifest | None:
        """The dataset's manifest, if there is such a dataset."""
        return await find_manifest(self.connection, name)

    @takes(ReadOptions)
    async def put(
        self,
        name: str,
        paths: Paths,
        *,
        append: bool = False,
        overwrite: bool = False,
        replace: bool = False,
        storage_options: StorageOptions | None = None,
        on_bytes: OnBytes | None = None,
        **reading: Unpack[ReadOptions],
    ) -> PutResult:
        """Store files, folders, globs or URLs. Appending skips the files that the dataset has already.

        With `replace`, it appends, and a file that has changed takes the place of the stored one.
        """
        check_names(reading, ReadOptions, ["append", "overwrite", "replace", "storage_options"])
        check_paths(paths)
        mode = write_mode(append, overwrite, replace)
        return await put_files(
            self.connection, name, paths, mode, reading, storage_options, on_bytes, replace
        )

    async def put_records(
        self, name: str, pairs: Iterable[tuple[Any, Any]], *, append: bool = False, overwrite: bool = False
    ) -> DatasetInfo:
        """Store (key, value) pairs as a dataset."""
        cut = PairCut(pairs, reducer=with_copy)
        return await put_cut(self.connection, name, cut, write_mode(append, overwrite))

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
        self,
        name: str,
        path: str | os.PathLike[str],
        format: str | None = None,
        *,
        overwrite: bool = False,
        storage_options: StorageOptions | None = None,
    ) -> None:
        """Write a dataset's one file to `path`, or its several files into that folder. It may be a URL.

        With `format`, or an extension that names another than the dataset's, write one converted file.
        """
        stem = name.removeprefix(PREFIX).partition(SELECTOR)[0]
        await (await self._contents(name)).save(stem, path, format, overwrite, storage_options)

    async def take(self, name: str, count: int) -> list[tuple[Any, Any]]:
        """The first `count` (key, value) pairs of a stored dataset."""
        return await (await self._contents(name)).take(count)

    async def to_arrow(self, name: str) -> Any:
        """A stored dataset as a pyarrow Table."""
        return await (await self._contents(name)).to_arrow()

    async def to_pandas(self, name: str) -> Any:
        """A stored dataset as a pandas DataFrame."""
        return await (await self._contents(name)).to_pandas()

    async def remove(self, name: str, files: str | None = None) -> list[DatasetFile] | None:
        """Remove a dataset. With a glob, remove only the files that match it, and give those."""
        path = path_of("datasets", check_name(name))
        if files is None:
            await self.connection.request("DELETE", path, once=True)
            return None
        query, listed = {"files": files}, await self.files(name, files)
        gone = await self.connection.call("DELETE", path, list[DatasetFile], query=query, once=True)
        return gone or listed  # If the reply to the first send was lost, the second has no list.

    async def broadcast(self, value: T, *, on_bytes: OnBytes | None = None) -> Broadcast[T]:
        """Upload a large value once. Any job's functions can then read it as the result's `value`."""
        return await self.attachments.broadcast(value, on_bytes)

    def bucket(self, name: str) -> Bucket:
        """The key-value bucket of that name. It is created when its first key is written."""
        return Bucket(self.connection, name)

    async def buckets(self) -> list[BucketInfo]:
        """The buckets, with their numbers of keys and bytes."""
        return await self.connection.call("GET", "/buckets", list[BucketInfo])

    @takes(FileOptions)
    def dataset(self, input: JobInput | Sequence[JobInput], **reading: Unpack[FileOptions]) -> Dataset:
        """A lazy pipeline over a stored dataset's name, a Path, a URL, a bucket, a Job, or a list of those.

        Each action lists the files anew.
        """
        check_names(reading, FileOptions)
        return Dataset(self, scan_of(input, reading))

    def from_items(self, items: Any) -> Dataset:
        """A Dataset of an iterable's values, or of the rows of a pandas, Polars or Arrow table.

        They are read now, so later changes to them do not show.
        """
        return Dataset(self, scan_of_items(Items(items)))

    def range(self, *start_stop_step: int) -> Dataset:
        """A Dataset of the numbers that Python's `range` gives."""
        return Dataset(self, range_of(*start_stop_step))

    sql = queries.sql
    backup = backups.backup
    restore = backups.restore

    async def clear_cache(self) -> None:
        """Forget all output that is kept for `reuse` and `resume`. `status().cache_bytes` is its size."""
        await self.connection.request("DELETE", "/cache")

    async def jobs(self, running: bool = False) -> list[JobSummary]:
        """The jobs that the ring keeps, newest first. The `running` ones alone need no majority."""
        query = {"running": "true"} if running else {}
        return await self.connection.call("GET", "/jobs", list[JobSummary], query=query)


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
