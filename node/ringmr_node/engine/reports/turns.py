"""Going through a large job's facts in batches, between which the node does its other work."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from heapq import merge
from itertools import islice
from typing import Any, TypeVar

T = TypeVar("T")

_AT_ONCE = 1000


async def in_turns(items: Iterable[T], at_once: int = _AT_ONCE) -> AsyncIterator[list[T]]:
    left = iter(items)
    while batch := list(islice(left, at_once)):
        yield batch
        if len(batch) == at_once:
            await asyncio.sleep(0)


async def sorted_in_turns(items: list[T], key: Callable[[T], Any]) -> AsyncIterator[list[T]]:
    runs = [sorted(batch, key=key) async for batch in in_turns(items)]
    async for batch in in_turns(merge(*runs, key=key)):
        yield batch
