"""What travels with a job's code: modules, side data, and the packages that it requires."""

import os
import shutil
import tarfile
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec import Struct

from ringmr.data.filesystems.files import is_plain_path
from ringmr.errors import BadInput

parent_folder: str | None = None  # A worker names one that its node removes, however the worker ends.


class Member(Struct, frozen=True, array_like=True):
    packed: bytes
    executable: bool = False
    is_archive: bool = False  # It becomes a folder.


class Bundle(Struct, frozen=True, omit_defaults=True):
    members: dict[str, Member] = {}  # By their paths in the job's folder.
    import_roots: list[str] = []  # Members that go on sys.path, after the folder itself.
    requires: list[str] = []
    has_side_data: bool = False  # The job then works in the folder.
    imports: list[str] = []  # The installed modules that the code names.

    def encode(self) -> bytes:
        return msgspec.msgpack.encode(self) if self.members or self.requires or self.imports else b""

    @classmethod
    def decode(cls, data: bytes) -> "Bundle":
        try:
            bundle = msgspec.msgpack.decode(data, type=cls) if data else cls()
        except msgspec.DecodeError as error:
            raise BadInput(f"the job's bundle is not valid: {error}") from None
        for path in [*bundle.members, *bundle.import_roots]:
            check_member_path(path)
        return bundle


def check_member_path(path: str) -> str:
    if not is_plain_path(path):
        raise BadInput(f"{path!r:.200} cannot name a file in the job's folder")
    return path


class JobFolder:
    """A bundle on disk, for as long as this object lives. No two jobs share one."""

    def __init__(self, bundle: Bundle) -> None:
        if parent_folder:
            os.makedirs(parent_folder, exist_ok=True)
        self.path = os.path.realpath(tempfile.mkdtemp(prefix="ringmr-job-", dir=parent_folder))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)
        for name, member in bundle.members.items():
            target = Path(self.path, name)
            target.parent.mkdir(parents=True, exist_ok=True)
            if member.is_archive:
                _extract(zlib.decompress(member.packed), target)
            else:
                target.write_bytes(zlib.decompress(member.packed))
                target.chmod(0o755 if member.executable else 0o644)


@contextmanager
def working_in(folder: str) -> Iterator[None]:
    """Unlike contextlib.chdir, this also works from a folder that has been removed."""
    outer = os.open(os.curdir, os.O_PATH)
    try:
        os.chdir(folder)
        yield
    finally:
        os.fchdir(outer)
        os.close(outer)


def _extract(data: bytes, target: Path) -> None:
    with tempfile.TemporaryFile(dir=target.parent) as file:
        file.write(data)
        file.seek(0)
        try:
            if data.startswith(b"PK"):
                with zipfile.ZipFile(file) as archive:
                    for entry in archive.infolist():
                        os.chmod(archive.extract(entry, target), 0o755)  # zipfile drops the modes.
            else:
                with tarfile.open(fileobj=file) as tar:
                    tar.extractall(target, filter="tar")
        except (tarfile.TarError, zipfile.BadZipFile, EOFError) as error:
            raise BadInput(f"cannot unpack the archive {target.name}: {error}") from None
