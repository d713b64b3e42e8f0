"""Which of several addresses a node joins through, and when empty nodes may found a ring.

A node surveys the addresses again and again. If any is a member's, it joins there. Otherwise, if all answer
and are exactly the expected number of empty nodes, it tells later surveys which nodes it has seen. The one
with the lowest id founds the ring, once each of the others has told it the same nodes.

Two living nodes at those addresses therefore never both found one. Either each has seen the other, and only
one has the lower id; or one started after the other's last survey, and is never among those that it has seen.

A ring may outlive all the nodes at those addresses. So its members keep calling there, and empty nodes found
a ring only after they have had time to be called.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

from msgspec import Struct

from ringmr.errors import RingError, Unavailable
from ringmr_node.cluster.database import Database
from ringmr_node.cluster.members import Member, NodeId
from ringmr_node.cluster.network import Network, Request
from ringmr_node.cluster.tasks import all_of, now, outcomes
from ringmr_node.cluster.view import View

_ASKED_AT_ONCE = 32  # A survey ends with the first such group that has a member.
LISTEN_SECONDS = 3.0  # For a call, before founding. Raising it delays every founding with --expect.
_CALL_SECONDS = 1.0  # Between a member's calls.
_CALL_AGAIN_SECONDS = 0.25  # The same, after one that no member has answered.
_CALLERS = 8  # About so many members call in each round, however large the ring is.


async def _as_it_is(url: str) -> list[str]:
    return [url]


@dataclass(frozen=True, slots=True)
class Seeds:
    """What `--join` and `--expect` say."""

    urls: tuple[str, ...] = ()
    expect: int | None = None  # With None, a node founds a ring only if every address is its own.
    resolve: Callable[[str], Awaitable[list[str]]] = _as_it_is  # Gives a URL for each address of a name.


class Standing(Struct, frozen=True):
    node: NodeId
    ring: str = ""  # Empty until it has joined one.
    seen: tuple[NodeId, ...] = ()  # The empty nodes with which it would found a ring.


class Survey(Request[Standing], frozen=True):
    seconds = 2.5


class Invite(Request[Standing], frozen=True):
    """Tells an empty node of a member to survey."""

    seconds = 1.0
    url: str


class Choice(NamedTuple):
    """With neither a seed nor a reason to wait, the node founds the ring."""

    seed: str | None = None
    waits_because: str = ""
    seen: tuple[NodeId, ...] = ()


def choose(me: Standing, answers: Mapping[str, Standing | RingError], expect: int, may_found: bool) -> Choice:
    """`answers` are by address. Pure."""
    heard = {url: answer for url, answer in answers.items() if isinstance(answer, Standing)}
    rings = {each.ring: url for url, each in heard.items() if each.ring and each.node != me.node}
    if me.ring in rings:
        return Choice(rings[me.ring])
    if len(rings) > 1:
        return Choice(waits_because=f"{' and '.join(sorted(rings.values()))} belong to different rings")
    if rings:
        return Choice(rings.popitem()[1])
    if me.ring:
        return Choice(waits_because="no other member answers")
    if not may_found:
        return Choice(waits_because="no member answers, and a node with --spot or with blocks founds no ring")
    if silent := sorted(answers.keys() - heard.keys()):
        return Choice(waits_because=f"no member answers, and {silent[0]} may be one: {answers[silent[0]]}")
    nodes = tuple(sorted({each.node for each in heard.values()}))
    if len(nodes) != expect:
        return Choice(
            waits_because=f"--join leads to no ring; to found one, --expect must be the number of empty "
            f"nodes there, and it leads to {len(nodes)}"
        )
    if me.node not in nodes:
        return Choice(waits_because="the nodes that --join names have not founded the ring yet")
    if others := sorted(url for url, each in heard.items() if each.node != me.node and each.seen != nodes):
        reason = f"{others[0]} has not found the same {expect} empty nodes; if this lasts, see its log"
        return Choice(waits_because=reason, seen=nodes)
    if me.node != nodes[0]:
        return Choice(waits_because=f"node {nodes[0]} is about to found the ring", seen=nodes)
    return Choice(seen=nodes)


class Founding:
    def __init__(self, network: Network, database: Database, random: Random, ring: Callable[[], str]) -> None:
        self._network = network
        self._database = database
        self._random = random
        self._ring = ring
        self._seen: tuple[NodeId, ...] = ()
        self._seen_since = 0.0
        self._callers: set[str] = set()  # Since the last survey began.
        network.serve(Survey, self._on_survey)
        network.serve(Invite, self._on_invite)

    @property
    def _standing(self) -> Standing:
        return Standing(self._network.me, self._ring(), self._seen)

    async def _on_survey(self, request: Survey) -> Standing:
        if (standing := self._standing).ring:
            await self._database.sync()  # Or a crash could leave a newcomer in a ring that has no founder.
        return standing

    def _on_invite(self, request: Invite) -> Standing:
        if not self._ring():
            self._callers, self._seen = {request.url}, ()
        return self._standing

    async def call_on(self, seeds: Seeds, view: Callable[[], View]) -> None:
        """What a member does for as long as it runs."""
        pause = _CALL_SECONDS
        while True:
            await asyncio.sleep(pause)
            me = view().members[view().me]
            if me.staying and self._random.random() * len(view().staying) < _CALLERS:
                url = self._random.choice(await seeds.resolve(self._random.choice(seeds.urls)))
                (reply,) = await outcomes([self._network.call_member(Member("", url, 0, 0), Invite(me.url))])
                pause = _CALL_SECONDS if isinstance(reply, Standing) and reply.ring else _CALL_AGAIN_SECONDS

    async def seed(self, seeds: Seeds, may_found: bool) -> str | None:
        """The address to join through, or None to found the ring. Raises Unavailable to say why neither."""
        urls = sorted({url for found in await all_of(map(seeds.resolve, seeds.urls)) for url in found})
        if len(urls) == 1 and seeds.expect is None:
            return urls[0]
        urls, self._callers = sorted({*urls, *self._callers}), set()
        answers = await self._survey(urls)
        choice = choose(self._standing, answers, seeds.expect or 1, may_found)
        if self._seen != choice.seen:
            self._seen, self._seen_since = choice.seen, now()
        if choice.waits_because:
            raise Unavailable(choice.waits_because)
        if seeds.expect and not choice.seed and now() < self._seen_since + LISTEN_SECONDS:
            raise Unavailable("the seeds are all empty; listening for a ring that has outlived them")
        return choice.seed

    async def _survey(self, urls: list[str]) -> dict[str, Standing | RingError]:
        answers: dict[str, Standing | RingError] = {}
        self._random.shuffle(urls)  # So that newcomers do not all join through one member.
        for at in range(0, len(urls), _ASKED_AT_ONCE):
            asked = urls[at : at + _ASKED_AT_ONCE]
            found = await outcomes(
                self._network.call_member(Member("", url, 0, 0), Survey()) for url in asked
            )
            answers.update(zip(asked, found, strict=True))
            if any(
                isinstance(each, Standing) and each.ring and each.node != self._network.me for each in found
            ):
                break
        return answers
