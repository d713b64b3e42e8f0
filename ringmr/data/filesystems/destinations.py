"""Where files are written: here or behind a URL."""

import os
import posixpath
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import IO

from ringmr.data.filesystems.access import StorageOptions, access_for, kind_of
from ringmr.data.filesystems.compression import compressing, compression_of
from ringmr.errors import AccessDenied, BadInput, Conflict
from ringmr.model.files import Access
from ringmr.urls import shown


class Destination:
    """Files get their names only when all are complete, so a broken download leaves none behind."""

    def __init__(self, path: str | os.PathLike[str], overwrite: bool) -> None:
        self.path = os.path.expanduser(path)
        self._overwrite = overwrite
        self._drafts: dict[str, Path] = {}

    def is_folder(self) -> bool:
        return self.path.endswith("/") or os.path.isdir(self.path)

    def check(self, target: str) -> None:
        if not self._overwrite and self._exists(target):
            raise Conflict(f"{shown(target)} exists; overwrite it, or choose another path")

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
            for target, draft in self._drafts.items():
                self._publish(draft, target)
        except OSError as error:
            raise BadInput(f"cannot write {shown(self.path)}: {error.strerror or error}") from None
        finally:
            for draft in filter(Path.exists, self._drafts.values()):
                draft.unlink()

    @contextmanager
    def open(self, target: str, may_compress: bool = True) -> Iterator[IO[bytes]]:
        self._drafts[target] = draft = self._draft_folder(target) / f".ringmr-{secrets.token_hex(8)}.part"
        compression = may_compress and compression_of(target)
        with (
            open(draft, "xb", opener=partial(os.open, mode=self._mode(target))) as raw,
            compressing(raw, compression) if compression else nullcontext(raw) as file,
        ):
            yield file

    def _exists(self, target: str) -> bool:
        return os.path.lexists(target)

    def _mode(self, target: str) -> int:
        """No more readable than the file that it replaces."""
        return os.stat(target).st_mode & 0o777 if os.path.exists(target) else 0o666

    def _draft_folder(self, target: str) -> Path:
        Path(target).parent.mkdir(parents=True, exist_ok=True)
        return Path(target).parent

    def _publish(self, draft: Path, target: str) -> None:
        if Path(target).is_char_device() or Path(target).is_fifo():
            raise BadInput(f"{target} is not a regular file; use `ringmr cat`")
        draft.replace(target)


class RemoteDestination(Destination):
    def _mode(self, target: str) -> int:
        return 0o600  # Its draft is in a folder that all users share.

    def _draft_folder(self, target: str) -> Path:
        return Path(tempfile.gettempdir())


class S3Destination(RemoteDestination):
    def __init__(self, url: str, overwrite: bool, access: Access) -> None:
        from ringmr.data.filesystems.s3 import Bucket, split_url

        name, key = split_url(url)
        super().__init__(f"s3://{name}/{key}", overwrite)
        self._bucket = Bucket(name, access, is_first_contact=True)

    def _key(self, target: str) -> str:
        return target.removeprefix(f"s3://{self._bucket.name}/")

    def _exists(self, target: str) -> bool:
        if self._bucket.head(key := self._key(target)):
            return True
        try:
            return bool(self._bucket.page(f"{key}/", after={"max-keys": "1"}).objects)
        except AccessDenied:  # A policy may allow writing, but not listing.
            return False

    def _publish(self, draft: Path, target: str) -> None:
        self._bucket.put_file(self._key(target), draft)


class FsspecDestination(RemoteDestination):
    def __init__(self, url: str, overwrite: bool, access: Access) -> None:
        from ringmr.data.filesystems.other_schemes import FsspecStore

        super().__init__(url, overwrite)
        self._store = FsspecStore(url, access)

    def _key(self, target: str) -> str:
        below = target.removeprefix(self.path).lstrip("/")
        return posixpath.join(self._store.path, below) if below else str(self._store.path)

    def _exists(self, target: str) -> bool:
        with self._store.reaching("write"):
            return bool(self._store.system.exists(self._key(target)))

    def _publish(self, draft: Path, target: str) -> None:
        with self._store.reaching("write"):
            self._store.system.put_file(str(draft), self._key(target))


def destination(
    path: str | os.PathLike[str], overwrite: bool, storage_options: StorageOptions | None = None
) -> Destination:
    [public], access = access_for(path, storage_options)
    match kind_of(public):
        case "local":
            return Destination(public, overwrite)
        case "s3":
            return S3Destination(public, overwrite, access)
        case "fsspec":
            return FsspecDestination(public, overwrite, access)
    raise BadInput("an http:// URL can be read, but not written")
