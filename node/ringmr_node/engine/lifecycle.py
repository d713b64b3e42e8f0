"""A job's life as one node sees it: every phase, and every event that leads to another. Pure.

    WAITING <-> PLANNING -> RUNNING <-> COMMITTING -> ENDED

Users see all but the last as `running`. Each node goes through the phases by itself, so nodes differ for a
moment. What they must agree on, the Plan and the outcome, is each one conditional write to the job's
register. An event that is not listed for a phase is old news there, and changes nothing.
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
