"""Nodes that collide on a key take turns with it, at one of its holders.

Otherwise the fastest node wins every time. KeyLocks only spare work: a round is as safe without one.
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

_HOT_SECONDS = 1.0  # A key is contended for so long after a collision, or a wait for a turn.
_HOT_KEYS_MAX = 256
_TURN_SECONDS = 0.2  # The next node waits no longer for one that is slow or dead.


class Collided(Request[None], frozen=True):
    space: str
    keys: list[str]


class LockKeys(Request[bool], frozen=True):
    """The reply comes when it is the caller's turn, and says whether it had to wait."""

    seconds = 1.0
    space: str
    turn: int


class UnlockKeys(Request[None], frozen=True):
    space: str
    turn: int


class KeyLocks:
    def __init__(self, ring: Ring) -> None:
        self._ring = ring
        self._hot: dict[tuple[str, str], float] = {}
        self._lines: dict[str, deque[tuple[int, asyncio.Event]]] = {}
        ring.network.serve(Collided, lambda request: self._heat(request.space, request.keys))
        ring.network.serve(LockKeys, self._on_take)
        ring.network.serve(UnlockKeys, self._on_end)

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
    async def taken(self, node: NodeId, space: str, keys: list[str]) -> AsyncIterator[None]:
        network, turn = self._ring.network, self._ring.random.getrandbits(62)
        try:
            with suppress(RingError):
                if await network.call(node, LockKeys(space, turn)):
                    self._heat(space, keys)
            yield
        finally:
            if node == self._ring.me:
                self._on_end(UnlockKeys(space, turn))
            network.tell([node], UnlockKeys(space, turn))

    async def _on_take(self, request: LockKeys) -> bool:
        line = self._lines.setdefault(request.space, deque())
        line.append((request.turn, begun := asyncio.Event()))
        if waits := len(line) > 1:
            await begun.wait()
        else:
            self._begin(request.space)
        return waits

    def _begin(self, space: str) -> None:
        turn, begun = self._lines[space][0]
        begun.set()
        asyncio.get_running_loop().call_later(_TURN_SECONDS, self._on_end, UnlockKeys(space, turn))

    def _on_end(self, request: UnlockKeys) -> None:
        if (line := self._lines.get(request.space)) and line[0][0] == request.turn:
            line.popleft()
            if line:
                self._begin(request.space)
            else:
                del self._lines[request.space]
