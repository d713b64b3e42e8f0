"""Storing files and pairs under a name."""

from functools import partial

from ringmr.client.connection import Connection, new_id, path_of
from ringmr.client.contents import find_manifest
from ringmr.client.loop_runner import off_loop
from ringmr.client.transfer import OnBytes, uploaded
from ringmr.data.filesystems.files import SourceFile
from ringmr.data.filesystems.finding import Paths, find
from ringmr.data.formats import appending
from ringmr.data.formats.cutting import Cut, FileCut
from ringmr.data.formats.options import ReadOptions, checked
from ringmr.errors import Conflict
from ringmr.model.manifest import Commit, DatasetInfo, Manifest, PutResult, WriteMode, check_name, name_taken


async def put_files(
    connection: Connection,
    name: str,
    paths: Paths,
    mode: WriteMode,
    reading: ReadOptions,
    on_bytes: OnBytes | None,
) -> PutResult:
    files = await off_loop(partial(find, paths))
    reading = checked(reading, [each.path for each in files])
    if mode == "append":  # What comes through a pipe is new each time.
        files = [each if each.origin else _renamed(each) for each in files]
    present = await find_manifest(connection, name) if mode == "append" else None
    while True:
        addition = await off_loop(partial(appending.plan, files, present or Manifest(""), reading))
        cut = FileCut(addition.sources, reading, present)
        try:
            info = await put_cut(connection, name, cut, mode, on_bytes, addition)
        except Conflict:
            # Another append came first, with one of these files or paths. A pipe cannot be read again.
            if mode != "append" or not all(each.origin for each in files):
                raise
            earlier, present = present, await find_manifest(connection, name)
            if present == earlier:
                raise
        else:
            return PutResult.of(info, [each.path for each in addition.sources], addition.skipped)


def _renamed(pipe: SourceFile) -> SourceFile:
    stem, dot, extension = pipe.path.partition(".")
    return pipe._replace(path=f"{stem}-{new_id()[:8]}{dot}{extension}")


async def put_cut(
    connection: Connection,
    name: str,
    cut: Cut,
    mode: WriteMode,
    on_bytes: OnBytes | None = None,
    addition: appending.Addition | None = None,
) -> DatasetInfo:
    path = path_of("datasets", check_name(name), "manifest")
    if mode == "create" and await find_manifest(connection, name):  # Better said before the upload.
        raise name_taken(name)
    async with uploaded(connection, cut, on_bytes) as (upload, manifest):
        commit = Commit(name, upload, addition.traced(manifest) if addition else manifest, mode)
        return await connection.call("POST", path, DatasetInfo, send=commit)
