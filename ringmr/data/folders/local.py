"""An output folder on a disk. Files are staged in a subfolder, and published and deleted by renaming."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from ringmr.data.folders.interface import NewFile
from ringmr.data.folders.places import nearest_existing
from ringmr.errors import Conflict, Unavailable
from ringmr.model.folders import STAGING_PREFIX, SUCCESS, Leftover, Listed, Staged, is_partition

_FENCE = "fence"  # In the staging folder, until the old _SUCCESS has gone.
_DISCARDED = ".discarded"
_PASSING = (errno.ESTALE, errno.EAGAIN, errno.EINTR, errno.ETIMEDOUT, errno.EBUSY, errno.EMFILE, errno.ENOMEM)


def _sync(folders: Iterable[str]) -> None:
    for folder in set(folders):
        with suppress(FileNotFoundError):
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


class LocalFolder:
    def __init__(self, root: str, staging: str) -> None:
        self._root = root
        self._staging = f"{root}/{staging}"

    @contextmanager
    def guarded(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            kind = Unavailable if error.errno in _PASSING else Conflict
            where = f" ({error.filename2 or error.filename})" if error.filename else ""
            raise kind(f"cannot write {self._root}: {error.strerror or error}{where}") from None

    def begin(self) -> bool:
        nearest = nearest_existing(self._root)
        os.makedirs(fence := f"{self._staging}/{_FENCE}")
        _sync(str(each) for each in Path(fence).parents if each.is_relative_to(nearest))
        return nearest != self._root

    def check_begun(self) -> None:
        if not os.path.isdir(self._staging):
            raise Conflict(f"{self._staging} is not there: it was removed, or not every node sees that disk")
        nearest_existing(self._staging)

    def listing(self) -> Iterator[Listed]:
        if os.path.lexists(self._root):
            yield from self._listing("")

    def _listing(self, folder: str) -> Iterator[Listed]:
        with os.scandir(f"{self._root}/{folder}") as found:
            entries = sorted(found, key=lambda entry: entry.name)
        for entry in entries:
            if not entry.is_dir():
                yield Listed(folder + entry.name)
            elif is_partition(entry.name) and not entry.is_symlink():
                yield from self._listing(f"{folder}{entry.name}/")
            elif folder or not entry.name.startswith(STAGING_PREFIX):
                yield Listed(f"{folder}{entry.name}/")

    def open(self, path: str) -> IO[bytes]:
        return open(f"{self._root}/{path}", "rb")

    def create(self, path: str, is_draft: bool = False) -> NewFile:
        self.check_begun()
        token = secrets.token_hex(12)
        file = open(f"{self._staging}/{token}", "xb")  # noqa: SIM115

        def finish() -> Staged:
            with file:
                file.flush()
                os.fsync(file.fileno())
                _sync([self._staging])
                return Staged(path, file.tell(), token)

        return NewFile(file, finish)

    def open_draft(self, draft: Staged) -> IO[bytes]:
        return open(f"{self._staging}/{draft.token}", "rb")

    def approved(self, draft: Staged) -> Staged:
        return draft

    def stage_marker(self, content: bytes) -> Staged:
        return self.create(SUCCESS).finish()

    def check_changes(self, publish: list[Staged], delete: list[str]) -> None:
        for file in publish:
            if os.path.getsize(f"{self._staging}/{file.token}") != file.size:
                raise Conflict(f"the staged file for {self._root}/{file.path} was changed")
        for folder in {os.path.dirname(path) for path in [*delete, *(file.path for file in publish)]}:
            if os.path.realpath(path := os.path.join(self._root, folder)) != path.rstrip("/"):
                raise Conflict(f"{path} leads out of the folder by a link")
            nearest_existing(path)

    def retire_marker(self, version: str | None) -> None:
        with suppress(FileNotFoundError):
            os.rename(f"{self._root}/{SUCCESS}", f"{self._staging}/{_FENCE}/old")
        with suppress(FileNotFoundError):
            os.rename(f"{self._staging}/{_FENCE}", f"{self._staging}/{_FENCE}{_DISCARDED}")
        _sync([self._root, self._staging])

    def publish(self, files: list[Staged]) -> None:
        for file in files:
            staged, path = f"{self._staging}/{file.token}", f"{self._root}/{file.path}"
            with suppress(FileNotFoundError):
                os.stat(staged)
                os.makedirs(os.path.dirname(path), exist_ok=True)
                os.rename(staged, path)
            if os.path.exists(staged):  # Its folder was empty, and was removed just then.
                raise Unavailable(f"{path} has yet to be published")
            if not os.path.exists(path):
                raise Conflict(f"the staged file for {path} is gone")
        _sync(f"{self._root}/{folder}" for file in files for folder in Path(file.path).parents)

    def delete(self, paths: list[str]) -> None:
        for path in paths:
            with suppress(FileNotFoundError):
                os.rename(f"{self._root}/{path}", f"{self._staging}/{secrets.token_hex(12)}")
        folders = {folder for path in paths for folder in Path(path).parents}
        for folder in sorted(folders - {Path()}, reverse=True):
            with suppress(OSError):  # It is not empty.
                os.rmdir(f"{self._root}/{folder}")
        _sync(f"{self._root}/{folder}" for folder in folders)

    def leftovers(self) -> list[Leftover]:
        names = os.listdir(self._root) if os.path.isdir(self._root) else []
        return [Leftover(name) for name in names if name.startswith(STAGING_PREFIX)]

    def discard(self, leftovers: list[Leftover], if_empty_too: bool) -> None:
        for each in leftovers:
            # Renamed first, so that no late attempt adds to it meanwhile.
            discarded = f"{self._root}/{each.path.removesuffix(_DISCARDED)}{_DISCARDED}"
            with suppress(FileNotFoundError):
                os.rename(f"{self._root}/{each.path}", discarded)
            shutil.rmtree(discarded, ignore_errors=True)
        if if_empty_too:
            with suppress(OSError):
                os.rmdir(self._root)
