"""An output folder on S3. A staged file is a multipart upload to its final key that is left uncompleted.

Such an upload cannot be read, so a draft is an ordinary object in the staging folder, which S3 itself copies
into an upload when it is approved.
"""

import io
import secrets
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import IO, Any, cast
from urllib.parse import quote

import msgspec

from ringmr.data.filesystems.opening import open_file
from ringmr.data.filesystems.retries import Transient, retrying
from ringmr.data.filesystems.s3 import Bucket, Upload, split_url
from ringmr.data.filesystems.s3_requests import parsed
from ringmr.data.folders.interface import NewFile
from ringmr.errors import AccessDenied, BadInput, Changed, Conflict, NoSuchFile, Unavailable, Unreachable
from ringmr.model.files import Access, FileInfo
from ringmr.model.folders import STAGING_PREFIX, SUCCESS, Leftover, Listed, Staged, is_part, is_partition

PART_BYTES = 8 << 20  # Held in memory for each open file. An upload may have 10,000 parts.
_PARTS_PER_SIZE = 1000  # Parts grow after so many, for the few files that cannot be ended early.
_REQUESTS_AT_ONCE = 8
_BEGUN = "begun"


class _Bucket(Bucket):
    def copy_as_part(self, upload: Upload, key: str) -> str:
        doing, source = self._doing("copy", key), {"x-amz-copy-source": quote(f"{self.name}/{key}")}

        def attempt() -> str:
            query = {"partNumber": "1", "uploadId": upload.id}
            with self.requests.send(doing, "PUT", upload.key, source, query, b"") as reply:
                if not (etag := parsed(reply.read()).findtext("{*}ETag")):
                    raise Transient("the copy broke off")
                return etag

        return retrying(doing, attempt)

    def delete_version(self, key: str, version: str) -> None:
        """Not every server obeys the condition, so this looks first."""
        if (found := self.head(key)) and found.version == version:
            with suppress(NoSuchFile, Changed):
                self._call("delete", "DELETE", key, {"If-Match": f'"{version}"'})


class _Uploading(io.RawIOBase):
    def __init__(self, bucket: Bucket, key: str) -> None:
        self.upload = bucket.create_upload(key)
        self.etags: list[str] = []
        self.size = 0
        self._bucket = bucket
        self._held = bytearray()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._held += (view := memoryview(data))
        self.size += view.nbytes
        if len(self._held) >= PART_BYTES * (1 + len(self.etags) // _PARTS_PER_SIZE):
            self.send()
        return view.nbytes

    def send(self) -> None:
        if self._held or not self.etags:
            self.etags.append(self._bucket.upload_part(self.upload, len(self.etags) + 1, bytes(self._held)))
            self._held.clear()


def _token(upload: Upload, etags: list[str]) -> str:
    return msgspec.json.encode([upload.id, *etags]).decode()


class S3Folder:
    def __init__(self, url: str, staging: str, access: Access, is_first_contact: bool) -> None:
        name, prefix = split_url(url)
        self._url = url
        self._access = access
        self._bucket = _Bucket(name, access, is_first_contact)
        self._prefix = f"{prefix}/"
        self._staging = staging

    @contextmanager
    def guarded(self) -> Iterator[None]:
        try:
            yield
        except Unreachable as error:
            raise Unavailable(str(error)) from None
        except BadInput as error:
            raise (Unavailable if isinstance(error.__context__, Transient) else Conflict)(
                str(error)
            ) from None

    def begin(self) -> bool:
        if self._bucket.head(self._prefix[:-1]):
            raise Conflict(f"{self._url} is a file, not a folder")
        self._bucket.put(f"{self._prefix}{self._staging}/{_BEGUN}", b"")
        return False

    def check_begun(self) -> None:
        if not self._bucket.head(f"{self._prefix}{self._staging}/{_BEGUN}"):
            raise Conflict(
                f"{self._url}/{self._staging} is not there: it was removed, or nodes differ in their S3"
            )

    def listing(self) -> Iterator[Listed]:
        last = None
        for each in self._bucket.objects(self._prefix):
            *folders, name = (path := each.key.removeprefix(self._prefix)).split("/")
            if not name or path.startswith(STAGING_PREFIX):  # Consoles make an empty object for a folder.
                continue
            if (depth := next((at for at, own in enumerate(folders) if not is_partition(own)), None)) is None:
                yield Listed(path, each.version)
            elif last != (folder := "/".join([*folders[: depth + 1], ""])):
                yield Listed(last := folder)

    @contextmanager
    def open(self, path: str) -> Iterator[IO[bytes]]:
        if not (found := self._bucket.head(self._prefix + path)):
            raise Conflict(f"{self._url}/{path} is gone")
        with open_file(self._url, FileInfo(path, found.size, found.version), self._access) as file:
            yield io.BufferedReader(cast(io.RawIOBase, file.seekable()), 1 << 20)

    def create(self, path: str, is_draft: bool = False) -> NewFile:
        draft = f"{self._staging}/{secrets.token_hex(12)}"
        file = _Uploading(self._bucket, self._prefix + (draft if is_draft else path))

        def finish() -> Staged:
            file.send()
            if is_draft:
                self._bucket.complete_upload(file.upload, file.etags)
            return Staged(path, file.size, draft if is_draft else _token(file.upload, file.etags))

        return NewFile(cast(IO[bytes], file), finish)

    @contextmanager
    def open_draft(self, draft: Staged) -> Iterator[IO[bytes]]:
        with self.open(draft.token) as file:
            yield file

    def approved(self, draft: Staged) -> Staged:
        upload = self._bucket.create_upload(self._prefix + draft.path)
        etag = self._bucket.copy_as_part(upload, self._prefix + draft.token)
        return Staged(draft.path, draft.size, _token(upload, [etag]))

    def stage_marker(self, content: bytes) -> Staged:
        new = self.create(SUCCESS)
        new.file.write(content)
        return new.finish()

    def check_changes(self, publish: list[Staged], delete: list[str]) -> None:
        if delete:  # A policy may allow writing and not deleting.
            self._bucket.delete([f"{self._prefix}{self._staging}/none"])

    def retire_marker(self, version: str | None) -> None:
        if version is not None:
            self._bucket.delete_version(self._prefix + SUCCESS, version)

    def _complete(self, file: Staged) -> None:
        upload, *etags = msgspec.json.decode(file.token, type=list[str])
        try:
            self._bucket.complete_upload(Upload(self._prefix + file.path, upload), etags)
        except NoSuchFile:  # With encryption by KMS, an ETag does not show that another node completed it.
            if not (found := self._bucket.head(self._prefix + file.path)) or found.size != file.size:
                raise

    def publish(self, files: list[Staged]) -> None:
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
            list(threads.map(self._complete, files))

    def delete(self, paths: list[str]) -> None:
        if self._bucket.head(f"{self._prefix}{self._staging}/{_BEGUN}"):
            self._bucket.delete(self._prefix + path for path in paths)

    def leftovers(self) -> list[Leftover]:
        start = len(self._prefix)
        found = [Leftover(each.key[start:]) for each in self._bucket.objects(self._prefix + STAGING_PREFIX)]
        with suppress(AccessDenied):  # The bucket's own rules must then end them.
            uploads = (Leftover(each.key[start:], each.id) for each in self._bucket.uploads(self._prefix))
            found += [each for each in uploads if each.path.startswith(STAGING_PREFIX) or is_part(each.path)]
        return found

    def discard(self, leftovers: list[Leftover], if_empty_too: bool) -> None:
        self._bucket.delete(self._prefix + each.path for each in leftovers if not each.upload)
        uploads = [Upload(self._prefix + each.path, each.upload) for each in leftovers if each.upload]
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
            list(threads.map(self._bucket.abort_upload, uploads))
