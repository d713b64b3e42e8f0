"""Moving blocks several at a time, in either direction. Clients and the HTTP routes share this."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager
from itertools import count, repeat
from typing import Any, TypeVar

from ringmr.data.encoding.blocks import BLOCK_BYTES, BLOCKS_PER_PLACEMENT, checksum, placement_hash
from ringmr.data.formats.cutting import Cut
from ringmr.model.manifest import Block, Bounds, Manifest

INLINE_BYTES_MAX = 16 << 10  # An upload no larger than this stays in its manifest, and needs no file.
_RUNS_PER_NODE = 4  # With fewer, some nodes would hold none of an upload, and others too much to map.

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


def placements(segment: str, size: int, nodes: int) -> Iterator[int]:
    """For each block of an upload. Long runs make few tasks, and short ones give every node local input.

    The upload may outgrow its `size`, as a stream or a compressed file does. Its runs then grow with it.
    """
    placed = 0
    for run in count():
        blocks = max(placed, size // BLOCK_BYTES)
        length = min(BLOCKS_PER_PLACEMENT, max(1, blocks // (_RUNS_PER_NODE * nodes)))
        yield from repeat(placement_hash(segment, run), length)
        placed += length


async def upload(
    cut: Cut,
    segment: str,
    nodes: int,
    store: Callable[[Block, bytes], Awaitable[None]],
    off_loop: OffLoop,
    in_flight: int,
    check: Callable[[bytes], None] | None = None,
) -> Manifest:
    """`off_loop` runs the blocking steps that read the input, which waits while `in_flight` blocks are."""
    packs, places = iter(cut), placements(segment, cut.size, nodes)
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
        placement = blocks[-1].placement if blocks and not records else next(places)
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
