"""A job's life as one node sees it: every phase, and every event that leads to another. Pure.

    UNKNOWN -> WAITING <-> PLANNING -> RUNNING <-> COMMITTING -> ENDED
       |                      |           ^            |^
       v                      v           |            v|
    FORGOTTEN            RECOVERING ------+         UNSTORED

A job's register is the truth. It holds a JobSpec, then a Plan, then an outcome, and each step is one
conditional write that any node may make. A job with nothing to wait for is stored with its Plan at once.
The deadline, the leases on inputs and the ids of subjobs all follow from what is stored, so the node that
accepted a job knows nothing that another lacks.

Each node goes through the phases by itself, as news of those writes and of the job's facts reaches it. News
comes late, twice or never, so an event that is not listed for a phase changes nothing there, and a stored
outcome ends any phase. Each phase has one activity in engine.py, which is cancelled when the phase ends.
Users see every phase before ENDED as `running`, except that UNSTORED shows the outcome with `stored: false`.
"""

from enum import Enum, auto


class Phase(Enum):
    UNKNOWN = auto()  # Something here names the job, and its register has yet to say what it is.
    WAITING = auto()  # For other jobs, whose output it reads or its planning needs.
    PLANNING = auto()
    RECOVERING = auto()  # It began without this node, which learns the facts first, lest it redo work.
    RUNNING = auto()
    COMMITTING = auto()  # Its facts decide it, and its outcome is being stored.
    UNSTORED = auto()  # The same, but with no majority. The outcome is served from the facts meanwhile.
    ENDED = auto()
    FORGOTTEN = auto()  # It has no register. One may yet be written, so it does not count as ended.


class Event(Enum):
    STORED = auto()  # With no Plan.
    NOT_STORED = auto()
    INPUTS_READY = auto()
    MUST_WAIT = auto()
    PLANNED = auto()  # Just now, so it has no facts yet.
    FOUND_RUNNING = auto()
    CAUGHT_UP = auto()
    DECIDED = auto()  # It is complete, has failed or was cancelled.
    REOPENED = auto()  # Some of its output was lost.
    MAJORITY_LOST = auto()
    MAJORITY_BACK = auto()
    OUTCOME_STORED = auto()


_PLANNED = {Event.PLANNED: Phase.RUNNING, Event.FOUND_RUNNING: Phase.RECOVERING}
_TRANSITIONS: dict[Phase, dict[Event, Phase]] = {
    Phase.UNKNOWN: {Event.STORED: Phase.WAITING, Event.NOT_STORED: Phase.FORGOTTEN, **_PLANNED},
    Phase.WAITING: {Event.INPUTS_READY: Phase.PLANNING, **_PLANNED},
    Phase.PLANNING: {Event.MUST_WAIT: Phase.WAITING, **_PLANNED},
    Phase.RECOVERING: {Event.CAUGHT_UP: Phase.RUNNING, Event.PLANNED: Phase.RUNNING},
    Phase.RUNNING: {Event.DECIDED: Phase.COMMITTING},
    Phase.COMMITTING: {Event.REOPENED: Phase.RUNNING, Event.MAJORITY_LOST: Phase.UNSTORED},
    Phase.UNSTORED: {Event.REOPENED: Phase.RUNNING, Event.MAJORITY_BACK: Phase.COMMITTING},
}

UNPLANNED = frozenset({Phase.WAITING, Phase.PLANNING})
SCHEDULED = frozenset({Phase.RUNNING, Phase.COMMITTING, Phase.UNSTORED})  # Tasks start and stop in these.
PLANNED = SCHEDULED | {Phase.RECOVERING}


class Lifecycle:
    def __init__(self) -> None:
        self.phase = Phase.UNKNOWN

    def handle(self, event: Event) -> bool:
        """Whether the event led to another phase."""
        if self.phase not in _TRANSITIONS:
            return False
        after = Phase.ENDED if event is Event.OUTCOME_STORED else _TRANSITIONS[self.phase].get(event)
        assert not (self.phase in PLANNED and after in UNPLANNED), "a job is planned only once"
        self.phase = after or self.phase
        return after is not None
