"""A reply that is sent while it is being made."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from aiohttp import web

from ringmr.errors import RingError

_HELD_BYTES = 256 << 10  # An error before so much is made still gets its own status.


async def stream_chunks(
    request: web.Request, chunks: AsyncGenerator[bytes, None], headers: dict[str, str]
) -> web.StreamResponse:
    async with aclosing(chunks):
        first = bytearray()
        while len(first) < _HELD_BYTES:
            if (chunk := await anext(chunks, None)) is None:
                return web.Response(body=first, headers=headers)
            first += chunk
        response = web.StreamResponse(headers=headers)
        await response.prepare(request)
        if request.method != "HEAD":
            try:
                await response.write(first)
                del first
                async for chunk in chunks:
                    await response.write(chunk)
            except BaseException as error:
                if request.transport:
                    request.transport.abort()  # Ending the reply properly would pass it off as complete.
                if not isinstance(error, RingError | ConnectionError):
                    raise
    return response
