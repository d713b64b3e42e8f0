"""What is stored of finished tasks, and where in a Plan each would fit. Pure."""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ringmr.model.graph import Environment
from ringmr.model.plan import Plan, Stage, pieces_segment
from ringmr.model.sources import BlockSplit, FileSplit
from ringmr_node.engine.decisions.facts import Receipt
from ringmr_node.engine.decisions.progress import Progress
from ringmr_node.planner.covers import Cover, cover_of

UNUSED_SECONDS_MAX = 8 * 24 * 3600.0  # Then output leaves the cache. A weekly job still finds it.
_OTHER_BYTES_MAX = 1 << 20  # Of a stage's register, for tasks that its latest job did not have.

Readings = dict[int, int]  # A digest of how each input in place is read.


class Place(NamedTuple):
    """All that a task's output depends on, besides its stage's identity and its basis."""

    slots: int
    cover: Cover | None = None  # Of a scan, as are the next.
    reading: int = 0
    offset: int = 0
    band: int = 0
    is_first: bool = False  # A result's first task gives its columns even if there are no rows.
    is_alone: bool = False  # A stage's only task may put everything in one slot.
    number: tuple[int, int, int] | None = None  # Its unit, the width and the stride, if those matter.


def place_of(plan: Plan, index: int, unit: int, stride: int, readings: Readings) -> Place:
    stage = plan.stages[index]
    if not stage.scan:
        return Place(stage.slots, number=(unit, plan.width(index), stride))
    split = stage.scan[unit]
    assert isinstance(split, BlockSplit | FileSplit)
    return Place(
        stage.slots,
        cover_of(split),
        readings[split.input] if isinstance(split, FileSplit) else 0,
        split.offset if stage.is_positional else 0,
        stage.band(unit) if stage.output.keeps_order else 0,
        is_first=not (unit or stage.slots),
        is_alone=len(stage.scan) == 1 and stage.output.kind == "hash" and not plan.options.reuse,
        number=(unit, len(stage.scan), stride) if stage.is_numbered else None,
    )


class KeptUnit(Struct, frozen=True, array_like=True):
    """The finished tasks of one split or slot, in order. They may leave gaps."""

    place: Place
    receipts: list[Receipt]
    job: str  # The one that last used them,
    used: float  # and when.


class KeptStage(Struct, frozen=True):
    units: list[KeptUnit] = []  # The latest first.
    classes: dict[str, dict[str, str]] = {}  # By job: those that its values may carry, as in Reuse.
    members: list[str] = []  # Of the latest job's Plan, whose order says which nodes have which slots.

    @property
    def size(self) -> int:
        return sum(receipt.output_bytes for unit in self.units for receipt in unit.receipts)

    @property
    def segments(self) -> list[str]:
        return sorted({name for unit in self.units for name in segments_of(unit.receipts, unit.place.slots)})


class LeftStage(Struct, frozen=True):
    identity: str  # By the bytes of the job's code.
    stage: Stage | None  # With no scan. Mended code is compared by it, if the job has code.
    kept: KeptStage
    is_cached: bool  # Whether the job asked for reuse, and the cache has the same under its fingerprint.


class Leftover(Struct, frozen=True):
    """What a job that failed or was cancelled leaves for `resume`."""

    stages: list[LeftStage]
    environment: Environment  # With no variables.
    surroundings: dict[str, str]


def segments_of(receipts: Iterable[Receipt], slots: int) -> set[str]:
    jobs = {receipt.made_by.job for receipt in receipts if receipt.made_by and receipt.inline is None}
    return set(map(pieces_segment, jobs)) if slots else jobs


def kept_of(
    progress: Progress, index: int, readings: Readings, classes: dict[str, str], now: float
) -> KeptStage:
    """The stage's chosen receipts."""
    plan, stage = progress.plan, progress.stages[index]
    if stage is None:
        return KeptStage()
    # Those records are why it failed, and another try at them may go better.
    has_too_many_errors = progress.failure is not None and progress.failure.raised
    by_unit: dict[int, list[Receipt]] = {}
    for task, receipt in sorted(stage.chosen.items()):
        if task.start < task.stop and not (has_too_many_errors and receipt.bad_records):
            by_unit.setdefault(task.unit, []).append(receipt.as_kept(plan.id))
    units = [
        KeptUnit(place_of(plan, index, unit, stage.stride, readings), receipts, plan.id, now)
        for unit, receipts in by_unit.items()
    ]
    return KeptStage(units, {plan.id: classes}, plan.members)


def merged(new: KeptStage, old: KeptStage, now: float) -> KeptStage:
    """All the new units, and of the others those that were used most lately."""
    units, room = list(new.units), _OTHER_BYTES_MAX
    taken = {(unit.place, unit.receipts[0].basis) for unit in units}
    for unit in old.units:
        if (unit.place, unit.receipts[0].basis) not in taken and now - unit.used < UNUSED_SECONDS_MAX:
            if (room := room - len(msgspec.msgpack.encode(unit))) < 0:
                break
            units.append(unit)
    classes = old.classes | new.classes
    return replace(new, units=units, classes={unit.job: classes[unit.job] for unit in units})
