"""A node's memory for the bodies of requests and replies.

A transfer that finds none free goes by way of a file, and takes from a second allowance only while it
works on the data. Those who hold that one wait for no client, so slow clients hold up nobody else.
"""

import asyncio
import tempfile
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import IO

from aiohttp import web

from ringmr.model.limits import BODIES_MEMORY_SHARE
from ringmr_node.web.calls import spool

SMALL_BYTES = 64 << 10  # A body up to this reserves nothing.

Parts = Callable[[int], AsyncGenerator[bytes, None]]  # Makes a reply, so many blocks at a time.


class Allowance:
    """Whoever needs more than all of it gets it alone. `take` and `try_take` return how to give it back."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._used = 0
        self._queue = asyncio.Lock()  # First come, first served.
        self._freed = asyncio.Event()

    def try_take(self, amount: int) -> Callable[[], None] | None:
        if amount and self._used and self._used + amount > self.size:
            return None
        self._used += amount

        def give_back() -> None:
            self._used -= amount
            self._freed.set()

        return give_back

    async def take(self, amount: int) -> Callable[[], None]:
        async with self._queue:
            while not (give_back := self.try_take(amount)):
                self._freed.clear()
                await self._freed.wait()
            return give_back


class MemoryBudget:
    def __init__(self, memory: int, workers: int, folder: str) -> None:
        size = int(memory * BODIES_MEMORY_SHARE)
        self.direct = Allowance(size * 2 // 3)
        self.by_file = Allowance(size // 3)
        self.cutting = asyncio.Semaphore(workers)  # Cutting a file takes a worker's whole share of memory.
        self._folder = folder

    def new_file(self) -> IO[bytes]:
        return tempfile.NamedTemporaryFile(dir=self._folder)

    async def paced(self, amount: int, parts: Parts) -> AsyncGenerator[bytes, None]:
        """A reply that takes `amount` of memory to make."""
        if give_back := self.direct.try_take(amount):
            try:
                async with aclosing(parts(2)) as made:
                    async for part in made:
                        yield part
            finally:
                give_back()
            return
        async with aclosing(parts(1)) as made:
            with self.new_file() as file:
                while await self._spool_next(made, amount, file):
                    while piece := await asyncio.to_thread(file.read, 4 * SMALL_BYTES):
                        yield piece

    async def _spool_next(self, parts: AsyncGenerator[bytes, None], amount: int, file: IO[bytes]) -> bool:
        give_back = await self.by_file.take(amount)
        try:
            if (part := await anext(parts, None)) is None:
                return False
            file.seek(0)
            await asyncio.to_thread(spool, file, part)
        finally:
            give_back()
        file.truncate()
        file.seek(0)
        return True


MEMORY_BUDGET = web.AppKey("memory_budget", MemoryBudget)
