"""The state machine is small, so its properties are checked for every phase and event."""

from itertools import product

from ringmr_node.engine.lifecycle import PLANNED, SCHEDULED, Event, Lifecycle, Phase

FINAL = {Phase.ENDED, Phase.FORGOTTEN}


def after(phase, *events):
    life = Lifecycle()
    life.phase = phase
    for event in events:
        before = life.phase
        assert life.handle(event) == (life.phase is not before)
    return life.phase


def reachable(phase, events=tuple(Event)):
    found = {phase}
    while more := {after(each, event) for each, event in product(found, events)} - found:
        found |= more
    return found


def test_a_job_that_waits_twice_and_loses_output_while_it_commits():
    planning = Event.STORED, Event.INPUTS_READY, Event.MUST_WAIT, Event.INPUTS_READY
    assert after(Phase.UNKNOWN, *planning) is Phase.PLANNING
    assert after(Phase.PLANNING, Event.PLANNED, Event.DECIDED, Event.MAJORITY_LOST) is Phase.UNSTORED
    assert after(Phase.UNSTORED, Event.REOPENED, Event.MAJORITY_BACK) is Phase.RUNNING


def test_every_phase_can_be_reached_and_a_stored_outcome_ends_each():
    assert reachable(Phase.UNKNOWN) == set(Phase)
    assert {after(phase, Event.OUTCOME_STORED) for phase in set(Phase) - FINAL} == {Phase.ENDED}
    assert all(reachable(phase) == {phase} for phase in FINAL)


def test_news_that_comes_twice_counts_once():
    for phase, event in product(Phase, Event):
        assert after(phase, event, event) is after(phase, event)


def test_a_job_is_planned_once_and_a_stored_one_is_never_forgotten():
    assert all(reachable(phase) <= PLANNED | {Phase.ENDED} for phase in PLANNED)
    assert Phase.FORGOTTEN not in reachable(Phase.WAITING)


def test_no_task_starts_without_a_plan_or_before_a_late_node_has_caught_up():
    others = set(Event) - {Event.PLANNED}
    assert not reachable(Phase.UNKNOWN, others - {Event.FOUND_RUNNING}) & PLANNED
    assert not reachable(Phase.UNKNOWN, others - {Event.CAUGHT_UP}) & SCHEDULED
