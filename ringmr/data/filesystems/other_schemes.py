"""Files behind any other URL, through fsspec and the scheme's own library, which does its own retrying."""

import posixpath
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote, unquote

import msgspec

from ringmr.data.filesystems.s3 import Object
from ringmr.errors import AccessDenied, FileChanged, ReadFailed, RingError
from ringmr.extras import require
from ringmr.model.files import Access, FileInfo
from ringmr.urls import gives_away

_STEP_BYTES = 1 << 20
_VERSION_FIELDS = (
    "generation",
    "etag",
    "ETag",
    "mtime",
    "modify",
    "last_modified",
    "modificationTime",
    "created",
)


class FsspecStore:
    def __init__(self, url: str, access: Access) -> None:
        """`url` is free of secrets, and `access` has the whole of it."""
        self._name = url
        self._url = access.urls.get(url, url)
        self._options = msgspec.msgpack.decode(access.fsspec_options) if access.fsspec_options else {}
        fsspec = require("fsspec", f"{url.partition(':')[0].lower()}://")
        with self.reaching():
            self.system, self.path = fsspec.core.url_to_fs(self._url, **self._options)
            self.system.invalidate_cache()  # Or a long-lived process would miss newer files.

    @contextmanager
    def reaching(self, verb: str = "read") -> Iterator[None]:
        """Each library has errors of its own, which may quote the URL or the options."""
        try:
            yield
        except RingError:
            raise
        except Exception as error:
            cause = type(error).__name__
            if not self._options and not any(gives_away(each, str(error)) for each in self._url.split("::")):
                cause += f": {error}"
            kind = AccessDenied if isinstance(error, PermissionError) else ReadFailed
            raise kind(f"cannot {verb} {self._name}: {cause}") from None

    def location_of(self, key: str) -> str:
        """A key alone does not say which server or archive it is in."""
        return f"{self._name}#{quote(key)}"

    def head(self, key: str) -> Object | None:
        with self.reaching():
            try:
                details = self.system.info(key)
            except FileNotFoundError:
                return None
        return None if details["type"] == "directory" else _object(key, details)

    def walk(self, folder: str, start: str, is_wanted: Callable[[str], bool]) -> Iterable[Object]:
        with self.reaching():
            found = self.system.find(folder, detail=True)
        return [_object(key, details) for key, details in found.items() if key != folder]

    def names_in(self, folder: str) -> list[str]:
        with self.reaching():
            try:
                paths = self.system.ls(folder, detail=False) if self.system.isdir(folder) else []
            except PermissionError:  # A policy may allow one prefix only.
                return []
        return [posixpath.basename(path.rstrip("/")) for path in paths]


def _object(key: str, details: dict[str, Any]) -> Object:
    version = next((str(details[name]) for name in _VERSION_FIELDS if details.get(name)), "")
    return Object(key, details.get("size") or 0, version)


def split_location(location: str) -> tuple[str, str]:
    """The URL that was listed, and the file's key."""
    url, _, key = location.rpartition("#")
    return url, unquote(key)


class FsspecDownload:
    def __init__(self, info: FileInfo, access: Access) -> None:
        url, self._key = split_location(info.location)
        self._store = FsspecStore(url, access)
        self._info = info

    def chunks(self, start: int, stop: int | None) -> Generator[bytes, None, None]:
        with self._store.reaching(), self._store.system.open(self._key, "rb") as file:
            if start:
                file.seek(start)
            while data := file.read(_STEP_BYTES if stop is None else min(_STEP_BYTES, stop - start)):
                start += len(data)
                yield bytes(data)

    def check(self) -> None:
        self._store.system.invalidate_cache()
        found = self._store.head(self._key)
        if found is None:
            raise FileChanged.of(self._info.path, "was deleted")
        # Some libraries describe a file in one way in a listing, and in another when they are asked for it.
        listed: dict[str, Any] = next(iter(self._store.system.find(self._key, detail=True).values()), {})
        versions = found.version, _object(self._key, listed).version
        if found.size != self._info.size or (self._info.version and self._info.version not in versions):
            raise FileChanged.of(self._info.path)
