"""Files behind http:// and https:// URLs."""

import hashlib
import re
import string
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from urllib.parse import parse_qsl, quote, unquote, urljoin, urlsplit

from ringmr.data.filesystems.http_download import Description, HttpDownload, describe
from ringmr.data.filesystems.transport import Reply, Transport, basic_authorization
from ringmr.errors import AccessDenied, BadInput, Changed, NoSuchFile, ReadFailed
from ringmr.model.files import Access, FileInfo
from ringmr.urls import user_of

STALL_SECONDS = 60.0  # A server may have to make the file before it answers.
_REDIRECTS_MAX = 10
_SECRET_PARAMETER = re.compile(r"sig|token|key|auth|secret|pass|credential", re.IGNORECASE)


class WebFile:
    def __init__(self, url: str, access: Access, is_first_contact: bool = False) -> None:
        """`url` is free of secrets, and `access` has the whole of it."""
        self._name = url
        whole = access.urls.get(url, url)
        self._user = user_of(whole)
        self._url = whole if self._user is None else whole.replace(f"{self._user}@", "", 1)
        self._headers = access.headers
        self.transport = Transport(access, STALL_SECONDS, is_first_contact)
        try:
            self._parts = urlsplit(self._url)
        except ValueError:
            raise BadInput(f"cannot read {url}: its URL is malformed") from None

    @property
    def place(self) -> str:
        return f"{self._parts.netloc}/{unquote(self._parts.path).strip('/') or 'index'}"

    @property
    def origin(self) -> str:
        """A signature differs each time. Any other query may choose the file, and hold a secret too."""
        parts = self._parts
        is_signed = any(_SECRET_PARAMETER.search(name) for name, _ in parse_qsl(parts.query))
        query = f"?{_digest(parts.query)}" if parts.query and not is_signed else ""
        return f"http://{parts.netloc}{parts.path}{query}"

    def pinned(self) -> FileInfo:
        """With no path yet."""
        size, validator, has_ranges = describe(self._name, self._get)
        # Two queries may give two files with one time of change, and what is known of one is kept by version.
        query = [
            each for each in self._parts.query.split("&") if not _SECRET_PARAMETER.search(each.split("=")[0])
        ]
        version = f"{validator}\t{_digest('&'.join(query))}" if validator and any(query) else validator
        # With no version, two ranges could be of two files.
        return FileInfo("", size or 0, version, self._name, has_ranges and bool(validator))

    def download(self, info: FileInfo) -> HttpDownload:
        listed = Description(info.size or None, info.version.partition("\t")[0], info.has_ranges)
        return HttpDownload(self._name, self._get, listed if info.size or info.version else None)

    @contextmanager
    def _get(self, headers: Mapping[str, str]) -> Iterator[Reply]:
        url, doing = self._url, f"read {self._name}"
        private = self._headers | ({"Authorization": basic_authorization(self._user)} if self._user else {})
        for _ in range(_REDIRECTS_MAX):
            with self.transport.send(doing, "GET", url, {**private, **headers}) as reply:
                if reply.status not in (301, 302, 303, 307, 308) or "Location" not in reply.headers:
                    _check_status(doing, reply)
                    yield reply
                    return
            try:
                url = urljoin(url, quote(reply.headers["Location"], string.punctuation, "latin-1"))
                is_same_site = urlsplit(url)[:2] == self._parts[:2]
            except ValueError:
                url = ""
            if not re.match(r"https?://[^/@]*(/|$)", url, re.IGNORECASE):
                raise BadInput(f"cannot {doing}: it redirects to something that is not a plain HTTP URL")
            private = self._headers if is_same_site else {}
        raise BadInput(f"cannot {doing}: it redirects more than {_REDIRECTS_MAX} times")


def _check_status(doing: str, reply: Reply) -> None:
    reply.raise_if_transient()
    cause = f"HTTP status {reply.status}"
    if reply.status in (401, 403):
        raise AccessDenied(f"cannot {doing}: access denied: {cause}")
    if reply.status in (404, 410):
        raise NoSuchFile(f"cannot {doing}: it does not exist: {cause}")
    if reply.status >= 300 and reply.status != 416:
        raise (Changed if reply.status == 412 else ReadFailed)(f"cannot {doing}: {cause}")


def _digest(query: str) -> str:
    return hashlib.sha256(query.encode()).hexdigest()[:12]
