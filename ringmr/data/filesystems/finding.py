"""The files that a user means, as sources for an upload."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from functools import cache, partial
from typing import IO

from ringmr.data.filesystems.access import Paths, StorageOptions, access_for, kind_of
from ringmr.data.filesystems.files import SourceFile
from ringmr.data.filesystems.local_file import as_text, path_at
from ringmr.data.filesystems.opening import open_unchecked
from ringmr.data.filesystems.pinning import STDIN, list_files
from ringmr.errors import TooLarge
from ringmr.model.files import Access, FileInfo, Listing

__all__ = ["Paths", "find", "sources_of"]

FILES_MAX = 500_000  # In one dataset.


def find(paths: Paths, storage_options: StorageOptions | None = None) -> list[SourceFile]:
    """The files in or under `paths`, named from the deepest folder that holds them all."""
    public, access = access_for(paths, storage_options)
    return sources_of(list_files(public, access, pin_http=False), access)


def sources_of(listing: Listing, access: Access) -> list[SourceFile]:
    if len(listing.files) > FILES_MAX:
        raise TooLarge(f"a dataset holds at most {FILES_MAX:,} files, not {len(listing.files):,}")
    real_folder, sources = cache(os.path.realpath), []
    for info in listing.files:
        location = info.location_in(listing.root)
        if info == STDIN:
            sources.append(SourceFile(info.path, 0, lambda: nullcontext(sys.stdin.buffer), is_stream=True))
        elif kind_of(location) == "local":
            sources.append(_local(path_at(location), info, real_folder))
        else:
            from ringmr.data.filesystems.url_listing import identify

            place, origin = identify(location, access)
            stream = partial(_stream, listing.root, info, access)
            sources.append(SourceFile(info.path, info.size, stream, True, place=place, origin=origin))
        if listing.table:
            sources[-1] = sources[-1]._replace(table=listing.table, notes=info.notes)
    return sources


def _local(path: str, info: FileInfo, real_folder: Callable[[str], str]) -> SourceFile:
    """An upload is a snapshot, so a log may go on growing, and no version is checked."""
    source = SourceFile(info.path, info.size, lambda: open(path, "rb"))  # noqa: SIM115
    if not info.has_ranges:
        return source._replace(is_stream=True)
    folder, name = os.path.split(path)
    origin = os.path.realpath(path) if os.path.islink(path) else os.path.join(real_folder(folder), name)
    return source._replace(place=as_text(path), origin=as_text(origin), stamp=info.version)


@contextmanager
def _stream(root: str, info: FileInfo, access: Access) -> Iterator[IO[bytes]]:
    with closing(open_unchecked(root, info, access)) as file:
        yield file.stream()
