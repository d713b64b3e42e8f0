"""Downloading ranges of one version of a file over HTTP, through broken connections. S3's objects too."""

import re
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import AbstractContextManager
from typing import NamedTuple

from xxhash import xxh3_64

from ringmr.data.filesystems.retries import Retries, Transient, retrying
from ringmr.data.filesystems.transport import Reply
from ringmr.errors import Changed, FileChanged, NoSuchFile

Get = Callable[[Mapping[str, str]], AbstractContextManager[Reply]]  # One attempt, with these headers.

_RECHECK_BYTES_MIN = 1 << 20  # Less than this has left the server by the time that its headers arrive.


class Description(NamedTuple):
    """What a reply says of the whole file."""

    size: int | None
    validator: str  # An ETag in its quotes, or else a time of change. Empty if there is neither.
    has_ranges: bool

    @property
    def has_etag(self) -> bool:
        return self.validator.startswith('"')


def _described(reply: Reply) -> tuple[Description, int]:
    """And where in the file the reply's body begins."""
    headers = reply.headers
    etag, modified = headers.get("ETag", ""), headers.get("Last-Modified", "")
    validator = f'"{etag.strip(chr(34))}"' if etag.strip('"') and not etag.startswith("W/") else modified
    if reply.status in (206, 416):
        found = re.fullmatch(
            r"bytes (?:(\d+)-\d+|\*)/(?:(\d+)|\*)", headers.get("Content-Range", "bytes */*")
        )
        if not found or (reply.status == 206 and not found[1]):
            raise Transient("the server's Content-Range is malformed")
        size = int(found[2]) if found[2] else None
        return Description(size, validator, size is not None), int(found[1] or 0)
    if validator == headers.get("Date"):  # A page that is made for each request says so of itself.
        validator = ""
    length = headers.get("Content-Length", "")
    return Description(int(length) if length.isdigit() else None, validator, False), 0


def describe(name: str, get: Get) -> Description:
    """By asking for one byte, since a signed URL is good for GET alone."""

    def attempt() -> Description:
        with get({"Range": "bytes=0-0"}) as reply:
            if reply.status == 416:
                return Description(0, "", False)
            if reply.status == 206:
                reply.read()
            return _described(reply)[0]

    return retrying(f"read {name}", attempt)


class HttpDownload:
    def __init__(self, name: str, get: Get, listed: Description | None, is_immutable: bool = False) -> None:
        """A file that was not `listed` is read in the version that comes first. One that is not immutable
        may be rewritten in the middle of a reply."""
        self._name = name
        self._get = get
        self._listed = listed
        self._is_immutable = is_immutable
        self._bytes = 0

    def _changed(self, how: str = "changed") -> FileChanged:
        return FileChanged.of(self._name, how)

    def _compare(self, found: Description) -> None:
        if self._listed is None:
            return
        size, validator, _ = self._listed
        if size is not None and found.size not in (None, size):
            raise self._changed()
        is_comparable = validator and found.validator and found.has_etag == self._listed.has_etag
        if is_comparable and found.validator != validator:
            raise self._changed()

    def chunks(self, start: int, stop: int | None) -> Generator[bytes, None, None]:
        retries, position, given = Retries(f"read {self._name}"), start, xxh3_64()
        while True:
            before, has_ranges = position, False
            if self._listed and self._listed.has_ranges:
                has_ranges, stop = True, self._listed.size if stop is None else stop
            if stop is not None and position >= stop:
                return
            attempt = (
                self._attempt(position, stop) if has_ranges else self._again(start, position, stop, given)
            )
            try:
                for chunk in attempt:
                    position += len(chunk)
                    self._bytes += len(chunk)
                    yield chunk
                    retries.note_progress()
                if not has_ranges:
                    return
                if position == before:  # A server may send less of a range than was asked for, but not none.
                    raise Transient("the download broke off")
            except Transient as failure:
                retries.pause(failure)
            except Changed:
                raise self._changed() from None
            except NoSuchFile:
                if self._listed is None:
                    raise
                raise self._changed("was deleted") from None

    def _attempt(self, start: int, stop: int | None) -> Iterator[bytes]:
        headers = {}
        if self._listed and self._listed.has_ranges:
            headers["Range"] = f"bytes={start}-{'' if stop is None else stop - 1}"
        if self._listed and self._listed.has_etag:
            headers["If-Match"] = self._listed.validator
        with self._get(headers) as reply:
            if reply.status == 416:
                raise self._changed()
            found, position = _described(reply)
            self._compare(found)
            if (
                not self._listed
                and found.validator
                and found.size
                and reply.headers.get("Accept-Ranges") == "bytes"
            ):
                self._listed = found._replace(has_ranges=True)
            if position > start:
                raise Transient("the server sent another range than was asked for")
            for chunk in reply.chunks():
                if wanted := chunk[max(0, start - position) : None if stop is None else stop - position]:
                    yield wanted
                position += len(chunk)
                if stop is not None and position >= stop:
                    return
            size = self._listed.size if self._listed else None
            if reply.status != 206 and size is not None and position < size:
                raise Transient(f"the download broke off {size - position:,} bytes early")

    def _again(self, start: int, position: int, stop: int | None, given: xxh3_64) -> Iterator[bytes]:
        """With no ranges, a retry starts over. It goes on from `position` only if what it skips has the hash
        of what was `given` before."""
        skipped, left = xxh3_64(), position - start
        for chunk in self._attempt(start, stop):
            if left:
                skipped.update(chunk[:left])
                chunk, left = chunk[left:], max(0, left - len(chunk))
                if not left and skipped.digest() != given.digest():
                    raise self._changed()
            if chunk:
                given.update(chunk)
                yield chunk
        if left:
            raise self._changed()

    def look(self) -> None:
        """Ask the server whether the file is still the listed one."""
        try:
            self._compare(describe(self._name, self._get))
        except NoSuchFile:
            raise self._changed("was deleted") from None

    def check(self) -> None:
        if (
            self._listed
            and self._listed.validator
            and not self._is_immutable
            and self._bytes > _RECHECK_BYTES_MIN
        ):
            self.look()
