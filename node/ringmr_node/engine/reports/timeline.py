"""When and where a job's tasks ran, read off its facts. The times come from several nodes' clocks."""

from collections import defaultdict
from itertools import chain
from operator import attrgetter

from msgspec.structs import replace

from ringmr.model.reports import Bar, Fate, Timeline
from ringmr_node.cluster.members import NodeId
from ringmr_node.cluster.view import View
from ringmr_node.engine.decisions.facts import Abandoned, AttemptId, Fact, Receipt, Split, Started
from ringmr_node.engine.decisions.progress import Progress
from ringmr_node.engine.job import Job
from ringmr_node.engine.reports.turns import in_turns, sorted_in_turns

BARS_MAX = 1500  # More are merged, down to one for each node, stage and fate if need be.
_ERROR_LENGTH_MAX = 200
_OVERLAP_SECONDS = 0.002  # Attempts that overlap by less still share a lane.


async def timeline_of(job: Job, view: View, now: float) -> Timeline:
    """Of the facts known when it is called."""
    attempts, submitted = _Attempts(), job.summary.submitted
    async for facts in in_turns(chain.from_iterable(run.facts for run in job.log.since({}))):
        attempts.add(facts)
    bars: list[Bar] = []
    lanes: dict[NodeId, list[float]] = defaultdict(list)  # When each is free.
    seconds = max(0.0, now - submitted)
    async for starts in sorted_in_turns(attempts.starts, attrgetter("at")):
        new = [_in_lane(attempts.bar(each, job.progress, view, submitted, now), lanes) for each in starts]
        seconds = max(seconds, *(bar.end for bar in new))
        bars = bounded(bars + new, seconds)
    return Timeline(round(seconds, 4), bars)


class _Attempts:
    def __init__(self) -> None:
        self.starts: list[Started] = []
        self._repeats: dict[tuple[int, ...], list[Started]] = defaultdict(list)  # By place.
        self._firsts: dict[tuple[int, ...], Started] = {}  # Likewise.
        self._endings: dict[AttemptId, Receipt | Abandoned] = {}
        self._splits: dict[AttemptId, list[Split]] = defaultdict(list)

    def add(self, facts: list[Fact]) -> None:
        for fact in facts:
            match fact:
                case Started():
                    self.starts.append(fact)
                    self._repeats[place := fact.task.place].append(fact)
                    self._firsts[place] = min(self._firsts.get(place, fact), fact, key=attrgetter("at"))
                case Split(started):
                    self._splits[started.attempt].append(fact)
                case Receipt() | Abandoned():
                    self._endings[fact.attempt] = fact

    def bar(self, started: Started, progress: Progress, view: View, submitted: float, now: float) -> Bar:
        ending, alike = self._endings.get(started.attempt), self._repeats[started.task.place]
        fate, end = _ended(started, ending, progress) if ending else _open(started, alike, view, now)
        start = max(0.0, started.at - submitted)
        splits = self._splits.get(started.attempt, [])
        failure = ending.failure if isinstance(ending, Abandoned) else None
        return Bar(
            node=started.node,
            lane=0,
            stage=started.task.stage,
            start=round(start, 4),
            end=round(start + max(0.0, end - started.at), 4),
            fate="stopped" if fate == "running" and progress.decided else fate,
            unit=started.task.unit,
            rerun=started is not self._firsts[started.task.place],
            handed_on=sum(len(split.cuts) for split in splits),
            split_at=round(splits[0].at - submitted, 4) if splits else None,
            input_bytes=ending.input_bytes if isinstance(ending, Receipt) else 0,
            error=failure.message[:_ERROR_LENGTH_MAX] if failure else "",
        )


def _ended(started: Started, ending: Receipt | Abandoned, progress: Progress) -> tuple[Fate, float]:
    if isinstance(ending, Abandoned):
        return "failed" if ending.failure else "stopped", ending.at
    stage = progress.stages[ending.task.stage]
    is_chosen = stage is not None and stage.chosen.get(ending.task) is ending
    fate: Fate = "done" if is_chosen else "lost" if ending.attempt in progress.lost else "unused"
    return fate, started.at + ending.seconds


def _open(started: Started, alike: list[Started], view: View, now: float) -> tuple[Fate, float]:
    """A death leaves no fact. It came before the task's next attempt, and before the node was given up."""
    if view.is_running(started.node, started.boot):
        return "running", now
    next_start = min((other.at for other in alike if other.at > started.at), default=now)
    member = view.members.get(started.node)
    return "died", min(next_start, member.since if member and not member.up else now)


def _in_lane(bar: Bar, lanes: dict[NodeId, list[float]]) -> Bar:
    ends = lanes[bar.node]
    lane = next((at for at, end in enumerate(ends) if end <= bar.start + _OVERLAP_SECONDS), len(ends))
    ends[lane : lane + 1] = [bar.end]
    return replace(bar, lane=lane)


def bounded(bars: list[Bar], seconds: float) -> list[Bar]:
    """Merge bars that are alike and start within one window. It widens until few enough are left."""
    windows = 2 + 2 * BARS_MAX // max(1, len({(bar.node, bar.lane) for bar in bars}))
    while len(bars) > BARS_MAX and windows:
        windows //= 2
        merged: dict[object, Bar] = {}
        for bar in bars:
            place = (bar.lane, bar.start * windows // (seconds + 1e-3)) if windows else None
            key = bar.node, bar.stage, bar.fate, bar.rerun, place
            merged[key] = _joined(merged[key], bar) if key in merged else bar
        bars = list(merged.values())
    return bars


def _joined(first: Bar, second: Bar) -> Bar:
    return replace(
        first,
        end=max(first.end, second.end),
        attempts=first.attempts + second.attempts,
        handed_on=first.handed_on + second.handed_on,
        split_at=first.split_at or second.split_at,
        input_bytes=first.input_bytes + second.input_bytes,
    )
