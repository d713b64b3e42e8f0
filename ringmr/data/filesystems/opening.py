"""Opening the files of a listing, each in the version that was listed."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from typing import TYPE_CHECKING

from ringmr.data.filesystems.access import kind_of
from ringmr.data.filesystems.local_file import LocalFile
from ringmr.data.filesystems.open_file import OpenFile
from ringmr.errors import BadInput, FileChanged, Unreachable
from ringmr.model.files import Access, FileInfo

if TYPE_CHECKING:
    from ringmr.data.filesystems.http_download import HttpDownload
    from ringmr.data.filesystems.transport import Transport

_SMALL_BYTES = 1 << 20  # A file of this size takes less time to send than to ask for.
_FILES_AHEAD = 16
_PROBE_SECONDS = 2.0


def _http_download(
    location: str, info: FileInfo, access: Access, is_first_contact: bool = False
) -> "tuple[HttpDownload, Transport]":
    from ringmr.data.filesystems.http_download import Description, HttpDownload
    from ringmr.data.filesystems.s3 import Bucket, split_url
    from ringmr.data.filesystems.web import WebFile

    if kind_of(location) == "http":
        file = WebFile(location, access, is_first_contact)
        return file.download(info), file.transport
    name, key = split_url(location)
    requests = Bucket(name, access, is_first_contact).requests
    listed = Description(info.size, f'"{info.version}"' if info.version else "", True)
    get = partial(requests.send, f"read {location}", "GET", key)
    return HttpDownload(location, get, listed, is_immutable=True), requests.transport


def open_unchecked(root: str, info: FileInfo, access: Access) -> OpenFile:
    """The caller closes it and, if it wants the listed version and no other, calls `check` before."""
    location = info.location_in(root)
    if (kind := kind_of(location)) == "local":
        return LocalFile(location, info)
    from ringmr.data.filesystems.remote_file import RemoteFile

    if kind != "fsspec":
        return RemoteFile(info, _http_download(location, info, access)[0])
    from ringmr.data.filesystems.other_schemes import FsspecDownload

    return RemoteFile(info, FsspecDownload(info, access))


@contextmanager
def _checked(file: OpenFile) -> Iterator[OpenFile]:
    with closing(file):
        try:
            yield file
        except (FileChanged, Unreachable):
            raise
        except Exception:
            try:
                file.check()  # A record that cannot be parsed may be half of one version and half of another.
            except FileChanged as change:
                raise change from None
            except BadInput:
                pass  # The first error says more.
            raise
        file.check()


def open_file(root: str, info: FileInfo, access: Access) -> AbstractContextManager[OpenFile]:
    """Raises FileChanged, at the latest when the block ends, unless all that was read is of that version."""
    return _checked(open_unchecked(root, info, access))


def open_files(
    root: str, infos: Iterable[FileInfo], access: Access
) -> Iterator[AbstractContextManager[OpenFile]]:
    """What `open_file` gives for each. Small files behind URLs are fetched whole, several files ahead."""
    waiting: deque[tuple[FileInfo, OpenFile | None]] = deque()

    def next_one() -> AbstractContextManager[OpenFile]:
        info, file = waiting.popleft()
        return _checked(file or open_unchecked(root, info, access))

    try:
        for count, info in enumerate(infos):
            file = None
            if (
                info.has_ranges
                and info.size <= _SMALL_BYTES
                and kind_of(info.location or root) in ("s3", "http")
            ):
                file = open_unchecked(root, info, access)
                file.prefetch([(0, info.size)])
            waiting.append((info, file))
            if len(waiting) > min(
                count - len(waiting) + 2, _FILES_AHEAD
            ):  # A reader may want only the first.
                yield next_one()
        while waiting:
            yield next_one()
    finally:
        for _, file in waiting:
            if file:
                file.close()


def probe(root: str, info: FileInfo, access: Access) -> None:
    """Prove that this machine sees the very file that another has listed.

    Raises Unreachable, within about two seconds, if it gets no answer, or finds no file or another one there.
    Raises AccessDenied if a server refuses the credentials.
    """
    location = info.location_in(root)
    if kind_of(location) in ("s3", "http"):
        download, transport = _http_download(location, info, access, is_first_contact=True)
        outcome = _in_thread(download.look)
        if not wait([outcome], _PROBE_SECONDS).done and not transport.has_answered:
            raise Unreachable(f"cannot read {location}: the server does not answer")
        unseen: type[BadInput] = FileChanged
    else:
        outcome = _in_thread(partial(_open_and_close, root, info, access))
        if not wait([outcome], _PROBE_SECONDS).done:
            raise Unreachable(f"cannot read {location}: its file system does not answer")
        unseen = BadInput
    try:
        outcome.result()
    except FileChanged:
        raise Unreachable(f"cannot read {location}: this machine has no such file, or another one") from None
    except unseen as error:
        raise Unreachable(str(error)) from None


def _open_and_close(root: str, info: FileInfo, access: Access) -> None:
    with open_file(root, info, access):
        pass


def _in_thread(call: Callable[[], None]) -> Future[None]:
    """A name lookup and a dead mount both hang, and neither takes a timeout."""
    outcome: Future[None] = Future()

    def run() -> None:
        try:
            call()
            outcome.set_result(None)
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome
