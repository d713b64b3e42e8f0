"""Requests to whichever node answers. Every request that the client makes is safe to send twice."""

import asyncio
import resource
import secrets
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from time import monotonic
from typing import Any, TypeVar
from urllib.parse import quote

import aiohttp
import msgspec
from aiohttp.abc import AbstractStreamWriter
from yarl import URL

from ringmr.client.delivered import Delivered
from ringmr.errors import RingError, Stranded, Unavailable, error_for
from ringmr.model.health import RingStatus
from ringmr.model.http import MISDIRECTED, MSGPACK, RING_HEADER, STRANDED_HEADER
from ringmr.trust.dialing import tls_options, unproven

T = TypeVar("T")

# A node's silence is counted in ticks, so that a pause of the client's own loop adds only one.
_TICK_SECONDS = 0.75
_SUSPECT_TICKS = 2  # After so many with no reply to any request, the client checks the node's health.
_SILENT_TICKS = 4  # After so many it goes on to the next node. Each round over all nodes allows so many more.
_CHECK_SECONDS = 10.0
# Past these, requests queue. Those that wait for a job's end are apart, so that they hold up no other.
_REQUESTS_MAX = 128
_WAITS_MAX = 512
_REFRESH_SECONDS = 2.0  # The list of nodes is renewed when in use and older than this.


def new_id() -> str:
    return secrets.token_hex(8)


def path_of(*parts: str) -> str:
    return "".join(f"/{quote(part, safe='', errors='replace')}" for part in parts)


class _Silent(Exception):
    """The node gave no answer."""


class Connection:
    def __init__(self, urls: list[str], token: str, patience: float) -> None:
        self.urls = list(urls)  # The first is in use. One that fails is left out until it is heard of again.
        self.token = token
        self.shows_progress = True
        self.delivered = Delivered(self._report_delivered)
        self.resume: Callable[[str, Any, dict[str, Any]], Awaitable[Any]]  # Its Ring's, for a Job to call.
        self._seeds = list(urls)
        self._patience = patience
        self._headers = {"Authorization": f"Bearer {token}", "Accept": MSGPACK}
        self._refreshed = 0.0
        self._refreshing: asyncio.Task[None] | None = None
        self._replies: Counter[str] = Counter()  # By node.
        self._checks: dict[str, asyncio.Task[None]] = {}
        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 4
        self._requests = asyncio.Semaphore(min(_REQUESTS_MAX, descriptors))
        self._waits = asyncio.Semaphore(min(_WAITS_MAX, descriptors))
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),  # So that a health check never queues.
            timeout=aiohttp.ClientTimeout(),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=["Accept-Encoding", "User-Agent"],
            read_bufsize=4 << 20,
        )

    async def open(self) -> None:
        self._learn(await self.call("GET", "/ring", RingStatus, query={"brief": "true"}, patience=0))

    async def _report_delivered(self, jobs: list[str]) -> None:
        body = msgspec.msgpack.encode(jobs)
        await self.request("POST", "/jobs/delivered", body=body, headers={"Content-Type": MSGPACK})

    async def close(self) -> None:
        await self.delivered.close()
        for task in filter(None, [self._refreshing, *self._checks.values()]):
            task.cancel()
            await asyncio.wait([task])
        await self._session.close()

    def _learn(self, ring: RingStatus) -> None:
        self._headers[RING_HEADER] = ring.id
        self._refreshed = monotonic()
        alive = [node.url for node in ring.nodes if node.state == "alive" and not node.spot]
        self.urls = list(dict.fromkeys([self.urls[0], *(url for url in self.urls if url in alive), *alive]))

    def _refresh_soon(self) -> None:
        if self._refreshed and (self._refreshing is None or self._refreshing.done()):
            self._refreshing = asyncio.create_task(self._refresh())

    async def _refresh(self) -> None:
        with suppress(RingError):
            await self.open()

    async def call(self, method: str, path: str, reply: type[T], *, send: object = None, **options: Any) -> T:
        if send is not None:
            options["body"] = msgspec.msgpack.encode(send)
            options["headers"] = {"Content-Type": MSGPACK, **options.get("headers", {})}
        return msgspec.msgpack.decode(await self.request(method, path, **options), type=reply)

    async def request(
        self,
        method: str,
        path: str,
        *,
        body: bytes | None = None,
        query: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        once: bool = False,
        first_node: int = 0,
        patience: float | None = None,
        on_send: Callable[[], None] = lambda: None,
    ) -> bytes:
        """Try node after node. `first_node` is an index, by which bulk data is balanced over them.

        With `once`, all the sends carry one key, by which nodes tell that they are the same request.
        """
        if once:
            headers = {**(headers or {}), "Idempotency-Key": new_id()}
        if monotonic() - self._refreshed > _REFRESH_SECONDS:
            self._refresh_soon()
        async with self._limit_for(path, query or {}):
            deadline, ticks = None, 0
            while True:
                first_node, ticks = first_node % len(self.urls), ticks + _SILENT_TICKS
                refusal, silence = None, ""
                for url in dict.fromkeys([*self.urls[first_node:], *self.urls[:first_node], *self._seeds]):
                    try:
                        target = URL(url + path, encoded=True).with_query(query)
                        on_send()
                        return await self._watched(url, self._send(method, target, body, headers), ticks)
                    except _Silent as error:
                        silence = silence or f"cannot reach the ring at {url}: {error}"
                        self.urls = [other for other in self.urls if other != url] or self.urls
                        self._refresh_soon()  # Others may be gone too.
                    except Unavailable as error:
                        refusal = error
                        if isinstance(error, Stranded):  # Each node would wait as long in its turn.
                            break
                deadline = deadline or monotonic() + (self._patience if patience is None else patience)
                if monotonic() >= deadline:
                    raise refusal or Unavailable(silence)
                await asyncio.sleep(0.2)

    def _limit_for(self, path: str, query: Mapping[str, str]) -> AbstractAsyncContextManager[None]:
        if path.startswith(("/leases/", "/ring")):  # Neither may grow stale in a queue.
            return nullcontext()
        return self._waits if float(query.get("wait", 0)) else self._requests

    def _open(
        self, method: str, url: URL, **options: Any
    ) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        return self._session.request(
            method, url, allow_redirects=False, **options, **tls_options(str(url), self.token)
        )

    async def _send(
        self, method: str, url: URL, body: bytes | None, headers: Mapping[str, str] | None
    ) -> bytes:
        data = None if body is None else _Body(body)
        try:
            async with self._open(
                method, url, data=data, headers={**self._headers, **(headers or {})}
            ) as reply:
                content = await reply.read()
        except aiohttp.ClientConnectorCertificateError:
            raise _Silent(unproven("the server there")) from None
        except aiohttp.ClientConnectorError as error:
            raise _Silent(_why_unconnected(error.os_error)) from None
        except (aiohttp.ClientError, OSError) as error:
            raise _Silent(str(error) or repr(error)) from None
        if reply.status < 300 and RING_HEADER in reply.headers:
            return content
        if RING_HEADER not in reply.headers or reply.status == MISDIRECTED:
            raise _Silent("what answers there is not a node of this ring")
        message = msgspec.json.decode(content)["error"]
        raise Stranded(message) if STRANDED_HEADER in reply.headers else error_for(reply.status, message)

    async def _watched(self, url: str, sending: Coroutine[Any, Any, bytes], ticks: int) -> bytes:
        """A request may rightly take long, so only a node that answers nothing at all is given up on."""
        task, replies, silent = asyncio.ensure_future(sending), self._replies[url], 0
        try:
            while not (await asyncio.wait([task], timeout=_TICK_SECONDS))[0]:
                replies, silent = self._replies[url], silent + 1 if replies == self._replies[url] else 0
                if silent >= ticks:
                    raise _Silent("it does not answer")
                if silent >= _SUSPECT_TICKS and (url not in self._checks or self._checks[url].done()):
                    self._checks[url] = asyncio.create_task(self._check(url))
            if not isinstance(task.exception(), _Silent):
                self._replies[url] += 1
            return task.result()
        finally:
            task.cancel()

    async def _check(self, url: str) -> None:
        """One serves all the requests that wait for the node."""
        with suppress(TimeoutError, aiohttp.ClientError, OSError):
            async with asyncio.timeout(_CHECK_SECONDS), self._open("GET", URL(f"{url}/health")):
                self._replies[url] += 1


class _Body(aiohttp.Payload):
    """Bytes in one write. aiohttp warns of large ones, and copies a BytesIO piece by piece."""

    def __init__(self, data: bytes) -> None:
        super().__init__(data)
        self._data = data

    @property
    def size(self) -> int:
        return len(self._data)

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        return self._data.decode(encoding, errors)

    async def write(self, writer: AbstractStreamWriter) -> None:
        await writer.write(self._data)


def _why_unconnected(error: OSError) -> str:
    """aiohttp's own text repeats the address, with the repr of a TLS context."""
    if isinstance(error, ConnectionRefusedError):
        return "nothing listens there"
    if getattr(error, "reason", None) == "WRONG_VERSION_NUMBER":
        return "it does not speak https; a node on loopback speaks http"
    return error.strerror or repr(error)
