"""An action waits for the jobs that it starts. If it is interrupted, nobody would, so they are cancelled."""

import asyncio
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from typing import Any, Protocol, TypeVar

from ringmr.client.loop_runner import UNWIND_SECONDS
from ringmr.errors import RingError


class _Cancellable(Protocol):
    async def cancel(self) -> object: ...


J = TypeVar("J", bound=_Cancellable)
_submissions: ContextVar[list[asyncio.Future[Any]] | None] = ContextVar("submissions", default=None)


async def started(submission: Awaitable[J]) -> J:
    """In an action, an interrupt lets the request finish, since only its reply names the job to cancel."""
    if (submissions := _submissions.get()) is None:
        return await submission
    submissions.append(request := asyncio.ensure_future(submission))
    return await asyncio.shield(request)


@asynccontextmanager
async def action() -> AsyncIterator[None]:
    submissions: list[asyncio.Future[Any]] = []
    outer = _submissions.set(submissions)
    try:
        yield
    except (asyncio.CancelledError, KeyboardInterrupt):
        with suppress(TimeoutError):
            await asyncio.wait_for(_cancel(submissions), UNWIND_SECONDS)
        raise
    finally:
        _submissions.reset(outer)


async def _cancel(submissions: list[asyncio.Future[_Cancellable]]) -> None:
    """The latest first, or it would fail because its input was cancelled."""
    for submission in reversed(submissions):
        with suppress(RingError):
            await (await submission).cancel()
