"""A dataset as a list of files: choosing some by a glob, and the keys by which an append finds them."""

import posixpath
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase
from typing import Annotated

from msgspec import Meta, Struct

from ringmr.errors import BadInput
from ringmr.model.manifest import Manifest, StoredFile

PREFIX = "dataset:"
SELECTOR = "?files="
KEYS_MAX = 20_000  # In one lookup. A client with more asks several times.
_GLOB_LENGTH_MAX = 4096
# Stored indexes depend on this list, so it does not follow the compressions that can be read.
_COMPRESSED = (
    *(".gz", ".gzip", ".bgz", ".bz2", ".bzip2", ".xz", ".deflate", ".zlib", ".snappy"),
    *(".zst", ".zstd", ".lz4", ".br"),
)


class DatasetFile(Struct, frozen=True):
    path: str
    records: int
    size: int  # In bytes, uncompressed.
    format: str

    @staticmethod
    def of(file: StoredFile) -> "DatasetFile":
        return DatasetFile(file.path, file.records, file.size, file.format)


class Lookup(Struct, frozen=True):
    """The request for a dataset's columns, and for those of its files that have any of these keys."""

    keys: Annotated[list[str], Meta(max_length=KEYS_MAX)]


class Present(Manifest, frozen=True):
    """What an append learns of a dataset. Its files are those that were looked up."""

    partitions: tuple[str, ...] | None = None  # The `name` of each folder `name=value`. None with no files.


def partitions_in(files: Iterable[StoredFile]) -> set[str]:
    folders = {folder for file in files for folder in file.path.split("/")[:-1] if "=" in folder}
    return {folder.partition("=")[0] for folder in folders}


def readings(reference: str) -> Iterator[tuple[str, str | None]]:
    """Each name and glob that `NAME?files=GLOB` may mean, since a name may hold that text too."""
    yield reference, None
    at = -1
    while (at := reference.find(SELECTOR, at + 1)) >= 0:
        yield reference[:at], reference[at + len(SELECTOR) :]


def reads(inputs: Iterable[object], name: str) -> bool:
    """Whether any of a job's inputs is that dataset, or some of its files."""
    references = (each.removeprefix(PREFIX) for each in inputs if isinstance(each, str))
    return any(each == name or each.startswith(name + SELECTOR) for each in references)


def matcher(glob: str) -> Callable[[str], bool]:
    """`*` stays within a folder and `**` crosses any. A folder that matches stands for all that it holds."""
    if not 0 < len(glob) <= _GLOB_LENGTH_MAX:
        raise BadInput(f"`files` is a glob of 1 to {_GLOB_LENGTH_MAX:,} characters, such as 'day=2031-01*/*'")
    patterns = [pattern for pattern in glob.split("/") if pattern not in ("", ".")]

    def matches(path: str) -> bool:
        names, depths = path.split("/"), {0}
        for pattern in patterns:
            if pattern == "**":
                depths = set(range(min(depths), len(names)))
            else:
                depths = {
                    at + 1
                    for at in depths
                    if at < len(names) and (names[at] == pattern or fnmatchcase(names[at], pattern))
                }
            if not depths:
                return False
        return bool(patterns)

    return matches


def path_key(path: str) -> str:
    return f"path {path}"


def stamp_key(stamp: str) -> str:
    return f"stamp {stamp}"


def origin_key(origin: str) -> str:
    """The same for a file and its compressed copy."""
    return f"origin {uncompressed(origin)}"


def content_key(file: StoredFile) -> str:
    """The same for a file and its copy in another folder."""
    return f"content {file.checksum:x} {posixpath.basename(uncompressed(file.origin))}"


def uncompressed(origin: str) -> str:
    stem, extension = posixpath.splitext(origin)
    return stem if extension.lower() in _COMPRESSED else origin


def keys_of(file: StoredFile) -> list[str]:
    keys = [path_key(file.path)]
    if file.origin:
        keys.append(origin_key(file.origin))
    if file.stamp:
        keys.append(stamp_key(file.stamp))
    if file.stamp and file.size:
        keys.append(content_key(file))
    return keys
