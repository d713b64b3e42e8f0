"""Fitting a Plan to kept output, and choosing the receipts that it begins with. Pure."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple

from msgspec.structs import replace

from ringmr.model.plan import Plan, Stage
from ringmr.model.reports import reuse_note
from ringmr_node.engine.decisions.facts import AttemptId, Receipt, Split, Started, TaskId, adopted_by
from ringmr_node.engine.decisions.progress import Progress
from ringmr_node.engine.decisions.stage import StageProgress
from ringmr_node.engine.reuse.identity import AMBIGUOUS
from ringmr_node.engine.reuse.records import KeptStage, KeptUnit, Place, Readings, place_of, segments_of
from ringmr_node.planner.covers import Cover, cover_of
from ringmr_node.planner.planner import Draft

_GROWTH_MAX = 4  # An input that calls for so many times the slots of the kept output is mapped anew.


class Offer(NamedTuple):
    """Kept output of a stage with the right identity."""

    kept: KeptStage
    is_cached: bool  # Otherwise the job that is being resumed left it.


def _covers(offers: list[Offer], slots: int) -> dict[Cover, KeptUnit]:
    found: dict[Cover, KeptUnit] = {}
    for unit in (unit for offer in offers for unit in offer.kept.units):
        if unit.place.cover and unit.place.slots == slots:
            found.setdefault(unit.place.cover, unit)
    return found


def slots_to_keep(draft: Draft, offers: dict[int, list[Offer]]) -> int:
    """The number of slots for which most of the input has been mapped already."""
    covered = Counter({draft.slots: 0})
    for index, offered in offers.items():
        if draft.stages[index].slots != draft.slots:
            continue
        for slots in {unit.place.slots for offer in offered for unit in offer.kept.units}:
            if draft.slots_for_size < _GROWTH_MAX * slots:
                covers = _covers(offered, slots)
                splits = draft.splits(index, list(covers))
                covered[slots] += sum(1 + split.size for split in splits if cover_of(split) in covers)
    return max(covered, key=covered.__getitem__)


def regrouped(draft: Draft, index: int, offers: list[Offer]) -> Stage:
    stage = draft.stages[index]
    if not (covers := _covers(offers, stage.slots)):
        return stage
    stage = replace(stage, scan=draft.splits(index, list(covers)))
    if not stage.output.keeps_order or stage.slots == 1:
        return stage
    kept = [covers.get(cover) if (cover := cover_of(split)) else None for split in stage.scan]
    return replace(stage, bands=_bands(stage, [unit.place.band if unit else None for unit in kept]))


def _bands(stage: Stage, kept: list[int | None]) -> list[int]:
    """Slots must follow the order of the input, so a new task's lies between those of its kept neighbours."""
    last = stage.band(len(kept) - 1)
    ceilings = list(accumulate((stage.slots if band is None else band for band in reversed(kept)), min))[::-1]
    wanted = (
        min(stage.band(at), ceilings[at], last) if band is None else band for at, band in enumerate(kept)
    )
    return list(accumulate(wanted, max))


class Adoption:
    """Goes through the stages as a run would: a stage's basis is known once those before it are complete."""

    def __init__(self, plan: Plan, readings: Readings, classes: dict[str, str]) -> None:
        self.progress = Progress(plan)
        self.facts: list[Split | Receipt] = []
        self.segments: set[str] = set()
        self.aliases: dict[str, str] = {}  # The ids of the job's classes, by those that adopted values carry.
        self.taken: dict[int, list[tuple[KeptUnit, Offer]]] = {}  # By stage, for those that were reached.
        self.plan = plan
        self._readings = readings
        self._classes = classes
        self._ids = {name: id for id, name in classes.items()}
        self._attempts: set[AttemptId] = set()
        self._carries_classes = False
        self._set_aside = Counter[bool]()  # By whether the job's code raised.

    def ready(self) -> dict[int, int]:
        """The bases of the stages that have come within reach."""
        stages = enumerate(self.progress.stages)
        return {index: stage.basis for index, stage in stages if stage and index not in self.taken}

    def adopt(self, index: int, offers: list[Offer]) -> None:
        taken = self.taken[index] = []
        if not offers or (stage := self.progress.stages[index]) is None:
            return
        fitting: dict[Place, list[tuple[KeptUnit, Offer]]] = {}
        for offer in offers:
            for kept in offer.kept.units:
                if kept.receipts[0].basis == stage.basis:
                    fitting.setdefault(kept.place, []).append((kept, offer))
        if self.plan.stages[index].tasks_min:
            stage = self._with_kept_stride(index, stage, fitting)
        for unit in stage.units:
            place = place_of(self.plan, index, unit, stage.stride, self._readings)
            spread = fitting.get(place._replace(is_alone=False), []) if place.is_alone else []
            for kept, offer in fitting.get(place, []) + spread:
                if self._take(self.progress.whole(index, unit), kept, offer.kept.classes[kept.job]):
                    taken.append((kept, offer))
                    break

    def _with_kept_stride(self, index: int, stage: StageProgress, kept: Iterable[Place]) -> StageProgress:
        """How many small slots share a task depends on the ring, which may have changed since."""
        width = self.plan.width(index)
        strides = [place.number[2] for place in kept if place.number and place.number[1] == width]
        if not strides or stage.stride in strides:
            return stage
        stages = list(self.plan.stages)
        stages[index] = replace(stages[index], stride=strides[0])
        self.plan = replace(self.plan, stages=stages)
        self.progress = _after(self.plan, self.facts)
        return self.progress.stages[index] or stage

    def _take(self, whole: TaskId, kept: KeptUnit, classes: dict[str, str]) -> bool:
        # An attempt stands for one task, or the loss of its output would reopen only one of them.
        if not self._attempts.isdisjoint(receipt.attempt for receipt in kept.receipts):
            return False
        # Past a limit, the task runs: it fails with a traceback to replay, or the trouble has passed.
        set_aside = self._set_aside + Counter(
            bad.raised for each in kept.receipts for bad in each.bad_records
        )
        options = self.plan.options
        if set_aside[True] > options.max_errors or set_aside[False] > options.max_bad_records:
            return False
        if self._carries_classes or any(receipt.carries_classes for receipt in kept.receipts):
            if (aliases := self._aliases_for(classes, is_result=not kept.place.slots)) is None:
                return False
            self.aliases |= aliases
            self._carries_classes = True
        self._set_aside = set_aside
        self._attempts.update(receipt.attempt for receipt in kept.receipts)
        self.segments |= segments_of(kept.receipts, kept.place.slots)
        for fact in _facts_of(whole, kept.receipts):
            self.facts.append(fact)
            self.progress.add(fact)
        return True

    def _aliases_for(self, classes: dict[str, str], is_result: bool) -> dict[str, str] | None:
        """None if its values arrive as copies of the job's classes. A result's reader has no aliases."""
        foreign = {id: name for id, name in classes.items() if id not in self._classes}
        if foreign and (is_result or AMBIGUOUS in foreign.values() or AMBIGUOUS in self._ids):
            return None
        return {id: self._ids[name] for id, name in foreign.items() if name in self._ids}


def _after(plan: Plan, facts: list[Split | Receipt]) -> Progress:
    progress = Progress(plan)
    for fact in facts:
        progress.add(fact)
    return progress


def notes_on(plan: Plan) -> list[str]:
    """For each stage of a job that has not begun: what it reuses, and why not the rest."""
    assert plan.reuse
    progress, notes = _after(plan, adopted_by(plan)), []
    for stage, reuse in zip(progress.stages, plan.reuse.stages, strict=True):
        reused, left = (len(stage.chosen), len(stage.open)) if stage else (0, 1)
        notes.append(reuse_note(reused, reused + left, reuse.changed))
    return notes


def _facts_of(whole: TaskId, receipts: list[Receipt]) -> Iterator[Split | Receipt]:
    ends = {end for receipt in receipts for end in (receipt.task.start, receipt.task.stop)}
    if cuts := sorted(ends - {whole.start, whole.stop}):
        yield Split(Started(receipts[0].attempt, whole, receipts[0].node, 0), cuts, 0)
    for receipt in receipts:
        yield replace(receipt, task=whole._replace(start=receipt.task.start, stop=receipt.task.stop))
