"""Moving blocks several at a time, in either direction. Clients and the HTTP routes share this."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from ringmr.data.encoding.blocks import checksum, placement_hash
from ringmr.data.formats.cutting import Cut
from ringmr.model.manifest import Block, Bounds, Manifest

INLINE_BYTES_MAX = 16 << 10  # An upload no larger than this stays in its manifest, and needs no file.

T = TypeVar("T")
OffLoop = Callable[[Callable[[], Any]], Awaitable[Any]]


@asynccontextmanager
async def task_queue() -> AsyncIterator[deque[asyncio.Future[Any]]]:
    """Those left at the end are cancelled. A TaskGroup would wrap their errors, and cannot span a yield."""
    tasks: deque[asyncio.Future[Any]] = deque()
    try:
        yield tasks
    finally:
        for each in tasks:
            each.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def upload(
    cut: Cut,
    segment: str,
    store: Callable[[Block, bytes], Awaitable[None]],
    off_loop: OffLoop,
    in_flight: int,
    check: Callable[[bytes], None] | None = None,
) -> Manifest:
    """`off_loop` runs the blocking steps that read the input, which waits while `in_flight` blocks are."""
    packs = iter(cut)
    blocks: list[Block] = []
    bounds: dict[str, Bounds] = {}

    def next_block() -> tuple[Block, bytes] | None:
        if (packed := next(packs, None)) is None:
            return None
        data, records = packed.data, packed.records
        if check:
            check(data)
        inline = data if not blocks and len(data) <= INLINE_BYTES_MAX else None
        # The parts of one record stay together, for the one task that reads them all.
        placement = blocks[-1].placement if blocks and not records else placement_hash(segment, len(blocks))
        block = Block(segment, placement, checksum(data), len(data), records, inline)
        if packed.bounds:
            bounds[block.name] = packed.bounds
        return block, data

    async with task_queue() as sending:
        while found := await off_loop(next_block):
            blocks.append(found[0])
            if found[0].inline is None:
                sending.append(asyncio.ensure_future(store(*found)))
            if len(sending) >= in_flight:
                await sending.popleft()
        while sending:
            await sending.popleft()
    return Manifest(cut.format, blocks, cut.files, cut.schema, bounds)


async def read_ahead(
    blocks: list[Block], load: Callable[[Block], Awaitable[T]], depth: int
) -> AsyncGenerator[T, None]:
    """Each block's load in order, with up to `depth` under way."""
    async with task_queue() as loading:
        for block in blocks:
            loading.append(asyncio.ensure_future(load(block)))
            if len(loading) >= depth:
                yield await loading.popleft()
        while loading:
            yield await loading.popleft()
