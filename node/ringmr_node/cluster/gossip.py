"""Keeping membership current: probes, indirect probes, suspicion and refutation, as in SWIM.

Whoever learns something first tells everyone. Probes carry a digest, and nodes whose digests differ
exchange their lists, which makes up for lost messages. A node that only indirect probes reach is
alive behind a cut link, and all messages to it then go the way that the probe went.
"""

import asyncio
import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from math import log10
from random import Random

from msgspec.structs import replace

from ringmr.errors import Conflict, RingError
from ringmr_node.cluster.database import Database
from ringmr_node.cluster.members import Member, Members, NodeId, State
from ringmr_node.cluster.network import Network
from ringmr_node.cluster.probes import News, Ping, PingFor, Pong, RollCall, SwapMembers
from ringmr_node.cluster.tasks import Supervisor, now, outcomes, quietly
from ringmr_node.cluster.view import View

log = logging.getLogger(__name__)

PROBE_EVERY_SECONDS = 0.3  # Raising any of these three makes false deaths rarer and freezes costlier.
PROBE_SECONDS = 0.5
SUSPECT_SECONDS = 1.5
SILENT_SECONDS = 1.0  # A node that leaves a call unanswered for longer is probed out of turn.
GRACE_SECONDS = 60.0  # How long a stopped node's data waits for it before being copied elsewhere.
UNHEARD_SECONDS = 3.0
RESTART_SECONDS = 10.0  # How long a restarted node waits likewise for peers that may be restarting too.
REMEMBER_SECONDS = 24 * 3600.0  # Then a node that is down, and that nothing needs, is dropped from the list.
SPOT_REMEMBER_SECONDS = 60.0  # A spot node is dropped once no late news of it is on its way.
SMALL_RING = 16  # Up to this size, every node may tell every other.
_HELPERS = 2


class Forgotten(Conflict):
    def __init__(
        self, message: str = "this node was forgotten by the ring; start it with an empty directory"
    ):
        super().__init__(message)


class Gossip:
    def __init__(
        self,
        me: Member,
        partitions: int,
        network: Network,
        database: Database,
        supervisor: Supervisor,
        random: Random,
        wall: Callable[[], float],
    ) -> None:
        self.listeners: list[Callable[[], None]] = []
        self.is_needed: Callable[[NodeId], bool] = lambda node: False
        self.on_twin: Callable[[], None] = lambda: None
        self._saved = database.load("members", list[Member]) or []
        self._members = Members(me, self._saved, now())
        self._network = network
        self._database = database
        self._supervisor = supervisor
        self._random = random
        self._wall = wall
        self._restart_ends = now() + RESTART_SECONDS
        self._awaited = {m.id for m in self._members.all.values() if m.state not in ("dead", "left")}
        self._unheard: dict[NodeId, float] = {}
        self._excused: dict[NodeId, float] = {}
        self._overtaken: set[NodeId] = set()  # Those of the excused whose wait another stop or death ended.
        for member in self._members.all.values():
            self._excuse(member)
        self._probing: set[NodeId] = set()
        self._refused: dict[NodeId, int] = {}  # The boot of each node when it last refused a connection.
        self._rotation: list[NodeId] = []
        self._lag = 0.0
        self._next_swap = 0.0
        self.view = View(me.id, dict(self._members.all), partitions, excused=frozenset(self._excused))
        network.members = self._members.all
        network.on_gone = self._on_gone
        network.serve(Ping, self._on_ping)
        network.serve(
            PingFor, lambda request: network.call_member(request.ping.target, request.ping, PROBE_SECONDS)
        )
        network.serve(News, lambda request: self.hear(request.members))
        network.serve(RollCall, self._on_roll_call)
        network.serve(SwapMembers, self._on_swap)

    @property
    def me(self) -> Member:
        return self._members.me

    def hear(self, news: Iterable[Member]) -> None:
        fresh = []
        for m in news:
            if m.id == self.me.id and m.boot > self.me.boot and m.up:
                self.on_twin()  # To contradict it would take the ring's messages away from that process.
            elif m.id in self._members.all or not self._is_history(m):
                fresh.append(m)
        changes = self._members.merge(fresh, now())
        for member in changes:
            if member.id != self.me.id:
                self._note(member)
            elif member.state == "left":
                self._supervisor.fail(Forgotten())
            else:
                everyone = [m.id for m in self._members.all.values() if m.state != "left"]
                self._network.tell(everyone, News([member]))
        if changes:
            self._publish()

    def _is_history(self, member: Member) -> bool:
        seconds = SPOT_REMEMBER_SECONDS if member.spot else REMEMBER_SECONDS
        return not member.up and member.since < self._wall() - seconds and not self.is_needed(member.id)

    def _note(self, member: Member) -> None:
        level = logging.WARNING if member.state in ("suspect", "dead") and not member.spot else logging.INFO
        verb = "has" if member.label == "left" else "is"
        log.log(level, "node %s at %s %s %s", member.id, member.url, verb, member.label)
        self._unheard.pop(member.id, None)
        self._excuse(member)
        self._end_waits(member)
        if not member.up:
            self._network.give_up_on(member.id)

    def _excuse(self, member: Member) -> None:
        if member.spot:
            return
        until = self._restart_ends if member.id in self._awaited else now()
        if member.state == "stopped" or member.stopping:
            until = max(until, now() + GRACE_SECONDS - max(0.0, self._wall() - member.since))
        if (member.state in ("dead", "stopped") or member.label == "stopping") and until > now():
            self._excused[member.id] = until
        else:
            self._excused.pop(member.id, None)

    def _end_waits(self, member: Member) -> None:
        """Data waits for one node at most. When a second goes, repair begins for both."""
        before = self.view.members.get(member.id)
        has_gone = before is not None and before.staying and not member.staying
        # Of a node that this one has not met since it restarted, that may be old news.
        is_old_news = not member.up and member.id in self._awaited and now() < self._restart_ends
        if has_gone and not is_old_news and self._excused.keys() - {member.id}:
            self._overtaken.update(self._excused)

    def _publish(self) -> None:
        members = dict(self._members.all)
        if (lasting := [member for member in members.values() if not member.spot]) != self._saved:
            self._database.save("members", lasting)
            self._saved = lasting
        self._overtaken.intersection_update(self._excused)
        unheard, excused = frozenset(self._unheard), frozenset(self._excused.keys() - self._overtaken)
        self.view = View(self.me.id, members, self.view.partitions, unheard, excused)
        for listener in self.listeners:
            listener()

    def declare(self, member: Member, state: State) -> None:
        """Tell everyone what became of another node."""
        news = replace(member, state=state, since=self._wall())
        if member.id in self._members.all and news.supersedes(self._members.all[member.id]):
            self._network.tell(self.view.peers, News([news]))
            self.hear([news])

    def bar(self, node: NodeId) -> None:
        self.hear([replace(self._members.all[node], state="left", since=self._wall())])

    async def announce(self, state: State = "alive", leaving: bool = False, stopping: bool = False) -> None:
        """Tell everyone what this node is doing, and wait a moment for them to hear it."""
        me = replace(self.me, state=state, leaving=leaving, stopping=stopping)
        me = replace(me, incarnation=me.incarnation + 1, since=self._wall())
        self._members.set(me, now())
        if me.up:
            self._excuse(me)
            self._end_waits(me)
            self._publish()
        await outcomes(self._network.call(node, News([me]), PROBE_SECONDS) for node in self.view.peers)

    async def roll_call(self) -> set[NodeId]:
        """The peers that say, having heard what this node is doing, that they stay."""
        request = RollCall(self.me)
        replies = await outcomes(self._network.call(node, request) for node in self.view.peers)
        present = [reply for reply in replies if isinstance(reply, Member)]
        self.hear(present)
        return {member.id for member in present if member.staying}

    def _on_roll_call(self, request: RollCall) -> Member:
        self.hear([request.sender])
        return self.me

    def expect(self, nodes: Iterable[NodeId]) -> None:
        """Take nodes that a peer has named to be up, until their own news has had time to come."""
        if new := [node for node in nodes if node not in self._members.all and node not in self._unheard]:
            self._unheard |= dict.fromkeys(new, now() + UNHEARD_SECONDS)
            self._publish()

    def check(self, node: NodeId) -> None:
        """Probe a node now, because its connection broke or is silent."""
        if self.me.up and self.view.is_up(node) and node in self._members.all and node not in self._probing:
            self._probing.add(node)
            self._supervisor.spawn(self._probe(self._members.all[node]))

    def _on_gone(self, member: Member) -> None:
        if member.id not in self._members.all:
            return
        if member.up:
            if self._refused.get(member.id) == member.boot:  # It outlived a refusal, so that was a firewall.
                return self.check(member.id)
            self._refused[member.id] = member.boot
        # On a large ring many nodes notice at once, and a few telling the rest is enough.
        if self._random.random() * len(self.view.up) < SMALL_RING:
            self.declare(member, "dead")
        else:
            self.hear([replace(member, state="dead", since=self._wall())])

    def _on_ping(self, ping: Ping) -> Pong:
        self._awaited.discard(ping.sender.id)
        self.hear([ping.sender, ping.target])
        return Pong([self.me, self._members.all.get(ping.sender.id, ping.sender)], self._members.digest)

    def _on_swap(self, request: SwapMembers) -> list[Member]:
        self._hear_list(request.members)
        return list(self._members.all.values())

    def _hear_list(self, members: list[Member]) -> None:
        suspects = set(self._members.suspected_at)
        self.hear(self._members.doubted(members))
        for node in [node for node in self._members.suspected_at if node not in suspects]:
            self.check(node)

    async def _ping(self, member: Member, through: NodeId | None = None) -> None:
        ping, seconds = Ping(self.me, member), PROBE_SECONDS + 2 * self._lag
        if through is None:
            pong = await self._network.call_member(member, ping, seconds)
        else:
            pong = await self._network.call(through, PingFor(ping), seconds)
        self._awaited.discard(member.id)
        if through is None and member.id in self._network.detours:
            del self._network.detours[member.id]
            log.info("node %s is in direct reach again", member.id)
        self.hear(pong.news)
        if through is None and pong.digest != self._members.digest and now() >= self._next_swap:
            self._next_swap = now() + len(self._members.all) / 100
            swap = SwapMembers(list(self._members.all.values()))
            self._supervisor.spawn(quietly(self._swap(member, swap)))

    async def _swap(self, member: Member, request: SwapMembers) -> None:
        self._hear_list(await self._network.call_member(member, request))

    async def _probe(self, member: Member) -> None:
        try:
            with suppress(RingError):
                return await self._ping(member)
            if self.view.is_up(member.id):
                await self._probe_indirectly(member)
        finally:
            self._probing.discard(member.id)

    async def _probe_indirectly(self, member: Member) -> None:
        detours = self._network.detours
        others = [node for node in self.view.peers if node != member.id and node not in detours]
        helpers = self._random.sample(others, min(_HELPERS, len(others)))
        if present := detours.get(member.id):  # First, since a change of way ends the calls that are on it.
            helpers = list(dict.fromkeys([present, *helpers]))
        failure, *failures = await outcomes(self._ping(member, route) for route in (None, *helpers))
        ways = [node for node, failed in zip(helpers, failures, strict=True) if not failed]
        if failure and not ways:
            self.declare(member, "suspect")
        elif failure and self.view.is_up(member.id) and self.view.is_up(ways[0]):
            if member.id not in self._network.detours:
                log.warning("node %s is out of direct reach; going by node %s", member.id, ways[0])
            self._network.go_round(member.id, ways[0])

    async def run(self) -> None:
        for node in self._random.sample(self.view.peers, min(len(self.view.peers), SMALL_RING)):
            self.check(node)
        for member in self._members.all.values():
            if member.state in ("dead", "stopped"):
                self._supervisor.spawn(quietly(self._ping(member)))
        while True:
            due = now() + PROBE_EVERY_SECONDS
            await asyncio.sleep(PROBE_EVERY_SECONDS)
            late = max(0.0, now() - due)
            self._lag = min(max(late, self._lag * 0.9), 2.0)
            for node in self._members.suspected_at:
                self._members.suspected_at[node] += late  # This node was not listening.
            if self.me.up:
                self._probe_next()
                self._expire()

    def _probe_next(self) -> None:
        if not self._rotation:
            self._rotation = self._random.sample(self.view.peers, len(self.view.peers))
        if self._rotation:
            self.check(self._rotation.pop())
        for node in self._network.silent_since(now() - SILENT_SECONDS - 2 * self._lag):
            self.check(node)
        if self.view.down and self._random.random() < 0.5:
            # The dead may only be cut off. Those that registers still depend on are tried most.
            down = [m for m in self.view.down if m.state != "left"]
            recent = sorted(down, key=lambda m: (self.is_needed(m.id), m.since))[-SMALL_RING:]
            if down:
                chosen = self._random.choice(self._random.choice([down, recent]))
                self._supervisor.spawn(quietly(self._ping(chosen)))

    def _expire(self) -> None:
        patience = SUSPECT_SECONDS * max(1.0, log10(len(self.view.up) or 1)) + 2 * self._lag
        self.hear(
            [replace(m, state="dead", since=self._wall()) for m in self._members.overdue(now() - patience)]
        )
        expired = [
            (waits, node) for waits in (self._unheard, self._excused) for node in waits if waits[node] < now()
        ]
        for waits, node in expired:
            del waits[node]
        old = [m.id for m in self.view.down if self._is_history(m)]
        for node in old:
            self._members.remove(node)
            self._refused.pop(node, None)
        if expired or old:
            self._publish()
