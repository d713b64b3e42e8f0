"""Cancels a job whose client waited for it and has gone.

A node remembers the connections on which the client asked about the job. When all have closed, the client has
died or has turned to another node, so every node is asked before the job is cancelled. Nothing is stored: the
death of a node cancels nothing, and a client that is merely slow keeps its connection.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Protocol

from ringmr.errors import RingError
from ringmr_node.cluster.network import Request
from ringmr_node.cluster.ring import Ring
from ringmr_node.cluster.tasks import outcomes
from ringmr_node.engine.engine import Engine

_LOOK_SECONDS = 0.25
_RETURN_SECONDS = 3.0  # A client that knows the job's id has so long to turn up at some node.


class Connection(Protocol):
    def is_closing(self) -> bool: ...


class IsAttended(Request[bool], frozen=True):
    job: str


class Attendance:
    def __init__(self, ring: Ring, engine: Engine) -> None:
        self._ring = ring
        self._engine = engine
        self._connections: dict[str, set[Connection]] = {}  # By job.
        self._watched: set[str] = set()
        ring.network.serve(IsAttended, lambda request: self._is_attended(request.job))

    @contextmanager
    def attending(self, job: str, connection: Connection | None, may_return: bool = True) -> Iterator[None]:
        """Around a request that submits the job or waits for it. A closed connection must end the request."""
        if connection:
            self._connections.setdefault(job, set()).add(connection)
        try:
            yield
        finally:
            is_gone = not connection or connection.is_closing()  # The job may be stored, and not known here.
            if job not in self._watched:
                if is_gone or job in self._engine.tracked:
                    self._watched.add(job)
                    self._ring.supervisor.spawn(self._watch(job, _RETURN_SECONDS if may_return else 0))
                else:
                    self._connections.pop(job, None)

    def _is_attended(self, job: str) -> bool:
        self._connections[job] = {each for each in self._connections.get(job, ()) if not each.is_closing()}
        if not self._connections[job]:
            del self._connections[job]
        return job in self._connections

    async def _watch(self, job: str, patience: float) -> None:
        try:
            while True:
                await asyncio.sleep(_LOOK_SECONDS)
                if self._is_attended(job):
                    if job not in self._engine.tracked:
                        return
                    continue
                await asyncio.sleep(patience)
                with suppress(RingError):
                    if await self._settle(job) and not self._is_attended(job):
                        return
        finally:
            self._watched.remove(job)
            self._connections.pop(job, None)

    async def _settle(self, job: str) -> bool:
        """True once the job has ended, or its client is at some node, which then watches over it."""
        ring = self._ring
        if ring.gossip.me.stopping:  # This node may have closed the connection itself.
            return False
        await self._engine.follow_register(job)
        if job not in self._engine.tracked:
            return True
        answers = await outcomes(ring.network.call(node, IsAttended(job)) for node in ring.view.up)
        if all(answer is False for answer in answers) and (tracked := self._engine.tracked.get(job)):
            await self._engine.cancel(tracked, "its client has gone")
        return True in answers
