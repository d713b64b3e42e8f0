"""Starting a step's calls at the times that its permits give."""

import asyncio
from collections import deque
from collections.abc import Callable
from concurrent.futures import wait
from time import monotonic

from ringmr.model.calls import BEAT_SECONDS, LATE_SECONDS_MAX, Permits, Schedule
from ringmr.operators.calls import loop


class Pacer:
    def __init__(self, step: int, rate: float, ask: Callable[[int, float, int], Permits] | None) -> None:
        self._step = step
        self._rate = rate
        self._ask = ask
        self._own = Schedule(monotonic())
        self._times: deque[tuple[float, float]] = deque()  # The earliest and the latest for each permit.
        self._waiting = 0
        self._took = 0.0  # The latest question, until its answer.
        self._turn = asyncio.Lock()

    def wait(self, beat: Callable[[], None]) -> None:
        """From any thread but the loop's."""
        permit = loop.start(self.permit())
        while wait([permit], BEAT_SECONDS).not_done:
            beat()
        permit.result()

    async def permit(self) -> None:
        """Returns when one call may start. Calls get their permits in the order in which they asked."""
        self._waiting += 1
        try:
            async with self._turn:
                while not await self._use_next():
                    pass
        finally:
            self._waiting -= 1

    async def _use_next(self) -> bool:
        while not self._times:
            await self._fetch()
        earliest, latest = self._times.popleft()
        if (early := earliest - monotonic()) > 0:
            await asyncio.sleep(early)
        return monotonic() <= latest  # After a freeze, its time has gone to others.

    async def _fetch(self) -> None:
        asked = monotonic()
        if self._ask:
            request = loop.threads().submit(self._ask, self._step, self._rate, self._waiting)
            permits = await asyncio.wrap_future(request)
        else:
            permits = self._own.take(self._rate, self._waiting, asked)
        # They were issued between the question and the answer. A delay that lasts only shifts all calls.
        answered = monotonic()
        slack, self._took = LATE_SECONDS_MAX + min(self._took, answered - asked), answered - asked
        delays = (permits.delay + at / permits.rate for at in range(permits.count))
        self._times.extend((answered + delay, asked + delay + slack) for delay in delays)
        if not permits.count:
            await asyncio.sleep(permits.delay)
