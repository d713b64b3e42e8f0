"""One connection between two nodes: numbered frames, read straight into their own buffers."""

import asyncio
import mmap
import struct
from collections.abc import Callable
from itertools import count
from typing import cast

from ringmr.errors import Unavailable

FRAME_BYTES_MAX = 256 << 20  # A longer frame closes the link.
_BACKLOG_BYTES_MAX = 64 << 20  # Past this, messages that need no reply are dropped.
_EAGER_BYTES_MAX = 16 << 20  # A longer frame takes memory only as its bytes arrive.
_HEADER = struct.Struct("!II")  # Length, and call number. Number 0 wants no reply.

OnFrame = Callable[["Link", int, memoryview], None]


class Link(asyncio.BufferedProtocol):
    def __init__(self, on_frame: OnFrame, on_close: Callable[[], None]) -> None:
        self._on_frame = on_frame
        self._on_close = on_close
        self.keep: object = None  # Whatever must live as long as the link.
        self._transport: asyncio.Transport | None = None
        self._buffer = memoryview(bytearray(16 << 10))
        self._filled = 0
        self._large: tuple[int, memoryview] | None = None
        self._numbers = count()
        self._calls: dict[int, asyncio.Future[memoryview]] = {}

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, error: Exception | None) -> None:
        self._transport = None
        for call in self._calls.values():
            if not call.done():
                call.set_exception(Unavailable("the connection to a node broke"))
        self._on_close()

    def close(self) -> None:
        if self._transport:
            self._transport.abort()

    def get_buffer(self, hint: int) -> memoryview:
        return (self._large[1] if self._large else self._buffer)[self._filled :]

    def buffer_updated(self, size: int) -> None:
        self._filled += size
        if self._large:
            number, frame = self._large
            if self._filled == len(frame):
                self._large, self._filled = None, 0
                self._on_frame(self, number, frame)
            return
        at = 0
        while self._filled - at >= _HEADER.size:
            length, number = _HEADER.unpack_from(self._buffer, at)
            start = at + _HEADER.size
            if length > FRAME_BYTES_MAX:
                self._filled = 0
                return self.close()
            if start + length <= self._filled:
                self._on_frame(self, number, memoryview(bytes(self._buffer[start : start + length])))
                at = start + length
            elif length > len(self._buffer) - _HEADER.size:
                frame = memoryview(bytearray(length) if length <= _EAGER_BYTES_MAX else mmap.mmap(-1, length))
                frame[: self._filled - start] = self._buffer[start : self._filled]
                self._large, self._filled = (number, frame), self._filled - start
                return
            else:
                break
        self._buffer[: self._filled - at] = self._buffer[at : self._filled]
        self._filled -= at

    def write(self, number: int, payload: bytes) -> bool:
        transport = self._transport
        if transport is None or transport.is_closing():
            return False
        if number or transport.get_write_buffer_size() < _BACKLOG_BYTES_MAX:
            transport.writelines([_HEADER.pack(len(payload), number), payload])
        return True

    async def call(self, payload: bytes) -> memoryview:
        number = next(self._numbers) % 0xFFFFFFFF + 1
        if not self.write(number, payload):
            raise Unavailable("the connection to a node broke")
        del payload
        self._calls[number] = asyncio.get_running_loop().create_future()
        try:
            return await self._calls[number]
        finally:
            del self._calls[number]

    def answer(self, number: int, payload: memoryview) -> None:
        """The `on_frame` of the end that dialled."""
        if (call := self._calls.get(number)) and not call.done():
            call.set_result(payload)
