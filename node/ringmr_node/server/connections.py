"""Accepting connections, so that those without the token cannot crowd out those with it.

A connection is a stranger from the moment it is accepted, through its TLS handshake, until a request on it
shows the token. A stranger gets one reply. Past their limit, the address with the most loses its oldest.
A connection that begins as another protocol than HTTP is handed to that one, under the same limits.
"""

import asyncio
import logging
import resource
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from aiohttp import web
from aiohttp.http_exceptions import LineTooLong

from ringmr.errors import Unavailable
from ringmr.model import limits
from ringmr_node.cluster.tasks import Supervisor
from ringmr_node.web.protocols import Caller, Protocols
from ringmr_node.web.requests import error_reply

log = logging.getLogger(__name__)

# With more, every upload that has just arrived would hold that much before anything could push back.
_READ_BYTES = 64 << 10
_LINGER_SECONDS = 1.0  # Closing while a request still arrives would destroy the reply to it.
_RETRY_SECONDS = 0.2
_ACCEPTS_MAX = 32  # In one iteration of the loop. On a busy node those are long.
_ONLY_TLS = (
    b"HTTP/1.1 400 Bad Request\r\nContent-Type: application/json\r\nConnection: close\r\n\r\n"
    b'{"error": "this node speaks only TLS; begin its address with https://"}\n'
)


class Connection(web.RequestHandler):
    def __init__(self, server: web.Server, listener: "Listener", address: str) -> None:
        super().__init__(
            server,
            loop=asyncio.get_running_loop(),
            access_log=None,  # type: ignore[arg-type]
            auto_decompress=False,  # It would begin before the token is checked, and pass a truncated body.
            read_bufsize=_READ_BYTES,
            keepalive_timeout=limits.IDLE_SECONDS,
            max_line_size=limits.URL_BYTES_MAX,
            max_field_size=limits.HEADER_BYTES_MAX,
            max_headers=limits.HEADERS_MAX,
        )
        self.listener = listener
        self.address = address
        self._head_bytes_left = limits.FIRST_HEAD_BYTES_MAX
        self._head_tail: bytes | None = b""  # The last bytes of its first request's head. None past its end.
        self._is_refused = False

    def connection_lost(self, exc: BaseException | None) -> None:
        self.listener.forget(self)
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if (tail := self._head_tail) is not None:
            head, data = data[: self._head_bytes_left], data[self._head_bytes_left :]
            self._head_bytes_left -= len(head)
            super().data_received(head)
            seen = tail + head if tail else head.lstrip(b"\r\n")  # Blank lines may come before a request.
            self._head_tail = None if b"\r\n\r\n" in seen else seen[-3:]
            if not self._head_bytes_left and self._head_tail is not None:
                self._head_bytes_left, data = (
                    -1,
                    b"\0",
                )  # The parser has no such limit, but refuses a NUL.
        if not self._is_refused:
            super().data_received(data)

    def log_exception(self, *args: Any, **details: Any) -> None:
        """As the node stops, aiohttp trips over a request that ends just as its wait for that does."""
        if not isinstance(details.get("exc_info"), asyncio.InvalidStateError):
            super().log_exception(*args, **details)

    def handle_error(
        self, request: web.BaseRequest, status: int = 500, exc: Any = None, message: str | None = None
    ) -> web.StreamResponse:
        """For what the parser refuses. aiohttp would log and echo the line, which may hold the token."""
        if status != 400:
            return super().handle_error(request, status, exc, message)
        self._is_refused = True
        if isinstance(exc, LineTooLong) and int(exc.args[1]) == limits.URL_BYTES_MAX:
            response = error_reply(414, f"the URL exceeds {limits.URL_BYTES_MAX >> 10} KiB")
        elif isinstance(exc, LineTooLong):
            response = error_reply(431, f"a header exceeds {limits.HEADER_BYTES_MAX >> 10} KiB")
        elif self._head_bytes_left < 0:
            response = error_reply(431, f"the URL and headers exceed {limits.FIRST_HEAD_BYTES_MAX >> 10} KiB")
        elif "Too many headers" in (message or ""):
            response = error_reply(431, f"the request has more than {limits.HEADERS_MAX} headers")
        else:
            reason = (message or "").partition("\n")[0].partition(":")[0]
            response = error_reply(400, f"the request is not valid HTTP: {reason:.100}")
        response.force_close()
        return response

    async def finish_response(self, *args: Any) -> Any:
        finished = await super().finish_response(*args)
        if self._is_refused:
            await asyncio.sleep(_LINGER_SECONDS)
        return finished


class Listener:
    def __init__(
        self,
        server: web.Server,
        protocols: Protocols,
        listener: socket.socket,
        tls: ssl.SSLContext | None,
        token: str,
        supervisor: Supervisor,
        memory: int,
    ) -> None:
        self._server = server
        self._protocols = protocols
        self._listener = listener
        self._tls = tls
        self._token = token
        self._supervisor = supervisor
        self._loop = asyncio.get_running_loop()
        share = resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 5
        heads = int(memory * limits.STRANGERS_MEMORY_SHARE) // limits.FIRST_HEAD_BYTES_MAX
        self._strangers_max = min(limits.STRANGERS_MAX, share, heads)
        self._clients_max = min(limits.CLIENTS_MAX, share)
        # By address and oldest first, each with its deadline and the way to end it sooner.
        self._strangers: dict[str, dict[Connection, tuple[asyncio.TimerHandle, Callable[[], None]]]] = {}
        self._stranger_count = 0
        self._clients: set[Connection] = set()
        # Connections inherit this. Only the kernel sees how a reader gets on.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, int(limits.UNREAD_SECONDS * 1000))

    def open(self) -> None:
        if self._listener.fileno() >= 0:
            self._listener.setblocking(False)
            self._loop.add_reader(self._listener.fileno(), self._accept)

    def close(self) -> None:
        self._loop.remove_reader(self._listener.fileno())
        self._listener.close()

    def trust(self, connection: Connection, is_peer: bool) -> None:
        """It has shown the token."""
        if connection in self._clients and not is_peer:
            return
        if not is_peer and len(self._clients) >= self._clients_max:
            raise Unavailable(
                f"this node has {self._clients_max} connections from clients, which is its limit"
            )
        self.forget(connection)
        if not is_peer and connection.connected:
            self._clients.add(connection)

    def is_stranger(self, connection: Connection) -> bool:
        return connection in self._strangers.get(connection.address, ())

    def forget(self, connection: Connection) -> None:
        self._clients.discard(connection)
        if self.is_stranger(connection):
            others = self._strangers[connection.address]
            others.pop(connection)[0].cancel()
            self._stranger_count -= 1
            if not others:
                del self._strangers[connection.address]

    def _accept(self) -> None:
        """In a flood, one for each iteration of the loop, so that those who came before get on meanwhile."""
        for _ in range(_ACCEPTS_MAX):
            if not self._accept_one() or self._stranger_count > self._strangers_max // 2:
                return

    def _accept_one(self) -> bool:
        try:
            accepted, address = self._listener.accept()
        except (BlockingIOError, ConnectionError):
            return False
        except OSError as error:
            log.warning("cannot accept a connection: %s", error.strerror)
            self._loop.remove_reader(self._listener.fileno())
            self._loop.call_later(_RETRY_SECONDS, self.open)
            return False
        if self._stranger_count >= self._strangers_max:
            _, end_oldest = next(iter(max(self._strangers.values(), key=len).values()))
            end_oldest()
        connection = Connection(self._server, self, address[0])

        def end() -> None:
            self.forget(connection)
            if connection.transport:
                connection.transport.abort()
            else:
                with suppress(OSError):
                    accepted.shutdown(socket.SHUT_RDWR)  # Its handshake fails by that.

        deadline = self._loop.call_later(limits.STRANGER_SECONDS, end)
        self._strangers.setdefault(connection.address, {})[connection] = deadline, end
        self._stranger_count += 1
        self._supervisor.spawn(self._connect(connection, accepted))
        return True

    async def _connect(self, connection: Connection, accepted: socket.socket) -> None:
        with suppress(OSError):
            accepted.setblocking(False)
            first = await self._first_byte(accepted)
            if first in self._protocols:
                return await self._hand_over(connection, accepted, first)
            if self._tls and first.isalpha():
                await self._refuse_without_tls(accepted)
            else:
                await self._loop.connect_accepted_socket(lambda: connection, accepted, ssl=self._tls)
                return
        self.forget(connection)
        accepted.close()

    async def _hand_over(self, connection: Connection, accepted: socket.socket, first: bytes) -> None:
        """The Connection gets no bytes. It only stands for the socket among the strangers and the clients."""

        def trust() -> None:
            self.trust(connection, is_peer=False)
            self._clients.add(connection)

        try:
            await self._protocols[first](Caller(accepted, self._tls, self._token, trust))
        except OSError:
            pass  # The client has gone.
        except Exception:
            log.exception("a connection from %s failed", connection.address)
        finally:
            self.forget(connection)

    async def _first_byte(self, accepted: socket.socket) -> bytes:
        """It stays in the socket. An HTTP request begins with a letter, and a TLS handshake does not."""
        with suppress(BlockingIOError):
            return accepted.recv(1, socket.MSG_PEEK)
        arrived = asyncio.Event()
        self._loop.add_reader(accepted.fileno(), arrived.set)
        try:
            await arrived.wait()
        finally:
            self._loop.remove_reader(accepted.fileno())
        return accepted.recv(1, socket.MSG_PEEK)

    async def _refuse_without_tls(self, accepted: socket.socket) -> None:
        """With no redirect, since a client that followed it would go on sending its token in clear text."""
        await self._loop.sock_sendall(accepted, _ONLY_TLS)
        accepted.shutdown(socket.SHUT_WR)
        while await self._loop.sock_recv(accepted, _READ_BYTES):
            pass  # Until the client hangs up or its time is over, so that it gets the reply.
