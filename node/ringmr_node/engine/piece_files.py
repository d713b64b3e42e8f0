"""The pieces on this node.

What it has of one attempt's output is in one sparse file, each piece at its original offset.
Nothing is synced: a piece that a power cut damages fails its checksum, and is made again.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec import Struct

from ringmr.data.encoding.blocks import checksum
from ringmr_node.engine.decisions.facts import AttemptId, Receipt
from ringmr_node.store.disk import Disk
from ringmr_node.worker.protocol import Extent, Piece

_BATCH_BYTES = 4 << 20

Ref = tuple[AttemptId, Piece]


class Held(Struct, array_like=True):
    attempt: AttemptId
    offset: int
    data: memoryview


def file_of(job: str, attempt: AttemptId) -> str:
    return f"pieces/{job}/{attempt:x}"


def batches(refs: Iterable[Ref]) -> Iterator[list[Ref]]:
    batch: list[Ref] = []
    size = 0
    for ref in refs:
        if batch and size + ref[1].size > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(ref)
        size += ref[1].size
    if batch:
        yield batch


class PieceFiles:
    def __init__(self, disk: Disk) -> None:
        self._disk = disk
        self._held: dict[str, dict[AttemptId, set[int]]] = defaultdict(lambda: defaultdict(set))
        # Files from before a restart. What they hold is found out by reading it.
        self._inherited = {job: set(disk.names(f"pieces/{job}")) for job in disk.names("pieces")}

    def jobs(self) -> list[str]:
        return self._disk.names("pieces")

    def mark(self, job: str, attempt: AttemptId, offsets: Iterable[int]) -> None:
        self._held[job][attempt].update(offsets)

    def unmark(self, job: str, attempt: AttemptId, offset: int) -> None:
        self._held[job][attempt].discard(offset)

    async def lacking(self, job: str, refs: list[Ref]) -> list[Ref]:
        def unmarked() -> list[Ref]:
            held = self._held.get(job, {})
            return [(attempt, piece) for attempt, piece in refs if piece.offset not in held.get(attempt, ())]

        if inherited := self._inherited.get(job):
            for batch in batches(ref for ref in unmarked() if f"{ref[0]:x}" in inherited):
                for found in await self.read(job, batch):
                    self.mark(job, found.attempt, [found.offset])
        return unmarked()

    async def read(self, job: str, refs: list[Ref]) -> list[Held]:
        """Those that are here and sound."""
        by_attempt: dict[AttemptId, list[Piece]] = defaultdict(list)
        for attempt, piece in refs:
            by_attempt[attempt].append(piece)
        found = []
        for attempt, pieces in by_attempt.items():
            contents = await self._disk.read(
                file_of(job, attempt), [(piece.offset, piece.size) for piece in pieces]
            )
            for piece, data in zip(pieces, contents, strict=True):
                if checksum(data) == piece.checksum:
                    found.append(Held(attempt, piece.offset, memoryview(data)))
                elif job in self._held:
                    self.unmark(job, attempt, piece.offset)
        return found

    async def write(self, job: str, pieces: list[Held]) -> None:
        by_attempt: dict[AttemptId, list[Held]] = defaultdict(list)
        for piece in pieces:
            by_attempt[piece.attempt].append(piece)
        for attempt, held in by_attempt.items():
            await self._disk.write(file_of(job, attempt), [(piece.offset, piece.data) for piece in held])
            self.mark(job, attempt, (piece.offset for piece in held))

    def extent(self, job: str, receipt: Receipt, piece: Piece) -> Extent:
        inline = receipt.inline and receipt.inline[piece.offset : piece.offset + piece.size]
        path = self._disk.locate(file_of(job, receipt.attempt))
        return Extent(path, piece.offset, piece.size, piece.checksum, piece.records, inline)

    async def remove(self, job: str) -> None:
        self._held.pop(job, None)
        self._inherited.pop(job, None)
        await self._disk.remove(f"pieces/{job}")
