"""What a task reads of earlier stages, from the receipts that were chosen when it began."""

from operator import attrgetter

from ringmr_node.engine.decisions.facts import Receipt, TaskId
from ringmr_node.engine.job import Job
from ringmr_node.engine.piece_files import Part, PartKey, PieceFiles, file_of, parts_of
from ringmr_node.engine.pieces import Wanted, by_maker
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

    def extents(self, found: dict[PartKey, Part]) -> tuple[list[list[Extent]], list[list[Extent]]]:
        """From each shuffle, slot by slot. Then from each broadcast, in the order in which it was written."""
        inline = (
            each for out in (*self._shuffles, *self._broadcasts) for each in out.receipts if each.pieces
        )
        parts = found | {part.key: part for each in inline for part in parts_of(each.attempt, each.pieces)}

        def of(receipt: Receipt, slots: list[int]) -> list[Extent]:
            pieces = [piece for slot in slots for piece in parts[receipt.attempt, slot].pieces]
            pieces.sort(key=attrgetter("offset"))
            return self._files.extents(
                receipt.maker(self._job.id).job, receipt.attempt, pieces, receipt.inline
            )

        shuffles = [
            [extent for receipt, slot in output.writers(self._slots) for extent in of(receipt, [slot])]
            for output in self._shuffles
        ]
        broadcasts = [
            [
                extent
                for receipt in output.receipts
                for extent in of(receipt, list(filter(receipt.wrote_to, range(output.slots))))
            ]
            for output in self._broadcasts
        ]
        return shuffles, broadcasts

    def doubt(self, damaged: Extent) -> None:
        """Have the parts in that file checked before they are used again."""
        for maker, wanted in by_maker(self._job.id, self.wanted()).items():
            self._files.doubt(maker, (key for key in wanted if damaged.path.endswith(file_of(maker, key[0]))))
