"""The task that a job's code runs in, for the few steps that need to know of it."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(slots=True)
class RunningTask:
    first_step: int  # Of its stage.
    # Which of its stage's tasks it is, if the job chose those. None if the planner did, and it may split.
    partition: int | None
    scratch: Any  # The Scratch for what does not fit in memory.
    # For the client. Like counters, they count only if this attempt's output is the one that is used.
    updates: dict[Any, Any] = field(default_factory=dict)
