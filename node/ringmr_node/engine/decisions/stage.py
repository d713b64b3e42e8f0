"""One stage's tasks, and the receipt chosen for each. Pure."""

from collections.abc import Iterator, Sequence
from functools import reduce
from operator import and_

import msgspec

from ringmr.data.encoding.blocks import checksum
from ringmr.model.reports import Failure
from ringmr_node.engine.decisions.facts import Abandoned, Receipt, TaskId
from ringmr_node.worker.protocol import STRIKES_MAX


class StageOutput:
    """The chosen receipts of a complete stage, in input order."""

    def __init__(self, receipts: list[Receipt], slots: int) -> None:
        self.receipts = receipts
        self.slots = slots
        # Without the stage's index, so that it is the same in any job that reuses the output.
        self.digest = digest_of([(receipt.task[1:], receipt.digest) for receipt in receipts])

    def filled_slots(self) -> list[int]:
        empties = (int.from_bytes(receipt.empty_slots, "little") for receipt in self.receipts)
        empty = reduce(and_, empties, -1)
        return [slot for slot in range(self.slots) if not empty >> slot & 1]

    def writers(self, slots: range) -> Iterator[tuple[Receipt, int]]:
        """Slot by slot, the receipts that wrote to it."""
        return ((receipt, slot) for slot in slots for receipt in self.receipts if receipt.wrote_to(slot))


class StageProgress:
    def __init__(self, basis: int, slots: int, stride: int, units: Sequence[int]) -> None:
        self.basis = basis
        self.slots = slots  # Of its output.
        self.stride = stride  # A task reads its own slot, and each that is so many further on.
        self.units = units  # Those that have tasks, in order.
        self.tasks: dict[int, list[TaskId]] = {}  # By unit.
        self.open: dict[TaskId, None] = {}  # Those that may start.
        self.chosen: dict[TaskId, Receipt] = {}
        self.output: StageOutput | None = None
        self.shares: dict[int, float] = {}  # By unit: how much of it the chosen receipts cover.

    @property
    def units_done(self) -> float:
        return sum(self.shares.values())

    def wants(self, task: TaskId) -> bool:
        """Whether an attempt that is under way should go on."""
        return task in self.open

    def quota(self, task: TaskId) -> int | None:
        """How many records an open task should give at most."""
        return None


def digest_of(value: object) -> int:
    return checksum(msgspec.msgpack.encode(value))


def failure_of(strikes: Sequence[Abandoned]) -> Failure | None:
    """If they are enough to fail a task: the cause that names a record, or else the one that weighed most."""

    def weight(failure: Failure) -> tuple[bool, float]:
        alike = (each for each in strikes if each.failure and each.failure.message == failure.message)
        return failure.has_record, sum(each.strikes for each in alike)

    if sum(each.strikes for each in strikes) < STRIKES_MAX:
        return None
    return max((each.failure for each in reversed(strikes) if each.failure), key=weight)
