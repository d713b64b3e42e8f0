"""What a task reads of earlier stages, from the receipts that were chosen when it began."""

from functools import cache
from itertools import starmap
from operator import attrgetter

from ringmr_node.engine.decisions.facts import Receipt, TaskId
from ringmr_node.engine.job import Job
from ringmr_node.engine.piece_files import Part, PartKey, PieceFiles, file_of, parts_of
from ringmr_node.engine.pieces import Wanted, by_maker
from ringmr_node.worker.extents import Extents, Listing
from ringmr_node.worker.protocol import Extent


class TaskInput:
    def __init__(self, job: Job, task: TaskId, files: PieceFiles) -> None:
        self._job = job
        self._files = files
        self._slots, self._shuffles, self._broadcasts = job.progress.inputs(task)

    @property
    def notes(self) -> list[bytes]:
        return [each.note for output in (*self._shuffles, *self._broadcasts) for each in output.receipts]

    def _read(self) -> list[tuple[Receipt, int]]:
        """Each receipt with each of its slots that the task reads."""
        return [
            *(each for output in self._shuffles for each in output.writers(self._slots)),
            *(each for output in self._broadcasts for each in output.writers(range(output.slots))),
        ]

    def wanted(self) -> Wanted:
        """The parts that are in files."""
        return {(each.attempt, slot): each for each, slot in self._read() if each.inline is None}

    def extents(self, found: dict[PartKey, Part]) -> tuple[list[Extents], list[list[Extent]]]:
        """From each shuffle, slot by slot. Then from each broadcast, in the order in which it was written."""
        inline = (
            each for out in (*self._shuffles, *self._broadcasts) for each in out.receipts if each.pieces
        )
        parts = found | {part.key: part for each in inline for part in parts_of(each.attempt, each.pieces)}
        folder = cache(self._files.folder)

        def of(receipt: Receipt, slot: int) -> Listing:
            maker, listed = receipt.maker(self._job.id).job, parts[receipt.attempt, slot].listed
            return Listing(folder(maker), receipt.attempt, listed, receipt.inline)

        def whole(receipt: Receipt, slots: int) -> list[Extent]:
            listings = [of(receipt, slot) for slot in range(slots) if receipt.wrote_to(slot)]
            return sorted(Extents(listings), key=attrgetter("offset"))

        shuffles = [Extents(list(starmap(of, output.writers(self._slots)))) for output in self._shuffles]
        broadcasts = [
            [extent for receipt in output.receipts for extent in whole(receipt, output.slots)]
            for output in self._broadcasts
        ]
        return shuffles, broadcasts

    def doubt(self, damaged: Extent) -> None:
        """Have the parts in that file checked before they are used again."""
        for maker, wanted in by_maker(self._job.id, self.wanted()).items():
            self._files.doubt(maker, (key for key in wanted if damaged.path.endswith(file_of(maker, key[0]))))
