"""Telling the ring which results nobody can ask for again, in the background and many at a time."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from ringmr.errors import RingError

_GATHER_SECONDS = 0.1  # So that a loop of small actions does not pay for a request each.
_CLOSE_SECONDS = 2.0


class Delivered:
    """If a report is lost, the result stays until it expires or is evicted."""

    def __init__(self, report: Callable[[list[str]], Awaitable[object]]) -> None:
        self._report = report
        self._jobs: list[str] = []
        self._closing = asyncio.Event()
        self._reporting: asyncio.Task[None] | None = None

    def add(self, job: str) -> None:
        self._jobs.append(job)
        if not self._closing.is_set() and (self._reporting is None or self._reporting.done()):
            self._reporting = asyncio.create_task(self._run())

    async def _run(self) -> None:
        while self._jobs:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._closing.wait(), _GATHER_SECONDS)
            jobs, self._jobs = self._jobs, []
            with suppress(RingError):
                await self._report(jobs)

    async def close(self) -> None:
        self._closing.set()
        if self._reporting:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._reporting, _CLOSE_SECONDS)
