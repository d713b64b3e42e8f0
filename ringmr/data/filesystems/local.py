"""Files, folders and globs on this machine."""

import glob
import os
import stat
from collections.abc import Iterator

from ringmr.data.filesystems import listing, table_logs
from ringmr.data.filesystems.local_file import as_text, location_of, version_of
from ringmr.errors import AccessDenied, BadInput, NoSuchFile
from ringmr.model.files import FileInfo, Listing
from ringmr.urls import shown


def matches(pattern: str) -> list[str]:
    """The paths that a path or a glob stands for."""
    root, rest = _split(pattern)
    if not rest or os.path.exists(os.path.join(root, rest)):
        return [os.path.join(root, rest)]
    globs = (glob.glob(each, root_dir=root, recursive=True) for each in listing.alternatives(rest))
    return sorted({os.path.join(root, path) for paths in globs for path in paths})


def _split(pattern: str) -> tuple[str, str]:
    """The deepest folder that exists under the very name that it is given, brackets and all, and the rest."""
    root, rest = os.path.expanduser(pattern), list[str]()
    while root and not os.path.isdir(root):
        root, name = os.path.split(root)
        rest.insert(0, name)
    # The parent of a link is that of its target, which `abspath` does not know.
    absolute = os.path.realpath if ".." in root.split(os.sep) else os.path.abspath
    return absolute(root), os.sep.join(rest)


def list_local(patterns: list[str]) -> Listing:
    roots: list[str] = []
    files: list[str] = []
    for pattern in patterns:
        found = matches(pattern) if pattern else []
        if not found:
            problem = "no file matches" if listing.has_magic(pattern) else "there is no file or folder"
            raise NoSuchFile(f"{problem} {shown(pattern)!r}")
        root, rest = _split(pattern)
        roots.append(root)
        for path in map(os.path.normpath, found):
            is_folder = os.path.isdir(path)
            if path == root or listing.is_listed(path[len(root) :].lstrip(os.sep), rest, is_folder):
                files += _walk(path) if is_folder else [path]
    if len(patterns) > 1 or not os.path.isfile(os.path.expanduser(patterns[0])):
        folders = table_logs.folders_of_table_data(files)
        table_logs.refuse_tables(folders | set(map(os.path.realpath, folders)), names_in)
    root = os.path.commonpath(roots)
    below = len(os.path.join(root, ""))
    return Listing(as_text(root), [_described(path, below) for path in dict.fromkeys(files)])


def names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _unreadable(path: str, error: OSError) -> BadInput:
    kind = AccessDenied if isinstance(error, PermissionError) else BadInput
    return kind(f"cannot read {as_text(path)}: {error.strerror}")


def _walk(folder: str) -> Iterator[str]:
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise _unreadable(folder, error) from None
    for entry in entries:
        is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
        if not listing.is_hidden(entry.name, is_folder):
            yield from _walk(entry.path) if is_folder else [entry.path]


def _described(path: str, below: int) -> FileInfo:
    try:
        status = os.stat(path)
    except OSError as error:
        raise _unreadable(path, error) from None
    name, location = as_text(path[below:]), location_of(path)
    if location == path:
        location = ""
    if not stat.S_ISREG(status.st_mode):
        return FileInfo(name, 0, "", location, has_ranges=False)
    return FileInfo(name, status.st_size, version_of(status), location, status_changed=status.st_ctime_ns)


def stamp_at(origin: str) -> str | None:
    try:
        return version_of(os.stat(origin))
    except OSError:
        return None
