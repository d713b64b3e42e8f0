"""Gossip of jobs and their facts: pushed at once, with gossip to fill the gaps.

On a small ring a node tells all others what it states. That costs tasks x nodes messages, so on a large
ring each node relays whatever it learns, in batches, to two others. A job's Plan goes the same ways,
ahead of its facts.
"""

import asyncio
from bisect import bisect_left
from collections.abc import Callable
from itertools import islice
from math import isfinite

from msgspec import Struct, convert

from ringmr.model.manifest import Segment
from ringmr.model.plan import JobSpec, Plan
from ringmr.model.reports import Finished, JobSummary
from ringmr_node.cluster.gossip import SMALL_RING
from ringmr_node.cluster.members import NodeId
from ringmr_node.cluster.network import Request
from ringmr_node.cluster.ring import Ring
from ringmr_node.cluster.tasks import Alarm, now, outcomes, quietly
from ringmr_node.cluster.view import View
from ringmr_node.engine.decisions.facts import Counts, Run
from ringmr_node.engine.job import Job, saved_facts

GOSSIP_SECONDS = 0.5  # Gossip only makes up for losses.
_EAGER_ROUNDS = 4
_RELAY_SECONDS = 0.05  # Raising it saves messages, and delays each stage by log2(nodes) times as much.
# Facts that no other node waits for are held so long. A small job then ends before it has sent any.
_UNAWAITED_SECONDS = 0.012


class Announce(Request[None], frozen=True):
    summary: JobSummary
    job: JobSpec | Plan

    def __post_init__(self) -> None:
        if convert(self.job.id, Segment) != self.summary.id or not isfinite(self.summary.submitted):
            raise ValueError("the summary is not of this job")


class Facts(Request[None], frozen=True):
    sender: NodeId
    job: Segment
    runs: list[Run]


class Ended(Request[None], frozen=True):
    job: Segment
    how: str = "ended"  # For the log: its state, if the sender stored that.
    finished: Finished | None = None  # On a small ring, if it is small: for a node at which a client waits.


class Difference(Struct, array_like=True):
    runs: dict[str, list[Run]]  # What the asker lacks.
    counts: dict[Segment, Counts]  # For every job that the node runs.
    ended: list[Segment]


class CompareJobs(Request[Difference], frozen=True):
    sender: NodeId
    counts: dict[Segment, Counts]


class DescribeJob(Request[Announce | None], frozen=True):
    job: str


def relays(view: View) -> tuple[NodeId, ...]:
    """The edges of a de Bruijn graph: two lead to each node, and log2(nodes) of them lead anywhere."""
    at = bisect_left(view.up, view.me)
    return tuple(view.up[(2 * at + step) % len(view.up)] for step in (1, 2))


def _listeners(view: View) -> tuple[NodeId, ...]:
    return relays(view) if len(view.up) > SMALL_RING else view.peers


def _joined(runs: list[Run]) -> list[Run]:
    """Each run is added to the one of its origin that it follows, if that is among them."""
    joined, latest = list[Run](), dict[str, Run]()
    for run in runs:
        earlier = latest.get(run.origin)
        if earlier and earlier.first + len(earlier.facts) == run.first:
            earlier.facts.extend(run.facts)
        else:
            latest[run.origin] = Run(run.origin, run.first, list(run.facts))
            joined.append(latest[run.origin])
    return joined


def _is_next_step_here(job: Job, view: View) -> bool:
    """Whether this node owns the only open task, or is the first to propose the outcome."""
    if job.progress.decided:
        return job.owners.of_slot(view, 0)[0] == view.me
    tasks = islice(job.progress.open_tasks(), 2)
    return [job.owners.owner(view, task.stage, task.unit) for task in tasks] == [view.me]


class FactGossip:
    def __init__(
        self,
        jobs: dict[str, Job],
        ring: Ring,
        has_ended: Callable[[str], bool],
        on_unknown: Callable[[str, NodeId], None],
        on_ended: Callable[[Ended], None],
    ) -> None:
        self.alarm = Alarm()
        self._jobs = jobs
        self._ring = ring
        self._has_ended = has_ended
        self._on_unknown = on_unknown
        self._on_ended = on_ended
        self._untold: dict[str, list[Run]] = {}
        self._telling: tuple[float, asyncio.Handle] | None = None  # With when it is due.
        self._comparing: set[NodeId] = set()
        self._catching_up = asyncio.Lock()
        self._next_catch_up: asyncio.Task[None] | None = None
        ring.network.serve(Facts, self._on_facts)
        ring.network.serve(CompareJobs, self._on_compare)
        ring.network.serve(Ended, on_ended)

    def announce(self, news: Announce) -> None:
        self._ring.network.tell(_listeners(self._ring.view), news)

    def relay(self, news: Announce) -> None:
        if len(self._ring.view.up) > SMALL_RING:
            self.announce(news)

    def tell_soon(self, job: Job, runs: list[Run]) -> None:
        """What is stated in one loop iteration, or heard between two relays, goes in one message."""
        relaying = len(self._ring.view.up) > SMALL_RING
        if runs := [run for run in runs if relaying or run.origin == job.origin]:
            self._untold.setdefault(job.id, []).extend(runs)
            if relaying:
                self._tell_within(_RELAY_SECONDS)
            else:
                self._tell_within(_UNAWAITED_SECONDS if _is_next_step_here(job, self._ring.view) else 0)

    def _tell_within(self, seconds: float) -> None:
        if self._telling:
            due, handle = self._telling
            if due <= now() + seconds:
                return
            handle.cancel()
        loop = asyncio.get_running_loop()
        handle = loop.call_later(seconds, self._tell) if seconds else loop.call_soon(self._tell)
        self._telling = now() + seconds, handle

    def _tell(self) -> None:
        view, untold = self._ring.view, self._untold
        self._untold, self._telling = {}, None
        for job, runs in untold.items():
            if job in self._jobs:
                self._ring.network.tell(_listeners(view), Facts(view.me, job, _joined(runs)))

    def _on_facts(self, request: Facts) -> None:
        if job := self._jobs.get(request.job):
            if not job.learn(request.runs):
                self.compare_soon(request.sender)
        elif not self._has_ended(request.job):
            self._on_unknown(request.job, request.sender)

    def _counts(self) -> dict[str, Counts]:
        return {job.id: job.log.counts() for job in self._jobs.values()}

    def _on_compare(self, request: CompareJobs) -> Difference:
        runs, ended = {}, []
        for job, counts in request.counts.items():
            if job in self._jobs:
                runs[job] = self._jobs[job].log.since(counts)
            elif self._has_ended(job):
                ended.append(job)
            else:
                runs[job] = saved_facts(self._ring.database, job)  # It has restarted, and not yet resumed.
                self._on_unknown(job, request.sender)
        return Difference(runs, self._counts(), ended)

    async def compare(self, node: NodeId) -> None:
        """Leave both nodes with all that either knows."""
        theirs = await self._ring.network.call(node, CompareJobs(self._ring.me, self._counts()), 2.0)
        for ended in theirs.ended:
            self._on_ended(Ended(ended))
        for name, runs in theirs.runs.items():
            if job := self._jobs.get(name):
                job.learn(runs)
        for name, counts in theirs.counts.items():
            if job := self._jobs.get(name):
                if runs := job.log.since(counts):
                    self._ring.network.tell([node], Facts(self._ring.me, name, runs))
            elif self._has_ended(name):
                self._ring.network.tell([node], Ended(name))
            else:
                self._on_unknown(name, node)

    def compare_soon(self, node: NodeId) -> None:
        if node not in self._comparing:
            self._comparing.add(node)
            self._ring.supervisor.spawn(quietly(self.compare(node))).add_done_callback(
                lambda _: self._comparing.remove(node)
            )

    async def catch_up(self) -> None:
        """One comparison covers every job, so those who ask before it has begun share it."""
        self._next_catch_up = self._next_catch_up or self._ring.supervisor.spawn(self._catch_up())
        await asyncio.shield(self._next_catch_up)

    async def _catch_up(self) -> None:
        async with self._catching_up:
            self._next_catch_up, peers = None, self._ring.view.peers
            await outcomes(map(self.compare, self._ring.random.sample(peers, min(len(peers), 8))))

    async def run(self) -> None:
        await self.catch_up()
        up, eager_rounds = self._ring.view.up, 0
        while True:
            if not self._jobs:
                await self.alarm.wait()
            await asyncio.sleep(GOSSIP_SECONDS)
            view, random = self._ring.view, self._ring.random
            # A comparison is as long as the ring is large, so it is rare there, unless the relays changed.
            up, eager_rounds = view.up, (eager_rounds - 1 if up == view.up else _EAGER_ROUNDS)
            if self._jobs and view.peers and (eager_rounds > 0 or random.random() * len(up) < 4 * SMALL_RING):
                self.compare_soon(random.choice(view.peers))
