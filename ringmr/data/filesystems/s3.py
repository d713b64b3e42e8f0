"""An S3 bucket's objects and multipart uploads. Every call retries, and threads may share a `Bucket`."""

import hashlib
import os
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from typing import NamedTuple
from urllib.parse import unquote_plus
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from ringmr.data.filesystems.retries import Transient, retrying
from ringmr.data.filesystems.s3_requests import BucketRequests, parsed
from ringmr.errors import BadInput, NoSuchFile
from ringmr.model.files import Access

PART_BYTES_MIN = 5 << 20  # Of each part but an upload's last.
PARTS_MAX = 10_000
_PART_BYTES = 16 << 20
_PARTS_AT_ONCE = 4
_DELETES_MAX = 1000  # In one request.


class Object(NamedTuple):
    key: str
    size: int
    version: str


class Page(NamedTuple):
    objects: list[Object]
    folders: list[str]  # Each ends with a slash.
    next: dict[str, str] | None  # What asks for the page after it.


class Upload(NamedTuple):
    key: str
    id: str


def split_url(url: str) -> tuple[str, str]:
    """The bucket and the key."""
    bucket, _, key = url.partition("://")[2].partition("/")
    return bucket, key


class Bucket:
    def __init__(self, name: str, access: Access, is_first_contact: bool = False) -> None:
        """At a first contact, an endpoint that is out of reach raises Unreachable within two seconds."""
        self.name = name
        self.requests = BucketRequests(name, access, is_first_contact)

    def _doing(self, verb: str, key: str) -> str:
        return f"{verb} s3://{self.name}/{key}"

    def _call(
        self,
        verb: str,
        method: str,
        key: str,
        headers: Mapping[str, str] = {},
        query: Mapping[str, str] = {},
        body: bytes | None = None,
    ) -> tuple[Mapping[str, str], bytes]:
        """The reply's headers, in lower case, and its body."""
        doing = self._doing(verb, key)

        def attempt() -> tuple[Mapping[str, str], bytes]:
            with self.requests.send(doing, method, key, headers, query, body) as reply:
                return {name.lower(): value for name, value in reply.headers.items()}, reply.read()

        return retrying(doing, attempt)

    def _document(
        self, doing: str, method: str, key: str, query: Mapping[str, str], send: Element | None = None
    ) -> Element:
        body, headers = None, {}
        if send is not None:
            body = ElementTree.tostring(send, "utf-8").replace(b"\r", b"&#13;")  # Or it would be read as \n.
            digest = b64encode(hashlib.md5(body, usedforsecurity=False).digest()).decode()
            headers = {"Content-MD5": digest, "Content-Type": "application/xml"}

        def attempt() -> Element:
            with self.requests.send(doing, method, key, headers, query, body) as reply:
                document = parsed(reply.read())
            if document.tag.endswith("Error"):  # A slow request gets its status 200 before it has succeeded.
                raise Transient(f"S3 answered {document.findtext('{*}Code')!r:.60}")
            return document

        return retrying(doing, attempt)

    def head(self, key: str) -> Object | None:
        try:
            headers, _ = self._call("read", "HEAD", key)
        except NoSuchFile:
            return None
        return Object(key, int(headers.get("content-length", 0)), headers.get("etag", "").strip('"'))

    def get(self, key: str) -> bytes:
        """All of a small object."""
        return self._call("read", "GET", key)[1]

    def put(self, key: str, data: bytes, *, if_absent: bool = False) -> None:
        """With `if_absent`, raises Changed if the key exists, perhaps from this call's own first attempt."""
        self._call("write", "PUT", key, {"If-None-Match": "*"} if if_absent else {}, body=data)

    def put_file(self, key: str, path: str | os.PathLike[str]) -> None:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            if size <= _PART_BYTES:
                return self.put(key, file.read())
            step = max(_PART_BYTES, -(-size // PARTS_MAX))
            upload = self.create_upload(key)

            def send(start: int) -> str:
                return self.upload_part(upload, start // step + 1, os.pread(file.fileno(), step, start))

            try:
                with ThreadPoolExecutor(_PARTS_AT_ONCE) as threads:
                    etags = list(threads.map(send, range(0, size, step)))
                self.complete_upload(upload, etags)
            except BaseException:
                with suppress(BadInput):
                    self.abort_upload(upload)
                raise

    def delete(self, keys: Iterable[str]) -> None:
        """A key that does not exist is no error."""
        rest = iter(keys)
        while batch := list(islice(rest, _DELETES_MAX)):
            request = Element("Delete")
            SubElement(request, "Quiet").text = "true"
            for key in filter(str.isprintable, batch):  # XML cannot carry control characters.
                SubElement(SubElement(request, "Object"), "Key").text = key
            left = [key for key in batch if not key.isprintable()]
            if len(left) < len(batch):
                reply = self._document(self._doing("delete", batch[0]), "POST", "", {"delete": ""}, request)
                left += [error.findtext("{*}Key", "") for error in reply.iterfind("{*}Error")]
            for key in left:  # Alone, it is retried, or raises its own error.
                with suppress(NoSuchFile):
                    self._call("delete", "DELETE", key)

    def page(self, prefix: str, *, is_flat: bool = True, after: Mapping[str, str] = {}) -> Page:
        """Up to 1,000 of the keys that begin with `prefix`. Unless it is flat, it stops at the next slash."""
        query = {"list-type": "2", "prefix": prefix, "encoding-type": "url", **after}
        doing = self._doing("list", prefix)
        reply = self._document(doing, "GET", "", query if is_flat else query | {"delimiter": "/"})
        space = reply.tag[
            : reply.tag.find("}") + 1
        ]  # A wildcard for it would make the search ten times slower.
        if reply.tag != f"{space}ListBucketResult":
            raise BadInput(f"cannot {doing}: the server's reply is not a listing; check the endpoint")
        decode = unquote_plus if reply.findtext(f"{space}EncodingType") == "url" else str
        key, size, etag = (space + name for name in ("Key", "Size", "ETag"))
        objects = [
            Object(
                decode(each.findtext(key, "")),
                int(each.findtext(size, 0)),
                each.findtext(etag, "").strip('"'),
            )
            for each in reply.findall(f"{space}Contents")
        ]
        folders = [decode(each.text or "") for each in reply.findall(f"{space}CommonPrefixes/{space}Prefix")]
        if reply.findtext(f"{space}IsTruncated") != "true":
            return Page(objects, folders, None)
        if not (token := reply.findtext(f"{space}NextContinuationToken")):
            raise BadInput(
                f"cannot {doing}: the server cut the listing short, and does not know ListObjectsV2"
            )
        return Page(objects, folders, {"continuation-token": token})

    def pages(
        self, prefix: str, *, is_flat: bool = True, after: Mapping[str, str] | None = {}
    ) -> Iterator[Page]:
        while after is not None:
            yield (page := self.page(prefix, is_flat=is_flat, after=after))
            after = page.next

    def objects(self, prefix: str) -> Iterator[Object]:
        for page in self.pages(prefix):
            yield from page.objects

    def create_upload(self, key: str) -> Upload:
        """Nothing shows under the key until it is completed. A retry may leave another, empty upload."""
        reply = self._document(self._doing("write", key), "POST", key, {"uploads": ""})
        return Upload(key, reply.findtext("{*}UploadId", ""))

    def upload_part(self, upload: Upload, number: int, data: bytes) -> str:
        """Parts count from 1. Returns the part's ETag."""
        query = {"partNumber": str(number), "uploadId": upload.id}
        return self._call("write", "PUT", upload.key, query=query, body=data)[0]["etag"]

    def complete_upload(self, upload: Upload, etags: Sequence[str]) -> None:
        """It may be repeated. Raises NoSuchFile if the upload is gone and the key does not hold its parts."""
        request = Element("CompleteMultipartUpload")
        for number, etag in enumerate(etags, 1):
            part = SubElement(request, "Part")
            SubElement(part, "PartNumber").text = str(number)
            SubElement(part, "ETag").text = etag
        try:
            self._document(
                self._doing("write", upload.key), "POST", upload.key, {"uploadId": upload.id}, request
            )
        except NoSuchFile:
            found = self.head(upload.key)
            if found is None or found.version != _multipart_etag(etags):
                raise

    def abort_upload(self, upload: Upload) -> None:
        """An upload that is gone is no error."""
        with suppress(NoSuchFile):
            self._call("abort the upload of", "DELETE", upload.key, query={"uploadId": upload.id})

    def uploads(self, prefix: str) -> Iterator[Upload]:
        """Those that are neither completed nor aborted."""
        query = {"uploads": "", "prefix": prefix}
        while True:
            reply = self._document(self._doing("list the uploads in", prefix), "GET", "", query)
            for each in reply.iterfind("{*}Upload"):
                yield Upload(each.findtext("{*}Key", ""), each.findtext("{*}UploadId", ""))
            if reply.findtext("{*}IsTruncated") != "true":
                return
            query["key-marker"] = reply.findtext("{*}NextKeyMarker", "")
            query["upload-id-marker"] = reply.findtext("{*}NextUploadIdMarker", "")


def _multipart_etag(etags: Sequence[str]) -> str | None:
    try:
        digests = bytes.fromhex("".join(etag.strip('"') for etag in etags))
    except ValueError:
        return None
    return f"{hashlib.md5(digests, usedforsecurity=False).hexdigest()}-{len(etags)}"
