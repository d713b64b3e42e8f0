"""A client's socket: messages in, and replies out at the pace at which the client reads them."""

import asyncio
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")

_READ_BYTES = 64 << 10
_HELD_BYTES_MAX = 32 << 10  # Small replies are sent together, up to so many bytes.
_LINGER_SECONDS = 1.0  # Closing while a message still arrives would destroy the error that refuses it.


class _Watched(asyncio.StreamReaderProtocol):
    on_gone: Callable[[], None] = staticmethod(lambda: None)
    is_gone = False

    def _note_gone(self) -> None:
        self.is_gone = True
        self.on_gone()

    def eof_received(self) -> bool | None:
        self._note_gone()
        return super().eof_received()

    def connection_lost(self, exc: Exception | None) -> None:
        self._note_gone()
        super().connection_lost(exc)


class Wire:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, watched: _Watched) -> None:
        self._reader = reader
        self._writer = writer
        self._watched = watched
        self._held: list[bytes] = []
        self._held_bytes = 0

    @staticmethod
    async def over(accepted: socket.socket, tls: ssl.SSLContext | None) -> "Wire":
        loop, reader = asyncio.get_running_loop(), asyncio.StreamReader(_READ_BYTES)
        accepted.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)  # A session may be idle for days.
        watched = _Watched(reader)
        transport, _ = await loop.connect_accepted_socket(lambda: watched, accepted, ssl=tls)
        return Wire(reader, asyncio.StreamWriter(transport, watched, reader, loop), watched)

    @property
    def tls(self) -> ssl.SSLObject | None:
        found: ssl.SSLObject | None = self._writer.get_extra_info("ssl_object")
        return found

    @property
    def is_gone(self) -> bool:
        return self._watched.is_gone

    def when_gone(self, callback: Callable[[], None]) -> None:
        self._watched.on_gone = callback

    async def receive(self, feed: Callable[[bytes], None], decode: Callable[[], T | None]) -> T:
        while (message := decode()) is None:
            await self.flush()
            if not (data := await self._reader.read(_READ_BYTES)):
                raise ConnectionResetError
            feed(data)
            if len(data) == _READ_BYTES:  # More is waiting, so the read gave the node's other work no turn.
                await asyncio.sleep(0)
        return message

    def write(self, data: bytes) -> None:
        self._held.append(data)
        self._held_bytes += len(data)

    def send(self) -> None:
        held, self._held, self._held_bytes = self._held, [], 0
        if held and not self._writer.is_closing():
            self._writer.write(b"".join(held))

    async def flush(self) -> None:
        self.send()
        await self._writer.drain()

    async def keep_pace(self) -> None:
        """Waits if the client is behind, and gives the node's other work a turn even if it is not."""
        if self._held_bytes > _HELD_BYTES_MAX:
            await self.flush()
            await asyncio.sleep(0)

    async def linger(self) -> None:
        self.send()
        with suppress(OSError):
            if self._writer.can_write_eof() and not self._writer.is_closing():
                self._writer.write_eof()
            async with asyncio.timeout(_LINGER_SECONDS):
                while await self._reader.read(_READ_BYTES):
                    pass

    def close(self) -> None:
        self.send()
        self._writer.close()
