"""What travels with a job's code: modules, side data, and the packages that it requires."""

import os
import shutil
import stat
import tarfile
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import msgspec
from msgspec import Struct

from ringmr.data.filesystems.files import is_plain_path
from ringmr.errors import BadInput
from ringmr.shipping.payloads import path_of

COPIED_BYTES_MAX = (
    64 << 20
)  # Each worker has its own copy of a file up to this size. They share a larger one.
_CHUNK_BYTES = 1 << 20
_UNCHANGED_TIME = 1_000_000_000  # A shared file's time of modification, which any write moves.

parent_folder: str | None = None  # A worker names one that its node removes, however the worker ends.


class Member(Struct, frozen=True, array_like=True):
    packed: bytes
    executable: bool = False
    is_archive: bool = False  # It becomes a folder.
    # In place of `packed`: the file's path on the client, and once that is uploaded, where the bytes lie.
    origin: str = ""
    attachment: str = ""
    offset: int = 0
    size: int = 0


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
        removal = weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)
        removal.atexit = not parent_folder  # A node removes the folder of a worker that has ended.
        self._shared: dict[Path, tuple[str, IO[bytes]]] = {}
        for name, member in bundle.members.items():
            target = Path(self.path, name)
            target.parent.mkdir(parents=True, exist_ok=True)
            if member.is_archive:
                with tempfile.TemporaryFile(dir=target.parent) as archive:
                    _copy(member, archive)
                    _extract(archive, target)
            elif member.attachment and member.size > COPIED_BYTES_MAX:
                self._share(member, target)
            else:
                with target.open("wb") as file:
                    _copy(member, file)
                target.chmod(0o755 if member.executable else 0o644)
        self.check_unchanged()

    def _share(self, member: Member, target: Path) -> None:
        os.link(source := path_of(member.attachment), target)
        if target.stat().st_mode & stat.S_IWUSR:  # It is as the node wrote it.
            os.utime(target, (_UNCHANGED_TIME, _UNCHANGED_TIME))
            target.chmod(0o555)
        self._shared[target] = source, target.open("rb")

    def check_unchanged(self) -> None:
        """Root can write even to a read-only file. The node then has to fetch it again."""
        for target, (source, file) in self._shared.items():
            if (status := os.fstat(file.fileno())).st_mtime != _UNCHANGED_TIME:
                with suppress(FileNotFoundError):
                    if os.path.samestat(status, os.stat(source)):
                        os.unlink(source)
                raise BadInput(
                    f"a job wrote to {target.name}, but a node's workers share each file of over "
                    f"{COPIED_BYTES_MAX >> 20} MiB; change a copy of it instead"
                )


def _copy(member: Member, target: IO[bytes]) -> None:
    if not (member.origin or member.attachment):
        target.write(zlib.decompress(member.packed))
        return
    with open(member.origin or path_of(member.attachment), "rb") as source:
        source.seek(member.offset)
        for done in range(0, member.size, _CHUNK_BYTES):
            target.write(source.read(min(_CHUNK_BYTES, member.size - done)))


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


def _extract(file: IO[bytes], target: Path) -> None:
    file.seek(0)
    is_zip = file.read(2) == b"PK"
    file.seek(0)
    try:
        if is_zip:
            with zipfile.ZipFile(file) as archive:
                for entry in archive.infolist():
                    os.chmod(archive.extract(entry, target), 0o755)  # zipfile drops the modes.
        else:
            with tarfile.open(fileobj=file) as tar:
                tar.extractall(target, filter="tar")
    except (tarfile.TarError, zipfile.BadZipFile, EOFError) as error:
        raise BadInput(f"cannot unpack the archive {target.name}: {error}") from None
