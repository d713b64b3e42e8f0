"""Blocks to and from the ring, under a lease that keeps them from the collector meanwhile."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any, TypeVar

import msgspec

from ringmr.client.connection import Connection, new_id, path_of
from ringmr.client.loop_runner import off_loop
from ringmr.data.encoding.blocks import checksum
from ringmr.data.formats.block_reader import Reader
from ringmr.data.formats.cutting import Cut
from ringmr.data.formats.export import pairs_of
from ringmr.data.formats.transfer import read_ahead, upload
from ringmr.errors import RingError, Unavailable, naming
from ringmr.model.http import MSGPACK
from ringmr.model.manifest import Block, Manifest

_RENEW_SECONDS = 0.5  # The first renewal must come before the collector's second look.
_RENEW_LATER_SECONDS = 3.0
_IN_FLIGHT = 8  # Blocks on their way to the nodes. Raising it costs the client memory.

T = TypeVar("T")
OnBytes = Callable[[int], None]


@asynccontextmanager
async def _leased(
    connection: Connection, lease: str, segments: list[str], used: list[bool]
) -> AsyncIterator[None]:
    """Short transfers end before a lease is needed. `used` says whether there is one to give back."""
    path, body = path_of("leases", lease), msgspec.msgpack.encode(segments)

    async def renew() -> None:
        await asyncio.sleep(_RENEW_SECONDS)
        while segments:
            used.append(True)
            with suppress(RingError):
                await connection.request("PUT", path, body=body, headers={"Content-Type": MSGPACK})
            await asyncio.sleep(_RENEW_LATER_SECONDS)

    renewing = asyncio.create_task(renew())
    try:
        yield
    finally:
        renewing.cancel()
        if used:
            with suppress(RingError, RuntimeError):  # RuntimeError: the connection was closed first.
                await connection.request("DELETE", path, patience=0)


@asynccontextmanager
async def uploaded(
    connection: Connection, cut: Cut, on_bytes: OnBytes | None
) -> AsyncIterator[tuple[str, Manifest]]:
    """The upload's id and manifest. Unless a record refers to its blocks by the end, they are deleted."""
    segment, used = new_id(), list[bool]()

    async def store(block: Block, data: bytes) -> None:
        used.append(True)
        await connection.request("PUT", f"/blocks/{block.name}", body=data, first_node=len(used))
        if on_bytes:
            on_bytes(len(data))

    async with _leased(connection, segment, [segment], used):
        yield segment, await upload(cut, segment, len(connection.urls), store, off_loop, _IN_FLIGHT)


async def download(connection: Connection, manifest: Manifest, what: str) -> AsyncGenerator[bytes, None]:
    async def load(block: Block) -> bytes:
        with naming(what):
            data = block.inline or await connection.request(
                "GET", f"/blocks/{block.name}", first_node=block.placement
            )
        if checksum(data) != block.checksum:
            raise Unavailable(f"block {block.name} was damaged on its way here")
        return data

    async with (
        _leased(connection, new_id(), manifest.segments, []),
        aclosing(read_ahead(manifest.blocks, load, 3)) as blocks,
    ):
        async for data in blocks:
            yield data


async def pairs_in(blocks: AsyncGenerator[bytes, None]) -> AsyncGenerator[tuple[Any, Any], None]:
    reader = Reader()
    async with aclosing(blocks):
        async for block in blocks:
            for pair in pairs_of(block, reader):
                yield pair


async def consume(blocks: AsyncGenerator[bytes, None], use: Callable[[Iterator[bytes]], T]) -> T:
    """Run `use` off the loop, on blocks that are downloaded as it takes them."""
    loop = asyncio.get_running_loop()
    steps: set[asyncio.Task[bytes | None]] = set()
    is_over = False

    async def step() -> bytes | None:
        if is_over:
            raise asyncio.CancelledError
        steps.add(task := asyncio.ensure_future(anext(blocks, None)))
        task.add_done_callback(steps.discard)
        return await task

    try:
        return await off_loop(
            lambda: use(iter(lambda: asyncio.run_coroutine_threadsafe(step(), loop).result(), None))
        )
    finally:
        is_over = True
        for task in steps:
            task.cancel()
        await asyncio.gather(*steps, return_exceptions=True)
        await blocks.aclose()
