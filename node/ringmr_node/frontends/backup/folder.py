"""A backup's folder, on a disk or on S3, as workers use it. Every error is a BadInput that names the file."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from ringmr.errors import BadInput, Changed, NoSuchFile
from ringmr.model.files import Access
from ringmr.urls import is_url
from ringmr_node.cluster.database import sync_folder
from ringmr_node.frontends.backup.layout import FORMAT, Head, data_path, digest_of, head_path

T = TypeVar("T")


class Listed(NamedTuple):
    size: int
    version: str


class _Format(msgspec.Struct):
    format: str


class _Disk:
    def __init__(self, root: str) -> None:
        self._root = Path(root)

    @contextmanager
    def _doing(self, verb: str, path: str) -> Iterator[Path]:
        try:
            yield self._root / path
        except OSError as error:
            kind = NoSuchFile if isinstance(error, FileNotFoundError) else BadInput
            raise kind(f"cannot {verb} {self._root / path}: {error.strerror}") from None

    def has(self, path: str) -> bool:
        return os.access(self._root / path, os.R_OK)

    def get(self, path: str) -> bytes:
        with self._doing("read", path) as whole:
            return whole.read_bytes()

    def put(self, path: str, data: bytes, *, if_absent: bool = False) -> None:
        with self._doing("write", path) as whole:
            made = [folder for folder in whole.parents if not folder.exists()]
            whole.parent.mkdir(parents=True, exist_ok=True)
            draft = whole.with_name(f"{whole.name}.{secrets.token_hex(8)}.new")
            try:
                with draft.open("xb") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                if if_absent and whole.exists():  # Not by a link, which some file systems lack.
                    raise Changed(f"{whole} exists")
                draft.replace(whole)
            finally:
                draft.unlink(missing_ok=True)
            for each in whole, *made:
                sync_folder(each.parent)

    def listing(self, prefix: str) -> dict[str, Listed]:
        found = {}
        with self._doing("list", ""):
            for path in self._root.glob(f"{prefix}*/*/*" if prefix.endswith("/") else f"{prefix}*"):
                with suppress(FileNotFoundError):
                    status = path.stat()
                    found[str(path.relative_to(self._root))] = Listed(status.st_size, str(status.st_mtime_ns))
        return found

    def delete(self, paths: list[str]) -> None:
        for path in paths:
            with self._doing("delete", path) as whole:
                whole.unlink(missing_ok=True)
        for folder in sorted({each for path in paths for each in Path(path).parents[:-2]}, reverse=True):
            with suppress(OSError):  # It is not empty.
                (self._root / folder).rmdir()


class _S3:
    def __init__(self, url: str, access: Access, is_first_contact: bool) -> None:
        from ringmr.data.filesystems.s3 import Bucket, split_url

        name, prefix = split_url(url)
        self._bucket, self._prefix = Bucket(name, access, is_first_contact), f"{prefix}/"

    def has(self, path: str) -> bool:
        return self._bucket.head(self._prefix + path) is not None

    def get(self, path: str) -> bytes:
        return self._bucket.get(self._prefix + path)

    def put(self, path: str, data: bytes, *, if_absent: bool = False) -> None:
        self._bucket.put(self._prefix + path, data, if_absent=if_absent)

    def listing(self, prefix: str) -> dict[str, Listed]:
        found = self._bucket.objects(self._prefix + prefix)
        return {each.key.removeprefix(self._prefix): Listed(each.size, each.version) for each in found}

    def delete(self, paths: list[str]) -> None:
        self._bucket.delete(self._prefix + path for path in paths)


class BackupFolder:
    def __init__(self, root: str, access: Access | None, is_first_contact: bool = False) -> None:
        self.root = root
        self.files = _S3(root, access or Access(), is_first_contact) if is_url(root) else _Disk(root)

    def damaged(self, path: str, fault: str, owner: str = "") -> BadInput:
        whose = f", a part of {owner}," if owner else ""
        return BadInput(f"the backup is damaged: {self.root}/{path}{whose} {fault}")

    def read(self, path: str, owner: str) -> bytes:
        try:
            data = self.files.get(path)
        except NoSuchFile:
            raise self.damaged(path, "is missing", owner) from None
        if digest_of(data) != os.path.basename(path):
            raise self.damaged(path, "does not match its checksum", owner)
        return data

    def read_catalog(self, path: str, kind: type[T]) -> T:
        try:
            return msgspec.msgpack.decode(self.read(path, "its catalog"), type=kind)
        except msgspec.DecodeError as error:
            raise self.damaged(path, f"is not a catalog: {error}") from None

    def write_catalog(self, number: int, catalog: object) -> str:
        data = msgspec.msgpack.encode(catalog)
        self.files.put(path := data_path(number, digest_of(data)), data)
        return path

    def read_head(self, number: int) -> Head:
        data = self.files.get(path := head_path(number))
        try:
            if (format := msgspec.json.decode(data, type=_Format).format) != FORMAT:
                raise BadInput(
                    f"{self.root}/{path} has the format {format!r:.40}, and this release reads {FORMAT!r}"
                )
            return msgspec.json.decode(data, type=Head)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise self.damaged(path, f"cannot be read: {error}") from None
