"""Fencing: refusing a data directory that copies a running node's, or is older than what its node has done.

Such a directory has the node's identity, but not all the writes and votes that the node acknowledged.

Each run of a node has a random number, and counts ticks while it writes. The directory keeps the last tick
of each recent run, and the node shows that history to its peers once it is on disk. A peer remembers the
latest point that it was shown, and accepts only a history which includes that point. So a directory that
is merely moved passes, and of two copies only one can go on.
"""

import asyncio
from collections.abc import Iterable
from random import Random
from typing import Annotated, NoReturn

from msgspec import Meta, Struct
from msgspec.structs import astuple, replace

from ringmr.errors import Conflict
from ringmr_node.cluster.database import NEW_NODE_ADVICE, Database, Natural
from ringmr_node.cluster.gossip import Forgotten, Gossip
from ringmr_node.cluster.members import Member, NodeId
from ringmr_node.cluster.network import Network, Request
from ringmr_node.cluster.tasks import Supervisor, now, outcomes

TICK_SECONDS = 0.5  # A snapshot that lacks only this much of a killed node's work may pass.
_RUNS_KEPT = 64  # A peer that last saw an earlier run cannot judge.
_WITNESSES = 4  # They see every tick. All peers see a start.
_TAKEOVER_SECONDS = 10.0  # Long enough for peers to find that nothing runs at a node's old address.


class Point(Struct, frozen=True, array_like=True):
    boot: Natural
    run: Natural
    tick: Natural = 0


class Past(Struct, frozen=True):
    history: list[Point] = []  # The last point of each run, oldest first.
    url: str = ""  # Of the last run.


def includes(history: list[Point], point: Point | None) -> bool:
    if point is None or (len(history) == _RUNS_KEPT and point.boot < history[0].boot):
        return True
    return any(each.run == point.run and each.tick >= point.tick for each in history)


class Testimony(Struct, frozen=True):
    seen: Point | None  # Of the node that asked.
    member: Member | None  # That node as the witness knows it. None while the witness is starting.
    is_forgotten: bool


class Witness(Request[Testimony], frozen=True):
    seconds = 1.0
    sender: NodeId
    url: str
    history: Annotated[list[Point], Meta(max_length=_RUNS_KEPT)]
    seen: Point | None  # Of the receiver, which may have started while the sender was down.


class WhoRuns(Request[tuple[NodeId, int]], frozen=True):
    """The reply is the node and its run."""

    lane = "probe"
    seconds = 1.0


def _twin(node: NodeId, url: str) -> Conflict:
    return Conflict(f"this data directory is a copy: its node {node} is running at {url}; {NEW_NODE_ADVICE}")


class Fencing:
    def __init__(
        self, gossip: Gossip, network: Network, database: Database, supervisor: Supervisor, random: Random
    ) -> None:
        self._gossip = gossip
        self._network = network
        self._database = database
        self._supervisor = supervisor
        self._past = database.load("past", Past) or Past()
        self._first = Point(gossip.me.boot, random.getrandbits(62))
        self._is_admitted = False
        self._writes_shown = -1
        self._ticking = asyncio.Lock()
        database.define(
            "CREATE TABLE IF NOT EXISTS seen (node TEXT PRIMARY KEY, boot INT, run INT, tick INT)"
        )
        gossip.on_twin = self._show_soon
        network.serve(Witness, self._on_witness)
        network.serve(WhoRuns, lambda request: (network.me, self._first.run))

    def _seen(self, node: NodeId) -> Point | None:
        rows = self._database.read("SELECT boot, run, tick FROM seen WHERE node = ?", node)
        return Point(*rows[0]) if rows else None

    def _on_witness(self, request: Witness) -> Testimony:
        seen, member = self._seen(request.sender), self._gossip.view.members.get(request.sender)
        if member and member.state == "left":
            return Testimony(None, member, is_forgotten=True)
        if member:
            self._check(request.seen, request.sender)
            if self._is_admitted and member.url != request.url:
                self._gossip.check(member.id)  # The sender waits to hear that nothing runs there.
        if request.history and request.history[-1] != seen and includes(request.history, seen):
            row = request.sender, *astuple(request.history[-1])
            self._database.write_many("REPLACE INTO seen VALUES (?, ?, ?, ?)", [row], synced=False)
        return Testimony(seen, member if self._is_admitted else None, is_forgotten=False)

    def _refuse(self, error: Conflict) -> NoReturn:
        self._supervisor.fail(error)
        raise error

    def _check(self, seen: Point | None, witness: NodeId) -> None:
        if not includes(self._past.history, seen):
            lacking = f"node {witness} has seen node {self._network.me} do work that the directory lacks"
            self._refuse(
                Conflict(f"this data directory is a copy or an old snapshot: {lacking}; {NEW_NODE_ADVICE}")
            )

    async def show(self, node: NodeId) -> Testimony:
        """Stops this node if that one knows better."""
        request = Witness(self._network.me, self._gossip.me.url, self._past.history, self._seen(node))
        if self._is_admitted:
            testimony = await self._network.call(node, request)
        else:  # What this node remembers of who is down is out of date.
            testimony = await self._network.call_member(self._gossip.view.members[node], request)
        if testimony.is_forgotten and self._gossip.me.up:  # Otherwise it has just left of its own accord.
            self._refuse(Forgotten())
        self._check(testimony.seen, node)
        return testimony

    async def _show_all(self, nodes: Iterable[NodeId]) -> dict[NodeId, Testimony]:
        """Of those that answer."""
        nodes = list(nodes)
        replies = zip(nodes, await outcomes(map(self.show, nodes)), strict=True)
        if self._supervisor.failure.done():
            self._supervisor.failure.result()  # Unlike a peer's error, a refusal must end the caller too.
        return {node: reply for node, reply in replies if isinstance(reply, Testimony)}

    async def admit(self, is_new: bool) -> None:
        """Begin a run, if no process runs as this node and no peer knows more of it than the directory."""
        members = self._gossip.view.members
        peers = [node for node in members if node != self._network.me and members[node].state != "left"]
        await self._check_last_address()
        witnesses = [] if is_new else await self._await_takeover(peers)
        await self._save([*self._past.history, self._first][-_RUNS_KEPT:])
        # If two copies start at one moment, the first witness decides between them.
        await self._show_all(witnesses[:1])
        await self._show_all(witnesses[1:])
        gone = [row for row in self._database.read("SELECT node FROM seen") if row[0] not in members]
        self._database.write_many("DELETE FROM seen WHERE node = ?", gone, synced=False)
        self._is_admitted = True

    async def _check_last_address(self) -> None:
        if url := self._past.url:
            (reply,) = await outcomes([self._network.call_member(Member("", url, 0, 0), WhoRuns())])
            self._network.give_up_on("")
            if isinstance(reply, tuple) and reply[0] == self._network.me and reply[1] != self._first.run:
                raise _twin(self._network.me, url)

    async def _await_takeover(self, peers: list[NodeId]) -> list[NodeId]:
        """The peers that answer, once none takes this node to be up at another address.

        A node there may be only frozen. Its death changes the layout, so it can do nothing on waking
        before it asks for the new one, and then it has to show its history.
        """
        deadline = now() + _TAKEOVER_SECONDS
        while True:
            testimonies = await self._show_all(peers)
            known = [each.member for each in testimonies.values() if each.member]
            elsewhere = [member.url for member in known if member.up and member.url != self._gossip.me.url]
            if not elsewhere:
                return sorted(testimonies)
            if now() > deadline:
                raise _twin(self._network.me, elsewhere[0])
            await asyncio.sleep(0.2)

    async def _save(self, history: list[Point]) -> None:
        past = Past(history, self._gossip.me.url)
        self._database.save("past", past)
        self._writes_shown = self._database.writes
        await self._database.sync()
        self._past = past  # No sooner, or a power cut could leave a peer with more than the disk has.

    def _show_soon(self) -> None:
        self._writes_shown = -1

    async def tick(self) -> None:
        """Let the witnesses know that the directory has changed, if it has."""
        async with self._ticking:
            if self._writes_shown != self._database.writes:
                *earlier, last = self._past.history
                await self._save([*earlier, replace(last, tick=last.tick + 1)])
                view = self._gossip.view
                nearest = view.search_order(view.clockwise(view.partition_of(view.me)))
                await self._show_all(nearest[:_WITNESSES])

    async def run(self) -> None:
        while True:
            await asyncio.sleep(TICK_SECONDS)
            await self.tick()
