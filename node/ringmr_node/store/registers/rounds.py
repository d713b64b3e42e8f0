"""One try at a batch of updates whose keys are on the same nodes.

Each key is a Paxos register whose second phase needs all of its replicas and learners, since any one may
be the only survivor. Then one replica suffices for the first phase, and it can promise and accept in one
step. The keys of a batch share messages and a ballot, and each succeeds or fails by itself.

That first replica must have synced before another may accept without condition. But any replica that has
the very ballot which the proposer read can serve as the first. So a proposer that is a replica asks all of
them on that condition, and they sync at the same time. Only one that had another ballot is asked again.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from msgspec.structs import replace

from ringmr.errors import DiskFull, RingError, Unavailable
from ringmr_node.cluster.members import NodeId
from ringmr_node.cluster.network import Q, R, Request
from ringmr_node.cluster.ring import Ring
from ringmr_node.cluster.tasks import Alarm, all_of, now
from ringmr_node.store.registers.key_locks import KeyLocks
from ringmr_node.store.registers.proposal import Proposal
from ringmr_node.store.registers.replica import Accept, ReadBallots, ReadRegisters, Replica
from ringmr_node.store.registers.storage import Ballot, Register
from ringmr_node.store.registers.updates import Update

_SHARED_UPDATES_MAX = 64  # A larger batch has a round to itself, and so holds up no single update.
_ASK_FIRST_BYTES = 1 << 20  # Before a larger write, every node is asked whether it has room.
_BUSY_CLIENTS = 4
_PAUSE_SECONDS_MAX = 0.004
_OUTRUN = "other writes keep coming first"


class Again(Unavailable):
    """This try came to nothing that can be relied on."""


class Route(NamedTuple):
    epoch: int
    space: str
    first: NodeId
    others: tuple[NodeId, ...]
    # The first is this node, and no other is a learner, whose ballots prove nothing.
    is_direct: bool


_Waiter = tuple[list[Update], asyncio.Future[None]]


class _Queue:
    def __init__(self) -> None:
        self.waiting: list[_Waiter] = []
        self.expected = 0
        self.full = Alarm()


class Rounds:
    def __init__(self, ring: Ring, own: Replica) -> None:
        self._ring = ring
        self._own = own
        self._locks = KeyLocks(ring)
        self._queues: dict[Route, _Queue] = {}
        self._met_full_disk = False

    def _failure(self, error: RingError) -> RingError:
        if isinstance(error, DiskFull):
            self._met_full_disk = True
            return error
        return Again(str(error))

    async def call(self, node: NodeId, request: Request[R]) -> R:
        try:
            return await self._ring.agreement.call(node, request)
        except RingError as error:
            raise self._failure(error) from None

    def _unsynced(self, route: Route, handle: Callable[[Q], R], request: Q) -> R:
        """This node's own answer. No outcome may rest on it before the database has synced."""
        try:
            self._ring.layout.check_epoch(route.epoch)
            return handle(request)
        except RingError as error:
            raise self._failure(error) from None

    async def run(self, route: Route, updates: list[Update]) -> None:
        """Give the updates their outcomes. Those that the round has no room for are left without one."""
        if len(updates) > _SHARED_UPDATES_MAX:
            if await self._round(route, updates):
                raise Again(_OUTRUN)
            return
        # What arrives during one round goes together in the next, at the cost of a single update.
        if (queue := self._queues.get(route)) is None:
            queue = self._queues[route] = _Queue()
            self._ring.supervisor.spawn(self._serve(route, queue))
        done = asyncio.get_running_loop().create_future()
        queue.waiting.append((updates, done))
        if len(queue.waiting) == queue.expected:
            queue.full.ring()
        await done

    async def _serve(self, route: Route, queue: _Queue) -> None:
        while waiting := [each for each in queue.waiting if not each[1].done()]:
            queue.waiting, queue.expected, began = [], 0, now()
            await self._share(route, waiting)
            # Busy clients come straight back. Without a pause they fall into two groups that alternate,
            # which doubles the messages and the syncs.
            if (clients := len(waiting) + len(queue.waiting)) >= _BUSY_CLIENTS:
                queue.expected = clients
                await queue.full.wait(min(now() - began, _PAUSE_SECONDS_MAX))
        del self._queues[route]

    async def _share(self, route: Route, waiting: list[_Waiter]) -> None:
        try:
            lost = await self._round(route, [update for updates, _ in waiting for update in updates])
        except RingError as error:
            # A full disk refuses only new data, so reads and deletes go again by themselves.
            spared = [each for each in waiting if isinstance(error, DiskFull) and not _new_bytes(each[0])]
            if 0 < len(spared) < len(waiting):
                await self._share(route, spared)
            for _, done in waiting:
                if not done.done():
                    done.set_exception(type(error)(*error.args))
            return
        for updates, done in waiting:
            if done.done():
                continue
            if lost and any(update.key in lost for update in updates):
                done.set_exception(Again(_OUTRUN))
            else:
                done.set_result(None)

    async def _round(self, route: Route, updates: list[Update]) -> dict[str, Ballot]:
        """Returns the keys on which another write came first."""
        nodes = route.first, *route.others
        for node in nodes:
            if not self._ring.view.is_up(node):
                raise Again(f"node {node}, which is a replica of it, is down")
        keys = list({update.key: None for update in updates})
        if hot := self._locks.hot_among(route.space, keys):
            async with self._locks.locked(min(nodes), route.space, hot):
                lost = await self._phases(route, updates, keys, set(hot))
        else:
            lost = await self._phases(route, updates, keys, set())
        if lost:
            self._locks.collided(route.space, list(lost), nodes)
        return lost

    async def _phases(
        self, route: Route, updates: list[Update], keys: list[str], hot: set[str]
    ) -> dict[str, Ballot]:
        read, writes = ReadRegisters(route.epoch, route.space, keys), any(update.id for update in updates)
        if route.is_direct and writes:
            registers, seen = self._unsynced(route, self._own.read, read), None
        elif route.first == self._ring.me or writes:
            registers, seen = await self.call(route.first, read), None
        else:  # Reads need the same ballot everywhere, in no order, so one round trip does.
            both: list[Awaitable[Any]] = [self.call(route.first, read), self._ballots(route, keys)]
            registers, seen = await all_of(both)
        present = dict(zip(keys, registers, strict=False))
        proposal = Proposal(updates, present, route.epoch, self._ring.random.getrandbits(62) | 1, hot)
        assert seen is None or not proposal.wanted, "only reads may ask for ballots beforehand"
        if proposal.unchanged:
            for ballots in await self._ballots(route, proposal.unchanged) if seen is None else seen:
                proposal.compare(ballots)
        lost: dict[str, Ballot] = {}
        if wanted := proposal.wanted:
            replaces = [present[key].ballot for key in wanted]
            lost = await self._accept(route, wanted, replaces, _new_bytes(proposal.updates))
        elif route.is_direct and writes:
            await self._ring.database.sync()
        proposal.finish(lost)
        return lost

    async def _ballots(self, route: Route, keys: list[str]) -> list[list[Ballot]]:
        request = ReadBallots(route.epoch, route.space, keys)
        return await all_of(self.call(node, request) for node in route.others)

    async def _accept(
        self, route: Route, registers: dict[str, Register], replaces: list[Ballot], new_bytes: int
    ) -> dict[str, Ballot]:
        epoch, space, first, others, is_direct = route
        if new_bytes > _ASK_FIRST_BYTES or (new_bytes and self._met_full_disk):
            # What one node has accepted, a read writes to the others, and so into a full disk's reserve.
            await all_of(self.call(node, Accept(epoch, space, {}, None, new_bytes)) for node in others)
            self._met_full_disk = False
        request = Accept(epoch, space, registers, replaces, new_bytes)
        if is_direct:
            lost, registers = await self._accept_together(route, request)
        elif lost := await self.call(first, request):
            registers = {key: register for key, register in registers.items() if key not in lost}
        if registers:
            request = Accept(epoch, space, registers, None, new_bytes)
            for refused in await all_of(self.call(node, request) for node in others):
                lost |= refused
        return lost

    async def _accept_together(
        self, route: Route, request: Accept
    ) -> tuple[dict[str, Ballot], dict[str, Register]]:
        """Returns the keys that are lost, and the registers that another replica has yet to accept."""
        assert request.replaces is not None
        if lost := self._unsynced(route, self._own.accept, request):
            replaces = [
                old for key, old in zip(request.registers, request.replaces, strict=True) if key not in lost
            ]
            registers = {key: register for key, register in request.registers.items() if key not in lost}
            request = replace(request, registers=registers, replaces=replaces)
        calls: list[Awaitable[Any]] = [self.call(node, request) for node in route.others if request.registers]
        *refusals, _ = await all_of([*calls, self._ring.database.sync()])
        for refused in refusals:
            lost |= {key: theirs for key, theirs in refused.items() if theirs > request.registers[key].ballot}
        return lost, {
            key: request.registers[key] for refused in refusals for key in refused if key not in lost
        }


def _new_bytes(updates: list[Update]) -> int:
    return sum([len(update.entry.body) + len(update.key) for update in updates if update.entry is not None])
