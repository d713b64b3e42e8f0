"""Single HTTP requests over pooled connections, for S3 and the web alike.

This is `http.client`, because every job's workers are new: it imports in a few milliseconds, starts no
thread, logs no URL, and leaves the `//` and `..` of an object's key alone.
"""

import os
import select
import ssl
import time
from base64 import b64encode
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from functools import cache
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection, InvalidURL
from typing import NamedTuple
from urllib.parse import SplitResult, unquote_to_bytes, urlsplit
from urllib.request import getproxies, proxy_bypass

from ringmr.data.filesystems.retries import NoConnection, Transient
from ringmr.errors import BadInput, Unreachable
from ringmr.model.files import Access

REQUESTS_MAX = 16  # That one listing or one task has under way.
REACH_SECONDS = 1.5  # For a first contact, after which the server counts as out of reach.
_CONNECT_SECONDS = 10.0
_IDLE_SECONDS = 15.0  # S3 closes a connection after 20 s, and a firewall may drop one without a word.
_STEP_BYTES = 256 << 10
_TRANSIENT_STATUSES = frozenset({408, 429, 500, 502, 503, 504})


class _Server(NamedTuple):
    scheme: str
    address: str
    verify: bool
    ca_file: str
    ca_pem: str


_idle: defaultdict[_Server, deque[tuple[HTTPConnection, float]]] = defaultdict(deque)
os.register_at_fork(after_in_child=_idle.clear)


class Reply:
    def __init__(self, response: HTTPResponse) -> None:
        self._response = response
        self.status = response.status
        self.headers = response.headers
        self.is_read = False

    def chunks(self) -> Iterator[bytes]:
        try:
            while data := self._response.read1(_STEP_BYTES):
                self.is_read = self._response.length == 0
                yield data
        except (OSError, HTTPException) as error:
            raise Transient(f"the download broke off: {_cause(error)}") from None
        if self._response.length:  # http.client ends a short body without a word.
            raise Transient(f"the download broke off {self._response.length:,} bytes early")
        self.is_read = True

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
        connection = None
        try:
            parts, access = urlsplit(url), self._access
            server = _Server(parts.scheme, parts.netloc, access.verify, access.ca_file, access.ca_pem)
            connection = _reused(server) or self._connect(doing, server, parts)
            connection.sock.settimeout(self._stall_seconds)
            target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
            if parts.scheme == "http" and (proxy := _proxy_for(parts)):
                target, headers = f"http://{parts.netloc}{target}", {**headers, **_proxy_headers(proxy)}
            # A server that refuses a request may answer, and close, before it has taken the whole body.
            with suppress(BrokenPipeError, ConnectionResetError):
                connection.request(method, target, body, {"User-Agent": "ringmr", **headers})
            response = connection.getresponse()
        except (ValueError, OSError, HTTPException) as error:
            if connection:
                connection.close()
            if isinstance(error, ValueError | InvalidURL):
                raise BadInput(f"cannot {doing}: its URL or a header is malformed") from None
            raise Transient(_cause(error)) from None
        self.has_answered = True
        reply = Reply(response)
        try:
            yield reply
        finally:
            is_reusable = (reply.is_read or response.length == 0) and not response.will_close
            response.close()
            if is_reusable and len(_idle[server]) < REQUESTS_MAX:
                _idle[server].append((connection, time.monotonic()))
            else:
                connection.close()

    def _connect(self, doing: str, server: _Server, parts: SplitResult) -> HTTPConnection:
        reach_by = None if self.has_answered else self._reach_by
        seconds = _CONNECT_SECONDS if reach_by is None else REACH_SECONDS
        proxy = _proxy_for(parts)
        address = proxy.netloc.rpartition("@")[2] if proxy else server.address
        if server.scheme == "https":
            context = _tls_context(server.verify, server.ca_file, server.ca_pem)
            connection: HTTPConnection = HTTPSConnection(address, timeout=seconds, context=context)
            if proxy:
                connection.set_tunnel(server.address, headers=_proxy_headers(proxy))
        else:
            connection = HTTPConnection(address, timeout=seconds)
        try:
            connection.connect()
        except OSError as error:
            connection.close()
            if isinstance(error, ssl.SSLCertVerificationError):
                raise Unreachable(
                    f"cannot {doing}: its certificate is refused: {error.verify_message}"
                ) from None
            is_final = reach_by is not None and time.monotonic() > reach_by - REACH_SECONDS / 2
            raise NoConnection(f"no connection to {address}: {_cause(error)}", is_final) from None
        return connection


def basic_authorization(user: str) -> str:
    """For `name:password` as a URL has it."""
    return f"Basic {b64encode(unquote_to_bytes(user if ':' in user else f'{user}:')).decode()}"


def _reused(server: _Server) -> HTTPConnection | None:
    with suppress(IndexError):
        while True:
            connection, since = _idle[server].pop()
            poll = select.poll()
            poll.register(connection.sock, select.POLLIN)
            if time.monotonic() < since + _IDLE_SECONDS and not poll.poll(0):  # Readable means closed.
                return connection
            connection.close()
    return None


@cache
def _tls_context(verify: bool, ca_file: str, ca_pem: str) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=ca_file or None, cadata=ca_pem or None)
    except OSError:
        raise BadInput("the file of certificate authorities is missing, or is not PEM") from None
    if not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context


def _proxy_for(parts: SplitResult) -> SplitResult | None:
    proxy = getproxies().get(parts.scheme)
    if not proxy or proxy_bypass(parts.netloc):
        return None
    return urlsplit(proxy if "://" in proxy else f"http://{proxy}")


def _proxy_headers(proxy: SplitResult) -> dict[str, str]:
    user = proxy.netloc.rpartition("@")[0]
    return {"Proxy-Authorization": basic_authorization(user)} if user else {}


def _cause(error: Exception) -> str:
    """The message of an HTTPException may quote the server, which may quote the request."""
    if isinstance(error, TimeoutError):
        return "the server stalled"
    return getattr(error, "strerror", None) or type(error).__name__


def _seconds(retry_after: str) -> float:
    try:
        if retry_after.replace(".", "", 1).isdigit():
            return float(retry_after)
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    except ValueError:
        return 0.0
