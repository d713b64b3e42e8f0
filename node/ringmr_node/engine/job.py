"""One running job on one node: its facts, on disk and in memory, and who is told of new ones."""

import asyncio
import logging
from collections.abc import Callable

import msgspec

from ringmr.model.plan import Plan
from ringmr.model.reports import JobSummary, Timeline
from ringmr_node.cluster.database import Database, blob
from ringmr_node.cluster.ring import Ring
from ringmr_node.cluster.tasks import now
from ringmr_node.engine.decisions.backlog import Backlog
from ringmr_node.engine.decisions.facts import AttemptId, Fact, FactLog, Run, Started, adopted_by
from ringmr_node.engine.decisions.owners import Owners
from ringmr_node.engine.decisions.progress import Progress
from ringmr_node.engine.decisions.validation import is_of
from ringmr_node.engine.job_store import Outcome
from ringmr_node.engine.lifecycle import Lifecycle, Phase
from ringmr_node.worker.protocol import Devices

log = logging.getLogger(__name__)

_decode_run = msgspec.msgpack.Decoder(Run).decode


def define_facts(database: Database) -> None:
    database.define("CREATE TABLE IF NOT EXISTS facts (job TEXT, run BLOB)")
    database.define("CREATE INDEX IF NOT EXISTS facts_by_job ON facts (job)")


def jobs_with_facts(database: Database) -> list[str]:
    return [job for (job,) in database.read("SELECT DISTINCT job FROM facts")]


def saved_facts(database: Database, job: str) -> list[Run]:
    return [
        _decode_run(row)
        for (row,) in database.read("SELECT run FROM facts WHERE job = ? ORDER BY rowid", job)
    ]


def delete_facts(database: Database, job: str) -> None:
    database.write_many("DELETE FROM facts WHERE job = ?", [(job,)], synced=False)


class Job:
    def __init__(
        self,
        summary: JobSummary,
        plan: Plan,
        life: Lifecycle,
        ring: Ring,
        on_news: Callable[["Job", list[Run]], None],
    ) -> None:
        self.summary = summary
        self.plan = plan
        self.id = plan.id
        self.life = life
        self.log = FactLog()
        self.progress = Progress(plan)
        self.owners = Owners(plan, ring.view.partitions)
        self.backlog = Backlog(self.progress, self.owners)
        self.origin = f"{ring.me}/{ring.identity.boot}"
        self.heard_at: dict[AttemptId, float] = {}  # If it duplicates stragglers.
        self.worked_seconds = 0.0  # Of its attempts on this node.
        self.starved_since: float | None = None  # When it first found no worker free.
        self.queued_since: float | None = None  # While it has a task to start here, and none running.
        self.devices: dict[Devices, float] = {}  # Where its workers hold their models, and since when.
        self.is_asking = False  # For a task. One with a demand is asked for only when it could start.
        self.ask_after = 0.0  # Until then this node asks no owner for a task.
        self.far_after: dict[int, float] = {}  # By stage: the same, for tasks whose input is elsewhere,
        self.owners_until: dict[int, float] = {}  # and for those whose owner has a free worker.
        self.full_disks = 0  # How often one of its tasks has found this node's disk full.
        self.so_far: asyncio.Task[Outcome] | None = None  # While it is built, and for a while after.
        self.timeline: asyncio.Task[Timeline] | None = None  # Likewise.
        self._ring = ring
        self._on_news = on_news
        for fact in adopted_by(plan):
            self.progress.add(fact)
        for run in saved_facts(ring.database, plan.id):
            self._absorb(run)
        ring.gossip.expect(plan.members)

    def _absorb(self, run: Run) -> Run | None:
        new = self.log.add(run)
        for fact in new.facts if new else ():
            self.progress.add(fact)
            if isinstance(fact, Started):
                if self.plan.options.speculate:
                    self.heard_at[fact.attempt] = now()
                self._ring.gossip.expect([fact.node])
        return new

    def learn(self, runs: list[Run]) -> bool:
        """Facts from a peer. False if some had to be left, because earlier ones are missing."""
        count = self.log.count
        runs = [run for run in runs if run.first + len(run.facts) > count(run.origin)]  # Most come twice.
        valid = [run for run in runs if run.first >= 0 and all(is_of(self.plan, f) for f in run.facts)]
        if len(valid) < len(runs):
            log.error("job %s: ignored facts that do not fit its Plan", self.id)
        return self._add(valid)

    def _add(self, runs: list[Run]) -> bool:
        if self.life.phase is Phase.ENDED:
            return True
        absorbed = [self._absorb(run) for run in runs]
        if news := [run for run in absorbed if run and run.facts]:
            rows = [(self.id, blob(run)) for run in news]
            self._ring.database.write_many("INSERT INTO facts VALUES (?, ?)", rows, synced=False)
            self._on_news(self, news)
        return None not in absorbed

    def state(self, fact: Fact) -> None:
        assert is_of(self.plan, fact), "every other node would ignore it, and all that follow it"
        stamped = msgspec.structs.replace(fact, at=self._ring.wall())
        self._add([Run(self.origin, self.log.count(self.origin), [stamped])])

    def tick(self) -> int:
        """A logical time. It follows the wall clock, so a node that wakes from a freeze is not first."""
        return max(self.progress.clock + 1, int(self._ring.wall() * 1000))
