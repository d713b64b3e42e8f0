"""Keeping a step's `rate` over the whole ring.

Each call needs a permit, which names the time at which it may start. A job's permits are issued by the
first live node clockwise from its hash, to whichever nodes ask, so one task can have all of the rate.

Nodes may disagree for a while on who is first. So the issuer needs the recent consent of the nodes that
follow it, which are the ones that it could have taken over from, or been replaced by. A node that takes
itself for the first refuses. Permits reach only a little ahead, and a new issuer lets that time pass.
"""

import asyncio
from dataclasses import dataclass, field
from math import inf

from ringmr.errors import RingError
from ringmr.model.calls import AHEAD_SECONDS_MAX, Permits, Schedule
from ringmr_node.cluster.members import NodeId
from ringmr_node.cluster.network import Request
from ringmr_node.cluster.ring import Ring
from ringmr_node.cluster.tasks import now
from ringmr_node.worker.protocol import NeedPermits

_FOLLOWERS = 3  # So many are asked for their consent.
_CONSENT_SECONDS = 1.0  # It lasts so long: less than it takes to declare a silent node dead.
_RETRY_SECONDS = 0.05
_FORGET_SECONDS = 60.0  # After a job's last permit.


class AskForPermits(Request[Permits], frozen=True):
    seconds = 1.0
    job: str
    need: NeedPermits


class AskForConsent(Request[bool], frozen=True):
    seconds = _CONSENT_SECONDS / 2
    job: str


@dataclass(eq=False)
class _Issuing:
    until: float = -inf  # When the followers' consent ends.
    is_asking: bool = False
    schedules: dict[int, Schedule] = field(default_factory=dict)
    earliest: float = inf  # By then, the permits of any earlier issuer have been used.


class Rates:
    def __init__(self, ring: Ring) -> None:
        self._ring = ring
        self._jobs: dict[str, _Issuing] = {}
        ring.network.serve(AskForPermits, self._on_ask)
        ring.network.serve(AskForConsent, self._on_consent)

    async def permits(self, job: str, need: NeedPermits) -> Permits:
        try:
            return await self._ring.network.call(self._order(job)[0], AskForPermits(job, need))
        except RingError:
            return Permits(0, _RETRY_SECONDS)

    def _order(self, job: str) -> list[NodeId]:
        """Nodes that are leaving come last. They still finish their tasks, and may have been the issuer."""
        view = self._ring.view
        return list(dict.fromkeys([*view.clockwise(view.partition_of(job)), *view.up, view.me]))

    def _on_consent(self, request: AskForConsent) -> bool:
        if self._order(request.job)[0] == self._ring.me:
            return False
        self._jobs.pop(request.job, None)
        return True

    def _on_ask(self, request: AskForPermits) -> Permits:
        issuer, *followers = self._order(request.job)
        if issuer != self._ring.me:
            return Permits(0, _RETRY_SECONDS)
        if request.job not in self._jobs:
            self._forget_unused()
        issuing = self._jobs.setdefault(request.job, _Issuing())
        if issuing.until - now() < _CONSENT_SECONDS / 2 and not issuing.is_asking:
            issuing.is_asking = True
            self._ring.supervisor.spawn(self._renew(request.job, issuing, followers[:_FOLLOWERS]))
        if issuing.until < now():
            return Permits(0, _RETRY_SECONDS)
        schedule = issuing.schedules.setdefault(request.need.step, Schedule(issuing.earliest))
        schedule.next = max(schedule.next, issuing.earliest)
        return schedule.take(request.need.rate * self._share(), request.need.wanted, now())

    def _share(self) -> float:
        """Without a majority, the missing nodes may be at work beyond a broken network."""
        if self._ring.agreement.has_majority:
            return 1.0
        members = self._ring.layout.members
        return max(1, sum(map(self._ring.view.is_up, members))) / max(1, len(members))

    async def _renew(self, job: str, issuing: _Issuing, followers: list[NodeId]) -> None:
        async def consent(node: NodeId) -> bool | None:
            try:
                return await self._ring.network.call(node, AskForConsent(job))
            except RingError:
                return None

        asked = now()
        answers = await asyncio.gather(*map(consent, followers))
        issuing.is_asking = False
        if False in answers:
            issuing.until = -inf
        elif True in answers or not followers:
            if issuing.until < now():
                issuing.earliest = now() + AHEAD_SECONDS_MAX
            issuing.until = asked + _CONSENT_SECONDS

    def _forget_unused(self) -> None:
        def last_use(issuing: _Issuing) -> float:
            return max([issuing.until, *(schedule.next for schedule in issuing.schedules.values())])

        self._jobs = {
            job: issuing
            for job, issuing in self._jobs.items()
            if issuing.is_asking or last_use(issuing) > now() - _FORGET_SECONDS
        }
