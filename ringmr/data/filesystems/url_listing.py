"""The files that URLs stand for."""

import posixpath
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from msgspec.structs import replace

from ringmr.data.filesystems.access import kind_of
from ringmr.data.filesystems.object_listing import Matches, S3Store, Store, match, refuse_tables
from ringmr.data.filesystems.other_schemes import FsspecStore, split_location
from ringmr.data.filesystems.s3 import Bucket, split_url
from ringmr.data.filesystems.transport import REQUESTS_MAX
from ringmr.data.filesystems.web import WebFile
from ringmr.errors import BadInput
from ringmr.model.files import Access, FileInfo, Listing

_PLAIN_NAMES = {".": "%2E", "..": "%2E%2E"}  # Object stores allow these in a key.


class _Found(NamedTuple):
    folder: str  # A place: a path that begins with the bucket or the host.
    files: list[FileInfo]  # Each has its place for its path, and its location.
    store: Store | None = None
    matches: Matches | None = None


def list_urls(urls: list[str], access: Access, pin: bool) -> Listing:
    """Named from the deepest folder that holds them all."""
    urls = list(dict.fromkeys(urls))
    with ThreadPoolExecutor(REQUESTS_MAX) as threads:
        found = list(threads.map(lambda url: _find(url, access, pin), urls))
    by_server: defaultdict[tuple[str, str], list[tuple[Store, Matches]]] = defaultdict(list)
    for url, each in zip(urls, found, strict=True):
        if each.store and each.matches and not (each.matches.is_named and len(urls) == 1):
            by_server[_scheme(url), split_url(url)[0]].append((each.store, each.matches))
    for (scheme, _), listed in by_server.items():
        refuse_tables(listed[0][0], [matches for _, matches in listed], scheme)
    folder = posixpath.commonpath([each.folder for each in found])
    root, below = _scheme(urls[0]) + folder, len(posixpath.join(folder, ""))
    files: dict[str, FileInfo] = {}
    for info in (info for each in found for info in each.files):
        path = info.path[below:]
        is_plain = folder and info.location == f"{root}/{path}"
        named = FileInfo(path, info.size, info.version, "" if is_plain else info.location, info.has_ranges)
        first = files.setdefault(path, named)
        if first is not named and identify(first.location_in(root), access) != identify(
            info.location, access
        ):
            raise BadInput(f"two URLs would both be named {info.path!r}; store them separately")
    return Listing(root, list(files.values()))


def _find(url: str, access: Access, pin: bool) -> _Found:
    if kind_of(url) == "http":
        file = WebFile(url, access, is_first_contact=True)
        info = file.pinned() if pin else FileInfo("", 0, "", url, has_ranges=False)
        place = _plain(file.place)
        return _Found(posixpath.dirname(place), [replace(info, path=place)])
    store: Store
    if kind_of(url) == "s3":
        store = S3Store(Bucket(split_url(url)[0], access, is_first_contact=True))
        matches = match(store, url.partition("://")[2], url)
        files = [
            FileInfo(_plain(key), size, version, f"s3://{key}") for key, size, version in matches.objects
        ]
    else:
        store = FsspecStore(url, access)
        matches = match(store, store.path, url)
        files = [
            FileInfo(_plain(key), size, version, store.location_of(key), has_ranges=size > 0)
            for key, size, version in matches.objects
        ]
    return _Found(_plain(matches.root), files, store, matches)


def identify(location: str, access: Access) -> tuple[str, str]:
    """A file's place and its origin, as a `SourceFile` has them."""
    if kind_of(location) == "http":
        file = WebFile(location, access)
        return _plain(file.place), file.origin
    key = location.partition("://")[2] if kind_of(location) == "s3" else split_location(location)[1]
    return _plain(key), _scheme(location) + key


def _scheme(url: str) -> str:
    return "s3://" if kind_of(url) == "s3" else f"{url.partition(':')[0].lower()}://"


def _plain(key: str) -> str:
    if "//" in key or "/." in key or key.startswith(("/", ".")) or key.endswith("/"):
        return "/".join(_PLAIN_NAMES.get(name, name) for name in key.split("/") if name)
    return key
