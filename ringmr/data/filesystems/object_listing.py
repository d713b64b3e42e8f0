"""Which objects a URL stands for, in S3 or in another store whose folders are only parts of its keys."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from typing import NamedTuple, Protocol

from ringmr.data.filesystems import listing, table_logs
from ringmr.data.filesystems.listing import alternatives, has_magic
from ringmr.data.filesystems.s3 import Bucket, Object
from ringmr.data.filesystems.transport import REQUESTS_MAX
from ringmr.errors import AccessDenied, NoSuchFile
from ringmr.urls import shown


class Store(Protocol):
    """Its keys are whole paths, which for S3 begin with the bucket."""

    def head(self, key: str) -> Object | None: ...

    def walk(self, folder: str, start: str, is_wanted: Callable[[str], bool]) -> Iterable[Object]:
        """At least the objects in and below `folder` whose path from there begins with `start`, except
        those in folders that are not wanted."""

    def names_in(self, folder: str) -> list[str]: ...


class Matches(NamedTuple):
    root: str  # The folder that the pattern starts from.
    objects: list[Object]
    is_named: bool  # The pattern is one object's key.
    logs: dict[str, list[str]]  # The names in those folders below the root that may be a table's log.


def match(store: Store, pattern: str, url: str) -> Matches:
    """A name that exists is never taken for a glob. A key may be an object's and a folder's at once, and
    then a slash at its end asks for the folder."""
    root, denial = pattern.rstrip("/"), None
    try:
        named = store.head(root)
    except AccessDenied as error:  # A policy may allow only the keys in the folder.
        named, denial = None, error
    if named and named.size and not pattern.endswith("/"):
        return Matches(root.rpartition("/")[0], [named], True, {})
    try:
        root, rest, found = _walk(store, root, is_literal=named is not None)
    except AccessDenied as error:
        if not named:
            raise (error if pattern.endswith("/") or has_magic(pattern) else denial or error) from None
        rest, found = "", []
    if named and not found:
        return Matches(root.rpartition("/")[0], [named], True, {})
    below = len(root) + 1 if root else 0
    matching = [each for each in found if _matches_any(each.key[below:], rest)] if rest else found
    if not matching:
        raise denial or NoSuchFile(f"no file matches {shown(url)!r}")
    folders: set[str] = set()
    logs = defaultdict(list)
    for each in found:
        folder, _, name = each.key.rpartition("/")
        if table_logs.is_log(folder):
            logs[folder].append(name)
        while folder and folder not in folders:
            folders.add(folder)
            folder = folder.rpartition("/")[0]
    objects = [
        each
        for each in sorted(matching)
        # Some tools mark a folder with an empty object of its name.
        if not each.key.endswith("/")
        and (each.size or each.key not in folders)
        and listing.is_listed(each.key[below:].lstrip("/"), rest)
    ]
    return Matches(root, objects, False, logs)


def _walk(store: Store, pattern: str, is_literal: bool) -> tuple[str, str, list[Object]]:
    """The deepest folder that exists under the very name that it is given, the rest, and the candidates."""
    root = pattern
    while True:
        rest = pattern[len(root) :].lstrip("/")
        found = _candidates(store, root, rest)
        if found or is_literal or not has_magic(root):
            return root, rest, found
        root = root.rpartition("/")[0]


def _candidates(store: Store, root: str, rest: str) -> list[Object]:
    def is_wanted(folder: str) -> bool:
        return table_logs.is_log(folder) or _matches_any(folder[len(root) + 1 :], rest, is_folder=True)

    try:
        return list(store.walk(root, re.split(r"[*?[{/]", rest)[0], is_wanted if rest else lambda _: True))
    except AccessDenied:
        if has_magic(root):  # It was only a guess at a name.
            return []
        raise


def _matches_any(path: str, pattern: str, is_folder: bool = False) -> bool:
    names = path.split("/")
    return any(_matches(names, each.rstrip("/").split("/"), is_folder) for each in alternatives(pattern))


def _matches(names: list[str], parts: list[str], is_folder: bool = False) -> bool:
    """Whether a glob matches a path or a folder above it. Or whether it may match anything in a folder."""
    if not parts:
        return True
    if not names:
        return is_folder
    if parts[0] == "**":
        return _matches(names, parts[1:], is_folder) or _matches(names[1:], parts, is_folder)
    return fnmatchcase(names[0], parts[0]) and _matches(names[1:], parts[1:], is_folder)


def refuse_tables(store: Store, matches: list[Matches], scheme: str) -> None:
    """Only the logs that the listings could not have met cost a request."""
    folders: set[str] = set()
    names: dict[str, list[str]] = {}
    unknown: set[str] = set()
    for each in matches:
        own = table_logs.folders_of_table_data(found.key for found in each.objects)
        folders |= own
        names |= each.logs
        unknown |= {
            log
            for log in table_logs.possible_logs(own)
            if not posixpath.dirname(log).startswith(f"{each.root}/")
        }
    with ThreadPoolExecutor(REQUESTS_MAX) as threads:
        names |= zip(unknown, threads.map(store.names_in, unknown), strict=True)
    table_logs.refuse_tables(folders, lambda folder: names.get(folder, ()), scheme)


class S3Store:
    def __init__(self, bucket: Bucket) -> None:
        self._bucket = bucket
        self._base = f"{bucket.name}/"

    def head(self, key: str) -> Object | None:
        found = self._bucket.head(key[len(self._base) :]) if key != self._bucket.name else None
        return found and found._replace(key=key)

    def names_in(self, folder: str) -> list[str]:
        prefix = f"{folder}/"[len(self._base) :]
        try:
            pages = list(self._bucket.pages(prefix, is_flat=False))
        except AccessDenied:  # A policy may allow one prefix only.
            return []
        return [each.key[len(prefix) :] for page in pages for each in page.objects]

    def walk(self, folder: str, start: str, is_wanted: Callable[[str], bool]) -> Iterable[Object]:
        prefixes = [f"{folder}/{start}"[len(self._base) :]]
        with ThreadPoolExecutor(REQUESTS_MAX) as threads:
            while prefixes:
                level, prefixes = threads.map(self._list, prefixes), []
                for objects, folders in level:
                    yield from (Object(self._base + key, size, version) for key, size, version in objects)
                    prefixes += [each for each in folders if is_wanted(self._base + each[:-1])]

    def _list(self, prefix: str) -> tuple[list[Object], list[str]]:
        """Objects, and the folders that hold the rest. Pages come one after another, so large folders are
        better listed side by side. Small ones are not, since each costs a request."""
        first = self._bucket.page(prefix)
        below = (each.key[len(prefix) :].partition("/") for each in first.objects)
        if first.next and 0 < len({name for name, slash, _ in below if slash}) <= REQUESTS_MAX:
            pages = list(self._bucket.pages(prefix, is_flat=False))
        else:
            pages = [first, *self._bucket.pages(prefix, after=first.next)]
        return [each for page in pages for each in page.objects], [
            each for page in pages for each in page.folders
        ]
