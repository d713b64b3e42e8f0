"""Where files are written: here or behind a URL."""

import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import IO

from ringmr.data.filesystems.compression import compressing, compression_of
from ringmr.errors import BadInput, Conflict
from ringmr.urls import is_url, shown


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
    def _exists(self, target: str) -> bool:
        from ringmr.data.filesystems.remote import file_system, reaching

        if target.lower().startswith("http"):
            raise BadInput("an http:// URL can be read, but not written")
        system, path = file_system(target)
        with reaching(target, "write"):
            return bool(system.exists(path))

    def _mode(self, target: str) -> int:
        return 0o600  # Its draft is in a folder that all users share.

    def _draft_folder(self, target: str) -> Path:
        return Path(tempfile.gettempdir())

    def _publish(self, draft: Path, target: str) -> None:
        from ringmr.data.filesystems.remote import file_system, reaching

        system, path = file_system(target)
        with reaching(target, "write"):
            system.put_file(str(draft), path)


def destination(path: str | os.PathLike[str], overwrite: bool) -> Destination:
    return (RemoteDestination if is_url(path) else Destination)(path, overwrite)
