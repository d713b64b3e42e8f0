"""Finding the files that a user means, and the name and format of each."""

import glob
import os
import re
import stat
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from itertools import groupby
from typing import IO, NamedTuple

from ringmr.errors import BadInput, TooLarge

FILES_MAX = 500_000  # In one dataset.
_LEFTOVERS = {
    "_success",
    "_temporary",
    "_metadata",
    "_common_metadata",
    "__macosx",
    "thumbs.db",
    "desktop.ini",
}

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


class Source(NamedTuple):
    path: str  # Below the input's root: the key that the mapper sees.
    size: int  # 0 if it is not known.
    open: Callable[[], AbstractContextManager[IO[bytes]]]
    is_stream: bool = False  # It cannot seek, and a second reading is costly or impossible.
    check_size: Callable[[int], None] = lambda size: None  # Hears how much has been decompressed so far.


STDIN = Source("stdin", 0, lambda: nullcontext(sys.stdin.buffer), is_stream=True)  # The path `-`.


def is_url(given: object) -> bool:
    return isinstance(given, str) and re.match(r"[A-Za-z][A-Za-z0-9+]+://", given) is not None


def is_hidden(name: str) -> bool:
    """Whether a folder's listing leaves it out: hidden files, and what Hadoop and Office leave behind."""
    return name.startswith(".") or _is_leftover(name)


def _is_leftover(name: str) -> bool:
    """Databricks numbers its markers, and Office names a lock after its file."""
    return name.lower() in _LEFTOVERS or re.fullmatch(r"_(committed|started)_\w+|~\$.*", name) is not None


def is_plain_path(path: str) -> bool:
    """Whether it stays inside the folder that it is joined to."""
    return "\0" not in path and not {"", ".", ".."} & set(path.split("/"))


def matches(pattern: str) -> list[str]:
    """The paths that a path or a glob stands for."""
    pattern = os.path.expanduser(pattern)
    return [pattern] if os.path.exists(pattern) else sorted(glob.glob(pattern, recursive=True))


def find(paths: Paths) -> list[Source]:
    """The files in or under `paths`, named from the deepest folder that holds them all."""
    patterns = [os.fspath(each) for each in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    found: list[Source] = []
    for kind, run in groupby(patterns, lambda each: "url" if is_url(each) else each == "-"):
        if kind == "url":
            from ringmr.formats.remote import find_urls

            found += find_urls(list(run))
        elif kind:
            found.append(STDIN)
        else:
            found += _find_local(list(run))
    if not found:
        raise BadInput(f"there are no files in {', '.join(patterns) or 'an empty list'}")
    if len(found) > FILES_MAX:
        raise TooLarge(f"a dataset holds at most {FILES_MAX:,} files, not {len(found):,}")
    if len({source.path for source in found}) < len(found):
        twice = Counter(source.path for source in found).most_common(1)[0][0]
        raise BadInput(f"two inputs would both be named {twice!r}; store them as separate datasets")
    return found


def _find_local(patterns: list[str]) -> list[Source]:
    roots: list[str] = []
    files: list[str] = []
    for pattern in patterns:
        found = matches(pattern)
        if not found:
            problem = "no file matches" if glob.has_magic(pattern) else "there is no file or folder"
            raise BadInput(f"{problem} {pattern!r}")
        roots.append(os.path.abspath(_root(os.path.expanduser(pattern))))
        spelt_out = set(os.path.abspath(pattern).split(os.sep))
        for path in map(os.path.abspath, found):
            if not any(map(_is_leftover, set(path[len(roots[-1]) :].split(os.sep)) - spelt_out)):
                files += _walk(path) if os.path.isdir(path) else [path]
    prefix = len(os.path.join(os.path.commonpath(roots), ""))
    return [_source(path, path[prefix:]) for path in dict.fromkeys(files)]


def _root(pattern: str) -> str:
    if os.path.exists(pattern):
        return pattern if os.path.isdir(pattern) else os.path.dirname(pattern)
    while glob.has_magic(pattern):
        pattern = os.path.dirname(pattern)
    return pattern


def _walk(folder: str) -> Iterator[str]:
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise BadInput(f"cannot read {folder}: {error.strerror}") from None
    for entry in entries:
        if not is_hidden(entry.name):
            yield from _walk(entry.path) if entry.is_dir() else [entry.path]


def _source(path: str, name: str) -> Source:
    try:
        status = os.stat(path)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    name = os.fsencode(name).decode(errors="backslashreplace")
    return Source(name, status.st_size, lambda: open(path, "rb"), not stat.S_ISREG(status.st_mode))
