"""Reading a request's body within the limits on size, pace and memory."""

import asyncio
import sys
import zlib
from collections.abc import Callable
from typing import IO, Any

from aiohttp import web
from aiohttp.http import HttpProcessingError

from ringmr.errors import BadInput, Stalled, TooLarge, Unsupported
from ringmr.model import limits
from ringmr_node.cluster.tasks import now
from ringmr_node.web.calls import spool
from ringmr_node.web.memory_budget import MEMORY_BUDGET, SMALL_BYTES

_COPIES = 3  # Of a body in memory: itself, and one on the way to each of two other nodes.
_STEP_BYTES = 1 << 20
_ANY_ZLIB_HEADER = 32 + zlib.MAX_WBITS


def _size(size: int) -> str:
    return f"{size >> 20} MiB" if size >> 20 else f"{size >> 10} KiB"


class Body:
    def __init__(self, request: web.Request, limit: int | None = None) -> None:
        """With no `limit` it is a stream, of any size."""
        self.sent = 0  # The bytes taken so far, before decompression,
        self._size = 0  # and after.
        self._request = request
        self._limit = limit
        self._check(request.content_length or 0)
        if request.content_type == "multipart/form-data":  # Its boundaries would be stored as data.
            raise Unsupported(
                "send the file itself as the body, not a form: curl's -T or --data-binary, not -F"
            )
        encoding = request.headers.get("Content-Encoding", "identity").lower()
        if encoding not in ("identity", "gzip", "x-gzip", "deflate"):
            raise Unsupported(f"the Content-Encoding is gzip, deflate or none, not {encoding!r:.40}")
        self._inflater: Any = None if encoding == "identity" else zlib.decompressobj(_ANY_ZLIB_HEADER)
        self._size_max = (None if self._inflater else request.content_length) or limit or sys.maxsize
        self._patience = limits.STALL_SECONDS
        self._give_back: Callable[[], None] | None = None
        self._file: IO[bytes] | None = None

    def __enter__(self) -> "Body":
        return self

    def __exit__(self, *_: object) -> None:
        if self._give_back:
            self._give_back()
        if self._file:
            self._file.close()

    async def read(self) -> bytes:
        content = self._request.content
        is_here = content.is_eof() and not content.exception() and content.total_bytes <= SMALL_BYTES
        if is_here and not self._inflater and not self._file:  # The usual case.
            self.sent = self._size = content.total_bytes
            self._check(self._size)
            return content.read_nowait()
        chunks = [await self.start()]
        if len(chunks[0]) > SMALL_BYTES:
            await self.reserve(self._size_max)
            while chunk := await self.next_chunk():
                chunks.append(chunk)
        return b"".join(chunks)

    async def start(self) -> bytes:
        """As much as needs no memory reserved."""
        start = b""
        while len(start) <= SMALL_BYTES:
            if not (chunk := await self.next_chunk()):
                self._size_max = len(start)
                break
            start += chunk
        return start

    async def next_chunk(self) -> bytes:
        """Empty at the end of the body."""
        chunk = await (self._inflated() if self._inflater else self._taken())
        self._size += len(chunk)
        self._check(self._size)
        limits.check_expansion(self.sent, self._size)
        return chunk

    async def reserve(self, held: int, *, expands: bool = False) -> None:
        """Until the end of the `with`. `held` is the most of the body that the handler keeps at a time."""
        if self._size_max <= SMALL_BYTES and not expands:
            return
        budget = self._request.app[MEMORY_BUDGET]
        amount = _COPIES * (held if expands else min(held, self._size_max))
        while not (give_back := budget.direct.try_take(amount)):
            if not (chunk := await self._received()):
                give_back = await budget.by_file.take(amount)
                break
            self._file = self._file or budget.new_file()
            await asyncio.to_thread(spool, self._file, chunk)
            self._check(self._request.content.total_bytes)
        self._give_back = give_back
        self._request.content.set_read_chunk_size(_STEP_BYTES)
        if self._file:
            self._file.seek(0)

    def _check(self, size: int) -> None:
        if self._limit is not None and size > self._limit:
            raise TooLarge(f"the request's body exceeds {_size(self._limit)}")

    async def _inflated(self) -> bytes:
        while True:
            rest = self._inflater.unused_data if self._inflater.eof else self._inflater.unconsumed_tail
            data = rest or await self._taken()
            if self._inflater.eof:
                if not data:
                    return b""
                self._inflater = zlib.decompressobj(_ANY_ZLIB_HEADER)  # One gzip member may follow another.
            try:
                chunk: bytes = self._inflater.decompress(
                    data, _STEP_BYTES if self._give_back else SMALL_BYTES
                )
            except zlib.error as error:
                raise BadInput(f"the request's body cannot be decompressed: {error}") from None
            await asyncio.sleep(0)  # A few bytes can take long, and nothing else here need wait.
            if chunk:
                return chunk
            if not data and not self._inflater.eof:
                raise BadInput("the request's body cannot be decompressed: it is truncated")

    async def _taken(self) -> bytes:
        chunk = await asyncio.to_thread(self._file.read, _STEP_BYTES) if self._file else b""
        if not chunk:
            if self._file:
                self._file.close()
                self._file = None
            chunk = await self._received()
        self.sent += len(chunk)
        self._check(self.sent)  # Compressed bytes may expand to nothing.
        return chunk

    async def _received(self) -> bytes:
        content, began = self._request.content, now()
        try:
            if content.is_eof():
                return content.read_nowait()
            async with asyncio.timeout(self._patience):
                chunk = await content.readany()
        except TimeoutError:
            raise Stalled(
                f"the request's body stalled: it came at under {limits.BODY_BYTES_PER_SECOND_MIN} bytes "
                f"a second for {limits.STALL_SECONDS:.0f} s"
            ) from None
        except (ConnectionError, web.RequestPayloadError, HttpProcessingError) as error:
            raise BadInput(f"the request's body is broken: {error}") from None
        earned = len(chunk) / limits.BODY_BYTES_PER_SECOND_MIN
        self._patience = min(limits.STALL_SECONDS, self._patience - (now() - began) + earned)
        return chunk
