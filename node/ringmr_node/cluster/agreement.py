"""Agreeing on the next layout: single-decree Paxos among the present layout's members, with no leader.

After a change of members many nodes have something to propose, and each new ballot undoes the one before.
So a voter says which partitions it has copied, the proposer promotes it too, and it waits for that proposer.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from random import Random

from msgspec import Struct
from msgspec.structs import replace

from ringmr.errors import Conflict, RingError, Unavailable
from ringmr_node.cluster.database import Database
from ringmr_node.cluster.fencing import Fencing
from ringmr_node.cluster.gossip import SMALL_RING, Gossip
from ringmr_node.cluster.layout import Copied, Layout, next_layout, without
from ringmr_node.cluster.members import NodeId
from ringmr_node.cluster.network import Network, R, Request
from ringmr_node.cluster.tasks import Alarm, Supervisor, now, outcomes, quietly

log = logging.getLogger(__name__)

Ballot = tuple[int, NodeId]
_STAGGER_SECONDS = 0.15  # Nodes wait this much longer each before they propose, so that few collide.
_YIELD_SECONDS_PER_MEMBER = 0.1  # Once in each epoch, a voter leaves another's proposal so long to succeed.
_YIELD_SECONDS_MAX = 3.0
_COMPARE_SECONDS = 2.0
_FORCED_EPOCHS = 1 << 20  # A forced layout must outrank whatever the lost majority decided unheard.


class Vote(Struct, frozen=True):
    """An acceptor's memory of the choice that follows `epoch`."""

    epoch: int
    promised: Ballot = (0, "")
    accepted: Ballot = (0, "")
    layout: Layout | None = None

    def after(self, ballot: Ballot, proposal: Layout | None) -> "Vote":
        assert self.accepted <= self.promised, "an acceptor promises whatever it accepts"
        if ballot < self.promised:
            return self
        if proposal is None:
            return Vote(self.epoch, ballot, self.accepted, self.layout)
        return Vote(self.epoch, ballot, ballot, proposal)


class Reply(Struct, frozen=True):
    vote: Vote  # In the second phase, without its layout.
    copied: Copied


class Propose(Request[Reply], frozen=True):
    """The first phase without a proposal, the second with one."""

    seconds = 1.5
    base: Layout
    ballot: Ballot
    proposal: Layout | None

    def is_granted_by(self, vote: Vote) -> bool:
        return vote.epoch == self.base.epoch and vote.promised == self.ballot


class Decided(Request[None], frozen=True):
    layout: Layout


class LayoutAfter(Request[Layout | int], frozen=True):
    """Asks for a newer layout. A node that has none replies with its epoch."""

    epoch: int


class Agreement:
    def __init__(
        self,
        gossip: Gossip,
        fencing: Fencing,
        network: Network,
        database: Database,
        supervisor: Supervisor,
        random: Random,
    ) -> None:
        self.layout = database.load("layout", Layout) or Layout(0, (), [])
        self.listeners: list[Callable[[], None]] = []
        self._copied: Copied = {}
        self._yielding = 0, 0.0  # In which epoch, and until when.
        self._vote = database.load("vote", Vote) or Vote(0)
        self._round = self._vote.promised[0]
        self._proposer = f"{network.me}/{gossip.me.boot}"
        self._participants = self.layout.participants()
        self._gossip = gossip
        self._fencing = fencing
        self._network = network
        self._database = database
        self._supervisor = supervisor
        self._random = random
        self._alarm = Alarm()
        self._proposing = asyncio.Lock()
        gossip.listeners.append(self._alarm.ring)
        gossip.is_needed = lambda node: node in self._participants or node in self.layout.members
        network.serve(Propose, self._on_propose)
        network.serve(Decided, self._on_decided)
        network.serve(
            LayoutAfter, lambda r: self.layout if self.layout.epoch > r.epoch else self.layout.epoch
        )

    @property
    def has_majority(self) -> bool:
        return self.layout.has_majority(self._gossip.view)

    @property
    def settled(self) -> bool:
        learning = any(group.learners for group in self.layout.replica_sets)
        return not learning and next_layout(self.layout, self._gossip.view, {}) is None

    def adopt(self, layout: Layout) -> None:
        if layout.epoch <= self.layout.epoch:
            return
        layout.check(self._gossip.view.partitions)
        self.layout, self._participants = layout, layout.participants()
        self._database.save("layout", layout)
        log.info("layout %d has %d members", layout.epoch, len(layout.members))
        self._gossip.expect(sorted({*layout.members, *self._participants}))
        for node in layout.barred:
            if node in self._gossip.view.members:
                self._gossip.bar(node)
        self._alarm.ring()
        for listener in self.listeners:
            listener()

    def promote_me(self, copied: Copied) -> None:
        self._copied |= copied
        self._alarm.ring()

    def _unpromoted(self) -> Copied:
        groups, me = self.layout.replica_sets, self._network.me
        return {at: since for at, since in self._copied.items() if groups[at].learners.get(me) == since}

    async def compare(self, node: NodeId) -> None:
        """Leave this node and that one with the newer of their layouts."""
        theirs = await self._network.call(node, LayoutAfter(self.layout.epoch))
        if isinstance(theirs, Layout):
            await self._fencing.show(node)  # A copy of this node may have taken its place meanwhile.
            self.adopt(theirs)
        elif theirs < self.layout.epoch:
            await self._network.call(node, Decided(self.layout))

    async def call(self, node: NodeId, request: Request[R]) -> R:
        """For a request that names an epoch. If it is refused, the next try finds both nodes in one."""
        try:
            return await self._network.call(node, request)
        except Conflict:
            if node != self._network.me:
                await quietly(self.compare(node))
            raise

    def _on_decided(self, request: Decided) -> Awaitable[None]:
        self.adopt(request.layout)  # At once, since requests of the new epoch may follow.
        return self._database.sync()

    async def pass_on(self) -> bool:
        """Whether the others have saved this layout. Without it, they would wait for this node's vote."""
        request = Decided(self.layout)
        return not any(
            await outcomes(self._network.call(node, request) for node in self._gossip.view.staying)
        )

    async def _on_propose(self, request: Propose) -> Reply:
        if request.proposal:
            request.proposal.check(self._gossip.view.partitions)
        self.adopt(request.base)
        assert self._vote.epoch <= self.layout.epoch, "a vote follows a layout that this node has"
        if self._vote.epoch < self.layout.epoch:
            self._vote = Vote(self.layout.epoch)
        if request.base.epoch == self.layout.epoch:
            before, self._vote = self._vote, self._vote.after(request.ballot, request.proposal)
            assert self._vote.promised >= before.promised and self._vote.accepted >= before.accepted
            self._database.save("vote", self._vote)
            if self._vote.promised[1] != self._proposer and self._yielding[0] != self.layout.epoch:
                seconds = min(_YIELD_SECONDS_MAX, _YIELD_SECONDS_PER_MEMBER * len(self.layout.members))
                self._yielding = self.layout.epoch, now() + seconds
        vote = replace(self._vote, layout=None) if request.proposal else self._vote
        reply = Reply(vote, self._unpromoted())
        await self._database.sync()
        return reply

    async def _ask(self, node: NodeId, request: Propose) -> tuple[NodeId, Reply | None]:
        with suppress(RingError):
            reply = await self._network.call(node, request)
            if reply.vote.epoch > request.base.epoch:
                await self.compare(node)
            return node, reply
        return node, None

    async def _poll(self, request: Propose) -> dict[NodeId, Reply]:
        """The replies of a majority in favour. It does not wait for the rest, which may be frozen."""
        asked = [self._supervisor.spawn(self._ask(node, request)) for node in request.base.members]
        in_favour = {}
        for answer in asyncio.as_completed(asked):
            node, reply = await answer
            if reply:
                self._round = max(self._round, reply.vote.promised[0])
                if not request.is_granted_by(reply.vote):
                    break
                in_favour[node] = reply
                if 2 * len(in_favour) > len(asked):
                    return in_favour
        raise Unavailable("no majority for the next layout")

    async def _decide(self, wish: Callable[[Layout, dict[NodeId, Copied]], Layout | None]) -> None:
        async with self._proposing:
            base = self.layout
            self._round += 1
            ballot = self._round, self._proposer
            replies = await self._poll(Propose(base, ballot, None))
            latest = max((reply.vote for reply in replies.values()), key=lambda vote: vote.accepted)
            if proposal := latest.layout or wish(base, {node: each.copied for node, each in replies.items()}):
                await self._poll(Propose(base, ballot, proposal))
                self._network.tell(self._gossip.view.peers, Decided(proposal))
                self.adopt(proposal)

    def _wish(self, layout: Layout, copied: dict[NodeId, Copied]) -> Layout | None:
        view = self._gossip.view
        return None if view.unheard else next_layout(layout, view, copied | {view.me: self._copied})

    def _delay(self) -> float:
        """How long to leave it to others."""
        view = self._gossip.view
        if self._unpromoted():
            return self._random.uniform(0, 0.002 * len(view.up))  # Only this node knows what it has copied.
        return _STAGGER_SECONDS * (view.staying.index(view.me) if view.me in view.staying else SMALL_RING)

    async def run(self) -> None:
        self._supervisor.spawn(self._compare_now_and_then())
        epoch, due = 0, None
        while True:
            await self._alarm.wait(None if due is None else max(0.0, due - now()))
            # A stopping node only votes, so a ring that stops as a whole keeps its layout.
            me = self._gossip.me
            if me.stopping or me.spot or not (me.up and self.has_majority and self._wish(self.layout, {})):
                due = None
                continue
            delayed = now() + self._delay()
            if due is None or epoch != self.layout.epoch or delayed < due:
                epoch, due = self.layout.epoch, delayed
            if self._yielding[0] == epoch:
                due = max(due, self._yielding[1])
            if due <= now() + 0.001:
                try:
                    await self._decide(self._wish)
                except RingError:
                    await asyncio.sleep(self._random.uniform(0.01, 0.03 * min(len(self.layout.members), 50)))

    async def _compare_now_and_then(self) -> None:
        while True:
            if peers := self._gossip.view.peers:
                await quietly(self.compare(self._random.choice(peers)))
            is_joining = self._network.me not in self.layout.members and not self._gossip.me.spot
            await asyncio.sleep(0.2 if is_joining else _COMPARE_SECONDS)

    async def forget(self, node: NodeId) -> None:
        """Bar a dead node for good. With no majority this rests on the operator's word alone."""
        await outcomes(self.compare(peer) for peer in self._gossip.view.peers)
        for _ in range(20):
            if node in self.layout.barred:
                return
            view = self._gossip.view
            if view.is_up(node):
                raise Conflict(f"node {node} is up; use `ringmr leave` to remove it")
            if self._gossip.me.spot and not view.staying:
                raise Unavailable("only spot nodes are in reach, and they cannot take over the node's data")
            if self.has_majority:
                await quietly(self._decide(lambda base, _: without(base, node, self._gossip.view)))
            else:
                # At random, so that two nodes which force one at once do not share an epoch.
                epochs = self._random.randrange(_FORCED_EPOCHS, 2 * _FORCED_EPOCHS)
                self.adopt(without(self.layout, node, view, epochs))
                await outcomes(self.compare(peer) for peer in self._gossip.view.peers)
            await self._database.sync()
            await asyncio.sleep(self._random.uniform(0, 0.1))
        raise Unavailable("the ring could not agree to forget the node; try again")
