"""A job that has not ended, as one node holds it."""

import asyncio
from dataclasses import dataclass, field

from ringmr.model.reports import Finished
from ringmr_node.engine.fact_gossip import Announce
from ringmr_node.engine.job import Job
from ringmr_node.engine.lifecycle import Lifecycle


@dataclass(eq=False)
class Tracked:
    """All that a node holds about a job that has not ended."""

    id: str
    life: Lifecycle = field(default_factory=Lifecycle)
    stored: Announce | None = None  # From WAITING on: its summary, with its JobSpec or its Plan.
    job: Job | None = None  # Once it is planned.
    announced: set[type] = field(default_factory=set)  # Of JobSpec and Plan, those that came as news.
    finished: Finished | None = None  # If it came with the news of its end.
    activity: asyncio.Task[None] | None = None  # The phase's own work, which ends with the phase.
    deadline: asyncio.Task[None] | None = None
    lookup: asyncio.Task[None] | None = None  # Of its register, because a peer knows more.
    changed: asyncio.Event = field(default_factory=asyncio.Event)  # Set, and replaced, with each new phase.
