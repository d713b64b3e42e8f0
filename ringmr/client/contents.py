"""Reading what is stored, in the ways that datasets and results share."""

import os
from collections.abc import AsyncGenerator, Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from msgspec.structs import replace

from ringmr.client.connection import Connection, path_of
from ringmr.client.loop_runner import off_loop
from ringmr.client.transfer import consume, download
from ringmr.data.filesystems.access import StorageOptions
from ringmr.data.filesystems.destinations import destination
from ringmr.data.formats.export import all_pairs
from ringmr.data.formats.saving import save
from ringmr.data.formats.writing import parts_of, to_arrow
from ringmr.errors import NotFound
from ringmr.extras import require
from ringmr.model.dataset_files import KEYS_MAX, PREFIX, Lookup, Present, readings
from ringmr.model.manifest import Manifest, StoredFile, check_name, is_name

T = TypeVar("T")


def dataset_path(reference: str, *rest: str) -> str:
    """Of `NAME` or `NAME?files=GLOB`, with or without `dataset:`. The node tells which of the two it is."""
    reference = reference.removeprefix(PREFIX)
    check_name(next((name for name, _ in readings(reference) if is_name(name)), reference))
    return path_of("datasets", reference, *rest)


async def manifest_of(connection: Connection, reference: str) -> Manifest:
    return await connection.call("GET", dataset_path(reference, "manifest"), Manifest)


async def look_up(connection: Connection, name: str, keys: list[str]) -> Present | None:
    """The dataset's format and columns, and its files that have any of these keys. None if there is none."""
    path, files = path_of("datasets", check_name(name), "lookup"), list[StoredFile]()
    try:
        for at in range(0, len(keys) or 1, KEYS_MAX):
            found = await connection.call("POST", path, Present, send=Lookup(keys[at : at + KEYS_MAX]))
            files += found.files
    except NotFound:
        return None
    return replace(found, files=list(dict.fromkeys(files)))


async def find_manifest(connection: Connection, reference: str) -> Manifest | None:
    try:
        return await manifest_of(connection, reference)
    except NotFound:
        return None


class Contents:
    def __init__(self, connection: Connection, manifest: Manifest, what: str) -> None:
        self._connection = connection
        self._manifest = manifest
        self._what = what

    def blocks(self) -> AsyncGenerator[bytes, None]:
        return download(self._connection, self._manifest, self._what)

    async def _consume(self, use: Callable[[Iterator[bytes]], T]) -> T:
        return await consume(self.blocks(), use)

    async def take(self, count: int) -> list[tuple[Any, Any]]:
        return await self._consume(lambda blocks: list(islice(all_pairs(blocks), count)))

    async def schema(self) -> Any:
        """As the first block has it, which is enough for a query's result."""
        first = replace(self._manifest, blocks=self._manifest.blocks[:1])
        return (await Contents(self._connection, first, self._what).to_arrow()).schema

    async def to_arrow(self, long_integers: bool = False) -> Any:
        schema = self._manifest.schema if self._manifest.has_schema else None
        return await self._consume(lambda blocks: to_arrow(parts_of(blocks), schema, long_integers))

    async def to_pandas(self) -> Any:
        require("pandas", "to_pandas")
        table = await self.to_arrow(long_integers=True)
        from ringmr.data.formats.tables import to_pandas

        return to_pandas(table)

    async def save(
        self,
        name: str,
        path: str | os.PathLike[str],
        format: str | None,
        overwrite: bool,
        storage_options: StorageOptions | None,
    ) -> None:
        to = await off_loop(partial(destination, path, overwrite, storage_options))
        await self._consume(partial(save, self._manifest, name, to, format))
