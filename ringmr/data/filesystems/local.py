"""Files, folders and globs on this machine."""

import glob
import os
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import cache

from ringmr.data.filesystems import listing
from ringmr.data.filesystems.files import SourceFile
from ringmr.errors import BadInput
from ringmr.urls import shown

STDIN = SourceFile("stdin", 0, lambda: nullcontext(sys.stdin.buffer), is_stream=True)  # The path `-`.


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


def find_local(patterns: list[str]) -> list[SourceFile]:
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


def _source(path: str, prefix: int, real_folder: Callable[[str], str]) -> SourceFile:
    try:
        status = os.stat(path)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None
    source = SourceFile(_text(path[prefix:]), status.st_size, lambda: open(path, "rb"))  # noqa: SIM115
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
