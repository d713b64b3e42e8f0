"""Finding the files that a user means, and the name and format of each."""

import glob
import os
import re
import stat
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from itertools import groupby
from typing import IO, NamedTuple
from urllib.parse import unquote

from ringmr.data.formats import listing
from ringmr.errors import BadInput, TooLarge
from ringmr.urls import shown

FILES_MAX = 500_000  # In one dataset.

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


class Source(NamedTuple):
    path: str  # Below the input's root: the key that the mapper sees.
    size: int  # 0 if it is not known.
    open: Callable[[], AbstractContextManager[IO[bytes]]]
    is_stream: bool = False  # It cannot seek, and a second reading is costly or impossible.
    check_size: Callable[[int], None] = lambda size: None  # Hears how much has been decompressed so far.
    place: str = ""  # Its whole path, of which `path` is the end. Empty for a pipe, as are the next two.
    origin: str = ""  # The same by whatever link or root it is reached, and free of secrets.
    stamp: str = ""  # Of a local file: it outlasts a move, but not a change or a copy.


STDIN = Source("stdin", 0, lambda: nullcontext(sys.stdin.buffer), is_stream=True)  # The path `-`.


def is_url(given: object) -> bool:
    return isinstance(given, str) and re.match(r"[A-Za-z][A-Za-z0-9+]+://", given) is not None


def is_plain_path(path: str) -> bool:
    """Whether it stays inside the folder that it is joined to."""
    return "\0" not in path and not {"", ".", ".."} & set(path.split("/"))


def matches(pattern: str) -> list[str]:
    """The paths that a path or a glob stands for."""
    root, rest = _split(pattern)
    if not rest or os.path.exists(os.path.join(root, rest)):
        return [os.path.join(root, rest)]
    return sorted(os.path.join(root, each) for each in glob.glob(rest, root_dir=root, recursive=True))


def _split(pattern: str) -> tuple[str, str]:
    """The deepest folder that exists under the very name that it is given, brackets and all, and the rest."""
    root, rest = os.path.expanduser(pattern), list[str]()
    while root and not os.path.isdir(root):
        root, name = os.path.split(root)
        rest.insert(0, name)
    # The parent of a link is that of its target, which `abspath` does not know.
    absolute = os.path.realpath if ".." in root.split(os.sep) else os.path.abspath
    return absolute(root), os.sep.join(rest)


def find(paths: Paths) -> list[Source]:
    """The files in or under `paths`, named from the deepest folder that holds them all."""
    patterns = [os.fspath(each) for each in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    patterns = listing.without_markers(list(map(_as_path, patterns)))
    found: list[Source] = []
    for kind, run in groupby(patterns, lambda each: "url" if is_url(each) else each == "-"):
        if kind == "url":
            from ringmr.data.formats.remote import find_urls

            found += find_urls(list(run))
        elif kind:
            found.append(STDIN)
        else:
            found += _find_local(list(run))
    if not found:
        raise BadInput(f"there are no files in {', '.join(map(shown, patterns)) or 'an empty list'}")
    if len(found) > FILES_MAX:
        raise TooLarge(f"a dataset holds at most {FILES_MAX:,} files, not {len(found):,}")
    if len({source.path for source in found}) < len(found):
        twice = Counter(source.path for source in found).most_common(1)[0][0]
        raise BadInput(f"two inputs would both be named {twice!r}; store them as separate datasets")
    return found


def _as_path(pattern: str) -> str:
    url = re.match(r"file://[^/]*", pattern, re.IGNORECASE)
    return unquote(pattern[url.end() :]) if url else pattern


def _find_local(patterns: list[str]) -> list[Source]:
    roots: list[str] = []
    files: list[str] = []
    for pattern in patterns:
        found = matches(pattern) if pattern else []
        if not found:
            problem = "no file matches" if glob.has_magic(pattern) else "there is no file or folder"
            raise BadInput(f"{problem} {shown(pattern)!r}")
        root, rest = _split(pattern)
        roots.append(root)
        for path in map(os.path.normpath, found):
            is_folder = os.path.isdir(path)
            if path == root or listing.is_listed(path[len(root) :].lstrip(os.sep), rest, is_folder):
                files += _walk(path) if is_folder else [path]
    if len(patterns) > 1 or not os.path.isfile(os.path.expanduser(patterns[0])):
        folders = listing.folders_of_table_data(files)
        listing.refuse_tables(folders | set(map(os.path.realpath, folders)), names_in, set())
    prefix = len(os.path.join(os.path.commonpath(roots), ""))
    real_folder = cache(os.path.realpath)
    return [_source(path, prefix, real_folder) for path in dict.fromkeys(files)]


def names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _walk(folder: str) -> Iterator[str]:
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise BadInput(f"cannot read {folder}: {error.strerror}") from None
    for entry in entries:
        is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
        if not listing.is_hidden(entry.name, is_folder):
            yield from _walk(entry.path) if is_folder else [entry.path]


def _source(path: str, prefix: int, real_folder: Callable[[str], str]) -> Source:
    try:
        status = os.stat(path)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    source = Source(_text(path[prefix:]), status.st_size, lambda: open(path, "rb"))  # noqa: SIM115
    if not stat.S_ISREG(status.st_mode):
        return source._replace(is_stream=True)
    folder, name = os.path.split(path)
    origin = os.path.realpath(path) if os.path.islink(path) else os.path.join(real_folder(folder), name)
    return source._replace(place=_text(path), origin=_text(origin), stamp=_stamp(status))


def _text(path: str) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")


def _stamp(status: os.stat_result) -> str:
    return f"{status.st_ino:x}-{status.st_mtime_ns:x}"


def stamp_at(origin: str) -> str | None:
    try:
        return _stamp(os.stat(origin))
    except OSError:
        return None
