"""Single HTTP requests through urllib3, for S3 and the web alike, and which of their failures may pass."""

import logging
import os
import ssl
import time
from base64 import b64encode
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from urllib.parse import unquote_to_bytes, urlsplit
from urllib.request import getproxies, proxy_bypass

import urllib3
from urllib3.exceptions import ConnectTimeoutError, HTTPError, InvalidHeader, ProxyError, ReadTimeoutError

from ringmr.data.filesystems.retries import NoConnection, Transient
from ringmr.errors import BadInput, Unreachable
from ringmr.model.files import Access

REQUESTS_MAX = 16  # That one listing or one task has under way.
REACH_SECONDS = 1.5  # For a first contact, after which the server counts as out of reach.
_CONNECT_SECONDS = 10.0  # Also for sending each step of a body.
_READ_STEP_BYTES = 256 << 10
_SEND_STEP_BYTES = 64 << 10
_TRANSIENT_STATUSES = frozenset({408, 429, 500, 502, 503, 504})

_is_unlogged = ContextVar("is_unlogged", default=False)
for _logger in ("botocore.auth", "urllib3.connection", "urllib3.connectionpool"):
    logging.getLogger(_logger).addFilter(lambda record: not _is_unlogged.get())


@contextmanager
def unlogged() -> Iterator[None]:
    """The libraries log signed URLs and session tokens, and a job's code may turn their logs on."""
    before = _is_unlogged.set(True)
    try:
        yield
    finally:
        _is_unlogged.reset(before)


class Reply:
    def __init__(self, response: urllib3.BaseHTTPResponse) -> None:
        self._response = response
        self.status = response.status
        self.headers = response.headers

    def chunks(self) -> Iterator[bytes]:
        try:
            while data := self._response.read1(_READ_STEP_BYTES):
                yield data
        except HTTPError as error:
            raise Transient(f"the download broke off: {_cause(error)}") from None

    def read(self) -> bytes:
        return b"".join(self.chunks())

    def raise_if_transient(self, detail: str = "") -> None:
        if self.status in _TRANSIENT_STATUSES:
            raise Transient(
                f"HTTP status {self.status}{detail}", _seconds(self.headers.get("Retry-After", "0"))
            )


class Transport:
    def __init__(self, access: Access, stall_seconds: float, is_first_contact: bool) -> None:
        """A server that sends nothing for `stall_seconds` is asked again. At a first contact, one that takes
        no connection is soon given up."""
        self._access = access
        self._stall_seconds = stall_seconds
        self._reach_by = time.monotonic() + REACH_SECONDS if is_first_contact else None
        self.has_answered = False

    @contextmanager
    def send(
        self, doing: str, method: str, url: str, headers: Mapping[str, str], body: bytes | None = None
    ) -> Iterator[Reply]:
        """Raises Transient if no reply comes. No error repeats the URL or a header."""
        reach_by = None if self.has_answered else self._reach_by
        connect_seconds = _CONNECT_SECONDS if reach_by is None or body else REACH_SECONDS
        try:
            with unlogged():
                response = self._request(method, url, headers, body, connect_seconds)
        except ValueError:
            raise BadInput(f"cannot {doing}: its URL or a header is malformed") from None
        except (ConnectTimeoutError, ProxyError) as error:  # The first includes every refused connection.
            is_final = reach_by is not None and time.monotonic() > reach_by - REACH_SECONDS / 2
            raise NoConnection(
                f"no connection to {urlsplit(url).netloc}: {_cause(error)}", is_final
            ) from None
        except HTTPError as error:
            if isinstance(refusal := error.args[0], ssl.SSLCertVerificationError):
                raise Unreachable(
                    f"cannot {doing}: its certificate is refused: {refusal.verify_message}"
                ) from None
            raise Transient(_cause(error)) from None
        self.has_answered = True
        try:
            yield Reply(response)
        finally:
            if response.length_remaining == 0:
                response.drain_conn()  # It returns the connection to its pool.
            response.close()
            response.release_conn()

    def _request(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes | None, connect_seconds: float
    ) -> urllib3.BaseHTTPResponse:
        if " " in url:
            raise ValueError("a URL has no spaces")
        parts, access = urlsplit(url), self._access
        proxy = getproxies().get(parts.scheme) if not proxy_bypass(parts.netloc) else None
        tls = _tls_context(access.verify, access.ca_file, access.ca_pem) if parts.scheme == "https" else None
        # The pool itself is asked, since its manager would resolve the `..` in an object's key.
        target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        steps = None
        if body is not None:  # A timeout covers all of one write, which must not be all of a large body.
            headers = {**headers, "Content-Length": str(len(body))}
            steps = (body[at : at + _SEND_STEP_BYTES] for at in range(0, len(body), _SEND_STEP_BYTES))
        return (
            _pools(proxy, tls)
            .connection_from_url(url)
            .urlopen(
                method,
                url if proxy and not tls else target,
                steps,
                headers,
                retries=False,
                redirect=False,
                assert_same_host=False,
                timeout=urllib3.Timeout(connect=connect_seconds, read=self._stall_seconds),
                preload_content=False,
                decode_content=False,
            )
        )


def basic_authorization(user: str) -> str:
    """For `name:password` as a URL has it."""
    return f"Basic {b64encode(unquote_to_bytes(user if ':' in user else f'{user}:')).decode()}"


@cache
def _pools(proxy: str | None, tls: ssl.SSLContext | None) -> urllib3.PoolManager:
    checks = tls and tls.verify_mode
    if not proxy:
        return urllib3.PoolManager(maxsize=REQUESTS_MAX, ssl_context=tls, cert_reqs=checks)
    address = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
    headers = {"Proxy-Authorization": basic_authorization(address.auth)} if address.auth else {}
    return urllib3.ProxyManager(
        address.url, proxy_headers=headers, maxsize=REQUESTS_MAX, ssl_context=tls, cert_reqs=checks
    )


os.register_at_fork(after_in_child=_pools.cache_clear)  # Two processes must not share a connection.


@cache
def _tls_context(verify: bool, ca_file: str, ca_pem: str) -> ssl.SSLContext:
    """One for all connections, since loading the authorities is slow."""
    try:
        context = ssl.create_default_context(cafile=ca_file or None, cadata=ca_pem or None)
    except OSError:
        raise BadInput("the file of certificate authorities is missing, or is not PEM") from None
    if not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context


def _cause(error: BaseException) -> str:
    """urllib3's own messages may quote the URL, or the server, which may quote the request."""
    if isinstance(error, ReadTimeoutError):
        return "the server stalled"
    inner = error.__cause__ or error.__context__ or error
    return getattr(inner, "strerror", None) or type(inner).__name__


def _seconds(retry_after: str) -> float:
    if retry_after.replace(".", "", 1).isdecimal():  # Some servers send a fraction, which urllib3 refuses.
        return float(retry_after)
    with suppress(InvalidHeader):
        return urllib3.Retry().parse_retry_after(retry_after)
    return 0.0
