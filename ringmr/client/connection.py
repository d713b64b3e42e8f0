"""Requests to whichever node answers. Every request that the client makes is safe to send twice."""

import asyncio
import secrets
from collections.abc import Callable, Coroutine, Mapping
from contextlib import AbstractAsyncContextManager, suppress
from time import monotonic
from typing import Any, TypeVar
from urllib.parse import quote

import aiohttp
import msgspec
from yarl import URL

from ringmr.client.delivered import Delivered
from ringmr.errors import RingError, Unavailable, error_for
from ringmr.protocol.health import RingStatus
from ringmr.protocol.http import MISDIRECTED, MSGPACK, RING_HEADER
from ringmr.settings import tls_options, unproven

T = TypeVar("T")

_SUSPECT_SECONDS = 1.5  # After so long without a reply, the client checks that the node is not frozen.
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
        self.delivered = Delivered(self._report_delivered)
        self._seeds = list(urls)
        self._patience = patience
        self._headers = {"Authorization": f"Bearer {token}", "Accept": MSGPACK}
        self._refreshed = 0.0
        self._refreshing: asyncio.Task[None] | None = None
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
        if self._refreshing:
            self._refreshing.cancel()
            await asyncio.wait([self._refreshing])
        await self._session.close()

    def _learn(self, ring: RingStatus) -> None:
        self._headers[RING_HEADER] = ring.id
        self._refreshed = monotonic()
        alive = [node.url for node in ring.nodes if node.state == "alive"]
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
        turn: int = 0,
        patience: float | None = None,
        on_send: Callable[[], None] = lambda: None,
    ) -> bytes:
        """Try node after node. `turn` picks the first, to spread bulk data.

        With `once`, all the sends carry one key, by which nodes tell that they are the same request.
        """
        if once:
            headers = {**(headers or {}), "Idempotency-Key": new_id()}
        if monotonic() - self._refreshed > _REFRESH_SECONDS:
            self._refresh_soon()
        deadline = None
        while True:
            turn %= len(self.urls)
            refusal, silence = None, ""
            for url in dict.fromkeys([*self.urls[turn:], *self.urls[:turn], *self._seeds]):
                try:
                    target = URL(url + path, encoded=True).with_query(query)
                    on_send()
                    return await self._watched(url, self._send(method, target, body, headers))
                except _Silent as error:
                    silence = silence or f"cannot reach the ring at {url}: {error}"
                    self.urls = [other for other in self.urls if other != url] or self.urls
                    self._refresh_soon()  # Others may be gone too.
                except Unavailable as error:
                    refusal = error
            deadline = deadline or monotonic() + (self._patience if patience is None else patience)
            if monotonic() >= deadline:
                raise refusal or Unavailable(silence)
            await asyncio.sleep(0.2)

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
        raise error_for(reply.status, msgspec.json.decode(content)["error"])

    async def _watched(self, url: str, sending: Coroutine[Any, Any, bytes]) -> bytes:
        """A request may rightly take long, so only a node that fails a health check is given up on."""
        task = asyncio.ensure_future(sending)
        try:
            while not (await asyncio.wait([task], timeout=_SUSPECT_SECONDS))[0]:
                try:
                    async with asyncio.timeout(_SUSPECT_SECONDS), self._open("GET", URL(f"{url}/health")):
                        pass
                except (TimeoutError, aiohttp.ClientError, OSError):
                    if not task.done():
                        raise _Silent("it does not answer") from None
            return task.result()
        finally:
            task.cancel()


class _Body(aiohttp.BytesPayload):
    """Bytes of any size, without aiohttp's warning about large ones."""

    def __init__(self, data: bytes) -> None:
        super().__init__(b"")
        self._value, self._size = data, len(data)


def _why_unconnected(error: OSError) -> str:
    """aiohttp's own text repeats the address, with the repr of a TLS context."""
    if isinstance(error, ConnectionRefusedError):
        return "nothing listens there"
    if getattr(error, "reason", None) == "WRONG_VERSION_NUMBER":
        return "it does not speak https; a node on loopback speaks http"
    return error.strerror or repr(error)
