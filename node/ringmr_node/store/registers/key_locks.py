"""Nodes that collide on a key queue for a lock, which one of the key's replicas grants.

Otherwise the fastest node wins every time. Locks only spare work: a round is as safe without one.
"""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress

from ringmr.errors import RingError
from ringmr_node.cluster.members import NodeId
from ringmr_node.cluster.network import Request
from ringmr_node.cluster.ring import Ring
from ringmr_node.cluster.tasks import now

_HOT_SECONDS = 1.0  # A key is contended for so long after a collision, or a wait for its lock.
_HOT_KEYS_MAX = 256
_LOCK_SECONDS = 0.2  # The next node waits no longer for one that is slow or dead.


class Collided(Request[None], frozen=True):
    space: str
    keys: list[str]


class LockKeys(Request[bool], frozen=True):
    """The reply comes when the caller has the lock, and says whether it had to wait."""

    seconds = 1.0
    space: str
    ticket: int


class UnlockKeys(Request[None], frozen=True):
    space: str
    ticket: int


class KeyLocks:
    def __init__(self, ring: Ring) -> None:
        self._ring = ring
        self._hot: dict[tuple[str, str], float] = {}
        self._queues: dict[str, deque[tuple[int, asyncio.Event]]] = {}
        ring.network.serve(Collided, lambda request: self._heat(request.space, request.keys))
        ring.network.serve(LockKeys, self._on_lock)
        ring.network.serve(UnlockKeys, self._on_unlock)

    def _heat(self, space: str, keys: list[str]) -> None:
        self._hot |= {(space, key): now() + _HOT_SECONDS for key in keys}
        self._hot = dict([each for each in self._hot.items() if each[1] > now()][-_HOT_KEYS_MAX:])

    def collided(self, space: str, keys: list[str], nodes: Iterable[NodeId]) -> None:
        """The winner has noticed nothing, so the key's nodes are told."""
        self._heat(space, keys := keys[:_HOT_KEYS_MAX])
        self._ring.network.tell(nodes, Collided(space, keys))

    def hot_among(self, space: str, keys: list[str]) -> list[str]:
        if self._hot and max(self._hot.values()) < now():
            self._hot = {}
        return [key for key in keys if (space, key) in self._hot] if self._hot else []

    @asynccontextmanager
    async def locked(self, node: NodeId, space: str, keys: list[str]) -> AsyncIterator[None]:
        network, ticket = self._ring.network, self._ring.random.getrandbits(62)
        try:
            with suppress(RingError):
                if await network.call(node, LockKeys(space, ticket)):
                    self._heat(space, keys)
            yield
        finally:
            if node == self._ring.me:
                self._on_unlock(UnlockKeys(space, ticket))
            network.tell([node], UnlockKeys(space, ticket))

    async def _on_lock(self, request: LockKeys) -> bool:
        queue = self._queues.setdefault(request.space, deque())
        queue.append((request.ticket, granted := asyncio.Event()))
        if waits := len(queue) > 1:
            await granted.wait()
        else:
            self._grant(request.space)
        return waits

    def _grant(self, space: str) -> None:
        ticket, granted = self._queues[space][0]
        assert not granted.is_set(), "a lock is granted once"
        granted.set()
        asyncio.get_running_loop().call_later(_LOCK_SECONDS, self._on_unlock, UnlockKeys(space, ticket))

    def _on_unlock(self, request: UnlockKeys) -> None:
        if (queue := self._queues.get(request.space)) and queue[0][0] == request.ticket:
            queue.popleft()
            if queue:
                self._grant(request.space)
            else:
                del self._queues[request.space]
