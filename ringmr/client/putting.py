"""Storing files and pairs under a name."""

import asyncio
from functools import partial

from ringmr.client.connection import Connection, new_id, path_of
from ringmr.client.contents import look_up
from ringmr.client.loop_runner import off_loop
from ringmr.client.transfer import OnBytes, uploaded
from ringmr.data.filesystems.access import StorageOptions
from ringmr.data.filesystems.files import SourceFile
from ringmr.data.filesystems.finding import Paths
from ringmr.data.formats import appending
from ringmr.data.formats.cutting import Cut, FileCut
from ringmr.data.formats.file_schemas import SchemasByFile
from ringmr.data.formats.options import ReadOptions, checked
from ringmr.data.formats.snapshots.resolving import find_input
from ringmr.data.formats.snapshots.snapshot import for_listing
from ringmr.errors import BadInput, Conflict
from ringmr.model.dataset_files import Present
from ringmr.model.manifest import Commit, DatasetInfo, PutResult, WriteMode, check_name, name_taken


async def put_files(
    connection: Connection,
    name: str,
    paths: Paths,
    mode: WriteMode,
    reading: ReadOptions,
    storage_options: StorageOptions | None,
    on_bytes: OnBytes | None,
    replaces: bool = False,
) -> PutResult:
    files = await off_loop(partial(find_input, paths, reading, storage_options))
    if mode == "append" and files and files[0].table:
        raise BadInput("a table cannot be appended, since its deleted rows would stay; overwrite instead")
    reading = for_listing(reading, files[0].table) if files else reading
    reading = checked(reading, [each.path for each in files])
    if mode != "append":
        await _check_free(connection, name, mode)
        addition = appending.as_given(files, reading)
        info = await _put(connection, name, mode, addition, reading, on_bytes)
        return PutResult.of(info, [each.path for each in addition.sources], [], [])
    files = [each if each.origin else _renamed(each) for each in files]  # A pipe is new each time.
    loop, refused = asyncio.get_running_loop(), None

    def fetch(keys: list[str]) -> Present | None:
        return asyncio.run_coroutine_threadsafe(look_up(connection, name, keys), loop).result()

    while True:
        addition = await off_loop(partial(appending.plan, files, fetch, reading, replaces))
        try:
            info = await _put(connection, name, mode, addition, reading, on_bytes)
        except Conflict:
            # Another append came first, with one of these files or paths. A pipe cannot be read again.
            planned = addition.generations, addition.replaced
            if planned == refused or not all(each.origin for each in files):
                raise
            refused = planned
        else:
            replaced = [file.path for file in addition.replaced]
            return PutResult.of(info, [each.path for each in addition.sources], addition.skipped, replaced)


async def _put(
    connection: Connection,
    name: str,
    mode: WriteMode,
    addition: appending.Addition,
    reading: ReadOptions,
    on_bytes: OnBytes | None,
) -> DatasetInfo:
    cut = SchemasByFile(FileCut(addition.sources, reading, addition.present), len(addition.sources))
    async with uploaded(connection, cut, on_bytes) as (upload, manifest):
        manifest = addition.traced(cut.labelled(manifest, reading["format"]))
        await off_loop(partial(addition.check_copies, manifest.files))
        return await _commit(connection, Commit(name, upload, manifest, mode, addition.replaced))


def _renamed(pipe: SourceFile) -> SourceFile:
    stem, dot, extension = pipe.path.partition(".")
    return pipe._replace(path=f"{stem}-{new_id()[:8]}{dot}{extension}")


async def put_cut(connection: Connection, name: str, cut: Cut, mode: WriteMode) -> DatasetInfo:
    await _check_free(connection, name, mode)
    async with uploaded(connection, cut, None) as (upload, manifest):
        return await _commit(connection, Commit(name, upload, manifest, mode))


async def _check_free(connection: Connection, name: str, mode: WriteMode) -> None:
    """Better said before the upload."""
    check_name(name)
    if mode == "create" and await look_up(connection, name, []):
        raise name_taken(name)


async def _commit(connection: Connection, commit: Commit) -> DatasetInfo:
    return await connection.call(
        "POST", path_of("datasets", commit.name, "manifest"), DatasetInfo, send=commit
    )
