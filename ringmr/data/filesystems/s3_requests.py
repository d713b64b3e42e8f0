"""Requests to one S3 bucket: their address, their signature, and what their errors mean."""

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from urllib.parse import quote, urlsplit
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import msgspec
from msgspec.structs import replace

from ringmr.data.filesystems.aws_settings import renewed, resolved
from ringmr.data.filesystems.retries import Transient
from ringmr.data.filesystems.transport import Reply, Transport
from ringmr.errors import AccessDenied, BadInput, Changed, NoSuchFile, ReadFailed, Unreachable
from ringmr.model.files import Access, Credentials

STALL_SECONDS = 20.0
_SETTINGS_SECONDS = 60  # For so long, a process keeps what it found in its own AWS settings.
_TRANSIENT_CODES = {
    "InternalError",
    "SlowDown",
    "RequestTimeout",
    "IncompleteBody",
    "ConditionalRequestConflict",
}
_EXPIRED_CODES = {"ExpiredToken", "TokenRefreshRequired"}

# What this process has learnt, so that only one request finds it out.
_regions: dict[tuple[str, str], str] = {}  # By endpoint and bucket.
_renewals: dict[Credentials, Credentials] = {}


@lru_cache(8)
def _resolved(access: bytes, period: int) -> Access:
    return resolved(msgspec.msgpack.decode(access, type=Access))


class BucketRequests:
    def __init__(self, bucket: str, access: Access, is_first_contact: bool = False) -> None:
        if not re.fullmatch(r"[\w.:-]+", bucket, re.ASCII):
            raise BadInput(f"{bucket!r:.80} is not the name of a bucket")
        if not access.is_resolved:
            access = _resolved(msgspec.msgpack.encode(access), int(time.monotonic() // _SETTINGS_SECONDS))
        if access.endpoint and not re.fullmatch(r"https?://[^@?#\s]+", access.endpoint):
            raise BadInput("the S3 endpoint must be an http:// or https:// URL, with no user and no query")
        if not re.fullmatch(r"[\w-]*", access.region, re.ASCII):
            raise BadInput(f"{access.region!r:.40} is not the name of a region")
        self._bucket = bucket
        self._access = access
        self.transport = Transport(access, STALL_SECONDS, is_first_contact)

    @contextmanager
    def send(
        self,
        doing: str,
        method: str,
        key: str,
        headers: Mapping[str, str] = {},
        query: Mapping[str, str] = {},
        body: bytes | None = None,
    ) -> Iterator[Reply]:
        """One attempt. Gives a reply of success, or raises Transient or the lasting error."""
        access = self._access
        region = _regions.get((access.endpoint, self._bucket)) or access.region or "us-east-1"
        parameters = "&".join(f"{name}={quote(value, safe='')}" for name, value in sorted(query.items()))
        url = self._url(key, region) + (f"?{parameters}" if parameters else "")
        sent = {**headers, **({"x-amz-request-payer": "requester"} if access.requester_pays else {})}
        if credentials := access.credentials and _renewals.get(access.credentials, access.credentials):
            try:
                from ringmr.data.filesystems.s3_signing import signed
            except ImportError:  # The client has it, so it can upload what such a node cannot read.
                raise Unreachable(f"cannot {doing}: this machine needs pip install 'ringmr[s3]'") from None
            sent = signed(method, url, sent, body, credentials, region)
        with self.transport.send(doing, method, url, sent, body) as reply:
            if reply.status >= 300 and reply.status != 416:  # A range past the end is the caller's to judge.
                raise self._error(doing, method, reply, region, credentials)
            yield reply

    def _url(self, key: str, region: str) -> str:
        access, path = self._access, quote(key, errors="surrogateescape")
        amazon = f"https://s3.{region}.amazonaws.com" + (".cn" if region.startswith("cn-") else "")
        endpoint = urlsplit(access.endpoint or amazon)
        # A certificate for *.s3.amazonaws.com does not cover a name with dots.
        fits_host = not access.endpoint and re.fullmatch(r"[a-z0-9][a-z0-9-]{1,61}[a-z0-9]", self._bucket)
        if access.addressing_style == "virtual" or (fits_host and access.addressing_style != "path"):
            return f"{endpoint.scheme}://{self._bucket}.{endpoint.netloc}{endpoint.path.rstrip('/')}/{path}"
        return f"{endpoint.geturl().rstrip('/')}/{quote(self._bucket)}" + (f"/{path}" if key else "")

    def _error(
        self, doing: str, method: str, reply: Reply, region: str, credentials: Credentials | None
    ) -> Exception:
        try:
            document = parsed(reply.read())
        except Transient:
            document = Element("Error")
        # The server's message is left out, since it may quote the request's headers.
        code = re.sub(r"\W", "", document.findtext("{*}Code", ""))[:60]
        detail = f" ({code})" if code else ""
        reply.raise_if_transient(detail)
        cause = f"HTTP status {reply.status}{detail}"
        if code in _TRANSIENT_CODES:
            return Transient(cause)
        home = reply.headers.get("x-amz-bucket-region") or document.findtext("{*}Region") or region
        if home != region and reply.status in (301, 307, 400) and re.fullmatch(r"[a-z0-9-]+", home):
            _regions[self._access.endpoint, self._bucket] = home
            return Transient(f"the bucket is in the region {home}")
        # The reply to HEAD has no body to give a code.
        has_expired = code in _EXPIRED_CODES or (method == "HEAD" and reply.status == 400)
        if credentials and credentials.token and has_expired:
            if newer := renewed(replace(self._access, credentials=credentials)):
                _renewals[self._access.credentials or credentials] = newer
                return Transient(cause)
            return AccessDenied(f"cannot {doing}: the session token has expired: {cause}")
        if reply.status in (401, 403):
            hint = "" if credentials else "; the request was anonymous, so it may need credentials"
            return AccessDenied(f"cannot {doing}: access denied: {cause}{hint}")
        if reply.status == 404:
            what = f"the bucket {self._bucket!r}" if code == "NoSuchBucket" else "it"
            return NoSuchFile(f"cannot {doing}: {what} does not exist: {cause}")
        return (Changed if reply.status == 412 else ReadFailed)(f"cannot {doing}: {cause}")


def parsed(body: bytes) -> Element:
    try:
        return ElementTree.fromstring(body.lstrip())
    except ElementTree.ParseError:
        raise Transient("the reply is not S3's XML") from None
